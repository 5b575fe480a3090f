mod live;

use super::logged::{AVOID, FEW_PROCESSES, limit, python_failure};
use super::refused::SIDE_EFFECTS;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::ProcessLimit, rule)
    .beats(SIDE_EFFECTS)
    .checked_by(live::check)
    .leads_to(&[kind::FORK_REFUSED, kind::THREAD_REFUSED]);

const EAGAIN: u64 = 11;

pub enum Limited<'a> {
    /// With the call that was refused, if one was seen.
    By(Who, live::Cap<'a>, Option<Statement>),
    /// A call was refused, and no limit in sight is full.
    ByAnother(Statement),
    Reported,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    live::from_trace(case, hypotheses);
    let fork = python_failure(case, "fork", &[EAGAIN]);
    let from_python = fork.map(|(_, symptom)| Match::new(symptom, NearlyAlways));
    let table = [(kind::FORK_REFUSED, NearlyAlways), (kind::THREAD_REFUSED, Usual)];
    let Some(mut found) = from_python.or(case.best_match(&table)) else { return };
    let low = limit(case, "nproc").filter(|limit| limit.is_at_most(FEW_PROCESSES));
    if kind::THREAD_REFUSED.matches(found.symptom) {
        if case.symptoms(kind::CALL_REFUSED).any(|refusal| refusal.field(field::CALL) == Some("clone3")) {
            return;
        }
        let lacked_a_slot = match limit(case, "as") {
            Some(addresses) => {
                addresses.value.is_none() && (low.is_some() || found.symptom.field(field::ERRNO).is_some())
            }
            None => low.is_some(),
        };
        if lacked_a_slot {
            found = found.with(NearlyAlways);
        }
    }
    hypotheses.propose(found, &Limited::Reported);
    hypotheses.consult(Hypothesis::from(found).only_as_cause(), || live::look(case));
}

impl Fault for Limited<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        match self {
            Limited::By(who, cap, seen) => live::describe(case, *who, cap, seen.as_ref()),
            Limited::ByAnother(seen) => Description::new("processes", "a limit on processes and threads was reached")
                .stating([seen.clone()])
                .because("none that can be seen from here is full", "/proc and the cgroups")
                .remedy(Remedy::new(
                    "look at ulimit -u, which counts this user's threads in all containers, and at outer cgroups",
                ))
                .remedy(
                    Remedy::new("look at the machine's own limits")
                        .command("sysctl kernel.threads-max kernel.pid_max")
                        .needs_root(),
                ),
            Limited::Reported => as_reported(case),
        }
    }
}

fn as_reported(case: &Case) -> Description {
    let (fork, low) =
        (python_failure(case, "fork", &[EAGAIN]), limit(case, "nproc").filter(|limit| limit.is_at_most(FEW_PROCESSES)));
    let cgroup = case.symptoms(kind::FORK_REFUSED).find_map(|symptom| symptom.field(field::CGROUP));
    let headline = match (cgroup, low.and_then(|limit| limit.value)) {
        (Some(cgroup), _) => format!("the cgroup {cgroup} reached its limit on processes and threads"),
        (_, Some(most)) => format!("this user seems to have reached the limit of {most} processes and threads"),
        _ => "this user or container seems to have reached its limit on processes and threads".to_owned(),
    };
    Description::new(cgroup.unwrap_or("RLIMIT_NPROC"), headline)
        .citing(fork.map(|(frame, _)| frame))
        .citing(low.map(|limit| limit.symptom))
        .remedy(
            Remedy::new("start fewer threads in each process")
                .command("export OMP_NUM_THREADS=1 OPENBLAS_NUM_THREADS=1 MKL_NUM_THREADS=1"),
        )
        .remedy(
            Remedy::new("or raise the soft limit to the hard one, inside the job")
                .command("ulimit -u \"$(ulimit -Hu)\""),
        )
        .remedy(
            Remedy::new("raise the cgroup's limit: --pids-limit for a container, TasksMax= for a service or login")
                .needs_root(),
        )
        .avoid(AVOID)
        .verify_command("ulimit -u; ps -L -u \"$USER\" | wc -l; cat /sys/fs/cgroup/pids.max")
}
