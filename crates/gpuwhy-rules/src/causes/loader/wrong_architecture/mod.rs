use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Lack, Loser, Object, StrayCopies, Unfit};
use gpuwhy_model::{Confidence, Text};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{graded, strongest};
use crate::lead::{Fit, Lead, Leads};
use crate::support::loading::{FailedLoad, failed_loads};
use crate::support::search_path::reach;
use crate::support::tie::Strength;

pub const CAUSE: Cause =
    Cause::new("wrong-architecture", include_str!("page.md"), rule).checked_by(rule).beats(&["library-missing"]);

const AVOID: &str = "copying or linking the file into another directory does not change what it was built for";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for failed in failed_loads(case).iter().filter(|failed| failed.problem.lack == Lack::Library) {
        if let Some(lead) = from_load(case, failed) {
            leads.add(lead);
        }
    }
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fit = if case.is_live() { Fit::Usual } else { Fit::Settles };
    let class = case.clue(&[(kind::WRONG_ELF_CLASS, fit)]);
    // A script without a #! line gives the same errno.
    let machine = graded(case, kind::WRONG_MACHINE, |line| Some(line.field(field::UNSURE).map_or(fit, |_| Fit::Usual)));
    let hints = [(kind::LINK_CANDIDATE_SKIPPED, Fit::Sometimes), (kind::INVALID_LIBRARY, Fit::Rare)];
    let hint = case
        .clue(&hints)
        .filter(|_| !case.is_live() && (case.has(kind::LINK_LIBRARY_NOT_FOUND) || case.has(kind::INVALID_LIBRARY)));
    let Some(clue) = class.or(strongest(case, machine)).or(hint) else { return };
    let name = clue.symptom.field(field::LIBRARY).or(clue.symptom.field(field::PATH)).unwrap_or("a binary");
    let verb = if clue.fit == Fit::Settles { "was" } else { "may have been" };
    let lead = Lead::from_clue(clue, name, format!("{name} {verb} built for another architecture than the one in use"))
        .advise("use the build for this architecture: the others often lie in sibling directories")
        .avoid(AVOID)
        .settle(format!("file -L {}", Text::from(name).quoted()));
    leads.add(lead);
}

fn from_load<'a>(case: &Case<'a>, failed: &FailedLoad<'a>) -> Option<Lead<'a>> {
    let object = failed.object()?;
    let (copy, kind) = object.losers.iter().find_map(|Loser { copy, unfit }| match unfit {
        Some(Unfit::Architecture(kind)) => Some((copy, kind)),
        _ => None,
    })?;
    let (name, needer) = (Text::new(&*object.name.name()), failed.needer());
    let who = failed.who();
    // Its directory stands for the copy, whose own class must not be the one that is looked for.
    let place = copy.path.dir();
    let near = [failed.needed_by().and_then(Object::path).or(failed.attempt.program), Some(&place)];
    let strays = case.ask(StrayCopies { who, name: name.clone(), near: near.into_iter().flatten().cloned().collect() });
    let lead = Lead::new(
        Confidence::Observed,
        &copy.path,
        format!("the only {name} that the loader finds is for {kind}, and {needer} is not"),
    )
    .stating(failed.occasion())
    .because(format!("{} ({}) is built for {kind}", copy.path, copy.reason), "loader simulation");
    let lead = match strays.and_then(|strays| strays.copies.first()) {
        Some(right) => reach(case, who, lead.because(format!("{right} is of the right kind"), right), &[right]),
        None => lead.advise(format!("install {name} for the architecture of {needer}")),
    };
    let optional = failed.needed_by().is_none() && failed.tie.said.is_none();
    let most = if optional { Strength::Loose } else { Strength::Firm };
    Some(failed.apply_at_most(most, lead.avoid(AVOID).settle(failed.settle())))
}
