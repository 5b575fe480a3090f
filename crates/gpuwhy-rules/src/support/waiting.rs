//! What the rules share about a running job.

use std::mem::discriminant;

use gpuwhy_model::{Statement, Task, Wait, counted};

use crate::engine::case::Case;

pub fn tasks<'a>(case: &Case<'a>) -> &'a [Task] {
    case.evidence.inspection.as_ref().map_or(&[], |seen| &seen.tasks)
}

/// That it did the same in every sample.
pub fn seen(case: &Case, task: &Task) -> Statement {
    let seconds = case.evidence.inspection.as_ref().map_or(0, |seen| seen.milliseconds) as f64 / 1000.0;
    Statement::new(format!("throughout {seconds:.1} s, {} {}", task.label(), task.wait), format!("/proc/{}", task.pid))
}

/// A rank may be a wrapper that waits for the program.
fn doer<'a>(all: &'a [Task], task: &'a Task) -> &'a Task {
    let child = |parent: &&Task| {
        let is_its = |other: &&Task| other.parent == parent.pid && other.host == parent.host && other.rank.is_none();
        all.iter().find(is_its).filter(|_| parent.wait == Wait::Child)
    };
    std::iter::successors(Some(task), child).take(16).last().unwrap_or(task)
}

/// Among ranks that all do one thing, the one that does another.
pub fn odd_rank(case: &Case) -> Option<Statement> {
    let all = tasks(case);
    let ranks: Vec<(&Task, &Wait)> =
        all.iter().filter(|task| task.rank.is_some()).map(|task| (task, &doer(all, task).wait)).collect();
    // Polling cannot always be told from work.
    let sort = |wait: &Wait| discriminant(if *wait == Wait::Polling { &Wait::Working } else { wait });
    let count = |wait: &Wait| ranks.iter().filter(|(_, other)| sort(other) == sort(wait)).count();
    let (_, usual) = ranks.iter().take(3).max_by_key(|(_, wait)| count(wait))?;
    let (odd, wait) = ranks.iter().find(|(_, wait)| sort(wait) != sort(usual))?;
    let others = count(usual);
    let says =
        format!("{} differs: it {wait}, while each of {} {usual}", odd.label(), counted(others as u64, "other rank"));
    (others >= 2 && (ranks.len() - others) * 2 <= others).then(|| Statement::new(says, "/proc"))
}

/// A warning where every rank is busy.
pub fn may_all_spin(case: &Case) -> Option<String> {
    let all = tasks(case);
    let ranks = Vec::from_iter(all.iter().filter(|task| task.rank.is_some()).map(|task| doer(all, task)));
    let are_busy = ranks.len() > 1 && ranks.iter().all(|task| matches!(task.wait, Wait::Working | Wait::Polling));
    are_busy.then(|| {
        "MPI and NCCL spin while they wait, so ranks that wait for each other look busy too; only their stack traces \
         tell"
            .into()
    })
}
