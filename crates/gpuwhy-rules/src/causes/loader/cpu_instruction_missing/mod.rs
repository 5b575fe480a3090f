mod encoding;
mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Role;

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{graded, strongest};
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("cpu-instruction-missing", include_str!("page.md"), rule);

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if live::from_fault(case, leads) {
        return;
    }
    // Compilers put an illegal instruction where code must not arrive, and some checks end in one.
    let signals = graded(case, kind::ILLEGAL_INSTRUCTION, |symptom| {
        let earlier = &case.evidence.output.symptoms[..case.position(symptom)];
        match () {
            _ if case.has(kind::DELIBERATE_TRAP) => None,
            _ if case.has(kind::ASSERTION_FAILED) || earlier.iter().any(|s| s.role == Role::Bug) => {
                Some(Fit::Sometimes)
            }
            // A run can tell a trap from an instruction that the processor lacks; its output cannot.
            _ if case.is_live() => Some(Fit::Usual),
            _ => Some(Fit::Settles),
        }
    });
    let said = case.clue(&[(kind::CPU_FEATURE_MISSING, Fit::Settles), (kind::STATUS_OF_SIGILL, Fit::Usual)]);
    let Some(clue) = strongest(case, said.into_iter().chain(signals)) else { return };

    let object = case.symptoms(kind::ILLEGAL_INSTRUCTION).find_map(|symptom| symptom.field(field::OBJECT));
    let object = object.unwrap_or("the program or one of its libraries");
    let headline = match clue.symptom.field(field::FEATURE) {
        Some(feature) => format!("{object} was built for {feature}, which this processor lacks"),
        None => format!("{object} seems to use an instruction that this processor lacks"),
    };
    leads.add(remedies(case, Lead::from_clue(clue, object, headline)));
}

fn remedies<'a>(case: &Case, lead: Lead<'a>) -> Lead<'a> {
    lead.advise("build it on this kind of node, or for the oldest processor that it must run on")
        .advise("or run it on a newer node; in a virtual machine, pass the host's processor model through")
        .avoid("-march=native on a login node builds for the login node")
        .settle(format!("gdb -batch -ex run -ex 'x/i $pc' -ex 'info symbol $pc' --args {}", case.command()))
}
