use gpuwhy_model::facts::{Candidate, Lack, Loser, Object, StrayCopies, Unfit};

use crate::engine::prelude::*;
use crate::support::loading::{FailedLoad, failed_loads};
use crate::support::search_path::reach;

pub const CAUSE: Cause =
    Cause::new(CauseId::WrongArchitecture, rule).checked_by(rule).beats(&[CauseId::LibraryMissing]);

enum Foreign<'f, 'a> {
    /// The only copy that the loader finds, and what that is built for.
    Simulated(&'f FailedLoad<'a>, &'a Object, &'a Candidate, &'a str),
    Reported(&'a str),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for failed in failed_loads(case).iter().filter(|failed| failed.problem.lack == Lack::Library) {
        let Some(object) = failed.object() else { continue };
        let foreign = object.losers.iter().find_map(|Loser { copy, unfit }| match unfit {
            Some(Unfit::Architecture(kind)) => Some(Foreign::Simulated(failed, object, copy, kind)),
            _ => None,
        });
        let hypothesis = failed.hypothesis();
        let hypothesis = if failed.needed_by().is_none() { hypothesis.need(Need::Probed) } else { hypothesis };
        foreign.inspect(|fault| hypotheses.propose(hypothesis, fault));
    }
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let likelihood = if case.is_live() { Usual } else { NearlyAlways };
    let class = case.best_match(&[(kind::WRONG_ELF_CLASS, likelihood)]);
    // A script without a #! line gives the same errno.
    let machine =
        case.graded(kind::WRONG_MACHINE, |line| Some(line.field(field::UNSURE).map_or(likelihood, |_| Usual)));
    let hints = [(kind::LINK_CANDIDATE_SKIPPED, Sometimes), (kind::INVALID_LIBRARY, Rare)];
    let hint = case
        .best_match(&hints)
        .filter(|_| !case.is_live() && (case.has(kind::LINK_LIBRARY_NOT_FOUND) || case.has(kind::INVALID_LIBRARY)));
    let Some(found) = class.or(case.best(machine)).or(hint) else { return };
    let name = found.symptom.field(field::LIBRARY).or(found.symptom.field(field::PATH)).unwrap_or("a binary");
    hypotheses.propose(found, &Foreign::Reported(name));
}

impl Fault for Foreign<'_, '_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match *self {
            Foreign::Simulated(failed, object, copy, kind) => as_simulated(case, failed, object, copy, kind),
            Foreign::Reported(name) => {
                let verb = certainty.pick("was", "may have been");
                Description::new(name, format!("{name} {verb} built for another architecture than the one in use"))
                    .remedy(Remedy::new(
                        "use the build for this architecture: the others often lie in sibling directories",
                    ))
                    .verify_command(format!("file -L {}", Text::from(name).quoted()))
            }
        };
        description.avoid("copying or linking the file into another directory does not change what it was built for")
    }
}

fn as_simulated(case: &Case, failed: &FailedLoad, object: &Object, copy: &Candidate, kind: &str) -> Description {
    let (name, needer) = (Text::new(&*object.name.name()), failed.needer());
    let who = failed.who();
    // Its directory stands for the copy, whose own class must not be the one that is looked for.
    let place = copy.path.dir();
    let near = [failed.needed_by().and_then(Object::path).or(failed.attempt.program), Some(&place)];
    let strays = case.ask(StrayCopies { who, name: name.clone(), near: near.into_iter().flatten().cloned().collect() });
    let description = Description::new(
        &copy.path,
        format!("the only {name} that the loader finds is for {kind}, and {needer} is not"),
    )
    .stating(failed.occasion())
    .because(format!("{} ({}) is built for {kind}", copy.path, copy.reason), "loader simulation");
    let description = match strays.and_then(|strays| strays.copies.first()) {
        Some(right) => reach(case, who, description.because(format!("{right} is of the right kind"), right), &[right]),
        None => description.remedy(Remedy::new(format!("install {name} for the architecture of {needer}"))),
    };
    description.verify_command(failed.verify_command()).critical_if(failed.is_critical())
}
