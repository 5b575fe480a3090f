//! What one module file declares. Both branches of a condition count, since which is taken cannot be known.

use gpuwhy_model::{Text, module_product};

use super::{lua, tcl};
use crate::Side;
use crate::spelling::numbers;

const LARGEST: u64 = 256 << 10;
/// Of one expanded value. A file can double a variable again and again.
pub const LONGEST_VALUE: usize = 16 << 10;

#[derive(Debug, Default)]
pub struct Module {
    pub name: String,
    /// The entry of `MODULEPATH` that it is found through.
    pub directory: Text,
    pub file: Text,
    /// Each variable with a path that it gets.
    paths: Vec<(String, Text)>,
    /// What it loads by itself.
    pub loads: Vec<String>,
    /// One of each list must be loaded before it.
    pub prerequisites: Vec<Vec<String>>,
    pub conflicts: Vec<String>,
    pub family: Option<String>,
    /// A statement that matters could not be worked out.
    pub is_partly_read: bool,
}

impl Module {
    /// `None` for a file that is no module's.
    pub fn read(side: &Side, name: &str, directory: &Text, file: &Text) -> Result<Option<Module>, String> {
        let bytes = side.root.read(file, LARGEST).map_err(|error| error.to_string())?;
        let text = String::from_utf8_lossy(&bytes);
        let mut module =
            Module { name: name.into(), directory: directory.clone(), file: file.clone(), ..Module::default() };
        let variable = |name: &str| side.variable(name).map(|value| value.lossy().into_owned());
        if file.bytes().ends_with(b".lua") {
            lua::read(&text, &mut module, &variable)?;
        } else if text.starts_with("#%Module") {
            tcl::read(&text, &mut module, &variable)?;
        } else {
            return Ok(None);
        }
        Ok(Some(module))
    }

    /// Takes note of a statement, by its name in Lua. An argument is `None` if only running the file would tell it.
    pub fn record(&mut self, statement: &str, arguments: &[Option<String>]) {
        let known = || arguments.iter().flatten().cloned();
        match (statement, arguments) {
            ("prepend_path" | "append_path" | "setenv" | "pushenv", [Some(variable), Some(value), ..]) => {
                let paths = value.split(':').filter(|entry| entry.starts_with('/'));
                self.paths.extend(paths.map(|entry| (variable.clone(), Text::new(entry).tidy())));
            }
            ("prepend_path" | "append_path" | "source" | "source_sh" | "dofile", _) => self.is_partly_read = true,
            ("load" | "depends_on" | "always_load" | "try_load", _) => self.loads.extend(known()),
            ("prereq", _) => self.prerequisites.extend(known().map(|name| vec![name])),
            ("prereq_any", [Some(_), ..]) => self.prerequisites.push(known().collect()),
            ("conflict", _) => self.conflicts.extend(known()),
            ("family", _) => self.family = known().next(),
            _ => {}
        }
    }

    pub fn entries<'m>(&'m self, variable: &'m str) -> impl Iterator<Item = &'m Text> {
        self.paths.iter().filter(move |(name, _)| name == variable).map(|(_, entry)| entry)
    }

    /// The directories that it is installed in.
    pub fn prefixes(&self) -> Vec<Text> {
        let parts =
            ["PATH", "LD_LIBRARY_PATH", "LIBRARY_PATH", "CPATH"].into_iter().flat_map(|name| self.entries(name));
        let mut prefixes = Vec::from_iter(self.entries("CMAKE_PREFIX_PATH").cloned().chain(parts.map(Text::dir)));
        prefixes.retain(|prefix| !["/", "/usr", "/usr/local"].iter().any(|shared| prefix == shared));
        prefixes.sort();
        prefixes.dedup();
        prefixes
    }

    /// Its name without the version.
    pub fn product(&self) -> &str {
        module_product(&self.name)
    }

    pub fn release(&self) -> &str {
        self.name[self.product().len()..].trim_start_matches(['/', '-'])
    }

    pub fn version(&self) -> Vec<u64> {
        numbers(self.release())
    }

    pub fn is_hidden(&self) -> bool {
        self.name.starts_with('.') || self.name.contains("/.")
    }

    pub fn answers_to(&self, name: &str) -> bool {
        answers_to(&self.name, name)
    }

    pub fn letters(&self) -> String {
        letters(self.product())
    }

    pub fn is_namesake(&self, thing: &str) -> bool {
        is_namesake(self.product(), thing)
    }
}

/// Whether `module load NAME` can mean it.
pub fn answers_to(module: &str, name: &str) -> bool {
    let is_versioned = name.contains('/');
    module
        .strip_prefix(name)
        .is_some_and(|rest| rest.is_empty() || rest.starts_with('/') || (is_versioned && rest.starts_with(['.', '-'])))
}

/// What names have in common however they are spelt: `hdf` for `HDF5`, `libhdf5.so.200` and `hdf5.h`.
pub fn letters(name: &str) -> String {
    let stem = name.strip_prefix("lib").unwrap_or(name).split('.').next().unwrap_or_default();
    stem.chars().filter(char::is_ascii_alphabetic).map(|c| c.to_ascii_lowercase()).collect()
}

/// Whether a product and a file, command or package are named after each other.
pub fn is_namesake(product: &str, thing: &str) -> bool {
    let product = letters(product.rsplit('/').next().unwrap_or(product));
    let thing = letters(thing.split('/').next().unwrap_or(thing));
    let (shorter, longer) = if product.len() < thing.len() { (product, thing) } else { (thing, product) };
    shorter == longer || (shorter.len() >= 3 && (longer.starts_with(&shorter) || longer.ends_with(&shorter)))
}
