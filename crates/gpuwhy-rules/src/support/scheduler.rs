//! A scheduler's word on how a job ended, from its record or from a line that it printed.

use gpuwhy_model::{Field, JobRecord, size};

use crate::engine::prelude::*;

pub const AVOID: &str = "debugging the ranks' own errors: lost peers and signals only follow from this";

#[derive(Clone, Copy)]
pub enum Notice<'a> {
    /// The report adds the record itself to whatever is found.
    Recorded(&'a JobRecord),
    Printed(&'a Symptom),
}

impl<'a> Notice<'a> {
    /// The record if it has one of these states or reasons, and else the best of these messages.
    pub fn find(
        case: &Case<'a>,
        states: &[&str],
        messages: &[(Kind, Likelihood)],
    ) -> Option<(Notice<'a>, Hypothesis<'a>)> {
        match ended_as(case, states) {
            Some(record) => Some((Notice::Recorded(record), Hypothesis::recorded())),
            None => case.best_match(messages).map(|found| (Notice::Printed(found.symptom), found.into())),
        }
    }

    pub fn field(self, field: Field) -> Option<&'a str> {
        match self {
            Notice::Recorded(_) if field == field::BY => Some("Slurm"),
            Notice::Recorded(record) if field == field::JOB => Some(&record.id),
            Notice::Recorded(_) => None,
            Notice::Printed(symptom) => symptom.field(field),
        }
    }

    /// The job, as a report names it.
    pub fn job(self) -> String {
        self.field(field::JOB).map_or_else(|| "the job".to_owned(), |id| format!("job {id}"))
    }

    /// The command that shows how the job ended.
    pub fn lookup(self) -> String {
        match self.field(field::BY) {
            Some("Kubernetes") => "kubectl get events --sort-by=.lastTimestamp".to_owned(),
            Some("PBS") => "qstat -xf JOB".to_owned(),
            Some("LSF") => "bhist -l JOB".to_owned(),
            Some("Grid Engine") => "qacct -j JOB".to_owned(),
            _ => {
                let id = Text::from(self.field(field::JOB).unwrap_or("JOB")).quoted();
                format!("sacct -D -j {id} -o JobID,State%30,Elapsed,Timelimit,NodeList")
            }
        }
    }
}

/// The scheduler's record, if it has one of these states or reasons.
pub fn ended_as<'a>(case: &Case<'a>, words: &[&str]) -> Option<&'a JobRecord> {
    let record = case.evidence.job.as_ref()?;
    words.iter().any(|word| record.state == *word || record.reason.as_deref() == Some(word)).then_some(record)
}

pub fn summary(record: &JobRecord) -> Statement {
    let parts = [
        record.exit_code.as_ref().map(|code| format!("exit code {code}")),
        record.elapsed.as_ref().zip(record.time_limit.as_ref()).map(|(elapsed, limit)| format!("{elapsed} of {limit}")),
        record.memory_used.map(|bytes| format!("at most {} of memory in one task", size(bytes))),
        record.memory_asked.as_ref().map(|asked| format!("{asked} asked for")),
        record.nodes.as_ref().map(|nodes| format!("on {nodes}")),
    ];
    let details: String = parts.into_iter().flatten().map(|part| format!(", {part}")).collect();
    Statement::new(format!("Slurm records job {} as {}{details}", record.id, record.state), &record.source)
}
