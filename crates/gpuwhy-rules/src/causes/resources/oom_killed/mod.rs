mod live;

use gpuwhy_model::JobRecord;

use super::limits::is_seen;
use crate::engine::prelude::*;
use crate::support::scheduler::ended_as;

pub const CAUSE: Cause = Cause::new(CauseId::OomKilled, rule);

pub enum OutOfMemory<'a> {
    Recorded(&'a JobRecord),
    Killed(live::Kill<'a>),
    Reported(&'a Symptom),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    // A job can get over the loss of one step.
    let lost_a_step = case.evidence.job.as_ref().filter(|record| record.step_out_of_memory && record.state == "FAILED");
    if let Some(record) = ended_as(case, &["OUT_OF_MEMORY", "OutOfMemory"]).or(lost_a_step) {
        return hypotheses.propose(Hypothesis::recorded(), &OutOfMemory::Recorded(record));
    }
    live::from_records(case, hypotheses);
    let stopped =
        [kind::TIME_LIMIT_REACHED, kind::JOB_PREEMPTED, kind::JOB_TERMINATED].iter().any(|kind| case.has(*kind));
    // Schedulers kill what ignores their SIGTERM.
    let table = [
        (kind::OOM_RECORDED, NearlyAlways),
        (kind::HELPER_KILLED, if stopped { Rare } else { NearlyAlways }),
        (kind::SIGKILLED, if stopped { Rare } else { Usual }),
        (kind::HOST_ALLOCATION_FAILED, Sometimes),
    ];
    let Some(found) = case.best_match(&table) else { return };
    // A daemon that watches memory, such as earlyoom, kills without the kernel's count.
    let kernel_killed_none = is_seen(case) && case.evidence.run.as_ref().is_some_and(|run| run.oom_kills == Some(0));
    let found =
        if kernel_killed_none && !kind::OOM_RECORDED.matches(found.symptom) { found.at_most(Sometimes) } else { found };
    hypotheses.propose(found, &OutOfMemory::Reported(found.symptom));
}

impl Fault for OutOfMemory<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            OutOfMemory::Killed(kill) => kill.describe(case),
            OutOfMemory::Recorded(JobRecord { id, .. }) => {
                Description::new(format!("job {id}"), format!("job {id} was killed: out of host memory"))
                    .citing(case.symptom(kind::OOM_RECORDED))
                    .remedy(Remedy::new("ask for more with --mem or --mem-per-gpu"))
            }
            OutOfMemory::Reported(message) if kind::HOST_ALLOCATION_FAILED.matches(message) => {
                Description::new("host memory", "a request for host memory was refused")
                    .remedy(Remedy::new(
                        "see whether the size that it asks for is meant; if so, give the job more host memory",
                    ))
                    .verify_command("free -h; ulimit -v")
            }
            OutOfMemory::Reported(message) => {
                let (victim, verb) =
                    (message.field(field::PROGRAM).unwrap_or("the job"), certainty.pick("was", "may have been"));
                Description::new("host memory", format!("{victim} {verb} killed: out of host memory"))
                    .remedy(more_memory(message))
                    .verify_command("dmesg -T | grep -iE 'oom-kill|killed process'; sacct -o JobID,State,MaxRSS,ReqMem")
            }
        };
        description
            .remedy(Remedy::new(
                "or use less: fewer workers or ranks on each node, and less data in memory or /dev/shm",
            ))
            .avoid("this is not GPU memory, so a larger GPU does not help")
    }
}

fn more_memory(message: &Symptom) -> Remedy {
    if message.field(field::DURING).is_some() {
        return Remedy::new("run fewer compilers at once, also with make -j2")
            .command("export MAX_JOBS=2 CMAKE_BUILD_PARALLEL_LEVEL=2");
    }
    Remedy::new(match message.field(field::BY) {
        Some("Slurm") => "ask for more with --mem or --mem-per-gpu; sacct -o MaxRSS,ReqMem shows the use",
        Some("PBS") => "ask for more with qsub -l mem=",
        Some("LSF") => "ask for more with bsub -M",
        Some("container") => "raise the container's memory: resources.limits.memory, or --memory",
        _ => "give the job more host memory",
    })
}
