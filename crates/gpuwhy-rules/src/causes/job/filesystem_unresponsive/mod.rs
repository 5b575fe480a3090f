use gpuwhy_model::{Mount, Task, Wait};

use crate::engine::prelude::*;
use crate::support::waiting::{seen, tasks};

pub const CAUSE: Cause = Cause::new(CauseId::FilesystemUnresponsive, rule)
    .checked_by(check)
    .inspected_by(inspect)
    .beats(&[CauseId::RankStalled]);

enum Unresponsive<'a> {
    /// With a process that waits on it.
    Mount(&'a Mount, Option<&'a Task>),
    Reported(&'a Symptom),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for mount in &case.evidence.dead_mounts {
        hypotheses.warn(Answer::Observed, &Unresponsive::Mount(mount, None));
    }
    let Some(found) = case.best_match(&[
        (kind::FILE_SERVER_SILENT, NearlyAlways),
        (kind::TASK_BLOCKED, Sometimes.raised_if(case.has(kind::WAITING_ON_MOUNT))),
        (kind::MOUNT_DISCONNECTED, Usual),
        (kind::WAITING_ON_MOUNT, Usual),
    ]) else {
        return;
    };
    // A kernel log spans days, and holds outages that ended long ago.
    let is_over = came_back(case, found.symptom).is_some() && !case.has(kind::TASK_BLOCKED);
    hypotheses.propose(if is_over { found.at_most(Usual) } else { found }, &Unresponsive::Reported(found.symptom));
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    case.evidence.dead_mounts.iter().for_each(|mount| hypotheses.survey(Some(Unresponsive::Mount(mount, None))));
}

fn inspect<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for task in tasks(case) {
        if let Wait::Mount { mount } = &task.wait {
            hypotheses.propose(Hypothesis::waited_on(Answer::Observed), &Unresponsive::Mount(mount, Some(task)));
        }
    }
}

fn came_back<'a>(case: &Case<'a>, outage: &Symptom) -> Option<&'a Symptom> {
    case.symptoms(kind::FILE_SERVER_BACK).find(|back| back.field(field::SERVER) == outage.field(field::SERVER))
}

impl Fault for Unresponsive<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (description, server) = match *self {
            Unresponsive::Mount(Mount { point, source, filesystem, .. }, task) => {
                let headline = format!("{point} does not answer, and whatever touches it will hang or fail");
                let description = Description::new(point, headline)
                    .because(
                        format!("it is a {filesystem} mount of {source}, and statfs on it gave no result"),
                        "statfs",
                    )
                    .stating(task.map(|task| seen(case, task)))
                    .remedy(Remedy::new(format!(
                        "meanwhile, keep {point} out of the job's directories, PATH and LD_LIBRARY_PATH"
                    )));
                (description, source.to_string())
            }
            Unresponsive::Reported(symptom) => {
                let (stack, name) = (case.symptom(kind::WAITING_ON_MOUNT), symptom.field(field::SERVER));
                let system =
                    [symptom].into_iter().chain(stack).find_map(|it| it.field(field::SYSTEM)).unwrap_or("file");
                let server = match (name, symptom.field(field::PATH)) {
                    (Some(name), _) => format!("the {system} server {name}"),
                    (_, Some(path)) => format!("the server that holds {path}"),
                    _ => format!("some {system} server"),
                };
                let headline = format!("{server} {} answering", certainty.pick("stopped", "may have stopped"));
                let description = Description::new(name.unwrap_or("file system"), headline)
                    .citing(stack)
                    .citing(came_back(case, symptom))
                    .remedy(Remedy::new("meanwhile, run from another file system or a local disk"));
                (description, server)
            }
        };
        description
            .remedy(Remedy::new(format!("check {server} and the network to it")).needs_root())
            .avoid("longer timeouts and kill -9 do not help, and a soft mount can lose writes")
            .verify_command(
                "ps -eo pid,stat,wchan:32,comm | awk '$2 ~ /D/'; dmesg -T | grep -iE 'nfs|lustre|gpfs' | tail",
            )
            .critical_if(true)
    }
}
