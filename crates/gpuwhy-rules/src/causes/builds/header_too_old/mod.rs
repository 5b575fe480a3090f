use gpuwhy_knowledge::{Release, release_of};
use gpuwhy_model::facts::{Contender, Contest, Manager, Owner};

use super::vendor_names::other_release;
use crate::engine::prelude::*;
use crate::support::headers::{Unknown, against_suggestion, search, spoken, unknown_names};
use crate::support::picks;
use crate::support::search_path::{owned, owner};

pub const CAUSE: Cause =
    Cause::new(CauseId::HeaderTooOld, rule).checked_by(check).beats(&[CauseId::HeaderLibraryMismatch]);

enum TooOld<'f, 'a> {
    /// With the copies on the search path, where those were read.
    Lacks(&'f Unknown<'a>, &'static Release, Option<(Who, &'a Contest)>),
    /// No table says which release has the name.
    Suspected(&'a Symptom),
    LegacyVerbs(&'static str, &'a Contender),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let unknowns = unknown_names(case);
    for unknown in &unknowns {
        let Some(release) = release_of(&unknown.name) else { continue };
        let Some((who, headers)) = search(case, unknown) else {
            // These show that the header was included, and that the program did not just forget it.
            let was_included = unknown.name.contains('.') || unknown.symptom.line.text.contains("_EXP_");
            let found = Match::new(unknown.symptom, Usual.raised_if(was_included && !case.is_live()));
            return hypotheses.propose(found, &TooOld::Lacks(unknown, release, None));
        };
        let lacks = |contest: &&Contest| {
            !contest.copies.is_empty() && contest.copies.iter().all(|copy| !copy.has.contains(&unknown.name))
        };
        let contest = headers.headers.iter().find(|contest| contest.name == release.header);
        if let Some(contest) = contest.filter(lacks).filter(|_| !headers.declared.contains(&unknown.name)) {
            return hypotheses
                .propose(unknown.hypothesis(headers.traced), &TooOld::Lacks(unknown, release, Some((who, contest))));
        }
    }
    if let Some(found) = other_release(case, &unknowns) {
        hypotheses.propose(found, &TooOld::Suspected(found.symptom));
    } else if let Some(first) = unknowns.first() {
        acquit(case, first, hypotheses);
    }
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for (name, found) in picks::all(case).into_iter().filter(|(_, found)| found.headers.iter().all(picks::is_legacy)) {
        hypotheses.survey(Some(TooOld::LegacyVerbs(name, &found.headers[0])));
    }
}

fn since(release: &Release) -> String {
    let Release { project, version, exact, .. } = release;
    if *exact { format!("came with {project} {version}") } else { format!("is in {project} {version} and later") }
}

impl Fault for TooOld<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        match *self {
            TooOld::Lacks(unknown, release, copies) => {
                against_suggestion(lacking(case, unknown, release, copies), unknown.symptom)
            }
            TooOld::Suspected(symptom) => {
                let description =
                    Description::new("headers", "a library's header may be older than the source expects").remedy(
                        Remedy::new(
                            "build against a later release of that library, or build an earlier version of the program",
                        ),
                    );
                against_suggestion(description, symptom)
            }
            TooOld::LegacyVerbs(name, Contender { path, directory, .. }) => {
                Description::new(path, format!("{path} is a legacy Mellanox OFED's, and there is no newer <{name}>"))
                    .because(
                        format!(
                            "the compiler would take it, through {}; it has the experimental verbs",
                            directory.origin
                        ),
                        "include search order",
                    )
                    .remedy(Remedy::new(
                        "build UCX 1.12 and later against rdma-core 28 or later, from a module or a prefix of your own",
                    ))
                    .remedy(Remedy::new("install rdma-core, or Mellanox OFED 5.0 or later").needs_root())
                    .avoid("an IBV_EXP_ name is not its namesake without EXP: it can compile and do something else")
            }
        }
    }
}

fn lacking(case: &Case, unknown: &Unknown, release: &Release, copies: Option<(Who, &Contest)>) -> Description {
    let (Release { project, version, header, .. }, name) = (release, spoken(&unknown.name));
    let path = copies.map(|(_, contest)| &contest.copies[0].path);
    let which = path.map_or_else(|| format!("the <{header}> that the compiler read"), Text::to_string);
    let description = Description::new(
        path.cloned().unwrap_or((*header).into()),
        format!("{which} is too old: {name} {}", since(release)),
    )
    .remedy(Remedy::new(format!("build against {project} {version} or later, from a module or a prefix of your own")))
    .remedy(Remedy::new("or build a version of the program that supports this older header"))
    .verify_command(format!("echo | cc -M -include {header} -x c -"));
    let (Some((who, contest)), Some(path)) = (copies, path) else { return description };
    let others = match contest.copies.len() {
        1 => "it is the only copy on the search path".to_owned(),
        copies => format!("so do the other {} on the search path", copies - 1),
    };
    let mut description = description.because(
        format!("the compiler takes {}, which lacks {name}; {others}", owned(case, who, path)),
        "include search order",
    );
    if let Some(sibling) =
        release.header.strip_suffix("verbs.h").filter(|_| unknown.symptom.line.text.contains("_EXP_"))
    {
        description = description
            .because(format!("its IBV_EXP_ names mark <{sibling}verbs.h> as that of a legacy Mellanox OFED"), path);
    }

    if let Some(Owner { manager: manager @ (Manager::Dpkg | Manager::Rpm), name: Some(package), altered, .. }) =
        owner(case, who, path)
    {
        let command = match (manager, altered) {
            (Manager::Dpkg, true) => "apt-get install --reinstall",
            (Manager::Dpkg, false) => "apt-get install --only-upgrade",
            (_, true) => "dnf reinstall",
            (_, false) => "dnf upgrade",
        };
        let title =
            if *altered { "restore the package's own header" } else { "upgrade its package, if a newer one exists" };
        description = description
            .remedy(Remedy::new(title).command(format!("{command} {}", Text::new(package).quoted())).needs_root());
    }
    description
}

/// No copy and no known release has the name, or a header does have it: the source is at fault.
fn acquit<'a>(case: &Case<'a>, unknown: &Unknown<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some((_, headers)) = search(case, unknown).filter(|(_, headers)| headers.traced) else { return };
    if headers.declared.contains(&unknown.name) {
        return;
    }
    let name = spoken(&unknown.name);
    let says = match release_of(&unknown.name) {
        Some(release) => format!("{name} is declared in <{}>, which this file does not include", release.header),
        None => format!(
            "no copy of any header that the compiler read declares {name}, and it is not a known later addition"
        ),
    };
    hypotheses.blame_program(Match::new(unknown.symptom, Rare), Statement::new(says, "include search order"));
}
