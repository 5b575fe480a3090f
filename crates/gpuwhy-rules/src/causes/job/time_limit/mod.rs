use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Role, Symptom};

use super::record::{AVOID, ended_as, job, lookup, recorded};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("time-limit", include_str!("page.md"), rule);

const SLURM: &str = "ask for more time with --time; sinfo -o '%P %l' shows what each partition allows";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if let Some(record) = ended_as(case, &["TIMEOUT", "DEADLINE", "TimeLimit"]) {
        let end = case.symptom(kind::TIME_LIMIT_REACHED);
        let lead = recorded(record, "was stopped at its time limit")
            .citing(end.and_then(|end| hung_on(case, end)))
            .citing(end);
        return leads.add(remedies(lead, SLURM));
    }
    let Some(mut clue) = case.clue(&[(kind::TIME_LIMIT_REACHED, Fit::Settles), (kind::JOB_TERMINATED, Fit::Sometimes)])
    else {
        return;
    };
    let end = clue.symptom;
    let hung_on = hung_on(case, end);
    if hung_on.is_some() || end.field(field::UNSURE).is_some() {
        clue = clue.at_most(Fit::Usual);
    }
    let verb = if kind::TIME_LIMIT_REACHED.matches(end) { "was" } else { "may have been" };
    let more = match end.field(field::BY) {
        Some("Slurm") => SLURM,
        Some("PBS") => "ask for more time with qsub -l walltime=",
        Some("LSF") => "ask for more time with bsub -W",
        Some("Kubernetes") => "raise activeDeadlineSeconds",
        Some("ulimit") => "run it as a batch job, away from the limit on CPU time that ulimit -t shows",
        _ => "ask for more time",
    };
    let lead =
        Lead::from_clue(clue, job(end), format!("{} {verb} stopped at its time limit", job(end))).citing(hung_on);
    leads.add(remedies(lead, more).avoid(AVOID).settle(lookup(end)));
}

/// When one rank fails, the others may wait for it until the limit.
fn hung_on<'a>(case: &Case<'a>, end: &Symptom) -> Option<&'a Symptom> {
    case.evidence.output.symptoms.iter().take(case.position(end)).find(|symptom| {
        matches!(symptom.role, Role::Error | Role::Bug) && !symptom.soft && symptom.line.source == end.line.source
    })
}

fn remedies<'a>(lead: Lead<'a>, more: &str) -> Lead<'a> {
    lead.advise(more)
        .advise("or save checkpoints, and continue in another job")
        .advise("if the output stopped long before the end, the job hung, and more time will not help")
}
