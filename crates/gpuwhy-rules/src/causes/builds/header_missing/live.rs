//! Where the header lies tells whose it is.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Contender, Origin, Whereabouts};
use gpuwhy_model::{Change, Confidence, Process, Statement, Text, Tool};

use crate::case::Case;
use crate::causes::builds::outcome::settled;
use crate::causes::builds::packages::{Package, install};
use crate::causes::builds::tools::driver_of;
use crate::lead::{Clue, Fit, Lead, Leads, cite};
use crate::support::headers::failed_tools;

/// Any project may have one of these, so another's copy is no sign.
const COMMON: [&str; 10] = ["config", "version", "common", "util", "utils", "types", "defs", "debug", "log", "test"];

/// Says whether the machine decided.
pub fn decide<'a>(case: &Case<'a>, clue: Clue<'a>, header: &str, leads: &mut Leads<'a>) -> Option<()> {
    let tried = |process: &&Process| process.headers.iter().any(|path| path.path().ends_with(header));
    let compilers = || failed_tools(case, Tool::reads_headers);
    let compiler = compilers().find(tried).or(compilers().next());
    let who = driver_of(case, compiler);
    let found = case.ask(Whereabouts { who: compiler.map_or(who, Process::who), name: header.into() })?;
    if found.installed.iter().any(|copy| copy.directory.origin != Origin::NotSearched) {
        return None;
    }
    let package = Package::of_header(header);
    let stem = header.split(['/', '.']).next().unwrap_or(header).to_lowercase();
    let in_angles = case.symptoms(kind::INCLUDE_LINE).any(|line| line.field(field::HEADER) == Some(header));
    let is_a_dependencys = |copy: &Contender| {
        !COMMON.contains(&&*stem) && (in_angles || copy.directory.path.dir().name().to_lowercase().contains(&stem))
    };
    let is_sure = package.is_some() || found.installed.first().is_some_and(is_a_dependencys);
    let copies = Vec::from_iter(found.installed.iter().chain(&found.others));

    let cwd = &case.evidence.context(who)?.cwd;
    let own = found.others.iter().find(|copy| copy.path.is_under(cwd)).filter(|_| package.is_none() && !in_angles);
    let slip = found.similar.as_ref().filter(|_| copies.is_empty() && !Package::is_listed(header));
    let acquittal = match (own, slip) {
        (Some(own), _) => {
            Some(format!("{} is the project's own, and its build does not name that directory", own.path))
        }
        (_, Some(similar)) if header.len() > 5 => {
            Some(format!("no {header} was found anywhere, but there is {similar}"))
        }
        _ => None,
    };
    if let Some(says) = acquittal.filter(|_| clue.fit > Fit::Rare) {
        leads.own_bug.extend([cite(clue.symptom), Statement::new(says, "include search order")]);
        return Some(());
    }

    let whose = package.map(|package| format!(", a header of {},", package.project)).unwrap_or_default();
    let headline = match copies.first() {
        Some(copy) => format!("{header}{whose} is in {}, where the compiler does not look", copy.directory.path),
        None if package.is_some() => {
            format!("{header}{whose} is not on the compiler's search path, and seems not installed")
        }
        None => return None,
    };
    let mut lead = Lead::new(Confidence::Observed, header, headline);
    for copy in copies.iter().take(3) {
        let directory = &copy.directory.path;
        lead = lead.because(format!("{} is on no include path", copy.path), "include search order").cure(
            case,
            who,
            format!("search {directory}"),
            [Change::append("CPATH", directory)],
        );
    }
    if copies.is_empty() {
        lead = lead.because("it is in no prefix that a variable names, nor in the usual ones", "include search order");
    }
    if package.is_some_and(|package| package.project == "MPI") {
        lead = lead.fix("compile with MPI's wrappers", "export CC=mpicc CXX=mpicxx FC=mpifort");
    }
    let lead = if copies.is_empty() { install(lead, package) } else { lead };
    let lead = lead.avoid(super::AVOID).settle(format!("grep -rn {} .", Text::from(header).quoted()));
    let is_sure = is_sure && slip.is_none() && !super::is_compiled_at_run_time(clue.symptom);
    leads.add(settled(case, if is_sure { clue } else { clue.at_most(Fit::Usual) }, lead));
    Some(())
}
