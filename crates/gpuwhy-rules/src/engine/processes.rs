//! Which processes' failures ended the command.
//!
//! A run holds many processes that fail and harm nothing: a `grep` that finds no line, a compiler that configure tries.
//! A failure counts if every process above it failed too, and no program that started later failed in its turn.

use gpuwhy_knowledge::kind;
use gpuwhy_model::{End, Failure, Level, Note, Place, Process, is_shell, signal};

use super::case::Case;

impl<'a> Case<'a> {
    /// The process whose failure ended the command: the first to fail of those that nothing came after.
    pub fn culprit(&self) -> Option<&'a Process> {
        let processes = || self.processes().iter();
        let is_it = |process: &&Process| process.context.is_some() && self.ended_the_command(process);
        processes().find(is_it).or(processes().find(|process| process.id == 0))
    }

    /// The processes whose failure ended the command, innermost first. Ranks fail alike, so a few stand for all.
    pub fn failing(&self) -> Vec<&'a Process> {
        let counts = |process: &&Process| self.ended_the_command(process) || (process.id == 0 && !is_helper(process));
        self.processes().iter().filter(counts).take(8).collect()
    }

    /// A process that failed and had one of these libraries. Which of a job's processes fails first is chance.
    pub fn user_of(&self, libraries: &[&str]) -> Option<&'a Process> {
        let has_one = |process: &&Process| {
            process.code().any(|file| libraries.iter().any(|start| file.name().starts_with(start)))
        };
        let failed = self.processes().iter().filter(|process| process.failed() || process.who() == self.who());
        failed.filter(has_one).min_by_key(|process| !self.ended_the_command(process))
    }

    /// Whether the error may be that of a child that was not seen. The command's own program, variables and limits are
    /// then only a guess at the failing process's.
    pub fn is_culprit_presumed(&self) -> bool {
        let is_sampled = |note: &Note| matches!(note, Note::Sampled { .. });
        let run = self.evidence.run.as_ref().filter(|run| run.level == Level::Plain);
        run.is_some_and(|run| run.started_processes != 1 && !run.notes.iter().any(is_sampled))
    }

    pub fn ended_the_command(&self, process: &Process) -> bool {
        failure_reached_the_top(self, process) && !superseded(self, process) && !is_helper(process)
    }
}

/// Whether the process failed, and so did each one between it and the command.
pub(super) fn failure_reached_the_top(case: &Case, process: &Process) -> bool {
    let failure = case.evidence.run.as_ref().and_then(|run| run.failure);
    // Under `--fails-if`, `--timeout` and `--expect-gpu`, statuses say nothing of who is at fault.
    if matches!(failure, Some(Failure::Matched | Failure::TimedOut | Failure::NoGpu)) {
        return true;
    }
    case.evidence.run.as_ref().is_some_and(|run| run.failed_up_to_the_top(process, !case.is_live()))
}

/// Whether a program that started after this one had ended failed too: then that one has the last word. Not so
/// if this one crashed or never started, and all that went wrong afterwards is that a file was not there.
pub(super) fn superseded(case: &Case, process: &Process) -> bool {
    let Some(next) = process.followed_by else { return false };
    let left_nothing = process.fault.is_some() || process.end == Some(End::Exit(127)) && !is_shell(&process.name());
    let is_missed =
        case.ending.misses_a_file() || case.symptoms(kind::INPUT_MISSING).any(|it| it.place == Place::After);
    if left_nothing && is_missed {
        return false;
    }
    // They are listed in the order of their ends.
    let ended_since = case.processes().iter().skip_while(|other| other.id != process.id);
    let executed_after = |other: &Process| ended_since.clone().any(|ended| other.executed_after == Some(ended.id));
    // A launcher's other ranks can also be that late. They fail alike, or it ends them.
    let is_peer = |other: &Process| other.program == process.program || was_told_to_end(other);
    let rank = |process: &Process| process.context.as_ref()?.environment.rank();
    let is_other_rank =
        |other: &Process| other.parent == process.parent && rank(process).is_some() && rank(other) != rank(process);
    let came_after =
        |other: &Process| !is_other_rank(other) && (other.id >= next || (executed_after(other) && !is_peer(other)));
    case.processes()
        .iter()
        .any(|other| came_after(other) && failure_reached_the_top(case, other) && other.failed() && !is_helper(other))
}

/// A shell passes a signal on as 128 more than its number.
fn was_told_to_end(process: &Process) -> bool {
    let ends = [signal::TERM, signal::KILL].map(|signal| [End::Signal(signal), End::Exit(128 + signal)]);
    process.end.is_some_and(|end| ends.as_flattened().contains(&end))
}

/// Scripts run these to ask a question, and a failure is one of the answers.
pub fn is_helper(process: &Process) -> bool {
    ["grep", "which", "test", "cmp", "rmdir", "rm"].contains(&&*process.name())
}
