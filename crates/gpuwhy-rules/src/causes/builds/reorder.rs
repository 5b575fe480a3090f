//! Cures that make the compiler or the linker take another copy.

use gpuwhy_model::facts::{Contender, Origin};
use gpuwhy_model::{Change, Content, Usage};

use crate::engine::prelude::*;
use crate::support::changes::directory;

const INCLUDE_LISTS: [&str; 3] = ["CPATH", "C_INCLUDE_PATH", "CPLUS_INCLUDE_PATH"];
const INCLUDE_FLAGS: [&str; 3] = ["CPPFLAGS", "CFLAGS", "CXXFLAGS"];
const LINK_FLAGS: [&str; 5] = ["LDFLAGS", "LIBS", "LDLIBS", "CFLAGS", "CXXFLAGS"];

/// The copies that win over `better`.
fn ahead<'c>(copies: &'c [Contender], better: &Contender) -> Vec<&'c Contender> {
    let earlier = copies.iter().take_while(|copy| *copy != better);
    earlier.filter(|copy| copy.directory.origin != Origin::NotSearched).collect()
}

/// Adds the cures that make the compiler take `better` among the `copies` of the header `name`.
pub fn prefer_header(
    case: &Case,
    who: Who,
    mut description: Description,
    name: &str,
    copies: &[Contender],
    better: &Contender,
) -> Description {
    let ahead = ahead(copies, better);
    if better.directory.origin != Origin::NotSearched {
        description = take_out(case, who, description, &ahead);
    }
    // gcc ignores CPATH for a directory that it searches anyway, so such a copy needs a directory of its own.
    let is_system = match &better.directory.origin {
        Origin::Flag { flag, .. } => !flag.starts_with("-I"),
        Origin::Variable(name) => name != "CPATH",
        origin => *origin == Origin::BuiltIn,
    };
    let top = name.split('/').next().unwrap_or(name);
    let parts = [Some(top), top.split_once('.').map(|(stem, _)| stem)].into_iter().flatten();
    let links = parts
        .map(|part| (Text::new(part), better.directory.path.join(part)))
        .filter(|(_, target)| case.file(who, target).is_some())
        .map(|(name, target)| Content::Link { name, target });
    let first = match is_system {
        true => directory(case, who, "include", links.collect(), "CPATH", Usage::First(String::new())),
        false => Some(Change::prepend("CPATH", &better.directory.path)),
    };
    // -I comes before CPATH, except for a directory that is also a system one.
    let by_option =
        |copy: &&&Contender| matches!(&copy.directory.origin, Origin::Flag { flag, .. } if flag.starts_with("-I"));
    let demoted = ahead
        .iter()
        .filter(by_option)
        .flat_map(|copy| INCLUDE_LISTS[1..].iter().map(|variable| Change::append(variable, &copy.directory.path)));
    let changes = first.map(|first| [first].into_iter().chain(demoted).collect::<Vec<_>>());
    description =
        description.remedy(case.remedy_by(who, format!("put {} first", better.path), changes.unwrap_or_default()));
    by_hand(description, &ahead)
}

/// Adds the cures that make the linker take `better` among the `copies` of a library.
pub fn prefer_library(
    case: &Case,
    who: Who,
    mut description: Description,
    copies: &[Contender],
    better: &Contender,
) -> Description {
    let (ahead, place) = (ahead(copies, better), &better.directory.path);
    if better.directory.origin != Origin::NotSearched {
        description = take_out(case, who, description, &ahead);
    }
    let by_option = ahead.iter().any(|copy| matches!(copy.directory.origin, Origin::Flag { .. }));
    let (variable, option) = if by_option { ("LDFLAGS", "-L") } else { ("LIBRARY_PATH", "") };
    // A system directory holds much else. And gcc searches an entry of LIBRARY_PATH that is not named as its own
    // library directory only after the system's.
    let first = if better.directory.origin == Origin::BuiltIn {
        let link = Content::Link { name: Text::new(&*better.path.name()), target: better.path.clone() };
        Vec::from_iter(directory(case, who, "link", vec![link], variable, Usage::First(option.into())))
    } else {
        let entry = Text::from_bytes([option.as_bytes(), place.bytes()].concat());
        vec![Change::prepend(variable, &entry), Change::prepend("LD_RUN_PATH", place)]
    };
    by_hand(description.remedy(case.remedy_by(who, format!("link {}", better.path), first)), &ahead)
}

/// Adds the cure that takes the directories of `copies` off their search path, if variables put them all there.
pub fn take_out(case: &Case, who: Who, description: Description, copies: &[&Contender]) -> Description {
    let each: Vec<Vec<Change>> = copies.iter().map(|copy| removals(case, who, copy)).collect();
    if each.iter().any(Vec::is_empty) {
        return description;
    }
    let changes = each.concat();
    let places: Vec<String> = copies.iter().map(|copy| copy.directory.path.to_string()).collect();
    let mut variables: Vec<&str> = changes.iter().filter_map(Change::variable).collect();
    variables.sort();
    variables.dedup();
    let title = format!("take {} out of {}", places.join(" and "), variables.join(" and "));
    description.remedy(case.remedy_by(who, title, changes))
}

/// A module often puts one directory into several variables.
fn removals(case: &Case, who: Who, copy: &Contender) -> Vec<Change> {
    if !matches!(copy.directory.origin, Origin::Variable(_) | Origin::Flag { variable: Some(_), .. }) {
        return Vec::new();
    }
    let (lists, flags, options): (&[&str], &[&str], &[&str]) = match copy.is_library() {
        true => (&["LIBRARY_PATH"], &LINK_FLAGS, &["-L"]),
        false => (&INCLUDE_LISTS, &INCLUDE_FLAGS, &["-I", "-isystem", "-iquote"]),
    };
    let cwd = case.evidence.context(who).map(|context| context.cwd.clone()).unwrap_or_default();
    let is_it = |entry: &Text| cwd.join(entry).tidy() == copy.directory.path;
    let mut changes = Vec::new();
    for name in lists {
        let entries = case.variable(who, name).into_iter().flat_map(Text::entries);
        changes.extend(entries.filter(is_it).map(|entry| Change::remove(name, &entry)));
    }
    for name in flags {
        let value = case.variable(who, name).map(Text::to_string).unwrap_or_default();
        let words: Vec<&str> = value.split_whitespace().collect();
        for (at, word) in words.iter().enumerate() {
            match options.iter().find_map(|option| word.strip_prefix(option)) {
                Some("") if words.get(at + 1).is_some_and(|next| is_it(&Text::new(next))) => {
                    let rest = [&words[..at], &words[at + 2..]].concat().join(" ");
                    changes.push(if rest.is_empty() { Change::unset(name) } else { Change::set(name, rest) });
                }
                Some(joined) if !joined.is_empty() && is_it(&joined.into()) => {
                    changes.push(Change::remove(name, &Text::new(word)));
                }
                _ => {}
            }
        }
    }
    changes
}

/// What no variable put there.
fn by_hand(description: Description, ahead: &[&Contender]) -> Description {
    ahead.iter().fold(description, |description, copy| match &copy.directory.origin {
        Origin::Flag { flag, variable: None } => {
            description.remedy(Remedy::new(format!("take {flag} out of the build's options, or put it last")))
        }
        Origin::BuiltIn if copy.path.is_under("/usr/local") => description
            .remedy(Remedy::new(format!("uninstall what put the other copy in {}", copy.directory.path)).needs_root()),
        _ => description,
    })
}
