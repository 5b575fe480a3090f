//! The temporary and cache directories that jobs on this machine would use, for `check`.

use gpuwhy_model::facts::{Api, CompilingPackages, Driver, ProgramsNamed, RegisteredDrivers, RoomAt};
use gpuwhy_model::{Layer, size};

use super::caches::{Cache, GENERAL, JVM, RUNTIMES, Sign, TEMPORARY, Use};
use super::place::{Place, is_loaded};
use super::relocation::Target;
use crate::engine::prelude::*;

const WHO: Who = Who::Shell;

/// Those of installed runtimes first.
pub fn places(case: &Case) -> Vec<Place> {
    let is_wanted = |place: &Place| {
        let has_variable = place
            .set_by
            .as_deref()
            .is_some_and(|name| place.cache.runtime != "PyOpenCL" && place.cache.variables.contains(&name));
        is_installed(case, &place.cache) || has_variable || case.file(WHO, &place.root).is_some()
    };
    let of = |cache| Place::of(case, WHO, cache);
    let mut places: Vec<Place> = RUNTIMES.into_iter().filter_map(of).filter(is_wanted).collect();
    places.extend([TEMPORARY, GENERAL].into_iter().filter_map(of));
    let has_java = case.ask(ProgramsNamed { who: WHO, name: "java".into() }).is_some_and(|found| !found.is_empty());
    if has_java {
        places.extend(of(JVM));
    }
    // Many launchers ignore TMPDIR.
    if places.iter().all(|place| place.root != "/tmp") {
        places.push(Place {
            who: WHO,
            cache: Cache { variables: &[], ..TEMPORARY },
            root: "/tmp".into(),
            set_by: None,
        });
    }
    places
}

pub fn is_installed(case: &Case, cache: &Cache) -> bool {
    let package = |cache: Cache| if let Some(Sign::Package(name)) = cache.sign { Some(name.to_owned()) } else { None };
    is_loaded(case, WHO, cache)
        || match cache.sign {
            Some(Sign::Package(name)) => {
                let names = RUNTIMES.into_iter().filter_map(package).collect();
                case.ask(CompilingPackages { who: WHO, names }).is_some_and(|found| found.iter().any(|f| f == name))
            }
            _ if cache.runtime == "CUDA" => case.file(WHO, "/dev/nvidiactl").is_some(),
            _ => cache.runtime == "PoCL" && pocl(case, WHO).is_some(),
        }
}

pub fn pocl<'a>(case: &Case<'a>, who: Who) -> Option<&'a Driver> {
    let is_pocl = |driver: &&Driver| driver.api == Api::OpenCl && driver.library.name().starts_with("libpocl");
    case.ask(RegisteredDrivers { who })?.iter().find(is_pocl)
}

/// The places that have a fault, by that fault.
pub fn grouped<F: PartialEq>(case: &Case, fault: impl Fn(&Place) -> Option<F>) -> Vec<(F, Vec<Place>)> {
    let mut groups: Vec<(F, Vec<Place>)> = Vec::new();
    for place in places(case) {
        let Some(fault) = fault(&place) else { continue };
        match groups.iter_mut().find(|(known, _)| *known == fault) {
            Some((_, places)) => places.push(place),
            None => groups.push((fault, vec![place])),
        }
    }
    groups
}

pub fn names(places: &[Place]) -> String {
    let mut names: Vec<String> = places.iter().map(|place| place.cache.name()).collect();
    names.dedup();
    match names.split_last() {
        Some((last, others @ [_, ..])) => format!("{} and {last}", others.join(", ")),
        _ => names.concat(),
    }
}

/// Completes a finding about several places with one remedy that moves them all.
pub fn move_all(case: &Case, description: Description, places: &[Place], title: &str, target: Target) -> Description {
    let description = description.stating(places.iter().map(Place::origin));
    let first_remedy = |place: &Place| {
        let moved = place.moved(case, Description::default(), title, target);
        moved.remedies.into_iter().next().map(|remedy| remedy.changes).unwrap_or_default()
    };
    let mut changes: Vec<_> = places.iter().flat_map(first_remedy).collect();
    changes.sort_by(|a, b| a.variable().cmp(&b.variable()));
    changes.dedup();
    let description = if changes.is_empty() {
        description.remedy(Remedy::new(title))
    } else {
        description.remedy(case.remedy_by(WHO, title, changes))
    };
    let is_needed = |place: &Place| place.cache.usage != Use::Optional && is_installed(case, &place.cache);
    description.critical_if(places.iter().any(is_needed))
}

pub fn picture(case: &Case) -> Vec<Layer> {
    let describe = |place: &Place| {
        let room = case.ask(RoomAt { who: WHO, path: place.root.clone() })?;
        let free = size(room.quota.filter(|quota| quota.bytes > 0).unwrap_or(room.space).bytes_free);
        Some(format!("{} ({}, {free} free)", place.root, place.mount(case)?.filesystem))
    };
    let line = |(name, cache)| Some(Layer::new(name, describe(&Place::of(case, WHO, cache)?)?));
    [("temporary", TEMPORARY), ("caches", GENERAL)].into_iter().filter_map(line).collect()
}
