use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Lack, Provides, StrayCopies};
use gpuwhy_model::{Confidence, Text};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::graded;
use crate::lead::{Fit, Lead, Leads};
use crate::support::loading::{FailedLoad, failed_loads};
use crate::support::search_path::{owned, prefer};

pub const CAUSE: Cause = Cause::new("library-too-old", include_str!("page.md"), rule).checked_by(rule);

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for failed in failed_loads(case) {
        let (Lack::Version(version) | Lack::Symbol { version: Some(version), .. }) = &failed.problem.lack else {
            continue;
        };
        let Some(path) = failed.object().and_then(|object| object.path()) else { continue };
        if let Some(better) = failed.problem.better.first() {
            leads.rule_out(format!("{} is new enough", better.path));
            continue;
        }
        let (needer, lack) = (failed.needer(), &failed.problem.lack);
        let lead = Lead::new(
            Confidence::Observed,
            path,
            format!("{needer} needs a newer {} than any on the search path", path.name()),
        )
        .stating(failed.occasion())
        .because(
            format!("{} lacks {lack}, and so does every other copy on the path", owned(case, failed.who(), path)),
            "loader simulation",
        );
        let lead = if version.starts_with("GLIBC_") { lead } else { off_the_path(case, &failed, version, lead) };
        leads.add(failed.apply(remedies(lead, &needer, version).settle(failed.settle())));
    }

    if leads.is_empty() {
        from_message(case, leads);
    }
}

/// Offers a copy that is new enough, and lies where the loader does not look.
fn off_the_path<'a>(case: &Case<'a>, failed: &FailedLoad<'a>, version: &str, lead: Lead<'a>) -> Lead<'a> {
    let (who, Some(object)) = (failed.who(), failed.object()) else { return lead };
    let near = [failed.needed_by(), Some(object)].into_iter().flatten().filter_map(|object| object.path()).cloned();
    let strays = case.ask(StrayCopies { who, name: Text::new(&*object.name.name()), near: near.collect() });
    let wanted = if let Lack::Symbol { name, .. } = &failed.problem.lack { name } else { version };
    let has_it = |path: &&Text| case.ask(Provides { who, path: (*path).clone(), name: wanted.into() }) == Some(&true);
    let Some(copy) = strays.and_then(|strays| strays.copies.iter().find(has_it)) else { return lead };
    let lead = lead.because(format!("{} has it, but is not on the path", owned(case, who, copy)), copy);
    prefer(case, who, lead, object, copy)
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let Some(clue) = case.clue(&[(kind::VERSION_NOT_FOUND, Fit::Usual)]) else { return from_hint(case, leads) };
    let [path, version, by] =
        [field::PATH, field::VERSION, field::BY].map(|name| clue.symptom.field(name).unwrap_or("the program"));
    let fit = match (version.starts_with("GLIBC_"), path.starts_with("/lib") || path.starts_with("/usr/lib")) {
        (true, true) if !case.is_live() => Fit::Settles,
        (_, true) => Fit::Usual,
        _ => Fit::Sometimes,
    };
    let needer = Text::from(by).name().into_owned();
    let lead =
        Lead::from_clue(clue.with(fit), path, format!("{needer} needs {version}, and {path} is older than that"));
    leads.add(remedies(lead, &needer, version).settle(format!("gpuwhy libs {}", Text::from(by).quoted())));
}

/// Messages that name no file which lacks a version.
fn from_hint<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fits = [
        (kind::SYSTEM_TOO_OLD, Fit::Usual),
        (kind::RUNTIME_VERSION_UNLINKED, Fit::Usual),
        (kind::UNDEFINED_SYMBOL, Fit::Rare),
    ];
    let prebuilt =
        graded(case, kind::HEADER_LIBRARY_VERSIONS, |line| line.field(field::PREBUILT).map(|_| Fit::Sometimes));
    let Some(clue) = case.clue(&fits).or(prebuilt.first().copied()).filter(|_| !case.is_live()) else { return };
    let headline = "the program may have been built for a newer system or library than this one";
    let lead = Lead::from_clue(clue, "system libraries", headline)
        .advise("use a build for this system, or build it here")
        .advise("or load a module or environment with newer libraries")
        .settle("uname -r; ldd --version");
    leads.add(lead);
}

fn remedies<'a>(lead: Lead<'a>, needer: &str, version: &str) -> Lead<'a> {
    let lead = lead.advise(format!("use a build of {needer} for this system, or build it here"));
    match version.starts_with("GLIBC_") {
        true => lead
            .advise("or run it in a container with a newer distribution")
            .avoid("replacing glibc, or putting another one on LD_LIBRARY_PATH, breaks every program"),
        false => lead
            .advise(format!("or load a module or environment whose library has {version}"))
            .avoid("overwriting the system's copy can break the programs that were built for it"),
    }
}
