use gpuwhy_model::facts::{Thing, Wanted, Who};

use super::*;

const TREE: [(&str, &str); 15] = [
    ("/m/core/gcc/9.lua", "family('cc') prepend_path('MODULEPATH', '/m/gcc' .. myModuleVersion())"),
    ("/m/core/gcc/12.lua", "family('cc') prepend_path('MODULEPATH', '/m/gcc' .. myModuleVersion())"),
    ("/m/core/gcc/.modulerc.lua", "nonsense("),
    ("/m/core/intel/1", "#%Module\nfamily cc"),
    ("/m/gcc12/mpi/4.lua", "local r = os.getenv('NO') or [[/m]] -- )\nprepend_path{'MODULEPATH', pathJoin(r, 'mpi4')}"),
    (
        "/m/mpi4/hdf5/1.14",
        "#%Module\nset r /sw/[module-info name]\nprereq szip\nif {1} {\n  prepend-path -d : CPATH \"${r}/include\"\n}",
    ),
    (
        "/m/core/szip/2",
        "#%Module\nproc ModulesHelp {} { module load nothing }\nprepend-path CMAKE_PREFIX_PATH {/sw/szip/.}",
    ),
    ("/m/core/broken/1.lua", "prepend_path('CPATH', '/sw/szip/include'"),
    ("/m/core/computed/1", "#%Module\nprepend-path PATH [exec touch /tmp/ran]"),
    ("/m/core/circle/1.lua", "prereq('circle/1') prepend_path('CPATH', '/sw/circle')"),
    ("/m/core/README", "no module"),
    ("/sw/circle/circle.h", ""),
    ("/sw/hdf5/1.14/include/hdf5.h", ""),
    ("/sw/szip/include/szlib.h", ""),
    ("/sw/szip/lib/libsz.a", ""),
];

fn with_side<T>(loaded: &str, work: impl FnOnce(&Side) -> T) -> T {
    let (_root, evidence) =
        crate::testing::machine_with(&TREE, &[("MODULEPATH", "/m/core"), ("LOADEDMODULES", loaded)]);
    work(&Side::of(&evidence, Who::Shell).unwrap())
}

fn words(commands: &[&str]) -> Vec<Vec<String>> {
    commands.iter().map(|command| command.split(' ').map(String::from).collect()).collect()
}

fn shown(changes: &[Change]) -> String {
    Vec::from_iter(changes.iter().map(|it| it.module_command().unwrap_or(it.to_string())))
        .join("; ")
        .replace("module ", "")
}

fn steps_to(header: &str, loaded: &str, after: &[&str]) -> String {
    let wanted = vec![Wanted { what: Thing::Header, name: header.into(), needs: None }];
    let found = with_side(loaded, |side| search(side, &ModulesWith { who: Who::Shell, after: words(after), wanted }));
    found.unwrap().offers.first().map_or("none".into(), |offer| shown(&offer.changes))
}

#[test]
fn plans_the_way_down_a_hierarchy_from_what_is_loaded() {
    assert_eq!(steps_to("hdf5.h", "", &[]), "load gcc/12; load mpi/4; load szip/2; load hdf5/1.14");
    assert_eq!(steps_to("hdf5.h", "intel/1:szip/2", &[]), "swap intel/1 gcc/12; load mpi/4; load hdf5/1.14");
    assert_eq!(steps_to("hdf5.h", "gcc/9", &["purge", "load gcc mpi szip"]), "load hdf5/1.14");
    assert_eq!(steps_to("hdf5.h", "", &["load gcc mpi szip hdf5"]), "none");
    assert_eq!(steps_to("circle.h", "", &[]), "none");
    assert_eq!(steps_to("szlib.h", "", &[]), "load szip/2; /sw/szip/include first in CPATH");
}

#[test]
fn names_the_files_that_it_does_not_understand() {
    let found = with_side("", |side| search(side, &ModulesWith { who: Who::Shell, after: vec![], wanted: vec![] }));
    let skipped = Vec::from_iter(found.unwrap().skipped.into_iter().map(|(file, _)| file.to_string()));
    assert_eq!(skipped, ["/m/core/broken/1.lua", "/m/core/computed/1"]);
}

#[test]
fn repairs_the_command_that_was_refused() {
    let repair = |refused, commands: &[&str]| {
        let question = ModuleRefusal { who: Who::Shell, commands: words(commands), refused, wanted: vec![] };
        let found = with_side("", |side| refusal(side, &question)).unwrap();
        found.map_or("none".into(), |it| format!("{} {}: {}", it.command, it.name, shown(&it.changes)))
    };
    assert_eq!(repair(Refused::Unknown, &["purge", "load szip gcc/11"]), "1 gcc/11: load szip/2; load gcc/12");
    assert_eq!(repair(Refused::Unknown, &["load SZIP"]), "0 SZIP: load szip/2");
    assert_eq!(repair(Refused::Unknown, &["load mpi"]), "0 mpi: load gcc/12; load mpi/4");
    assert_eq!(repair(Refused::Unknown, &["load gcc", "load mpi"]), "none");
    assert_eq!(
        repair(Refused::Prerequisite, &["load gcc mpi", "load hdf5 szip"]),
        "1 hdf5: load szip/2; load hdf5/1.14"
    );
    assert_eq!(repair(Refused::Conflict, &["load gcc/9", "load intel"]), "1 intel: swap gcc/9 intel/1");
}

#[test]
fn no_text_makes_a_reader_panic_or_hang() {
    let pieces = [
        "(", ")", "{", "}", "[", "]", "[[", "]]", "\"", "'", "\\", "\n", " ", "$", "a", "é", "..", "=", ",", "--", "#",
        "if ", "set a ", "file ", "prereq ", "-d ",
    ];
    let mut random = fastrand::Rng::with_seed(17);
    let mut understood = 0;
    for _ in 0..20_000 {
        let text = String::from_iter((0..random.usize(..12)).map(|_| pieces[random.usize(..pieces.len())]));
        for read in [lua::read, tcl::read] {
            understood += usize::from(read(&text, &mut Module::default(), &|_| None).is_ok());
        }
    }
    assert!((4000..36_000).contains(&understood), "{understood}");
}
