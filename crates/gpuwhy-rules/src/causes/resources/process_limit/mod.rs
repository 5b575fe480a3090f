mod live;

use gpuwhy_knowledge::{field, kind};

use super::logged::{AVOID, FEW_PROCESSES, limit, python_failure};
use super::refused::SIDE_EFFECTS;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::state::decide;

pub const CAUSE: Cause = Cause::new("process-limit", include_str!("page.md"), rule)
    .beats(SIDE_EFFECTS)
    .checked_by(|case, leads| live::hazard(case).warn(leads));

const EAGAIN: u64 = 11;

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if live::from_trace(case, leads) {
        return;
    }
    let fork = python_failure(case, "fork", &[EAGAIN]);
    let from_python = fork.map(|(_, symptom)| Clue { symptom, fit: Fit::Settles });
    let fits = [(kind::FORK_REFUSED, Fit::Settles), (kind::THREAD_REFUSED, Fit::Usual)];
    let Some(mut clue) = from_python.or(case.clue(&fits)) else { return };
    let low = limit(case, "nproc").filter(|limit| limit.is_at_most(FEW_PROCESSES));
    if kind::THREAD_REFUSED.matches(clue.symptom) {
        if case.symptoms(kind::CALL_REFUSED).any(|refusal| refusal.field(field::CALL) == Some("clone3")) {
            return;
        }
        let for_want_of_a_slot = match limit(case, "as") {
            Some(addresses) => {
                addresses.value.is_none() && (low.is_some() || clue.symptom.field(field::ERRNO).is_some())
            }
            None => low.is_some(),
        };
        if for_want_of_a_slot {
            clue = clue.with(Fit::Settles);
        }
    }
    if decide(case, leads, Some(clue), || live::state(case)) {
        return;
    }
    let cgroup = case.symptoms(kind::FORK_REFUSED).find_map(|symptom| symptom.field(field::CGROUP));
    let headline = match (cgroup, low.and_then(|limit| limit.value)) {
        (Some(cgroup), _) => format!("the cgroup {cgroup} reached its limit on processes and threads"),
        (_, Some(most)) => format!("this user seems to have reached the limit of {most} processes and threads"),
        _ => "this user or container seems to have reached its limit on processes and threads".to_owned(),
    };
    let lead = Lead::from_clue(clue, cgroup.unwrap_or("RLIMIT_NPROC"), headline)
        .citing(fork.map(|(frame, _)| frame))
        .citing(low.map(|limit| limit.symptom))
        .fix("start fewer threads in each process", "export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1")
        .fix("or raise the soft limit to the hard one, inside the job", "ulimit -u \"$(ulimit -Hu)\"")
        .ask_admin("raise the cgroup's limit: --pids-limit for a container, TasksMax= for a service or login")
        .avoid(AVOID)
        .settle("ulimit -u; ps -L -u \"$USER\" | wc -l; cat /sys/fs/cgroup/pids.max");
    leads.add(lead);
}
