//! The cgroups that bound a process's memory, tasks and processor time, in either version of the interface.

use gpuwhy_loader::Root;
use gpuwhy_model::{Cgroup, Controller, Text};

const TOP: &str = "/sys/fs/cgroup";
/// Version 1 writes "no limit" as a number near 2^63.
const UNLIMITED: u64 = 1 << 62;

/// For each controller its own, then those above it. `membership` is the text of `/proc/PID/cgroup`.
pub fn read(root: &Root, membership: &str) -> Vec<Cgroup> {
    let of = |(controller, name)| {
        levels(root, membership, name).into_iter().filter_map(move |level| one(root, controller, level))
    };
    [(Controller::Memory, "memory"), (Controller::Pids, "pids")].into_iter().flat_map(of).collect()
}

/// The tightest, in processors rounded up, and its file.
pub fn cpu_quota(root: &Root, membership: &str) -> Option<(u64, Text)> {
    let text = |file: &Text| String::from_utf8(root.read(file, 4096).ok()?).ok();
    let quota = |level: Text| {
        let (second, first) = (level.join("cpu.max"), level.join("cpu.cfs_quota_us"));
        let of_first = || Some((text(&first)? + &text(&level.join("cpu.cfs_period_us"))?, first.clone()));
        let (numbers, file) = text(&second).map(|numbers| (numbers, second)).or_else(of_first)?;
        let mut numbers = numbers.split_whitespace().map(|number| number.parse::<u64>().ok().filter(|it| *it > 0));
        Some((numbers.next()??.div_ceil(numbers.next()??), file))
    };
    levels(root, membership, "cpu").into_iter().filter_map(quota).min_by_key(|(processors, _)| *processors)
}

fn levels(root: &Root, membership: &str, controller: &str) -> Vec<Text> {
    let path_of = |wanted: &str| {
        membership.lines().find_map(|line| {
            let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
            controllers.split(',').any(|one| one == wanted).then_some(path)
        })
    };
    let first = path_of(controller).map(|path| (Text::from(TOP).join(controller), path));
    let found = first.filter(|(top, _)| root.is_dir(top)).or_else(|| Some((TOP.into(), path_of("")?)));
    let Some((top, path)) = found else { return Vec::new() };
    // A container without a cgroup namespace sees the host's path, and has its own cgroup mounted as the top.
    let own = top.join(path.trim_start_matches('/')).tidy();
    own.path().ancestors().take_while(|level| level.starts_with(&top)).map(Text::new).collect()
}

fn one(root: &Root, controller: Controller, directory: Text) -> Option<Cgroup> {
    let text = |names: &[&str]| {
        names.iter().find_map(|name| String::from_utf8(root.read(directory.join(name), 4096).ok()?).ok())
    };
    let number = |names: &[&str]| text(names)?.trim().parse::<u64>().ok();
    let event = |names: &[&str], key| text(names)?.lines().find_map(|line| line.strip_prefix(key)?.parse().ok());
    let (max, current, hits) = match controller {
        Controller::Memory => (
            text(&["memory.max", "memory.limit_in_bytes"])?,
            number(&["memory.current", "memory.usage_in_bytes"]),
            event(&["memory.events", "memory.oom_control"], "oom_kill "),
        ),
        Controller::Pids => (text(&["pids.max"])?, number(&["pids.current"]), event(&["pids.events"], "max ")),
    };
    let max = max.trim().parse().ok().filter(|max| *max < UNLIMITED);
    Some(Cgroup { controller, directory, max, current, hits })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::machine_with;

    fn limits(files: &[(&str, &str)], membership: &str) -> Vec<(Option<u64>, Option<u64>)> {
        let (root, _) = machine_with(files, &[]);
        read(&Root::at(root.path()), membership).iter().map(|cgroup| (cgroup.max, cgroup.hits)).collect()
    }

    #[test]
    fn version_2_is_read_up_to_the_top() {
        let files = [
            ("/sys/fs/cgroup/job/step/memory.max", "max\n"),
            ("/sys/fs/cgroup/job/step/memory.events", "oom 3\noom_kill 1\noom_group_kill 0\n"),
            ("/sys/fs/cgroup/job/memory.max", "4096\n"),
            ("/sys/fs/cgroup/job/pids.max", "7\n"),
        ];
        assert_eq!(limits(&files, "0::/job/step\n"), [(None, Some(1)), (Some(4096), None), (Some(7), None)]);
    }

    #[test]
    fn the_tightest_quota_of_processors_counts_in_either_version() {
        let (root, _) = machine_with(
            &[
                ("/sys/fs/cgroup/pod/job/cpu.max", "max 100000\n"),
                ("/sys/fs/cgroup/pod/cpu.max", "150000 100000\n"),
                ("/sys/fs/cgroup/cpu/job/cpu.cfs_quota_us", "400000\n"),
                ("/sys/fs/cgroup/cpu/job/cpu.cfs_period_us", "100000\n"),
            ],
            &[],
        );
        let quota = |membership| cpu_quota(&Root::at(root.path()), membership).map(|(processors, _)| processors);
        assert_eq!(["0::/pod/job", "3:cpu,cpuacct:/job", "0::/"].map(quota), [Some(2), Some(4), None]);
    }

    #[test]
    fn version_1_is_found_where_a_container_mounts_it() {
        let files = [
            ("/sys/fs/cgroup/memory/memory.limit_in_bytes", "9223372036854771712\n"),
            ("/sys/fs/cgroup/memory/memory.oom_control", "oom_kill_disable 0\nunder_oom 0\noom_kill 2\n"),
        ];
        assert_eq!(limits(&files, "4:memory:/docker/f00\n0::/\n"), [(None, Some(2))]);
    }
}
