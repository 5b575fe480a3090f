//! Search orders, and what put each directory in them.

use std::os::unix::process::CommandExt;
use std::process::Command;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{Origin, SearchDirectory};

use super::{Invocation, words};
use crate::deadline::output_of;

pub const FLAG_VARIABLES: [&str; 6] = ["CPPFLAGS", "CFLAGS", "CXXFLAGS", "LDFLAGS", "LIBS", "LDLIBS"];
const INCLUDE_OPTIONS: [&str; 4] = ["-iquote", "-I", "-isystem", "-idirafter"];
const INCLUDE_VARIABLES: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
/// Other options that move the search. None of them writes a file or loads code.
const MOVING_OPTIONS: [&str; 9] = [
    "--sysroot=",
    "-nostdinc",
    "-m32",
    "-m64",
    "-mx32",
    "-stdlib=",
    "--target=",
    "--gcc-toolchain=",
    "--gcc-install-dir=",
];

pub fn includes(driver: &Invocation, is_cpp: bool) -> Vec<SearchDirectory> {
    let own = INCLUDE_VARIABLES[1 + usize::from(is_cpp)];
    let directories = ask_compiler(driver, is_cpp).unwrap_or_else(|| documented_includes(driver, &[own]));
    attribute(driver, directories, &INCLUDE_OPTIONS, &INCLUDE_VARIABLES)
}

/// For C and C++ alike, without starting the compiler.
pub fn presumed_includes(driver: &Invocation) -> Vec<SearchDirectory> {
    attribute(driver, documented_includes(driver, &INCLUDE_VARIABLES[1..]), &INCLUDE_OPTIONS, &INCLUDE_VARIABLES)
}

/// `linker` is `None` where only the driver's command is known.
pub fn libraries(driver: &Invocation, linker: Option<&Invocation>) -> Vec<SearchDirectory> {
    let command = linker.unwrap_or(driver);
    let mut directories: Vec<Text> = command.values("-L").into_iter().map(|(directory, _)| directory).collect();
    let multiarch = format!("/usr/lib/{}-linux-gnu", std::env::consts::ARCH);
    if linker.is_none() {
        // gcc tries ENTRY/../lib, or lib64 where that is the system's, before its own directories, and ENTRY after
        // them.
        let entries = || driver.side.variable("LIBRARY_PATH").into_iter().flat_map(Text::entries);
        let system = if driver.side.root.is_dir(&multiarch) { "../lib" } else { "../lib64" };
        directories.extend(entries().map(|entry| entry.join(system)));
        directories.extend([Text::new(&multiarch), "/usr/lib64".into()]);
        directories.extend(entries());
    }
    // GNU ld's own, from its default script.
    directories.extend([&*multiarch, "/usr/local/lib64", "/usr/lib64", "/usr/local/lib", "/usr/lib"].map(Text::from));
    attribute(driver, directories, &["-L"], &["LIBRARY_PATH"])
}

/// Only the compiler knows its built-in directories, so it is run on an empty file with just the options that matter.
fn ask_compiler(driver: &Invocation, is_cpp: bool) -> Option<Vec<Text>> {
    let context = driver.side.context;
    let mut command = Command::new(Some(&driver.program).filter(|_| driver.side.root.is_own())?);
    let unwanted = ["LD_PRELOAD", "DEPENDENCIES_OUTPUT", "SUNPRO_DEPENDENCIES", "LANGUAGE"];
    let variables = context.environment.0.iter().filter(|(name, _)| !unwanted.iter().any(|other| name == other));
    command
        .arg0(driver.arguments.first()?)
        .env_clear()
        .envs(variables.map(|(name, value)| (name, value)))
        .env("LC_ALL", "C");
    // Its directory may have been temporary.
    command.current_dir(if context.cwd.path().is_dir() { context.cwd.path() } else { "/".as_ref() });
    if context.uid != rustix::process::geteuid().as_raw() {
        command.uid(context.uid).gid(context.gid);
    }
    for option in INCLUDE_OPTIONS.iter().chain(&["-isysroot"]) {
        for (value, _) in driver.values(option) {
            command.arg(option).arg(driver.side.absolute(&value));
        }
    }
    command.args(
        driver
            .arguments
            .iter()
            .filter(|argument| MOVING_OPTIONS.iter().any(|option| argument.lossy().starts_with(option))),
    );
    command.args(["-x", if is_cpp { "c++" } else { "c" }, "-E", "-v", "/dev/null"]);

    let output = output_of(command)?;
    let lines = output.split(|&byte| byte == b'\n').skip_while(|line| !line.starts_with(b"#include \"...\""));
    let listed =
        lines.take_while(|line| !line.starts_with(b"End of search list")).filter_map(|line| line.strip_prefix(b" "));
    Some(listed.map(Text::from_bytes).collect::<Vec<_>>()).filter(|directories| !directories.is_empty())
}

/// The order in gcc's manual, for a compiler that cannot be asked.
fn documented_includes(driver: &Invocation, own_variables: &[&str]) -> Vec<Text> {
    let option = |name| driver.values(name).into_iter().map(|(directory, _)| directory).collect::<Vec<_>>();
    let variable = |name| driver.side.variable(name).into_iter().flat_map(Text::entries).collect::<Vec<_>>();
    let system = vec![
        "/usr/local/include".into(),
        Text::new(format!("/usr/include/{}-linux-gnu", std::env::consts::ARCH)),
        "/usr/include".into(),
    ];
    let own = own_variables.iter().flat_map(|name| variable(name)).collect();
    let late = [option("-isystem"), own, system, option("-idirafter")].concat();
    // A system directory keeps its place, whatever else names it.
    let reals: Vec<Text> = late.iter().map(|directory| driver.side.real(directory)).collect();
    let mut early = [option("-I"), variable("CPATH")].concat();
    early.retain(|directory| !reals.contains(&driver.side.real(directory)));
    [option("-iquote"), early, late].concat()
}

fn attribute(
    driver: &Invocation,
    directories: Vec<Text>,
    options: &[&str],
    variables: &[&str],
) -> Vec<SearchDirectory> {
    let side = &driver.side;
    let flags: Vec<(Text, String)> = options.iter().flat_map(|option| driver.values(option)).collect();
    let mut order: Vec<(Text, SearchDirectory)> = Vec::new();
    for directory in directories {
        let real = side.real(&directory);
        if !side.root.is_dir(&real) || order.iter().any(|(known, _)| *known == real) {
            continue;
        }
        let by_flag = flags.iter().find(|(value, _)| side.real(value) == real).map(|(value, flag)| {
            let supplies = |name: &&&str| {
                side.variable(name)
                    .is_some_and(|list| words(list.bytes()).iter().any(|word| word == value || *word == &**flag))
            };
            let variable = FLAG_VARIABLES.iter().find(supplies).map(|name| (*name).to_owned());
            (value.clone(), Origin::Flag { flag: flag.clone(), variable })
        });
        let by_variable = variables.iter().find_map(|name| {
            let entry = side.variable(name)?.entries().find(|entry| side.real(entry) == real)?;
            Some((entry, Origin::Variable((*name).to_owned())))
        });
        // Naming one of these changes nothing, and neither would taking it out.
        let named = by_flag.or(by_variable).filter(|_| real != "/usr/include" && real != "/usr/local/include");
        let (path, origin) = named.unwrap_or_else(|| (real.clone(), Origin::BuiltIn));
        order.push((real, SearchDirectory { path: side.absolute(&path).tidy(), origin }));
    }
    order.into_iter().map(|(_, directory)| directory).collect()
}
