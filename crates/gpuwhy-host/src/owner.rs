//! The package, environment or module that a file belongs to.

use std::process::Command;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{Manager, Owner, OwnerOf};
use md5::{Digest, Md5};
use memchr::memmem;

use crate::deadline::output_of;
use crate::modules::{self, Module};
use crate::{Answer, Side};

pub fn of(side: &Side, question: &OwnerOf) -> Answer<OwnerOf> {
    let path = side.real(&question.path);
    let nobody = Owner { manager: Manager::None, name: None, version: None, prefix: prefix_of(&path), altered: false };
    // The innermost installation first: a wheel can lie in a conda environment, and that in a module.
    let finders = [pip, conda, module, dpkg, rpm];
    Ok(finders.iter().find_map(|find| find(side, &path, nobody.clone())).unwrap_or(nobody))
}

/// What is above the last `include`, `lib` or `bin` in a path.
pub fn prefix_of(path: &Text) -> Text {
    let is_part =
        |dir: &&std::path::Path| ["include", "lib", "lib64", "lib32", "bin"].iter().any(|part| dir.ends_with(part));
    match path.dir().path().ancestors().find(is_part).map(|part| Text::new(part).dir()) {
        Some(prefix) if prefix == "/" => "/usr".into(),
        prefix => prefix.unwrap_or_else(|| path.dir()),
    }
}

fn relative(path: &Text, base: &Text) -> Vec<u8> {
    Text::new(path.path().strip_prefix(base).unwrap_or(path.path())).bytes().to_vec()
}

fn mentions(side: &Side, file: &Text, needle: &[u8]) -> bool {
    side.root.read(file, 16 << 20).is_ok_and(|contents| memmem::find(&contents, needle).is_some())
}

fn pip(side: &Side, path: &Text, base: Owner) -> Option<Owner> {
    let site = Text::new(
        path.path().ancestors().find(|dir| dir.ends_with("site-packages") || dir.ends_with("dist-packages"))?,
    );
    let needle = [&relative(path, &site)[..], b","].concat();
    let record = side
        .root
        .list(&site)
        .into_iter()
        .find(|dir| dir.name().ends_with(".dist-info") && mentions(side, &dir.join("RECORD"), &needle))?;
    let (name, version) =
        record.name().trim_end_matches(".dist-info").split_once('-').map(|(a, b)| (a.to_owned(), b.to_owned()))?;
    Some(Owner { manager: Manager::Pip, name: Some(name), version: Some(version), ..base })
}

fn conda(side: &Side, path: &Text, base: Owner) -> Option<Owner> {
    let active = side.variable("CONDA_PREFIX").map(|prefix| side.real(prefix));
    let is_environment = |dir: &Text| side.root.is_dir(dir.join("conda-meta")) || active.as_ref() == Some(dir);
    let prefix = path.path().ancestors().skip(1).map(Text::new).find(is_environment)?;
    let needle = [b"\"", &relative(path, &prefix)[..], b"\""].concat();
    let record = side
        .root
        .list(prefix.join("conda-meta"))
        .into_iter()
        .find(|file| file.name().ends_with(".json") && mentions(side, file, &needle));
    // NAME-VERSION-BUILD.json
    let part = |index| record.as_ref().and_then(|file| Some(file.name().rsplitn(3, '-').nth(index)?.to_owned()));
    Some(Owner { manager: Manager::Conda, name: part(2), version: part(1), prefix, ..base })
}

fn module(side: &Side, path: &Text, base: Owner) -> Option<Owner> {
    let holds_it = |module: &Module| module.prefixes().iter().any(|prefix| path.is_under(side.real(prefix)));
    let name = modules::loaded(side).into_iter().rfind(holds_it).map(|module| module.name);
    Some(Owner { manager: Manager::Module, name: Some(name.or_else(|| module_by_name(side, path))?), ..base })
}

/// For a container, which may not see the module files. EasyBuild and most sites install into `NAME/VERSION`, and Spack
/// into `NAME-VERSION-HASH`.
pub fn module_by_name(side: &Side, path: &Text) -> Option<String> {
    let spelled = path.lossy().to_lowercase();
    let owns = |module: &Text| {
        let module = module.lossy().to_lowercase();
        let last_two: Vec<&str> = module.rsplit('/').take(2).collect();
        let [version, name] = last_two[..] else { return false };
        ["/", "-"]
            .iter()
            .any(|joint| spelled.contains(&format!("/{name}{joint}{}", version.split('-').next().unwrap_or(version))))
    };
    side.variable("LOADEDMODULES")?.entries().find(owns).map(|module| module.to_string())
}

fn dpkg(side: &Side, path: &Text, base: Owner) -> Option<Owner> {
    // With a merged /usr, a package may have recorded either spelling.
    let spellings = [path.bytes(), path.bytes().strip_prefix(b"/usr").unwrap_or(path.bytes())];
    let needles = spellings.map(|spelling| [b"\n", spelling, b"\n"].concat());
    let lists = |file: &Text| {
        file.name().ends_with(".list")
            && side.root.read(file, 16 << 20).is_ok_and(|list| needles.iter().any(|n| memmem::find(&list, n).is_some()))
    };
    let list = side.root.list("/var/lib/dpkg/info").into_iter().find(lists)?;
    let name = list.name().trim_end_matches(".list").split(':').next()?.to_owned();

    let status = side.text("/var/lib/dpkg/status");
    let stanza = status
        .split("\n\n")
        .find(|stanza| stanza.lines().next().and_then(|line| line.strip_prefix("Package: ")) == Some(&name));
    let version =
        stanza.and_then(|stanza| stanza.lines().find_map(|line| line.strip_prefix("Version: "))).map(str::to_owned);
    let sums = side.text(list.path().with_extension("md5sums"));
    let recorded = sums
        .lines()
        .filter_map(|line| line.split_once("  "))
        .find(|(_, file)| spellings.iter().any(|s| s.get(1..) == Some(file.as_bytes())));
    let altered = recorded.is_some_and(|(sum, _)| md5_of(side, path).is_some_and(|actual| actual != sum));
    Some(Owner { manager: Manager::Dpkg, name: Some(name), version, altered, ..base })
}

pub fn md5_of(side: &Side, path: &Text) -> Option<String> {
    let mut hasher = Md5::new();
    std::io::copy(&mut side.root.open(path).ok()?, &mut hasher).ok()?;
    Some(format!("{:x}", hasher.finalize()))
}

/// Its database has had three formats, so rpm itself is asked, though not by a survey, which starts nothing.
fn rpm(side: &Side, path: &Text, base: Owner) -> Option<Owner> {
    if side.evidence.survey.is_some() {
        return None;
    }
    let database = ["/usr/lib/sysimage/rpm", "/var/lib/rpm"]
        .into_iter()
        .find(|dir| side.root.is_own() && !side.root.list(dir).is_empty())?;
    let mut query = Command::new("/usr/bin/rpm");
    query
        .env_clear()
        .args(["--dbpath", database, "-qf", "--queryformat", "%{NAME} %{VERSION}-%{RELEASE}\\n", "--"])
        .arg(path);
    let answer = String::from_utf8(output_of(query)?).ok()?;
    let (name, version) = answer.lines().last()?.split_once(' ')?;
    Some(Owner { manager: Manager::Rpm, name: Some(name.into()), version: Some(version.into()), ..base })
}

#[cfg(test)]
mod tests {
    use gpuwhy_model::facts::Who;

    use super::*;

    #[test]
    fn names_the_innermost_installation() {
        let files = [
            ("/var/lib/dpkg/info/libz:amd64.list", "/.\n/lib/libz.so\n/usr/include/z.h\n"),
            (
                "/var/lib/dpkg/info/libz:amd64.md5sums",
                "d41d8cd98f00b204e9800998ecf8427e  lib/libz.so\n0  usr/include/z.h\n",
            ),
            ("/var/lib/dpkg/status", "Package: libzz\nVersion: 9\n\nPackage: libz\nVersion: 1.2\n"),
            ("/usr/lib/libz.so", ""),
            ("/usr/include/z.h", "edited"),
            ("/env/conda-meta/libstdcxx-ng-9.5.0-h1.json", r#"{"files": ["lib/libstdc++.so.6"]}"#),
            ("/env/lib/python3/site-packages/torch-2.1.dist-info/RECORD", "torch/lib/libc10.so,sha256=x,1\n"),
        ];
        let (_root, evidence) =
            crate::testing::machine_with(&files, &[("LOADEDMODULES", "gcc/12:UCX/1.14.1-GCCcore-12")]);
        for (path, owner, prefix) in [
            ("/usr/lib/libz.so", "dpkg package libz 1.2", "/usr"),
            ("/usr/include/z.h", "dpkg package libz 1.2, but changed since it was installed", "/usr"),
            ("/env/lib/libstdc++.so.6", "conda package libstdcxx-ng 9.5.0 in /env", "/env"),
            (
                "/env/lib/python3/site-packages/torch/lib/libc10.so",
                "Python package torch 2.1",
                "/env/lib/python3/site-packages/torch",
            ),
            ("/sw/UCX/1.14.1-GCCcore-12/lib/libucp.so", "module UCX/1.14.1-GCCcore-12", "/sw/UCX/1.14.1-GCCcore-12"),
            ("/opt/ofed/include/infiniband/verbs.h", "no package", "/opt/ofed"),
        ] {
            let found =
                of(&Side::of(&evidence, Who::Shell).unwrap(), &OwnerOf { who: Who::Shell, path: path.into() }).unwrap();
            assert_eq!((found.to_string(), found.prefix), (owner.into(), prefix.into()));
        }
    }
}
