//! Where the header lies tells whose it is.

use gpuwhy_model::facts::{Contender, Origin, Whereabouts};
use gpuwhy_model::{Process, Tool};

use crate::causes::builds::configuration::is_of_a_probe;
use crate::causes::builds::tools::{confirmed, driver_of};
use crate::engine::prelude::*;
use crate::support::headers::failed_tools;
use crate::support::packages::{Package, is_same_product};

/// Any project may have one of these, so another's copy is no sign.
const COMMON: [&str; 10] = ["config", "version", "common", "util", "utils", "types", "defs", "debug", "log", "test"];

/// `None` if the machine cannot tell.
pub fn look<'a>(
    case: &Case<'a>,
    message: Match<'a>,
    header: &'a str,
    hypotheses: &mut Hypotheses<'_, 'a>,
) -> Option<()> {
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
    let cwd = &case.evidence.context(who)?.cwd;
    let is_offered =
        |copy: &&Contender| is_same_product(header, copy) || (package.is_none() && copy.path.is_under(cwd));
    let copies = Vec::from_iter(found.installed.iter().chain(&found.others).filter(is_offered));

    let own = found.others.iter().find(|copy| copy.path.is_under(cwd)).filter(|_| package.is_none() && !in_angles);
    let typo = found.similar.as_ref().filter(|_| copies.is_empty() && !Package::is_listed(header));
    let own_mistake = match (own, typo) {
        (Some(own), _) => {
            Some(format!("{} is the project's own, and its build does not name that directory", own.path))
        }
        (_, Some(similar)) if header.len() > 5 => {
            Some(format!("no {header} was found anywhere, but there is {similar}"))
        }
        _ => None,
    };
    if let Some(says) = own_mistake.filter(|_| !is_of_a_probe(case)) {
        hypotheses.blame_program(confirmed(case, message.with(Rare)), Statement::new(says, "include search order"));
        return Some(());
    }
    if copies.is_empty() && package.is_none() {
        return None;
    }
    let is_sure = is_sure && typo.is_none() && !super::is_compiled_at_run_time(message.symptom);
    let hypothesis = confirmed(case, if is_sure { message } else { message.at_most(Usual) });
    hypotheses.propose(hypothesis, &super::Missing(header, Some((who, copies))));
    Some(())
}
