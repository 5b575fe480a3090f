//! Simulates importing each distribution's compiled modules.
//!
//! Packages load libraries by hand before their modules need them, and some make those global. So a library counts as
//! found if any distribution has it, and a symbol as defined if the distribution or one that it requires defines it.
//! That can hide a fault, and does not make one up.

use std::collections::HashMap;
use std::io::Read;

use gpuwhy_loader::Setting;
use gpuwhy_model::Text;
use gpuwhy_model::facts::{BrokenExtension, ExtensionFault, ExtensionsOf, Lack, Load, Who};
use gpuwhy_model::python::{Requirement, normalize};
use memchr::memmem;

use super::distributions::{metadata_by_site, named};
use super::metadata::{Headers, Markers};
use super::modules::{is_for, tagged_minor};
use super::record::{self, Recorded};
use super::search_path::SearchPath;
use crate::{Answer, Side};

const MOST_MODULES: usize = 256;
/// How much of one distribution's modules is searched for NumPy's start-up code.
const MOST_SEARCHED: u64 = 128 << 20;

/// A distribution with compiled files.
struct Native {
    name: String,
    version: String,
    metadata: Text,
    files: Vec<Recorded>,
    /// If not, it only brings libraries for others.
    has_code: bool,
}

struct Importer<'s> {
    side: &'s Side<'s>,
    path: SearchPath,
    natives: Vec<Native>,
    setting: Setting,
}

pub fn broken(side: &Side, question: &ExtensionsOf) -> Answer<ExtensionsOf> {
    let importer = Importer::of(side, &question.python).ok_or("it is no Python")?;
    let numpy = importer.natives.iter().find(|native| native.name == "numpy");
    let has_numpy_2 = numpy.is_some_and(|numpy| !Requirement::new("numpy", "<2.0.0a0").allows(&numpy.version));
    Ok(super::examine(&importer.natives, |native| {
        let (modules, required) = (importer.modules(native), importer.required_by(native));
        let uses_numpy_2 = has_numpy_2 && native.name != "numpy" && required.iter().any(|name| name == "numpy");
        let for_numpy_1 = uses_numpy_2
            .then(|| for_numpy_1(side, &importer.files(native, |_| true)))
            .flatten()
            .map(ExtensionFault::ForNumpy1);
        let unresolved = first_failure(importer.import(native, &modules, &required));
        unresolved
            .into_iter()
            .chain(for_numpy_1)
            .map(|fault| BrokenExtension { of: native.metadata.clone(), fault })
            .collect()
    }))
}

/// How a compiled module loads in the interpreter of the environment that holds it. `None` for any other file.
pub fn load_of_module(file: &Text) -> Option<Load> {
    if !file.name().contains(".so") {
        return None;
    }
    let evidence = crate::describe_machine();
    let side = Side::of(&evidence, Who::Shell).ok()?;
    let file = side.absolute(file).tidy();
    let site = file.path().ancestors().find(|it| it.ends_with("site-packages") || it.ends_with("dist-packages"));
    let library = site.map(|site| Text::new(site).dir());
    let own = library.map(|library| library.dir().dir().join("bin").join(&*library.name()));
    let tagged = tagged_minor(&file.name()).map(|minor| Text::new(format!("python3.{minor}")));
    let wants_python = || {
        let imports =
            gpuwhy_loader::elf::Elf::open(&side.root, &file).ok().filter(|elf| !elf.is_executable)?.imports().ok()?;
        imports.iter().any(|import| import.name.starts_with(b"Py")).then(|| "python3".into())
    };
    let mut candidates = own.into_iter().chain(tagged).chain(std::iter::once_with(wants_python).flatten());
    let importer = candidates.find_map(|python| Importer::of(&side, &python))?;
    let has_it = |native: &&Native| native.files.iter().any(|one| native.metadata.dir().join(&one.path) == file);
    let (program, modules) = (Some(&importer.path.interpreter.real), std::slice::from_ref(&file));
    match importer.natives.iter().find(has_it) {
        Some(native) => importer.import(native, modules, &importer.required_by(native)).pop(),
        None => {
            importer.setting.dlopen_each(program, modules, &[]).pop().filter(|load| load.objects[0].chosen.is_some())
        }
    }
}

impl<'s> Importer<'s> {
    fn of(side: &'s Side, python: &Text) -> Option<Importer<'s>> {
        let path = SearchPath::of(side, python).filter(|path| side.root.is_file(&path.interpreter.real))?;
        let (mut natives, mut by_hand) = (Vec::<Native>::new(), HashMap::new());
        for metadata in metadata_by_site(side, &path).into_iter().flatten() {
            let (name, version) = named(&metadata);
            let recorded = record::read(side, &metadata);
            let is_code = |file: &Recorded| !file.is_native() && file.size != Some(0);
            let has_code = recorded.as_ref().is_none_or(|files| files.iter().any(is_code));
            let mut files = recorded.unwrap_or_else(|| record::unlisted_libraries(side, &metadata, &name));
            files.retain(Recorded::is_native);
            for file in &files {
                by_hand.entry(Text::from(file.name())).or_insert_with(|| metadata.dir().join(&file.path));
            }
            if !files.is_empty() && !name.starts_with('~') {
                natives.push(Native { name: normalize(&name), version, metadata, files, has_code });
            }
        }
        // Wheels of MKL and of OpenMP install beside the interpreter.
        if path.interpreter.is_virtual() {
            for file in side.root.list(path.interpreter.prefix.join("lib")) {
                by_hand.entry(Text::new(&*file.name())).or_insert(file);
            }
        }
        let setting = Setting { loaded_by_hand: by_hand, ..crate::loading::setting(side) };
        Some(Importer { side, path, natives, setting })
    }

    /// A package that has no compiled module loads its libraries through ctypes.
    fn modules(&self, native: &Native) -> Vec<Text> {
        let modules =
            self.files(native, |file| !file.name().starts_with("lib") || file.name().matches('.').count() > 1);
        if modules.is_empty() && native.has_code { self.files(native, |_| true) } else { modules }
    }

    /// Its own, without the libraries that it bundles, smallest first. Files that are gone are another question's.
    fn files(&self, native: &Native, is_wanted: fn(&Recorded) -> bool) -> Vec<Text> {
        let is_own = |file: &&Recorded| {
            let is_bundled = file.path.contains(".libs/") || !file.name().ends_with(".so");
            is_wanted(file)
                && !is_bundled
                && !file.is_incidental()
                && is_for(file.name(), self.path.interpreter.minor())
        };
        let mut files = Vec::from_iter(native.files.iter().filter(is_own).take(MOST_MODULES));
        files.sort_by_key(|file| file.size);
        files
            .iter()
            .map(|file| native.metadata.dir().join(&file.path))
            .filter(|it| self.side.root.is_file(it))
            .collect()
    }

    fn required_by(&self, native: &Native) -> Vec<String> {
        let (headers, markers) = (Headers::read(self.side, &native.metadata.join("METADATA")), Markers::of(""));
        // Only the names matter, so the markers are cut off.
        let name = |line: &str| Some(markers.read(line.split(';').next()?)?.0.name);
        headers.all("requires-dist").filter_map(name).collect()
    }

    fn import(&self, native: &Native, modules: &[Text], required: &[String]) -> Vec<Load> {
        if modules.is_empty() {
            return Vec::new();
        }
        let related = self.natives.iter().filter(|other| other.name == native.name || required.contains(&other.name));
        let global = related.flat_map(|one| one.files.iter().map(|file| one.metadata.dir().join(&file.path)));
        let mut loads = self.setting.dlopen_each(Some(&self.path.interpreter.real), modules, &Vec::from_iter(global));
        // Python binds every symbol at once.
        for problem in loads.iter_mut().flat_map(|load| &mut load.problems) {
            if let Lack::Symbol { lazy, .. } = &mut problem.lack {
                *lazy = false;
            }
        }
        loads
    }
}

/// A later load fails too if it has a file that an earlier one found wanting.
fn first_failure(loads: Vec<Load>) -> Option<ExtensionFault> {
    let wanting = |load: &Load| {
        let objects =
            load.problems.iter().filter_map(|problem| load.objects.get(problem.needed_by.or(problem.object)?));
        Vec::from_iter(objects.filter_map(|object| object.path().cloned()))
    };
    let wanting = Vec::from_iter(loads.iter().flat_map(wanting));
    let fails = |load: &Load| load.objects.iter().any(|it| it.path().is_none_or(|path| wanting.contains(path)));
    let is_total = loads.iter().all(fails);
    // An optional module may lack its library. A library that is there and falls short says more.
    let failed = loads.into_iter().filter(|load| !load.problems.is_empty());
    let load = failed.min_by_key(|load| load.problems[0].lack == Lack::Library)?;
    Some(ExtensionFault::Unresolved { load, is_total })
}

/// NumPy's headers put start-up code into every module that uses them. That of NumPy 2 knows the module's new name.
fn for_numpy_1(side: &Side, modules: &[Text]) -> Option<Text> {
    let marks = ["module compiled against ABI version", "numpy._core._multiarray_umath"].map(memmem::Finder::new);
    let (mut left, mut block) = (MOST_SEARCHED, Vec::new());
    for module in modules {
        let (mut file, mut found) = (side.root.open(module).ok()?, [false; 2]);
        block.clear();
        while let read @ 1.. = file.by_ref().take(1 << 20).read_to_end(&mut block).ok()? {
            left = left.checked_sub(read as u64)?;
            found.iter_mut().zip(&marks).for_each(|(found, mark)| *found |= mark.find(&block).is_some());
            block.drain(..block.len().saturating_sub(64));
        }
        if found[0] {
            return (!found[1]).then(|| module.clone());
        }
    }
    None
}
