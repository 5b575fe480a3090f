//! Says what each process of a running job waits on. It only reads `/proc`: nothing is stopped, traced or signalled.

mod lock_file;
mod sample;
pub(crate) mod tables;
mod waits;

use std::collections::BTreeMap;
use std::fs;
use std::time::Duration;

use gpuwhy_model::{Evidence, Inspection, Mount, Task, Text, Wait, is_special_device};
use sample::Sample;

use crate::deadline::within;
use crate::{DEADLINE, mounts, proc};

const SAMPLES: u32 = 5;
const MOST_TASKS: usize = 4096;

fn all_pids() -> impl Iterator<Item = i32> {
    fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok())
}

/// `roots` and all below them, parents first, without this process.
pub fn descendants(roots: &[i32]) -> Vec<i32> {
    let mut children: BTreeMap<i32, Vec<i32>> = BTreeMap::new();
    all_pids()
        .filter_map(|pid| Some((sample::parent_of(pid)?, pid)))
        .for_each(|(parent, pid)| children.entry(parent).or_default().push(pid));
    let (mut found, mut next) = (roots.to_vec(), 0);
    while let Some(pid) = found.get(next).filter(|_| found.len() < MOST_TASKS) {
        let below = children.remove(pid).unwrap_or_default();
        found.extend(below.into_iter().filter(|pid| !roots.contains(pid) && *pid != std::process::id() as i32));
        next += 1;
    }
    found
}

/// Those that we may look into and that have each of these variables, as `NAME=value`.
pub fn processes_with(variables: &[String]) -> Vec<i32> {
    let variables = variables.to_vec();
    let has_them = move |pid: &i32| {
        let environment = fs::read(format!("/proc/{pid}/environ")).unwrap_or_default();
        variables.iter().all(|wanted| proc::strings(&environment).any(|entry| entry == wanted.as_str()))
    };
    let ours = descendants(&[std::process::id() as i32]);
    within(DEADLINE, move || all_pids().filter(|pid| !ours.contains(pid)).filter(has_them).collect())
        .unwrap_or_default()
}

/// Adds the inspection of `pids`, over `time`, to evidence that was taken from the side of one of them.
pub fn inspect(evidence: &mut Evidence, pids: &[i32], time: Duration) {
    let mut samples: BTreeMap<i32, Vec<Sample>> = BTreeMap::new();
    for round in 0..SAMPLES {
        std::thread::sleep(if round == 0 { Duration::ZERO } else { time / (SAMPLES - 1) });
        let locks = tables::Locks::read();
        pids.iter().for_each(|pid| samples.entry(*pid).or_default().extend(Sample::take(*pid, &locks)));
    }
    // One that came or went meanwhile is not stuck.
    samples.retain(|_, taken| taken.len() == SAMPLES as usize);
    if samples.values().any(|taken| taken.iter().all(Sample::may_wait_on_a_mount)) {
        evidence.dead_mounts = mounts::dead(evidence);
    }
    let look = |(pid, taken): (i32, Vec<Sample>)| {
        let (last, dead) = (&taken[taken.len() - 1], evidence.dead_mounts.clone());
        let bare = Task {
            pid,
            parent: last.parent,
            name: last.name.clone(),
            host: evidence.hostname.clone(),
            ..Task::default()
        };
        let fallback = bare.clone();
        // Its memory may be locked by a fault on a dead mount.
        within(Duration::from_secs(2), move || describe(bare, &taken, &dead)).unwrap_or(fallback)
    };
    let mut tasks: Vec<Task> = samples.into_iter().map(look).collect();
    keep_true_ranks(&mut tasks);
    evidence.inspection = Some(Inspection { milliseconds: time.as_millis() as u64, tasks });
}

/// A launcher and the script above it have the batch job's rank, and a rank's own children have the rank's.
fn keep_true_ranks(tasks: &mut [Task]) {
    let given: BTreeMap<i32, (i32, Option<u32>)> =
        tasks.iter().map(|task| (task.pid, (task.parent, task.rank))).collect();
    let starts_ranks = |task: &Task| {
        task.name == "srun"
            || (task.rank.is_some() && given.get(&task.parent).is_some_and(|(_, rank)| *rank != task.rank))
    };
    let above = |task: &Task| {
        let first = if task.name == "srun" { task.pid } else { task.parent };
        std::iter::successors(Some(first), |pid| given.get(pid).map(|(parent, _)| *parent)).take(given.len())
    };
    let launchers: Vec<i32> = tasks.iter().filter(|task| starts_ranks(task)).flat_map(above).collect();
    for task in tasks {
        let is_inherited =
            !launchers.contains(&task.parent) && given.get(&task.parent).is_some_and(|(_, rank)| *rank == task.rank);
        task.rank = task.rank.filter(|_| !launchers.contains(&task.pid) && !is_inherited);
    }
}

fn describe(task: Task, samples: &[Sample], dead: &[Mount]) -> Task {
    let (context, descriptors) = (proc::context(&task.pid.to_string()), tables::descriptors(task.pid));
    let cpu = sample::processor_share(samples);
    let wait = match waits::of(task.pid, samples, cpu, &descriptors, dead) {
        wait @ (Wait::Timer | Wait::Events | Wait::Child) if sample::keeps_waking(task.pid, samples) => {
            lock_file::awaited(task.pid, samples).unwrap_or(wait)
        }
        wait => wait,
    };
    let is_gpu = |path: &Text| {
        is_special_device(path)
            && ["/dev/nvidia", "/dev/kfd", "/dev/dri"].iter().any(|start| path.lossy().starts_with(start))
    };
    let limits = context.iter().flat_map(|context| &context.limits);
    Task {
        rank: context.as_ref().and_then(|context| context.environment.rank()),
        cpu,
        wait,
        descriptors: descriptors.len() as u64,
        most_descriptors: limits.into_iter().find(|limit| limit.name == "nofile").and_then(|limit| limit.soft),
        misplaced: descriptors
            .range(0..3)
            .find(|(_, target)| is_gpu(target))
            .map(|(number, target)| (*number as u8, target.clone())),
        ..task
    }
}
