//! Looks for a header or library that a build did not find.

use std::collections::HashSet;

use gpuwhy_loader::elf::Elf;
use gpuwhy_model::facts::{Contender, Origin, SearchDirectory, Sightings, Whereabouts};
use gpuwhy_model::{Text, is_library_name};

use super::{Invocation, links, order, prefixes};
use crate::owner::prefix_of;
use crate::spelling::is_typo;
use crate::{Answer, Side};

const MOST_COPIES: usize = 6;
const SOURCE_MARKS: [&str; 6] = ["Makefile", "CMakeLists.txt", "meson.build", "configure", "setup.py", ".git"];

pub fn whereabouts(side: &Side, question: &Whereabouts) -> Answer<Whereabouts> {
    let driver = Invocation::driver_above(side).map_or_else(|| Invocation::presumed(side), Ok)?;
    let name = Text::new(&question.name);
    if question.name.starts_with('/') || name.tidy() != name || question.name.contains("..") {
        return Err("it is a path, and not a name to search for".into());
    }
    Ok(if question.name.starts_with("-l") { library(side, &driver, &question.name) } else { header(&driver, &name) })
}

fn header(driver: &Invocation, name: &Text) -> Sightings {
    let side = &driver.side;
    let order = order::includes(driver, driver.is_cpp());
    let targets = format!("targets/{}-linux/include", std::env::consts::ARCH);
    let includes = prefixes::all(side).into_iter().flat_map(|prefix| [prefix.join("include"), prefix.join(&targets)]);
    let includes: Vec<Text> = includes.filter(|directory| side.root.is_dir(directory)).collect();
    let inner = includes.iter().flat_map(|include| prefixes::below(side, include));
    // Debian keeps the flavours of a package apart: `hdf5/serial`.
    let stem = Text::new(name.path().file_stem().unwrap_or_default());
    let inner = inner.chain(includes.iter().flat_map(|include| prefixes::below(side, &include.join(&stem))));
    let elsewhere = includes.iter().cloned().chain(prefixes::source_tree(side)).chain(inner);
    let copy_in = |directory: &Text| Some(directory.join(name)).filter(|path| side.root.is_file(path));
    let is_installed = |directory: &Text| directory.name() == "include" && is_installation(side, &directory.dir());
    sightings(side, &order, elsewhere, name, copy_in, is_installed)
}

fn library(side: &Side, driver: &Invocation, option: &str) -> Sightings {
    let linker = side.process.and_then(|process| Invocation::of(side, process));
    let order = order::libraries(driver, linker.as_ref());
    let given = links::inputs(linker.as_ref().unwrap_or(driver)).into_iter().find(|input| input.0 == option);
    let usual = || ["so", "a"].map(|ending| Text::new(format!("lib{}.{ending}", &option[2..]))).into();
    let files: Vec<Text> = given.map_or_else(usual, |input| input.1);

    let side = &driver.side;
    let loaded: Vec<Text> = side.variable("LD_LIBRARY_PATH").into_iter().flat_map(Text::entries).collect();
    let loaded: Vec<Text> = loaded.iter().filter(|entry| !entry.is_empty()).map(|e| side.absolute(e).tidy()).collect();
    let targets = format!("targets/{}-linux/lib", std::env::consts::ARCH);
    let libs = prefixes::all(side).into_iter().flat_map(|prefix| {
        links::directories_of(&prefix).map(|directory| directory.path).into_iter().chain([prefix.join(&targets)])
    });
    let libs: Vec<Text> = libs.filter(|directory| side.root.is_dir(directory)).collect();
    let stubs = libs.iter().map(|directory| directory.join("stubs"));
    let elsewhere = loaded.iter().chain(&libs).cloned().chain(stubs).chain(prefixes::source_tree(side));

    let versioned = format!("{}.", files[0]);
    let is_wide = !driver.arguments.iter().any(|argument| *argument == "-m32");
    let copy_in = |directory: &Text| {
        let is_it = |path: &Text| path.name().starts_with(&versioned) && is_library_name(&path.name());
        let runtime = std::iter::once_with(|| side.root.list(directory)).flatten().filter(is_it);
        let fits = |path: &Text| Elf::open(&side.root, path).ok().is_none_or(|elf| elf.architecture.is_64 == is_wide);
        files.iter().map(|file| directory.join(file)).chain(runtime).find(|path| side.root.is_file(path) && fits(path))
    };
    let is_installed = |directory: &Text| {
        let prefix = prefix_of(&directory.join("x"));
        loaded.contains(directory) || (prefix != *directory && is_installation(side, &prefix))
    };
    sightings(side, &order, elsewhere, &files[0], copy_in, is_installed)
}

fn sightings(
    side: &Side,
    order: &[SearchDirectory],
    elsewhere: impl Iterator<Item = Text>,
    name: &Text,
    copy_in: impl Fn(&Text) -> Option<Text>,
    is_installed: impl Fn(&Text) -> bool,
) -> Sightings {
    let (mut found, mut seen) = (Sightings::default(), HashSet::new());
    let elsewhere = elsewhere.map(|path| SearchDirectory { path, origin: Origin::NotSearched });
    for directory in order.iter().cloned().chain(elsewhere) {
        let Some(path) = copy_in(&directory.path).filter(|path| seen.insert(side.real(path))) else { continue };
        let is_installed = directory.origin != Origin::NotSearched || is_installed(&directory.path);
        let list = if is_installed { &mut found.installed } else { &mut found.others };
        if list.len() < MOST_COPIES {
            list.push(Contender::new(path, directory, Vec::new()));
        }
    }
    let mut neighbours = order.iter().flat_map(|directory| side.root.list(directory.path.join(name.dir())));
    found.similar = neighbours.find(|path| is_typo(path.name().as_bytes(), name.name().as_bytes()));
    found
}

/// As against the project that is being built, or a source tree inside it.
fn is_installation(side: &Side, prefix: &Text) -> bool {
    let is_source = side.context.cwd.is_under(prefix)
        || prefix.name().starts_with("build")
        || SOURCE_MARKS.iter().any(|mark| side.root.metadata(prefix.join(mark)).is_ok());
    *prefix == "/usr" || *prefix == "/usr/local" || !is_source
}
