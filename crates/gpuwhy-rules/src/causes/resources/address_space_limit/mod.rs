mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Symptom, size};

use super::logged::{AVOID, FEW_PROCESSES, limit};
use super::refused::SIDE_EFFECTS;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::state::decide;

pub const CAUSE: Cause = Cause::new("address-space-limit", include_str!("page.md"), rule)
    .beats(SIDE_EFFECTS)
    .checked_by(|case, leads| live::hazard(case).warn(leads));

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if live::from_trace(case, leads) {
        return;
    }
    let shown = limit(case, "as");
    if shown.is_some_and(|limit| limit.value.is_none()) {
        return;
    }
    let fits = [
        (kind::RESERVATION_FAILED, Fit::Usual),
        (kind::MAP_SEGMENT_FAILED, Fit::Sometimes),
        (kind::HOST_ALLOCATION_FAILED, Fit::Sometimes),
        (kind::THREAD_REFUSED, Fit::Sometimes),
        (kind::GPU_OUT_OF_MEMORY, Fit::Rare),
    ];
    let for_memory = |symptom: &&Symptom| symptom.field(field::REASON) == Some("Cannot allocate memory");
    let unmapped = case.symptoms(kind::MAP_SEGMENT_FAILED).find(for_memory);
    let Some(mut clue) = unmapped.map(|symptom| Clue { symptom, fit: Fit::Settles }).or(case.clue(&fits)) else {
        return;
    };
    if clue.symptom.field(field::REASON).is_some() && unmapped.is_none() {
        return;
    }
    if shown.is_none() && decide(case, leads, Some(clue), || live::state(case, clue.fit == Fit::Rare)) {
        return;
    }
    let few_processes = limit(case, "nproc").is_some_and(|limit| limit.is_at_most(FEW_PROCESSES));
    if shown.is_some() && !(few_processes && kind::THREAD_REFUSED.matches(clue.symptom)) {
        // The GPU may be full all the same.
        clue = clue.with(if clue.fit == Fit::Rare { Fit::Usual } else { Fit::Settles });
    }
    let headline = match shown.and_then(|limit| limit.value) {
        Some(bytes) => format!("ulimit -v allows {} of addresses, and the program seems to need more", size(bytes)),
        None => "a limit on virtual memory (ulimit -v) seems to leave the program too few addresses".to_owned(),
    };
    let lead = Lead::from_clue(clue, "RLIMIT_AS", headline)
        .citing(shown.map(|limit| limit.symptom))
        .fix("raise it as far as allowed, inside the job", "ulimit -v \"$(ulimit -Hv)\"")
        .advise(
            "ask for more virtual memory (h_vmem, pvmem); under Slurm, --propagate=NONE drops the login node's limit",
        )
        .ask_admin("limit memory with cgroups instead; in slurm.conf, set VSizeFactor=0")
        .avoid(AVOID)
        .settle("ulimit -v; sysctl vm.overcommit_memory    # inside the job");
    leads.add(lead);
}
