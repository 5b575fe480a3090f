//! Says which of a job's processes are its ranks.

use std::collections::{BTreeMap, BTreeSet};

use gpuwhy_model::{Membership, ProcessStacks, Stacks, Task};

/// `given` is what each process's variables say.
pub fn assign(tasks: &mut [Task], mut given: BTreeMap<i32, Membership>, stacks: &mut Stacks) {
    for process in &stacks.processes {
        let pid = process.owner.pid.unwrap_or(0) as i32;
        let is_its_own = given.get(&pid).is_some_and(|it| it.variable != "SLURM_PROCID");
        given.extend(in_its_frames(process, stacks).filter(|_| !is_its_own).map(|membership| (pid, membership)));
    }
    let parents = BTreeMap::from_iter(tasks.iter().map(|task| (task.pid, task.parent)));
    let is_inherited = |task: &Task| given.get(&task.parent) == given.get(&task.pid);

    // A launcher and the script above it have the batch job's rank, and a rank's own children have the rank's.
    let starts_ranks = |task: &&Task| {
        task.name == "srun"
            || (given.contains_key(&task.pid) && parents.contains_key(&task.parent) && !is_inherited(task))
    };
    let above = |task: &Task| {
        let first = if task.name == "srun" { task.pid } else { task.parent };
        std::iter::successors(Some(first), |pid| parents.get(pid).copied()).take(parents.len())
    };
    let launchers = BTreeSet::from_iter(tasks.iter().filter(starts_ranks).flat_map(above));
    let mut ranks = BTreeMap::new();
    for task in tasks {
        let is_rank = !launchers.contains(&task.pid) && (launchers.contains(&task.parent) || !is_inherited(task));
        if let Some(membership) = given.get(&task.pid).filter(|_| is_rank) {
            (task.rank, task.world_size) = (Some(membership.rank), membership.world_size);
            task.local_size = membership.local_size;
            ranks.insert(Some(task.pid as u32), membership.rank);
        }
    }
    stacks.processes.iter_mut().for_each(|process| process.owner.rank = ranks.get(&process.owner.pid).copied());
}

/// A script that starts its own ranks gives each its number as an argument.
fn in_its_frames(process: &ProcessStacks, stacks: &Stacks) -> Option<Membership> {
    let frames = stacks.frames(process.threads.first()?.samples.first()?);
    let has = |part: &str| frames.iter().any(|frame| frame.file.contains(part));
    let is_worker = has("/multiprocessing/process.py") && process.numbers.contains_key("world_size");
    let number = |name: &str| process.numbers.get(name).copied();
    let rank = number("rank").or(number("spawned_as"))?;
    (is_worker || has("/torch/multiprocessing/spawn.py") || has("/torch/distributed/distributed_c10d.py"))
        .then_some(Membership { variable: "", rank, world_size: number("world_size"), local_size: None })
}
