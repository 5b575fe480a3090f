use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Confidence, Holder, Task, Text, Wait, age};

use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::waiting::{seen, tasks};

pub const CAUSE: Cause = Cause::new("lock-held", include_str!("page.md"), rule).inspected_by(inspect);

const AVOID: &str = "deleting a file that is locked lets a second process in beside the first";

fn inspect<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for task in tasks(case) {
        match &task.wait {
            Wait::Lock { path, holder } => {
                held(case, task, path, holder.as_ref()).into_iter().for_each(|lead| leads.add(lead))
            }
            Wait::LockFile { path, age: seconds, named_pid } => {
                let nobody = named_pid.map_or("no process here has it open".into(), |pid| {
                    format!("it names process {pid}, which is gone")
                });
                // Beside a process that is at work, one that naps is more likely its monitor.
                let is_alone = tasks(case).iter().all(|other| other.wait != Wait::Working);
                let confidence =
                    if is_alone || named_pid.is_some() { Confidence::Likely } else { Confidence::Possible };
                let lead =
                    Lead::new(confidence, path, format!("{} waits for {path}, a lock that nobody owns", task.label()))
                        .stating([seen(case, task)])
                        .because(format!("it is {} old, and {nobody}", age(*seconds)), path)
                        .fix(
                            "move it aside, if no job on another node owns it",
                            format!("mv {0} {0}.stale", path.quoted()),
                        );
                leads.add(lead.avoid(AVOID).settle(format!("fuser -v {}", path.quoted())));
            }
            _ => {}
        }
    }
}

/// Processes of one job take turns at a lock all the time, so that is no cause while the holder is at work.
fn held<'a>(case: &Case, task: &Task, path: &Text, holder: Option<&Holder>) -> Option<Lead<'a>> {
    let in_job =
        holder.and_then(|holder| tasks(case).iter().find(|other| other.pid == holder.pid && other.host == task.host));
    let confidence = match in_job.map(|holder| &holder.wait) {
        None => Confidence::Observed,
        Some(Wait::Working) => return None,
        Some(Wait::Polling | Wait::Lock { .. } | Wait::Stopped) => Confidence::Likely,
        Some(_) => Confidence::Possible,
    };
    let lead = Lead::new(confidence, path, format!("{} {}", task.label(), task.wait)).stating([seen(case, task)]);
    let lead = match (holder, in_job) {
        (_, Some(holder)) => lead
            .because(format!("the holder is of the same job, and {}", holder.wait), "/proc/locks")
            .advise("release the lock before waiting for other processes"),
        (Some(holder), None) => lead
            .because(format!("{holder} is not part of this job"), "/proc/locks")
            .fix("see what the holder is doing", format!("gpuwhy inspect --pid {}", holder.pid)),
        (None, None) => lead.advise("find the holder on the other nodes that mount this file system, with lslocks"),
    };
    Some(lead.advise("or give each job a file of its own").avoid(AVOID).settle("gpuwhy inspect --seconds 60 --pid PID"))
}

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let Some(clue) = case.clue(&[(kind::LOCK_NOT_ACQUIRED, Fit::Sometimes)]) else { return };
    let path = clue.symptom.field(field::PATH).unwrap_or("a file");
    let lead = Lead::from_clue(clue, path, format!("another process may hold the lock on {path}"));
    leads.add(lead.advise("wait for the holder, or give each job a file of its own").avoid(AVOID).settle("lslocks"));
}
