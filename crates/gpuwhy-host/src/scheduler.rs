//! What a batch system says of a job, and the answers about its limits. Only commands that query it are started.

mod lsf;
mod pbs;
mod slots;

use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use gpuwhy_loader::Root;
use gpuwhy_model::facts::{SchedulerFacts, SchedulerLimits, SchedulerLimitsOf, SubmissionOf};
use gpuwhy_model::{JobRecord, Submission, Text};

use crate::deadline::{output_within, within};
use crate::{Answer, DEADLINE, Host, Side, slurm};

/// A line of each of an array's tasks and steps.
const MOST_OUTPUT: u64 = 128 << 20;
const QUERY_DEADLINE: Duration = Duration::from_secs(20);
const SCRIPT_START: u64 = 64 << 10;
/// These overrule a script's `#SBATCH` lines, behind the prefix of their command.
const VARIABLES: [(&str, &str); 6] = [
    ("ACCOUNT", "account"),
    ("CONSTRAINT", "constraint"),
    ("GRES", "gres"),
    ("PARTITION", "partition"),
    ("QOS", "qos"),
    ("TIMELIMIT", "time"),
];

/// Slurm's `7`, `7_3` and `7+1`; PBS's and LSF's `7[3]`, `7[]` and `7.server`.
pub fn is_job_id(id: &str) -> bool {
    let is_number = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    let (job, server) = id.split_once('.').unwrap_or((id, "server"));
    let is_job = match job.strip_suffix(']').and_then(|job| job.split_once('[')) {
        Some((array, task)) => is_number(array) && (task.is_empty() || is_number(task)),
        None => job.splitn(2, ['_', '+']).all(is_number),
    };
    is_job && !server.is_empty() && server.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"._-".contains(&byte))
}

/// One record, or one for each task of an array or each part of a heterogeneous job. None if no scheduler knows it.
pub fn jobs(id: &str) -> Vec<JobRecord> {
    from_any(id, slurm::jobs)
}

/// The same without Slurm's accounting.
pub fn current_jobs(id: &str) -> Vec<JobRecord> {
    from_any(id, slurm::current_jobs)
}

/// Adds Slurm's limits to the record of a job that has not started. Slurm is asked once, for all of an array's tasks.
pub fn with_limits(record: JobRecord) -> JobRecord {
    static LIMITS: OnceLock<Option<SchedulerLimits>> = OnceLock::new();
    if record.scheduler() != "Slurm" || !record.never_started() || record.state == "CANCELLED" {
        return record;
    }
    JobRecord { limits: LIMITS.get_or_init(|| slurm::limits(record.user.as_deref())).clone(), ..record }
}

fn from_any(id: &str, slurm: fn(&str) -> Vec<JobRecord>) -> Vec<JobRecord> {
    let schedulers = [(slurm, ".["), (pbs::jobs, "_+"), (lsf::jobs, "_+.")];
    let job = id.split_inclusive('.').next().unwrap_or(id);
    let fitting = schedulers.into_iter().filter(|(_, foreign)| !job.contains(|c| foreign.contains(c)));
    fitting.map(|(jobs, _)| jobs(id)).find(|records| !records.is_empty()).unwrap_or_default()
}

pub(crate) fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    // Or a long list of tasks is cut short, and times follow the user's taste.
    command.args(arguments).env("SLURM_BITSTR_LEN", "0").env_remove("SLURM_TIME_FORMAT");
    Some(String::from_utf8_lossy(&output_within(command, QUERY_DEADLINE, MOST_OUTPUT)?).into_owned())
}

pub(crate) fn in_order(mut records: Vec<JobRecord>) -> Vec<JobRecord> {
    records.sort_by(|a, b| (a.id.len(), &a.id).cmp(&(b.id.len(), &b.id)));
    records
}

pub(crate) fn read_start(script: &Text) -> Option<String> {
    let script = script.clone();
    let start = within(DEADLINE, move || Root::default().read(script, SCRIPT_START).ok()).ok()??;
    Some(String::from_utf8_lossy(&start).into_owned())
}

pub(crate) fn is_missing(path: &Text) -> bool {
    let path = path.clone();
    within(DEADLINE, move || path.path().try_exists().is_ok_and(|exists| !exists)).unwrap_or(false)
}

pub(crate) fn answer(host: &Host, asked: SchedulerFacts) -> SchedulerFacts {
    SchedulerFacts {
        submissions: host.each(asked.submissions, |q| q.who, submission),
        scheduler_limits: host.each(asked.scheduler_limits, |q| q.who, limits),
        slots: host.each(asked.slots, |q| q.who, slots::of),
    }
}

fn submission(side: &Side, question: &SubmissionOf) -> Answer<SubmissionOf> {
    let mut submission = Submission::of(question.command.clone());
    let program = question.command.first().map(|program| program.name().to_uppercase()).unwrap_or_default();
    for (name, option) in VARIABLES {
        if let Some(value) = side.variable(&format!("{}_{name}", program.replace("SRUN", "SLURM"))) {
            submission.options.entry(option.into()).or_insert(value.lossy().into());
        }
    }
    if let Some(script) = submission.script().map(|script| side.text(side.absolute(script))) {
        submission.read_script(&script);
    }
    Ok(submission)
}

fn limits(side: &Side, _: &SchedulerLimitsOf) -> Answer<SchedulerLimitsOf> {
    let (users, uid) = (side.text("/etc/passwd"), side.context.uid.to_string());
    let listed = users.lines().find(|line| line.split(':').nth(2) == Some(&uid)).and_then(|it| it.split(':').next());
    let named = side.variable("USER").map(Text::lossy);
    slurm::limits(listed.or(named.as_deref())).ok_or("scontrol gave no answer".into())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_id_is_never_an_option_or_a_list() {
        assert!(["7", "7_3", "7+1", "7[]", "7[3].pbs-1.example", "7.pbs"].into_iter().all(is_job_id));
        assert!(!["", "-7", "7_", "7_1_2", "7,8", "7[", "7[a]", "7.", "7.a b", "1;x"].into_iter().any(is_job_id));
    }
}
