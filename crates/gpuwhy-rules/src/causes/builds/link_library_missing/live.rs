//! Where the library lies, and under which name.

use gpuwhy_model::facts::{Contender, Origin, Whereabouts, Who};
use gpuwhy_model::{Change, Confidence, Content, Process, Statement, Text, Tool, Usage};

use crate::case::Case;
use crate::causes::builds::outcome::settled;
use crate::causes::builds::packages::{Package, install};
use crate::causes::builds::tools::driver_of;
use crate::lead::{Clue, Fit, Lead, Leads, cite};
use crate::support::changes::directory;
use crate::support::headers::failed_tools;

/// Says whether the machine decided. `file` is what `-l` looks for.
pub fn decide<'a>(case: &Case<'a>, clue: Clue<'a>, library: &str, file: &str, leads: &mut Leads<'a>) -> Option<()> {
    let option = format!("-l{library}");
    let linkers = || failed_tools(case, |tool| tool == Tool::Linker);
    let linker = linkers().find(|linker| linker.arguments.iter().any(|word| *word == &*option)).or(linkers().next());
    let who = driver_of(case, linker);
    let found = case.ask(Whereabouts { who: linker.map_or(who, Process::who), name: option.clone() })?;
    let is_linkable = |copy: &Contender| copy.path.name() == file || copy.path.name().ends_with(".a");
    // The linker saw this one, and refused it for another reason.
    if found.installed.iter().any(|copy| copy.directory.origin != Origin::NotSearched && is_linkable(copy)) {
        return None;
    }
    let mut copies = Vec::from_iter(found.installed.iter().chain(&found.others));
    copies.sort_by_key(|copy| (!found.installed.contains(copy), !is_linkable(copy)));
    let package = Package::of_library(library);
    let slip = found.similar.as_ref().filter(|_| copies.is_empty() && !Package::is_listed(library));
    if let Some(similar) = slip.filter(|_| package.is_none() && library.len() > 4 && clue.fit > Fit::Rare) {
        let says = format!("no {file} was found anywhere, but there is {similar}");
        leads.own_bug.extend([cite(clue.symptom), Statement::new(says, "link search order")]);
        return Some(());
    }

    let headline = match (copies.first(), package) {
        (Some(copy), _) if is_linkable(copy) => {
            format!("{option} needs {}, and the linker does not look in {}", copy.path.name(), copy.directory.path)
        }
        (Some(copy), _) => format!("{option} needs {file}, and there is only {}, which is for running", copy.path),
        (None, Some(package)) => format!("{option} needs {file}, of {}, which seems not installed", package.project),
        (None, None) => format!("{option} finds no {file}; it may be a dependency's or the project's own"),
    };
    let mut lead = Lead::new(Confidence::Observed, file, headline);
    for copy in copies.iter().take(3) {
        lead = match is_linkable(copy) {
            true => lead.because(format!("{} is on no link path", copy.path), "link search order"),
            false => lead.because(format!("{} has no development link beside it", copy.path), &copy.path),
        };
        let changes = cure(case, who, copy, Some(file).filter(|_| !is_linkable(copy)));
        lead = lead.cure(case, who, format!("let the linker find {}", copy.path), changes);
    }
    if copies.is_empty() {
        lead = lead.because("it is in no prefix that a variable names, nor in the usual ones", "link search order");
    }
    let lead = if copies.iter().any(|copy| is_linkable(copy)) { lead } else { install(lead, package) };
    let lead = lead.avoid(super::AVOID).settle(super::search_for(file));
    let is_sure = !found.installed.is_empty() || (package.is_some() && slip.is_none());
    leads.add(settled(case, if is_sure { clue } else { clue.at_most(Fit::Usual) }, lead));
    Some(())
}

/// `link` is the name that the copy needs and lacks.
fn cure(case: &Case, who: Who, copy: &Contender, link: Option<&str>) -> Vec<Change> {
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
