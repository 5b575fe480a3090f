//! Says what each process of a running job waits on. It reads `/proc`, and stops a thread only where its
//! options allow that.

mod lock_file;
mod ranks;
mod sample;
mod stacks;
pub(crate) mod tables;
mod waits;

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;
use std::time::{Duration, Instant};

use gpuwhy_model::{Evidence, Inspection, Membership, Mount, Task, Text, Wait, is_special_device};
use sample::Sample;
pub use stacks::StackOptions;

use crate::deadline::within;
use crate::{DEADLINE, mounts, proc};

const SAMPLES: RangeInclusive<u32> = 5..=21;
const BETWEEN_SAMPLES: Duration = Duration::from_millis(250);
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
pub fn inspect(evidence: &mut Evidence, pids: &[i32], time: Duration, stacks: Option<StackOptions>) {
    let rounds =
        (time.div_duration_f64(BETWEEN_SAMPLES) as u32).saturating_add(1).clamp(*SAMPLES.start(), *SAMPLES.end());
    let mut samples: BTreeMap<i32, Vec<Sample>> = BTreeMap::new();
    let (mut reader, mut first) = (stacks.map(stacks::Reader::new), None::<Instant>);
    for round in 0..rounds {
        let due = first.map(|first| first + time / (rounds - 1) * round);
        std::thread::sleep(due.map_or(Duration::ZERO, |due| due.saturating_duration_since(Instant::now())));
        // Many ranks make a round long. Then the stacks are sampled less often, but always first and last.
        let is_late = due.is_some_and(|due| due.elapsed() > time / rounds) && round + 1 < rounds;
        reader.iter_mut().filter(|_| !is_late).for_each(|reader| reader.sample(pids));
        let locks = tables::Locks::read();
        first.get_or_insert_with(Instant::now);
        pids.iter().for_each(|pid| samples.entry(*pid).or_default().extend(Sample::take(*pid, &locks)));
    }
    // One that came or went meanwhile is not stuck.
    samples.retain(|_, taken| taken.len() == rounds as usize);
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
        within(Duration::from_secs(2), move || describe(bare, &taken, &dead)).unwrap_or((fallback, None))
    };
    let (mut tasks, memberships): (Vec<Task>, Vec<_>) = samples.into_iter().map(look).unzip();
    let (mut stacks, unchecked) = reader.map(|reader| reader.finish(&tasks)).unwrap_or_default();
    let given = tasks.iter().zip(memberships).filter_map(|(task, given)| Some((task.pid, given?))).collect();
    ranks::assign(&mut tasks, given, &mut stacks);
    evidence.unchecked.extend(unchecked);
    evidence.inspection =
        Some(Inspection { milliseconds: time.as_millis() as u64, tasks, stacks, ..Inspection::default() });
}

fn describe(task: Task, samples: &[Sample], dead: &[Mount]) -> (Task, Option<Membership>) {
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
    let last = &samples[samples.len() - 1];
    let task = Task {
        cpu,
        bytes: sample::bytes_moved(samples),
        threads: last.threads.len() as u32,
        is_forked: last.is_forked,
        awaits_own_thread: samples.iter().all(|one| one.threads.first().is_some_and(sample::Thread::awaits_own_thread)),
        has_gpu: descriptors.values().any(is_gpu),
        wait,
        descriptors: descriptors.len() as u64,
        most_descriptors: limits.into_iter().find(|limit| limit.name == "nofile").and_then(|limit| limit.soft),
        misplaced: descriptors
            .range(0..3)
            .find(|(_, target)| is_gpu(target))
            .map(|(number, target)| (*number as u8, target.clone())),
        ..task
    };
    (task, context.and_then(|context| context.environment.membership()))
}
