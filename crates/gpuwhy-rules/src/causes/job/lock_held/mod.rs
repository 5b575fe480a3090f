mod failed;
mod left_behind;

use gpuwhy_model::{Holder, Task, Wait, age};

use crate::engine::prelude::*;
use crate::support::waiting::{seen, tasks};

pub const CAUSE: Cause = Cause::new(CauseId::LockHeld, rule).inspected_by(inspect).beats(&[CauseId::RankStalled]);

const AVOID: &str = "deleting a file that is locked lets a second process in beside the first";

enum LockHeld<'a> {
    /// `in_job` is the holder, if it is one of the job's processes.
    Lock { task: &'a Task, path: &'a Text, holder: Option<&'a Holder>, in_job: Option<&'a Task> },
    /// A file whose existence is the lock, and whose owner is gone.
    StaleFile { task: &'a Task, path: &'a Text, seconds: u64, named_pid: Option<u32> },
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    failed::rule(case, hypotheses);
    left_behind::rule(case, hypotheses);
}

fn inspect<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for task in tasks(case) {
        let (answer, fault) = match &task.wait {
            Wait::Lock { path, holder } => {
                let is_holder =
                    |other: &&Task| holder.as_ref().is_some_and(|it| it.pid == other.pid) && other.host == task.host;
                let in_job = tasks(case).iter().find(is_holder);
                let answer = match in_job.map(|holder| &holder.wait) {
                    None => Answer::Observed,
                    // Processes of one job take turns at a lock all the time.
                    Some(Wait::Working) => continue,
                    Some(Wait::Polling | Wait::Lock { .. } | Wait::Stopped) => Answer::Confirms,
                    Some(_) => Answer::Suggests,
                };
                (answer, LockHeld::Lock { task, path, holder: holder.as_ref(), in_job })
            }
            &Wait::LockFile { ref path, age: seconds, named_pid } => {
                // Beside a process that is at work, one that naps is more likely its monitor.
                let is_alone = tasks(case).iter().all(|other| other.wait != Wait::Working);
                let answer = if is_alone || named_pid.is_some() { Answer::Confirms } else { Answer::Suggests };
                (answer, LockHeld::StaleFile { task, path, seconds, named_pid })
            }
            _ => continue,
        };
        hypotheses.propose(Hypothesis::waited_on(answer), &fault);
    }
}

impl Fault for LockHeld<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let description = match *self {
            LockHeld::Lock { task, path, holder, in_job } => {
                let description =
                    Description::new(path, format!("{} {}", task.label(), task.wait)).stating([seen(case, task)]);
                let description = match (holder, in_job) {
                    (_, Some(holder)) => description
                        .because(format!("the holder is of the same job, and {}", holder.wait), "/proc/locks")
                        .remedy(Remedy::new("release the lock before waiting for other processes")),
                    (Some(holder), None) => {
                        description.because(format!("{holder} is not part of this job"), "/proc/locks").remedy(
                            Remedy::new("see what the holder is doing")
                                .command(format!("gpuwhy inspect --pid {}", holder.pid)),
                        )
                    }
                    (None, None) => description.remedy(Remedy::new(
                        "find the holder on the other nodes that mount this file system, with lslocks",
                    )),
                };
                description
                    .remedy(Remedy::new("or give each job a file of its own"))
                    .verify_command("gpuwhy inspect --seconds 60 --pid PID")
            }
            LockHeld::StaleFile { task, path, seconds, named_pid } => {
                let nobody = named_pid.map_or("no process here has it open".into(), |pid| {
                    format!("it names process {pid}, which is gone")
                });
                Description::new(path, format!("{} waits for {path}, a lock that nobody owns", task.label()))
                    .stating([seen(case, task)])
                    .because(format!("it is {} old, and {nobody}", age(seconds)), path)
                    .remedy(
                        Remedy::new("move it aside, if no job on another node owns it")
                            .command(format!("mv {0} {0}.stale", path.quoted())),
                    )
                    .verify_command(format!("fuser -v {}", path.quoted()))
            }
        };
        description.avoid(AVOID)
    }
}
