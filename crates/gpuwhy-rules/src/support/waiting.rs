//! What the rules share about a running job.

use std::collections::{HashMap, HashSet};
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

/// A running job's processes, by their places in its tree.
pub struct Family<'a> {
    pub tasks: &'a [Task],
    by_pid: HashMap<(&'a str, i32), &'a Task>,
    /// Other than ranks.
    children: HashMap<(&'a str, i32), Vec<&'a Task>>,
}

impl<'a> Family<'a> {
    const MOST_BELOW: usize = 256;

    pub fn of(case: &Case<'a>) -> Family<'a> {
        let tasks = tasks(case);
        let mut children: HashMap<_, Vec<_>> = HashMap::new();
        for task in tasks.iter().filter(|task| task.rank.is_none()) {
            children.entry((&*task.host, task.parent)).or_default().push(task);
        }
        Family { tasks, by_pid: tasks.iter().map(|task| ((&*task.host, task.pid), task)).collect(), children }
    }

    pub fn get(&self, host: &'a str, pid: i32) -> Option<&'a Task> {
        self.by_pid.get(&(host, pid)).copied()
    }

    fn children(&self, task: &'a Task) -> &[&'a Task] {
        self.children.get(&(&*task.host, task.pid)).map_or(&[], Vec::as_slice)
    }

    /// It and those below it, parents first.
    pub fn tree(&self, task: &'a Task) -> Vec<&'a Task> {
        let (mut tree, mut next) = (vec![task], 0);
        while let Some(&parent) = tree.get(next).filter(|_| tree.len() < Family::MOST_BELOW) {
            tree.extend(self.children(parent));
            next += 1;
        }
        tree
    }

    /// A rank may be a wrapper that waits for the program.
    pub fn doer(&self, task: &'a Task) -> &'a Task {
        let child = |parent: &&'a Task| self.children(parent).first().copied().filter(|_| parent.wait == Wait::Child);
        std::iter::successors(Some(task), child).take(16).last().unwrap_or(task)
    }
}

/// Among ranks that all do one thing, the one that does another.
pub fn odd_rank(case: &Case) -> Option<Statement> {
    let (all, family) = (tasks(case), Family::of(case));
    let ranks: Vec<(&Task, &Wait)> =
        all.iter().filter(|task| task.rank.is_some()).map(|task| (task, &family.doer(task).wait)).collect();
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

/// A warning where ranks are busy, and their stacks are not known.
pub fn may_spin(case: &Case) -> Option<String> {
    let (all, family) = (tasks(case), Family::of(case));
    let ranks = Vec::from_iter(all.iter().filter(|task| task.rank.is_some()).map(|task| family.doer(task)));
    let stacks = case.evidence.inspection.iter().flat_map(|seen| &seen.stacks.processes);
    let known = HashSet::<_>::from_iter(stacks.map(|it| (it.owner.host.as_deref(), it.owner.pid)));
    let may_spin = |task: &&Task| {
        matches!(task.wait, Wait::Working | Wait::Polling)
            && !known.contains(&(Some(&*task.host), Some(task.pid as u32)))
    };
    (ranks.len() > 1 && ranks.iter().any(may_spin)).then(|| {
        "MPI and NCCL spin while they wait, so ranks that wait for each other look busy too; --stacks tells them \
         apart"
            .into()
    })
}

/// Where only a part of the job was looked at.
pub fn other_ranks(case: &Case) -> Option<String> {
    let ranks = || tasks(case).iter().filter(|task| task.rank.is_some());
    let (seen, size) = (ranks().count(), ranks().filter_map(|task| task.world_size).max()? as usize);
    (seen < size).then(|| {
        format!(
            "this is {seen} of {size} ranks; gpuwhy inspect --job, or explain on all their saved runs, compares them"
        )
    })
}
