//! Whether a module has what a job lacks.

use gpuwhy_loader::elf::Elf;
use gpuwhy_model::Text;
use gpuwhy_model::facts::{Provides, Thing, Wanted, Who};

use super::file::{Module, letters};
use crate::Side;
use crate::loading::{provides, stub_sign};
use crate::spelling::numbers;

pub struct Found {
    pub path: Text,
    /// The variable that must also get a directory. Spack's modules leave libraries and headers out.
    pub left_out: Option<(&'static str, Text)>,
}

pub fn find(side: &Side, module: &Module, wanted: &Wanted) -> Option<Found> {
    let name = &wanted.name;
    let is_new_enough = |version: &[u64]| wanted.needs.as_ref().is_none_or(|least| version >= &numbers(least)[..]);
    let own_version = || numbers(module.release().split('-').next().unwrap_or_default());
    let search = Search { side, module };
    match wanted.what {
        Thing::Command => search
            .along(&["PATH"], &[], |directory| Some(directory.join(name)).filter(|file| side.is_program(file)))
            .filter(|_| wanted.needs.is_none() || (module.is_namesake(name) && is_new_enough(&own_version()))),
        Thing::Library => search.along(&["LD_LIBRARY_PATH"], &["lib", "lib64"], |directory| {
            search.file(directory, name).filter(|file| is_fit(side, file, wanted.needs.as_ref()))
        }),
        Thing::LinkLibrary => search.link_library(name),
        Thing::Header => {
            search.along(&["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"], &["include"], |it| search.file(it, name))
        }
        Thing::Package => {
            let described = search.along(&["PKG_CONFIG_PATH"], &[], |it| search.file(it, &format!("{name}.pc")));
            let text = described.as_ref().map(|found| side.text(&found.path)).unwrap_or_default();
            let version =
                text.lines().find_map(|line| line.strip_prefix("Version:")).map(numbers).filter(|it| !it.is_empty());
            let found = described.or_else(|| search.package(name))?;
            is_new_enough(&version.unwrap_or_else(own_version)).then_some(found)
        }
        Thing::PythonModule => search.python_module(name),
    }
}

/// A stub, or a library for another processor, would only fail later.
fn is_fit(side: &Side, library: &Text, symbol: Option<&String>) -> bool {
    let has = |name: &String| provides(side, &Provides { who: Who::Shell, path: library.clone(), name: name.clone() });
    Elf::open(&side.root, library).is_ok_and(|elf| elf.architecture == Elf::empty().architecture)
        && symbol.is_none_or(|name| has(name) == Ok(true))
        && !matches!(stub_sign(side, library), Ok(Some(_)))
}

struct Search<'s> {
    side: &'s Side<'s>,
    module: &'s Module,
}

impl Search<'_> {
    fn file(&self, directory: &Text, name: &str) -> Option<Text> {
        Some(directory.join(name)).filter(|file| self.side.root.is_file(file))
    }

    /// In what the module adds to `variables`. If it adds nothing to them, in the `usual` places below its prefix.
    fn along(&self, variables: &[&'static str], usual: &[&str], look: impl Fn(&Text) -> Option<Text>) -> Option<Found> {
        let mut listed = variables.iter().flat_map(|variable| self.module.entries(variable)).peekable();
        if listed.peek().is_some() {
            return listed.find_map(look).map(|path| Found { path, left_out: None });
        }
        let mut unlisted =
            self.module.prefixes().into_iter().flat_map(|prefix| usual.iter().map(move |it| prefix.join(it)));
        unlisted
            .find_map(|directory| Some(Found { path: look(&directory)?, left_out: Some((variables[0], directory)) }))
    }

    fn link_library(&self, name: &str) -> Option<Found> {
        let files = ["so", "a"].map(|ending| format!("lib{name}.{ending}"));
        self.along(&["LIBRARY_PATH"], &["lib", "lib64"], |it| files.iter().find_map(|name| self.file(it, name)))
    }

    /// CMake's own file for it, or else a library of that name, which is what find modules and configure look for.
    fn package(&self, name: &str) -> Option<Found> {
        if !self.module.is_namesake(name) {
            return self.link_library(name).filter(|found| found.left_out.is_none());
        }
        let is_it = |entry: &Text| {
            let (has, wanted) = (letters(&entry.name()), letters(name));
            has.starts_with(&wanted)
                || has == self.module.letters()
                || entry.name().starts_with("libz.") && wanted == "zlib"
        };
        let places = ["lib/cmake", "lib64/cmake", "share/cmake", "lib", "lib64", "include", "share", "bin"];
        self.module.prefixes().into_iter().find_map(|prefix| {
            let path =
                places.iter().find_map(|place| self.side.root.list(prefix.join(place)).into_iter().find(is_it))?;
            let is_searched = self.module.entries("CMAKE_PREFIX_PATH").next().is_some();
            Some(Found { path, left_out: (!is_searched).then_some(("CMAKE_PREFIX_PATH", prefix)) })
        })
    }

    fn python_module(&self, name: &str) -> Option<Found> {
        let root = &self.side.root;
        let own = self.module.entries("PATH").filter(|it| root.is_file(it.join("python3"))).map(Text::dir);
        let prefixes = self.module.entries("EBPYTHONPREFIXES").cloned().chain(own);
        let versions = prefixes.flat_map(|it| root.list(it.join("lib"))).filter(|it| it.name().starts_with("python"));
        let mut sites = self.module.entries("PYTHONPATH").cloned().chain(versions.map(|it| it.join("site-packages")));
        let path = sites.find_map(|it| {
            self.file(&it.join(name), "__init__.py").or_else(|| self.file(&it, &format!("{name}.py")))
        })?;
        Some(Found { path, left_out: None })
    }
}
