//! One small compiled scenario for each of the loader's rules. The real loader is the oracle.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use gpuwhy_loader::elf::Elf;
use gpuwhy_loader::{Earlier, Root, Setting};
use gpuwhy_model::Text;
use gpuwhy_model::facts::{Lack, Load, Object, Reason};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

struct Layout {
    dir: tempfile::TempDir,
    variables: Vec<(&'static str, String)>,
}

/// `lib DIR/NAME SOURCE [FLAGS]` builds a library with that soname, and `app SOURCE [FLAGS]` the program `./app`.
const TOOLS: &str = r#"set -e
lib() { o=$1 s=$2; shift 2; mkdir -p "${o%/*}"; echo "$s" | cc -w -shared -fPIC -xc - -xnone -o "$o" -Wl,-soname,"${o##*/}",--no-as-needed "$@"; }
app() { s=$1; shift; echo "$s" | cc -w -xc - -xnone -o app -Wl,--no-as-needed,--allow-shlib-undefined "$@"; }
main='int main(){}' old=-Wl,--disable-new-dtags new=-Wl,--enable-new-dtags
"#;

impl Layout {
    fn new(script: &str) -> Layout {
        let dir = tempfile::tempdir().unwrap();
        let output = Command::new("sh").args(["-c", &format!("{TOOLS}{script}")]).current_dir(&dir).output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        Layout { dir, variables: Vec::new() }
    }

    fn with(mut self, name: &'static str, value: &str) -> Layout {
        self.variables.push((name, value.to_owned()));
        self
    }

    fn setting(&self) -> Setting {
        let variable = |name| self.variables.iter().find(|(key, _)| *key == name).map(|(_, value)| Text::new(value));
        let cwd = Text::new(self.dir.path());
        Setting {
            cwd,
            library_path: variable("LD_LIBRARY_PATH"),
            preload: variable("LD_PRELOAD"),
            ..Setting::default()
        }
    }

    fn command(&self) -> Command {
        let mut command = Command::new(self.dir.path().join("app"));
        command.current_dir(&self.dir).env_clear().envs(self.variables.clone());
        command
    }

    /// Simulates `./app`, after checking that the real loader takes the same files.
    fn load(&self) -> Load {
        let load = self.setting().start(&"app".into()).unwrap();
        let listing = self.command().env("LD_TRACE_LOADED_OBJECTS", "1").output().unwrap();
        assert_eq!(simulated(&load), listed(&listing.stdout, self.dir.path()));
        load
    }

    /// The one problem of `./app`, after checking that really starting it gives `message`.
    fn problem(&self, message: &str) -> (Lack, Vec<String>) {
        let said = String::from_utf8(self.command().output().unwrap().stderr).unwrap();
        assert!(said.contains(message), "{said}");
        let load = self.setting().start(&"app".into()).unwrap();
        let [problem] = &load.problems[..] else { panic!("{:?}", load.problems) };
        (problem.lack.clone(), problem.better.iter().map(|copy| self.relative(&copy.path)).collect())
    }

    fn relative(&self, path: &Text) -> String {
        path.tidy().path().strip_prefix(self.dir.path()).unwrap().display().to_string()
    }

    fn chosen(&self, name: &str) -> (String, String) {
        let load = self.load();
        let chosen = object(&load, name).chosen.clone().unwrap();
        (self.relative(&chosen.path), chosen.reason.to_string())
    }
}

fn object<'a>(load: &'a Load, name: &str) -> &'a Object {
    load.objects.iter().find(|object| object.name == name).unwrap()
}

/// Real paths, or the names of what is not found.
fn simulated(load: &Load) -> BTreeSet<PathBuf> {
    let real =
        |object: &Object| object.path().map_or(object.name.path().into(), |path| fs::canonicalize(path).unwrap());
    load.objects[1..].iter().map(real).collect()
}

fn listed(listing: &[u8], cwd: &Path) -> BTreeSet<PathBuf> {
    let file = |line: &str| match line.trim().strip_suffix(" => not found") {
        Some(name) => Some(name.into()),
        None => fs::canonicalize(cwd.join(line.rsplit_once(" (0x")?.0.rsplit(" => ").next()?.trim())).ok(),
    };
    String::from_utf8_lossy(listing).lines().filter_map(file).collect()
}

fn pair(path: &str, reason: &str) -> (String, String) {
    (path.into(), reason.into())
}

#[test]
fn rpath_beats_the_variable_which_beats_runpath() {
    let script = |tags| format!("lib a/libx.so ''; lib b/libx.so ''; app \"$main\" a/libx.so {tags},-rpath,$PWD/a");
    assert_eq!(
        Layout::new(&script("$old")).with("LD_LIBRARY_PATH", "b").chosen("libx.so"),
        pair("a/libx.so", "RPATH of app")
    );
    let layout = Layout::new(&script("$new")).with("LD_LIBRARY_PATH", "none;b");
    assert_eq!(layout.chosen("libx.so"), pair("b/libx.so", "LD_LIBRARY_PATH"));
    assert!(matches!(object(&layout.load(), "libx.so").losers[0].copy.reason, Reason::Runpath { .. }));
}

#[test]
fn rpath_is_inherited_and_runpath_is_not() {
    let script =
        |tags| format!("lib a/liby.so ''; lib a/libx.so '' a/liby.so; app \"$main\" a/libx.so {tags},-rpath,$PWD/a");
    assert_eq!(Layout::new(&script("$old")).chosen("liby.so"), pair("a/liby.so", "RPATH of app"));
    let layout = Layout::new(&script("$new"));
    let load = layout.load();
    assert_eq!((object(&load, "liby.so").path(), load.problems[0].lack.clone()), (None, Lack::Library));
    assert_eq!(layout.relative(&object(&load, "liby.so").not_inherited[0].path), "a/liby.so");
}

#[test]
fn a_runpath_switches_inherited_rpaths_off() {
    let script =
        "lib a/liby.so ''; lib a/libx.so '' a/liby.so $new,-rpath,/none; app \"$main\" a/libx.so $old,-rpath,$PWD/a";
    assert_eq!(object(&Layout::new(script).load(), "liby.so").path(), None);
}

#[test]
fn origin_is_the_real_directory_of_a_program() {
    let script = "lib real/lib/libx.so ''; app \"$main\" real/lib/libx.so -Wl,-rpath,'${ORIGIN}/lib'; mv app real; ln -s real/app";
    assert_eq!(Layout::new(script).chosen("libx.so").0, "real/lib/libx.so");
}

#[test]
fn lib_and_platform_are_expanded() {
    let script = "lib a/libx.so ''; app \"$main\" a/libx.so -Wl,-rpath,'$ORIGIN/t/$LIB/$PLATFORM'
        for l in lib lib64 lib/$(cc -print-multiarch); do for p in $(uname -m) haswell; do mkdir -p t/$l/$p; cp a/libx.so t/$l/$p; done; done";
    assert!(Layout::new(script).chosen("libx.so").0.starts_with("t/lib"));
}

#[test]
fn capability_subdirectories_come_first() {
    for subdirectories in
        ["glibc-hwcaps/x86-64-v2 glibc-hwcaps/x86-64-v3 tls", "tls haswell x86_64", "x86_64 avx512_1 haswell/x86_64"]
    {
        let script = format!(
            "lib a/libx.so ''; app \"$main\" a/libx.so; for s in {subdirectories}; do mkdir -p a/$s; cp a/libx.so a/$s; done"
        );
        assert!(object(&Layout::new(&script).with("LD_LIBRARY_PATH", "a").load(), "libx.so").path().is_some());
    }
}

#[test]
fn an_empty_entry_is_the_current_directory() {
    assert_eq!(
        Layout::new("lib ./libx.so ''; app \"$main\" libx.so").with("LD_LIBRARY_PATH", "/none:").chosen("libx.so").0,
        "libx.so"
    );
}

#[test]
fn a_preloaded_soname_is_used_and_a_missing_preload_is_ignored() {
    let script = "lib a/libx.so ''; lib b/libx.so ''; app \"$main\" a/libx.so $old,-rpath,$PWD/a";
    let layout = Layout::new(script).with("LD_PRELOAD", "nothing.so b/libx.so");
    assert_eq!(layout.chosen("libx.so"), pair("b/libx.so", "LD_PRELOAD"));
    assert!(layout.load().caveats[0].contains("nothing.so"));
}

#[test]
fn another_machine_is_passed_over_but_a_corrupt_file_ends_the_search() {
    let script = "lib b/libx.so ''; app \"$main\" b/libx.so; mkdir a c; cp b/libx.so a; seq 500 > c/libx.so
        printf '\\025' | dd of=a/libx.so bs=1 seek=18 conv=notrunc";
    assert_eq!(Layout::new(script).with("LD_LIBRARY_PATH", "a:b").chosen("libx.so").0, "b/libx.so");
    let problem = Layout::new(script).with("LD_LIBRARY_PATH", "c:b").problem("invalid ELF header");
    assert_eq!(problem, (Lack::Validity("not an ELF file".into()), vec!["b/libx.so".into()]));
}

#[test]
fn a_symlink_loop_ends_one_list_only() {
    let script = "lib b/libx.so ''; lib c/libx.so ''; app \"$main\" b/libx.so $new,-rpath,$PWD/c; mkdir a; ln -s libx.so a/libx.so";
    assert_eq!(Layout::new(script).with("LD_LIBRARY_PATH", "a:b").chosen("libx.so").0, "c/libx.so");
}

#[test]
fn nodefaultlib_hides_the_system_directories() {
    assert_eq!(Layout::new("app \"$main\" -Wl,-z,nodefaultlib").problem("libc.so.6: cannot open").0, Lack::Library);
}

#[test]
fn a_missing_version_names_the_copy_that_has_it() {
    let script = "echo 'V1{};' > 1.map; echo 'V1{}; V2{f;};' > 2.map; lib a/libx.so 'f(){}' -Wl,--version-script=1.map
        lib b/libx.so 'f(){}' -Wl,--version-script=2.map; app 'main(){f();}' b/libx.so";
    let problem = Layout::new(script).with("LD_LIBRARY_PATH", "a:b").problem("version `V2' not found");
    assert_eq!(problem, (Lack::Version("V2".into()), vec!["b/libx.so".into()]));
}

#[test]
fn functions_bind_lazily_and_variables_at_once() {
    for (source, flag, lazy) in
        [("main(){f();}", "lazy", true), ("main(){f();}", "now", false), ("extern v; main(){return v;}", "lazy", false)]
    {
        let script =
            format!("lib a/libx.so ''; lib b/libx.so 'f(){{}} int v=0;'; app '{source}' b/libx.so -Wl,-z,{flag}");
        let (lack, better) = Layout::new(&script).with("LD_LIBRARY_PATH", "a:b").problem("undefined symbol");
        assert!(matches!(lack, Lack::Symbol { lazy: found, .. } if found == lazy), "{source}: {lack:?}");
        assert_eq!(better, ["b/libx.so"]);
    }
}

#[test]
fn dlopen_reuses_what_is_loaded_and_gets_symbols_from_the_program() {
    let layout = Layout::new(
        "lib a/libx.so ''; lib b/libx.so 'f(){}'; lib b/plugin.so 'g(){f(); host();}' b/libx.so -Wl,-rpath,$PWD/b,-z,now
         app 'host(){} main(){}' -rdynamic",
    );
    let load = |resident: &[&str]| {
        let earlier = Earlier {
            resident: resident.iter().map(|path| Text::new(layout.dir.path().join(path))).collect(),
            transient: vec![],
        };
        layout.setting().dlopen(Some(&"app".into()), &earlier, &"b/plugin.so".into(), None)
    };
    assert_eq!(load(&[]).problems, []);
    let shadowed = load(&["a/libx.so"]);
    assert_eq!(object(&shadowed, "libx.so").chosen.as_ref().unwrap().reason, Reason::AlreadyLoaded);
    assert_eq!(layout.relative(&shadowed.problems[0].better[0].path), "b/libx.so");
}

#[test]
fn a_damaged_file_gives_an_error_or_a_load() {
    let layout = Layout::new("lib ./libx.so 'f(){puts(\"\");}'");
    let whole = fs::read(layout.dir.path().join("libx.so")).unwrap();
    let simulate = |bytes: &[u8]| {
        fs::write(layout.dir.path().join("bad.so"), bytes).unwrap();
        layout.setting().start(&"bad.so".into())
    };
    assert!(simulate(&whole[..3000]).unwrap_err().to_string().contains("truncated"));
    let place = prop_oneof![0..1500usize, 0..whole.len()];
    let config =
        ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, failure_persistence: None, ..Default::default() };
    let property = |damage: Vec<(usize, u8)>| {
        let mut bytes = whole.clone();
        damage.into_iter().for_each(|(at, byte)| bytes[at] = byte);
        match simulate(&bytes) {
            Ok(load) => prop_assert!(load.objects[0].name == "bad.so"),
            Err(error) => prop_assert!(!error.to_string().is_empty()),
        }
        Ok(())
    };
    TestRunner::new(config)
        .run(&prop::collection::vec((place, prop_oneof![Just(255), any::<u8>()]), 1..12), property)
        .unwrap();
}

#[test]
fn every_dynamic_executable_in_usr_bin_resolves_as_it_really_does() {
    let root = Root::default();
    let programs: BTreeSet<Text> = root.list("/usr/bin").iter().filter_map(|path| root.resolve(path).ok()).collect();
    let mut compared = 0;
    for program in programs {
        let Some(loader) = Elf::open(&root, &program).ok().and_then(|elf| elf.interpreter) else { continue };
        let listing =
            Command::new(loader).arg(&program).env_clear().env("LD_TRACE_LOADED_OBJECTS", "1").output().unwrap();
        let load = Setting { cwd: "/".into(), ..Setting::default() }.start(&program).unwrap();
        assert_eq!(simulated(&load), listed(&listing.stdout, Path::new("/")), "{program}");
        let complete = load.objects.iter().all(|object| object.chosen.is_some());
        assert!(
            !complete || !load.problems.iter().any(|problem| problem.stops_load()),
            "{program}: {:?}",
            load.problems
        );
        compared += 1;
    }
    println!("{compared} programs compared");
    assert!(compared > 50);
}
