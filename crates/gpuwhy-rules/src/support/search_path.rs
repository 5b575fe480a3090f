//! Remedies that edit a search path, and who owns what is on it.

use gpuwhy_model::facts::{Manager, Object, Owner, OwnerOf, Reason};
use gpuwhy_model::{Change, Content, Usage};

use super::changes::directory;
use crate::engine::prelude::*;

const PATH: &str = "LD_LIBRARY_PATH";
const PRELOAD: &str = "LD_PRELOAD";

pub fn owner<'a>(case: &Case<'a>, who: Who, path: &Text) -> Option<&'a Owner> {
    case.ask(OwnerOf { who, path: path.clone() })
}

/// A path with its package, such as `/usr/lib/libz.so.1 (dpkg package zlib1g 1.2)`.
pub fn owned(case: &Case, who: Who, path: &Text) -> String {
    match owner(case, who, path) {
        Some(owner) if owner.manager != Manager::None => format!("{path} ({owner})"),
        _ => path.to_string(),
    }
}

/// The shell line that takes one entry out of a `:`-separated variable.
pub fn without_entry(case: &Case, who: Who, variable: &str, entry: &Text) -> String {
    let entries = case.variable(who, variable).into_iter().flat_map(Text::entries);
    let rest: Vec<Vec<u8>> = entries.filter(|other| other.tidy() != entry.tidy()).map(|e| e.bytes().to_vec()).collect();
    assign(variable, &rest.join(&b':'))
}

pub fn assign(variable: &str, value: &[u8]) -> String {
    match value {
        [] => format!("unset {variable}"),
        _ => format!("export {variable}={}", Text::from_bytes(value).quoted()),
    }
}

/// Says so where a variable is not the shell's, since changing it there would then do nothing.
pub fn where_set(case: &Case, who: Who, variable: &str) -> &'static str {
    match case.variable(who, variable) == case.variable(Who::Shell, variable) {
        true => "",
        false => ", in the script or launcher that sets it",
    }
}

/// A private directory, first on `LD_LIBRARY_PATH`, in which `name` is `file` and there is nothing else.
pub fn link_first(case: &Case, who: Who, name: &Text, file: &Text) -> Option<Change> {
    let link = Content::Link { name: Text::new(&*name.name()), target: file.clone() };
    directory(case, who, "lib", vec![link], PATH, Usage::First(String::new()))
}

/// `None` for a path that the variable cannot hold.
pub fn preload(file: &Text) -> Option<Change> {
    (!file.bytes().iter().any(|byte| b": ".contains(byte))).then(|| Change::prepend(PRELOAD, file))
}

/// Takes a library out of `LD_PRELOAD`, if it is there. Its entries may be bare names, and parted by blanks.
pub fn stop_preloading(case: &Case, who: Who, file: &Text) -> Option<Change> {
    let list = case.variable(who, PRELOAD)?;
    let entries = || list.bytes().split(|byte| b": ".contains(byte)).filter(|entry| !entry.is_empty());
    let entry = entries().map(Text::from_bytes).find(|entry| entry.name() == file.name())?;
    let rest = Text::from_bytes(entries().filter(|other| *other != entry.bytes()).collect::<Vec<_>>().join(&b':'));
    Some(match list.entries().any(|whole| whole == entry) {
        true => Change::remove(PRELOAD, &entry),
        false => Change::set(PRELOAD, rest),
    })
}

/// Adds the cures that let the loader find `copies`, of which it finds none now.
pub fn reach(case: &Case, who: Who, description: Description, copies: &[&Text]) -> Description {
    let mut directories: Vec<Text> = copies.iter().map(|copy| copy.dir().tidy()).collect();
    directories.dedup();
    let search = directories.iter().rev().map(|directory| Change::prepend(PATH, directory));
    // A script that sets the search path anew undoes the first.
    let load = copies.iter().filter_map(|copy| preload(&copy.tidy()));
    description.remedy(case.remedy_by(who, "let the loader search that directory", search)).remedy(case.remedy_by(
        who,
        "or load it first",
        load,
    ))
}

/// Adds the cures that make the loader take `better` for `object`.
pub fn prefer(case: &Case, who: Who, mut description: Description, object: &Object, better: &Text) -> Description {
    let Some(winner) = &object.chosen else { return description };
    let link = || link_first(case, who, &object.name, better);
    let only_it = format!("put only the right {} first", object.name.name());
    match &winner.reason {
        Reason::LibraryPath { entry } => {
            let mut others = object.losers.iter().filter(|loser| loser.unfit.is_none());
            let is_next = others.next().is_some_and(|next| next.copy.path == *better);
            let title = format!("take {entry} out of {PATH}");
            let is_inherited = case.variable(Who::Shell, PATH).is_some_and(|list| list.entries().any(|e| e == *entry));
            // One directory may be on the list in several spellings.
            let entries = case.variable(who, PATH).into_iter().flat_map(Text::entries);
            let spellings = entries.filter(|other| is_next && other.tidy() == entry.tidy());
            description = match is_inherited {
                true => description
                    .remedy(case.remedy_by(who, title, spellings.map(|entry| Change::remove(PATH, &entry))))
                    .remedy(case.remedy_by(who, only_it, link())),
                // What a script adds cannot be taken out, or outrun, from outside.
                false => description.remedy(
                    Remedy::new(title + where_set(case, who, PATH)).command(without_entry(case, who, PATH, entry)),
                ),
            };
        }
        Reason::Preload => {
            return description.remedy(case.remedy_by(
                who,
                "stop preloading it",
                stop_preloading(case, who, &winner.path),
            ));
        }
        // LD_LIBRARY_PATH comes too late for these.
        Reason::Rpath { .. } | Reason::AlreadyLoaded | Reason::Path | Reason::PreloadFile | Reason::Interpreter => {}
        Reason::Runpath { .. } | Reason::Cache | Reason::SystemDirectory => {
            let all = [Change::prepend(PATH, &better.dir())];
            description = description.remedy(case.remedy_by(who, only_it, link())).remedy(case.remedy_by(
                who,
                "or put its whole directory first",
                all,
            ));
        }
    }
    description.remedy(case.remedy_by(who, "load the right copy before all others, in this job only", preload(better)))
}
