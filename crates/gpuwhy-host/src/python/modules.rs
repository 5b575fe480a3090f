//! Which file `import` takes for a name.

use std::collections::HashMap;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{
    FoundModule, HiddenPackage, HiddenPackages, ModuleOf, PackageCopy, PathEntry, Site, module_name,
};
use gpuwhy_model::python::normalize;

use super::distributions::named;
use super::search_path::SearchPath;
use super::sources::assigned;
use crate::{Answer, Side};

const MOST_HIDDEN: usize = 256;

pub fn find(side: &Side, question: &ModuleOf) -> Answer<ModuleOf> {
    Ok(SearchPath::of(side, &question.python).and_then(|path| on(side, &path, &question.module)))
}

pub fn on(side: &Side, path: &SearchPath, module: &str) -> Option<FoundModule> {
    let (mut places, mut found) = (path.entries.clone(), None);
    let parts = Vec::from_iter(module.split('.'));
    for (depth, part) in parts.iter().enumerate() {
        let name = parts[..=depth].join(".");
        let mut candidates = places.clone();
        let mut wanted = vec![part.to_string(); places.len()];
        for (_, target) in path.mapped.iter().filter(|(mapped, _)| *mapped == name) {
            candidates.push(PathEntry { directory: target.dir(), site: Site::Installation });
            wanted.push(target.name().into());
        }
        let entry = |(place, name): (&PathEntry, &String)| {
            Some((Listing::of(side, &place.directory, path).entry(name)?, place.site.clone()))
        };
        let copies = Vec::from_iter(candidates.iter().zip(&wanted).filter_map(entry));
        let regular = copies.iter().find(|(file, _)| !is_namespace(side, file));
        let Some((file, site)) = regular.or(copies.first()) else { break };
        found =
            Some(FoundModule { module: name, path: file.clone(), site: site.clone(), is_namespace: regular.is_none() });
        let below = regular.map_or(&copies[..], std::slice::from_ref).iter().cloned();
        places = below.map(|(directory, site)| PathEntry { directory, site }).collect();
    }
    found
}

fn is_namespace(side: &Side, path: &Text) -> bool {
    side.root.is_dir(path) && !["__init__.py", "__init__.pyc"].iter().any(|file| side.root.is_file(path.join(file)))
}

/// One directory's modules.
struct Listing<'s> {
    side: &'s Side<'s>,
    modules: HashMap<String, Vec<Text>>,
    /// By normalized name, from the names of the metadata.
    versions: HashMap<String, String>,
}

impl<'s> Listing<'s> {
    fn of(side: &'s Side, directory: &Text, path: &SearchPath) -> Listing<'s> {
        let mut listing = Listing { side, modules: HashMap::new(), versions: HashMap::new() };
        for entry in side.root.list(directory) {
            let file = entry.name();
            if file.ends_with("-info") {
                let (name, version) = named(&entry);
                listing.versions.insert(normalize(&name), version);
            } else if let Some(name) = module_name(&file).filter(|_| is_for(&file, path.interpreter.minor())) {
                listing.modules.entry(name.into()).or_default().push(entry.clone());
            }
        }
        listing
    }

    /// A package comes before a file, and a file before a namespace.
    fn entry(&self, name: &str) -> Option<Text> {
        let usable = |entry: &&Text| entry.name() != name || self.side.root.is_dir(entry);
        self.modules.get(name)?.iter().filter(usable).min_by_key(|entry| is_namespace(self.side, entry)).cloned()
    }

    /// A namespace hides nothing.
    fn copy(&self, name: &str) -> Option<PackageCopy> {
        let path = self.entry(name).filter(|path| !is_namespace(self.side, path))?;
        let declared = || {
            let source = self.side.text(if path.name() == name { path.join("__init__.py") } else { path.clone() });
            assigned(&source, "__version__").filter(|text| text.starts_with(|c: char| c.is_ascii_digit()))
        };
        let recorded = self.versions.get(&normalize(name)).filter(|version| !version.is_empty());
        Some(PackageCopy { version: recorded.cloned().or_else(declared), path })
    }
}

/// `11` for `solver.cpython-311-x86_64-linux-gnu.so`: a compiled module names the version that it is for.
pub fn tagged_minor(file: &str) -> Option<&str> {
    file.split_once(".cpython-3")?.1.split(|c: char| !c.is_ascii_digit()).next()
}

/// Whether Python 3.`minor` would look at a file of this name.
pub fn is_for(file: &str, minor: u32) -> bool {
    tagged_minor(file).is_none_or(|digits| digits.parse() == Ok(minor))
}

pub fn hidden(side: &Side, question: &HiddenPackages) -> Answer<HiddenPackages> {
    let Some(path) = SearchPath::of(side, &question.python) else { return Ok(Vec::new()) };
    let is_own = |entry: &PathEntry| matches!(entry.site, Site::Installation | Site::StandardLibrary);
    let outside = path.entries.iter().rposition(is_own).map_or(&[][..], |last| &path.entries[..last]);
    if outside.iter().all(is_own) {
        return Ok(Vec::new());
    }
    let listings = Vec::from_iter(path.entries.iter().map(|entry| Listing::of(side, &entry.directory, &path)));
    let mut found = Vec::new();
    for (position, place) in outside.iter().enumerate().filter(|(_, it)| !is_own(it) && it.site != Site::Repair) {
        let mut names = Vec::from_iter(listings[position].modules.keys().filter(|name| !name.starts_with("__")));
        names.retain(|name| !["sitecustomize", "usercustomize"].contains(&&***name));
        names.sort();
        for name in names {
            let mut own = path.entries.iter().zip(&listings).skip(position).filter(|(entry, _)| is_own(entry));
            let hidden = own.find_map(|(_, listing)| listing.copy(name));
            let Some((hidden, winner)) = hidden.and_then(|own| Some((own, listings[position].copy(name)?))) else {
                continue;
            };
            let is_first = listings[..position].iter().all(|listing| listing.copy(name).is_none());
            if is_first && side.real(&winner.path) != side.real(&hidden.path) && found.len() < MOST_HIDDEN {
                let entry = if let Site::PythonPath { entry } = &place.site { Some(entry.clone()) } else { None };
                found.push(HiddenPackage { name: name.clone(), entry, site: Some(place.site.clone()), winner, hidden });
            }
        }
    }
    Ok(found)
}
