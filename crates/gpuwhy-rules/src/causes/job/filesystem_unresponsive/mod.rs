use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Confidence, Mount, Wait};

use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::waiting::{seen, tasks};

pub const CAUSE: Cause =
    Cause::new("filesystem-unresponsive", include_str!("page.md"), rule).checked_by(check).inspected_by(inspect);

const AVOID: &str = "longer timeouts and kill -9 do not help, and a soft mount can lose writes";

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    case.evidence.dead_mounts.iter().for_each(|mount| leads.add(silent(mount).critical()));
}

fn inspect<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for task in tasks(case) {
        if let Wait::Mount { mount } = &task.wait {
            leads.add(silent(mount).stating([seen(case, task)]));
        }
    }
}

fn silent<'a>(mount: &Mount) -> Lead<'a> {
    let Mount { point, source, filesystem, .. } = mount;
    Lead::new(
        Confidence::Observed,
        point,
        format!("{point} does not answer, and whatever touches it will hang or fail"),
    )
    .because(format!("it is a {filesystem} mount of {source}, and statfs on it gave no result"), "statfs")
    .advise(format!("meanwhile, keep {point} out of the job's directories, PATH and LD_LIBRARY_PATH"))
    .ask_admin(format!("check {source} and the way to it"))
    .avoid(AVOID)
}

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    case.evidence.dead_mounts.iter().for_each(|mount| leads.add(silent(mount).hazard()));
    let stack = case.symptom(kind::WAITING_ON_MOUNT);
    let fits = [
        (kind::FILE_SERVER_SILENT, Fit::Settles),
        (kind::TASK_BLOCKED, if stack.is_some() { Fit::Settles } else { Fit::Sometimes }),
        (kind::MOUNT_DISCONNECTED, Fit::Usual),
        (kind::WAITING_ON_MOUNT, Fit::Usual),
    ];
    let Some(mut clue) = case.clue(&fits) else { return };
    let server = clue.symptom.field(field::SERVER);
    let back = case.symptoms(kind::FILE_SERVER_BACK).find(|back| back.field(field::SERVER) == server);
    // A kernel log spans days, and holds outages that ended long ago.
    if back.is_some() && !case.has(kind::TASK_BLOCKED) {
        clue = clue.at_most(Fit::Usual);
    }
    let system =
        clue.symptom.field(field::SYSTEM).or(stack.and_then(|stack| stack.field(field::SYSTEM))).unwrap_or("file");
    let what = match (server, clue.symptom.field(field::PATH)) {
        (Some(server), _) => format!("the {system} server {server}"),
        (_, Some(path)) => format!("the server that holds {path}"),
        _ => format!("some {system} server"),
    };
    let verb = if clue.fit == Fit::Settles { "stopped" } else { "may have stopped" };
    let lead = Lead::from_clue(clue, server.unwrap_or("file system"), format!("{what} {verb} answering"))
        .citing(stack.filter(|stack| stack.line != clue.symptom.line))
        .citing(back)
        .advise("meanwhile, run from another file system or a local disk")
        .ask_admin(format!("check {what} and the network to it"))
        .avoid(AVOID)
        .settle("ps -eo pid,stat,wchan:32,comm | awk '$2 ~ /D/'; dmesg -T | grep -iE 'nfs|lustre|gpfs' | tail");
    leads.add(lead);
}
