//! What keeps a process from writing to a directory, as the machine shows it.

use gpuwhy_model::facts::{File, FileAt, FileKind, Presence};
use gpuwhy_model::{Action, Errno, FailedCall};

use super::calls::uid;
use crate::engine::prelude::*;

pub const ABSENT: &str = "does not exist";
const REFUSALS: [Errno; 5] = [Errno::EROFS, Errno::EACCES, Errno::EPERM, Errno::ENOENT, Errno::ENOTDIR];

#[derive(PartialEq)]
pub struct Obstacle {
    pub at: Text,
    /// What is wrong with it, after its name.
    pub is: String,
    pub detail: Option<Statement>,
}

/// What it means that the path is not there.
#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    /// Nothing, if the program may make it.
    IsMade,
    /// It is the obstacle, unless something would keep the user from making it.
    Counts,
    /// It is the obstacle: nobody is meant to make it.
    IsFinal,
}

pub fn is_refusal(call: &FailedCall) -> bool {
    let is_special = |path: &Text| ["/dev", "/proc", "/sys", "/tmp/nvidia-mps"].iter().any(|dir| path.is_under(dir));
    let refused = match call.action {
        // Some file systems have no hard links.
        Action::Create if call.call.starts_with("link") => false,
        Action::Create => REFUSALS.contains(&call.errno),
        Action::Write => REFUSALS[..3].contains(&call.errno),
        Action::Read => call.errno == Errno::EACCES && call.path.as_ref().is_some_and(|p| p.lossy().contains("cache")),
        _ => false,
    };
    refused && !call.path.as_ref().is_some_and(is_special)
}

impl Obstacle {
    /// What is in the way of writing at `path`, or of making it. It is the directory `root`, or lies below that.
    pub fn at(case: &Case, who: Who, root: &Text, path: &Text, absence: Absence) -> Option<Obstacle> {
        let found = |at: &Text, is: &str, detail| Some(Obstacle { at: at.clone(), is: is.into(), detail });
        let closed = |file: &File| {
            let uid = uid(case, who);
            let says = format!(
                "{} has mode {:o} and belongs to uid {}; the process has uid {uid}",
                file.path, file.mode, file.uid
            );
            found(
                &file.path,
                if file.uid == uid { "is not writable" } else { "is someone else's" },
                Some(Statement::new(says, "stat")),
            )
        };
        let (file, is_absent) = match case.ask(FileAt { who, path: path.clone() })? {
            Presence::Hidden { behind } => return closed(behind),
            Presence::Present(file) => (file, false),
            Presence::Absent { above, .. } => (above, true),
        };
        let mount = case.evidence.view(who)?.mount_of(&file.path)?;
        let is_directory = file.kind == FileKind::Directory;
        let missing = root.path().ancestors().map(Text::new).find(|step| step.dir() == file.path);
        let missing = missing.filter(|step| case.file(who, step).is_none());
        if !is_directory && (is_absent || path == root) {
            found(&file.path, "is not a directory", None)
        } else if is_absent && absence == Absence::IsFinal {
            found(path, ABSENT, None)
        } else if mount.has("ro") {
            let says = format!("{} ({}) is mounted with ro", mount.point, mount.filesystem);
            found(&mount.point, "is read-only", Some(Statement::new(says, "/proc/PID/mountinfo")))
        } else if !file.may.write || (is_directory && !file.may.execute) {
            match missing.filter(|step| !step.name().starts_with('.')) {
                Some(step) => found(&step, "does not exist and may not be made", closed(file)?.detail),
                None => closed(file),
            }
        } else {
            found(path, ABSENT, None).filter(|_| is_absent && absence == Absence::Counts)
        }
    }
}
