use crate::engine::prelude::*;
use crate::support::scheduler::{AVOID, Notice};

pub const CAUSE: Cause = Cause::new(CauseId::TimeLimit, rule);

struct TimeLimit<'a>(Notice<'a>);

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let messages = [(kind::TIME_LIMIT_REACHED, NearlyAlways), (kind::JOB_TERMINATED, Sometimes)];
    if let Some((notice, hypothesis)) = Notice::find(case, &["TIMEOUT", "TimeLimit"], &messages) {
        let hypothesis = if notice.field(field::UNSURE).is_some() { hypothesis.likelihood(Usual) } else { hypothesis };
        hypotheses.propose(hypothesis.may_end_a_hang(), &TimeLimit(notice));
    }
}

impl Fault for TimeLimit<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (job, reached) = (self.0.job(), case.symptom(kind::TIME_LIMIT_REACHED));
        let verb = if reached.is_some() { "was" } else { certainty.pick("was", "may have been") };
        let more = match self.0.field(field::BY) {
            Some("Slurm") => "ask for more time with --time; sinfo -o '%P %l' shows what each partition allows",
            Some("PBS") => "ask for more time with qsub -l walltime=",
            Some("LSF") => "ask for more time with bsub -W",
            Some("Kubernetes") => "raise activeDeadlineSeconds",
            Some("ulimit") => "run it as a batch job, away from the limit on CPU time that ulimit -t shows",
            _ => "ask for more time",
        };
        Description::new(&job, format!("{job} {verb} stopped at its time limit"))
            .citing(case.ending.error_before)
            .citing(reached)
            .remedy(Remedy::new(more))
            .remedy(Remedy::new("or save checkpoints, and continue in another job"))
            .remedy(Remedy::new("if the output stopped long before the end, the job hung, and more time will not help"))
            .avoid(AVOID)
            .verify_command(self.0.lookup())
    }
}
