use crate::engine::prelude::*;
use crate::support::scheduler::{AVOID, Notice};

pub const CAUSE: Cause = Cause::new(CauseId::Preempted, rule);

struct Preempted<'a>(Notice<'a>);

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let messages =
        [(kind::JOB_PREEMPTED, NearlyAlways), (kind::JOB_REQUEUED, Usual), (kind::JOB_TERMINATED, Sometimes)];
    if let Some((notice, hypothesis)) = Notice::find(case, &["PREEMPTED"], &messages) {
        hypotheses.propose(hypothesis, &Preempted(notice));
    }
}

impl Fault for Preempted<'_> {
    fn describe(&self, _: &Case, certainty: Certainty) -> Description {
        let (job, verb) = (self.0.job(), certainty.pick("was", "may have been"));
        Description::new(&job, format!("{job} {verb} preempted to make room for other work"))
            .remedy(Remedy::new("save checkpoints and let the job start again; under Slurm, submit it with --requeue"))
            .remedy(Remedy::new("or use a partition, priority class or instance type that is not preempted"))
            .avoid(AVOID)
            .verify_command(self.0.lookup())
    }
}
