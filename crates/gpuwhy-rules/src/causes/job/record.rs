//! What the rules of this section share about a scheduler's message.

use gpuwhy_knowledge::field;
use gpuwhy_model::{Confidence, JobRecord, Statement, Symptom, Text, size};

use crate::case::Case;
use crate::lead::Lead;

pub const AVOID: &str = "debugging the ranks' own errors: lost peers and signals only follow from this";

/// The job, as a report names it.
pub fn job(symptom: &Symptom) -> String {
    symptom.field(field::JOB).map_or_else(|| "the job".to_owned(), |id| format!("job {id}"))
}

/// The command that shows how the job ended.
pub fn lookup(symptom: &Symptom) -> String {
    match symptom.field(field::BY) {
        Some("Kubernetes") => "kubectl get events --sort-by=.lastTimestamp".to_owned(),
        Some("PBS") => "qstat -xf JOB".to_owned(),
        Some("Grid Engine") => "qacct -j JOB".to_owned(),
        _ => {
            let id = Text::from(symptom.field(field::JOB).unwrap_or("JOB")).quoted();
            format!("sacct -D -j {id} -o JobID,State%30,Elapsed,Timelimit,NodeList")
        }
    }
}

/// The scheduler's record, if it has one of these states or reasons.
pub fn ended_as<'a>(case: &Case<'a>, words: &[&str]) -> Option<&'a JobRecord> {
    let record = case.evidence.job.as_ref()?;
    words.iter().any(|word| record.state == *word || record.reason.as_deref() == Some(word)).then_some(record)
}

/// The record itself is added to whatever is found.
pub fn recorded<'a>(record: &JobRecord, what: &str) -> Lead<'a> {
    Lead::new(Confidence::Observed, format!("job {}", record.id), format!("job {} {what}", record.id)).avoid(AVOID)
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
