mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::size;

use super::limits::is_seen;
use super::logged::{AVOID, limit, unless_survived};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::support::state::decide;

pub const CAUSE: Cause = Cause::new("memlock-limit", include_str!("page.md"), rule)
    .beats(&["gpu-memory-exhausted", "syscall-blocked"])
    .checked_by(|case, leads| live::hazard(case).warn(leads));

/// UCX asks for about this much before it trusts RDMA.
const LOW: u64 = 512 << 20;

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if live::from_trace(case, leads) {
        return;
    }
    let fits = [
        (kind::PINNING_FAILED, Fit::Settles),
        (kind::MEMLOCK_BLAMED, Fit::Settles),
        (kind::VERBS_OBJECT_FAILED, Fit::Usual),
        (kind::HOST_PINNING_FAILED, Fit::Sometimes),
    ];
    let Some(clue) = case.clue(&fits) else { return };
    let shown = limit(case, "memlock");
    let low = shown.map_or_else(|| live::low(case, case.who()).is_some(), |limit| limit.is_at_most(LOW));
    let warned = clue.symptom.soft
        || case
            .symptoms(kind::PINNING_FAILED)
            .any(|failure| failure.soft && failure.field(field::CALL) == Some("mlock"));
    let clue = match clue.symptom.field(field::CALL) {
        _ if shown.is_some_and(|limit| limit.value.is_none()) => clue.at_most(Fit::Rare),
        // Programs that merely ask not to be swapped out carry on.
        _ if warned && !case.has(kind::VERBS_OBJECT_FAILED) => clue.at_most(Fit::Sometimes),
        Some("mlock" | "io_uring") => unless_survived(case, clue, &[kind::MEMLOCK_BLAMED]),
        _ if kind::HOST_PINNING_FAILED.matches(clue.symptom) => clue.with(if low { Fit::Usual } else { clue.fit }),
        _ if low => clue.with(Fit::Settles),
        // The card has only so many queue pairs, whatever the limit.
        Some("ibv_create_qp" | "ibv_create_srq") if !case.has(kind::MEMLOCK_BLAMED) => clue.with(Fit::Usual),
        _ => clue,
    };
    if clue.fit == Fit::Settles
        && shown.is_none_or(|_| is_seen(case))
        && decide(case, leads, Some(clue), || live::state(case))
    {
        return;
    }
    let value = shown.and_then(|limit| limit.value).map(|bytes| format!(", {},", size(bytes))).unwrap_or_default();
    let verb = if clue.fit == Fit::Settles { "is" } else { "may be" };
    let lead = Lead::from_clue(
        clue,
        "RLIMIT_MEMLOCK",
        format!("the limit on locked memory{value} {verb} too low for this job"),
    )
    .citing(shown.map(|limit| limit.symptom).filter(|symptom| symptom.line != clue.symptom.line))
    .fix("raise it as far as allowed, inside the job", "ulimit -l \"$(ulimit -Hl)\"")
    .advise("start a container with --ulimit memlock=-1; under Slurm, pass --propagate=NONE")
    .ask_admin(
        "set LimitMEMLOCK=infinity for the job's daemon, and PropagateResourceLimitsExcept=MEMLOCK in slurm.conf",
    )
    .avoid(AVOID)
    .settle("ulimit -l    # inside the job, on each node");
    leads.add(lead);
}
