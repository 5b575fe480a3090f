//! Where the library lies, and under which name.

use gpuwhy_model::facts::{Contender, Origin, Whereabouts};
use gpuwhy_model::{Change, Content, Process, Tool, Usage};

use super::Missing;
use crate::causes::builds::configuration::is_of_a_probe;
use crate::causes::builds::tools::{confirmed, driver_of};
use crate::engine::prelude::*;
use crate::support::changes::directory;
use crate::support::headers::failed_tools;
use crate::support::packages::{Package, is_same_product};

/// `None` if the machine cannot tell. `file` is what `-l` looks for.
pub fn look<'a>(
    case: &Case<'a>,
    message: Match<'a>,
    library: &'a str,
    file: &str,
    hypotheses: &mut Hypotheses<'_, 'a>,
) -> Option<()> {
    let option = format!("-l{library}");
    let linkers = || failed_tools(case, |tool| tool == Tool::Linker);
    let linker = linkers().find(|linker| linker.arguments.iter().any(|word| *word == &*option)).or(linkers().next());
    let who = driver_of(case, linker);
    let found = case.ask(Whereabouts { who: linker.map_or(who, Process::who), name: option.clone() })?;
    let is_linkable = |copy: &Contender| super::is_linkable(copy, file);
    // The linker saw this one, and refused it for another reason.
    if found.installed.iter().any(|copy| copy.directory.origin != Origin::NotSearched && is_linkable(copy)) {
        return None;
    }
    let package = Package::of_library(library);
    let others = found.others.iter().filter(|copy| package.is_none() || is_same_product(&option, copy));
    let mut copies = Vec::from_iter(found.installed.iter().chain(others));
    copies.sort_by_key(|copy| (!found.installed.contains(copy), !is_linkable(copy)));
    let typo = found.similar.as_ref().filter(|_| copies.is_empty() && !Package::is_listed(library));
    if let Some(similar) = typo.filter(|_| package.is_none() && library.len() > 4 && !is_of_a_probe(case)) {
        let says = format!("no {file} was found anywhere, but there is {similar}");
        hypotheses.blame_program(confirmed(case, message.with(Rare)), Statement::new(says, "link search order"));
        return Some(());
    }

    let is_sure = !found.installed.is_empty() || (package.is_some() && typo.is_none());
    let hypothesis = confirmed(case, if is_sure { message } else { message.at_most(Usual) });
    hypotheses.propose(hypothesis, &Missing { library, file: file.into(), searched: Some((who, copies)) });
    Some(())
}

/// `link` is the name that the copy needs and lacks.
pub fn changes(case: &Case, who: Who, copy: &Contender, link: Option<&str>) -> Vec<Change> {
    let place = &copy.directory.path;
    let found = match link {
        Some(name) => {
            let link = Content::Link { name: Text::new(name), target: copy.path.clone() };
            directory(case, who, "link", vec![link], "LIBRARY_PATH", Usage::Last(String::new()))
        }
        None => Some(Change::append("LIBRARY_PATH", place)),
    };
    // What is linked must also load, but never a stub.
    let loads =
        copy.directory.origin == Origin::NotSearched && place.name() != "stubs" && !copy.path.name().ends_with(".a");
    let loading = loads.then(|| Change::append("LD_RUN_PATH", place));
    found.map(|found| [found].into_iter().chain(loading).collect()).unwrap_or_default()
}
