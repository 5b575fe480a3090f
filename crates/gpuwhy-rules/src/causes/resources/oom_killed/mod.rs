mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Role, Symptom};

use super::limits::is_seen;
use crate::Cause;
use crate::case::Case;
use crate::causes::job::record::{ended_as, recorded};
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("oom-killed", include_str!("page.md"), rule);

const LESS: &str = "or use less: fewer workers or ranks on each node, and less data in memory or /dev/shm";
const NOT_THE_GPU: &str = "this is not GPU memory, so a larger GPU does not help";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    // A job can get over the loss of one step.
    let lost_a_step = case.evidence.job.as_ref().filter(|record| record.step_out_of_memory && record.state == "FAILED");
    if let Some(record) = ended_as(case, &["OUT_OF_MEMORY", "OutOfMemory"]).or(lost_a_step) {
        let lead =
            recorded(record, "was killed because it ran out of host memory").citing(case.symptom(kind::OOM_RECORDED));
        return leads.add(lead.advise("ask for more with --mem or --mem-per-gpu").advise(LESS).avoid(NOT_THE_GPU));
    }
    if live::from_records(case, leads) {
        return;
    }
    let stopped =
        [kind::TIME_LIMIT_REACHED, kind::JOB_PREEMPTED, kind::JOB_TERMINATED].iter().any(|kind| case.has(*kind));
    // Launchers kill the remaining ranks after one has failed, and schedulers those that ignore SIGTERM.
    let after_a_failure = |kill: &Symptom| {
        let mut earlier = case.evidence.output.symptoms.iter().take(case.position(kill));
        stopped || earlier.any(|symptom| matches!(symptom.role, Role::Error | Role::Bug) && !symptom.soft)
    };
    let unexplained = !case.symptom(kind::SIGKILLED).is_some_and(after_a_failure);
    let fits = [
        (kind::OOM_RECORDED, Fit::Settles),
        (kind::HELPER_KILLED, if stopped { Fit::Rare } else { Fit::Settles }),
        (kind::SIGKILLED, if unexplained { Fit::Usual } else { Fit::Rare }),
        (kind::HOST_ALLOCATION_FAILED, Fit::Sometimes),
    ];
    let Some(clue) = case.clue(&fits) else { return };
    // A daemon that watches memory, such as earlyoom, kills without the kernel's count.
    let kernel_killed_none = is_seen(case) && case.evidence.run.as_ref().is_some_and(|run| run.oom_kills == Some(0));
    let clue = if kernel_killed_none && !kind::OOM_RECORDED.matches(clue.symptom) {
        clue.at_most(Fit::Sometimes)
    } else {
        clue
    };
    if kind::HOST_ALLOCATION_FAILED.matches(clue.symptom) {
        let lead = Lead::from_clue(clue, "host memory", "a request for host memory was refused");
        let lead = lead.advise("see whether the size that it asks for is meant; if so, give the job more host memory");
        return leads.add(lead.advise(LESS).avoid(NOT_THE_GPU).settle("free -h; ulimit -v"));
    }
    let victim = clue.symptom.field(field::PROGRAM).unwrap_or("the job");
    let headline = match kind::OOM_RECORDED.matches(clue.symptom) {
        true => format!("{victim} was killed because host memory ran out"),
        false => format!("{victim} seems to have run out of host memory"),
    };
    let lead = Lead::from_clue(clue, "host memory", headline);
    let lead = match (clue.symptom.field(field::DURING), clue.symptom.field(field::BY)) {
        (Some(_), _) => lead
            .fix("run fewer compilers at once, also with make -j2", "export MAX_JOBS=2 CMAKE_BUILD_PARALLEL_LEVEL=2"),
        (_, Some("Slurm")) => {
            lead.advise("ask for more with --mem or --mem-per-gpu; sacct -o MaxRSS,ReqMem shows the use")
        }
        (_, Some("PBS")) => lead.advise("ask for more with qsub -l mem="),
        (_, Some("LSF")) => lead.advise("ask for more with bsub -M"),
        (_, Some("container")) => lead.advise("raise the container's memory: resources.limits.memory, or --memory"),
        _ => lead.advise("give the job more host memory"),
    };
    let lead = lead
        .advise(LESS)
        .avoid(NOT_THE_GPU)
        .settle("dmesg -T | grep -iE 'oom-kill|killed process'; sacct -o JobID,State,MaxRSS,ReqMem");
    leads.add(lead);
}
