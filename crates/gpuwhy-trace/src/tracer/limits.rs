//! Notices calls that fail at a limit. Results are waited for only in a process that has a limit to run into.

use std::fs;

use gpuwhy_model::{Errno, FailedCall, Limit, Resource, Shortage, Used};

use super::recorder::Stop;
use crate::abi::Registers;
use crate::calls::Operation;
use crate::sys::ptrace;

/// The descriptor table is looked at after this many calls that add to it.
const SAMPLE: u32 = 16;
/// More than those calls can take.
const MARGIN: u64 = 48;
/// Taking a process's state costs some ten stops, and one that retries must not be held up by it for ever.
const MOST_TAKEN: u32 = 64;

/// What is known of a process's limits while it runs. Children inherit it.
#[derive(Clone, Default)]
pub struct Bounds {
    descriptors: Option<u64>,
    addresses: bool,
    data: bool,
    locks_all: bool,
    until_sample: u32,
    crowded: bool,
    taken: u32,
}

impl Bounds {
    pub fn update(&mut self, limits: &[Limit]) {
        let soft = |name| Limit::named(limits, name)?.soft;
        (self.descriptors, self.until_sample) = (soft("nofile"), 0);
        (self.addresses, self.data) = (soft("as").is_some(), soft("data").is_some());
    }

    pub fn may_refuse_mappings(&self) -> bool {
        self.addresses || self.data || self.locks_all
    }

    /// Whether the last look found the descriptor table nearly full.
    pub fn is_crowded(&self) -> bool {
        self.crowded
    }

    /// Call it once for each call that makes a descriptor. They are given out lowest first.
    pub fn may_refuse_descriptors(&mut self, tid: i32) -> bool {
        if self.until_sample == 0 {
            let is_open = |descriptor| fs::symlink_metadata(format!("/proc/{tid}/fd/{descriptor}")).is_ok();
            self.crowded = self.descriptors.is_some_and(|most| most <= 2 * MARGIN || is_open(most - MARGIN));
            self.until_sample = SAMPLE;
        }
        self.until_sample -= 1;
        self.crowded
    }
}

impl Stop<'_> {
    /// The kernel keeps no peak of what `RLIMIT_DATA` counts, and programs free it before they exit.
    pub fn sample_data(&mut self) {
        if self.live.bounds.data {
            let statm = fs::read_to_string(format!("/proc/{}/statm", self.tid)).unwrap_or_default();
            let pages = statm.split(' ').nth(5).and_then(|pages| pages.parse::<u64>().ok());
            let peak = &mut self.live.process.peak_data;
            *peak = pages.map(|pages| pages * rustix::param::page_size() as u64).max(*peak);
        }
    }

    /// Calls that make sockets and pipes are not watched, and a program may close all before it exits.
    pub fn closing(&mut self, descriptor: u32) {
        let is_open = |descriptor| fs::symlink_metadata(format!("/proc/{}/fd/{descriptor}", self.tid)).is_ok();
        // Shells move a descriptor to a high number on purpose, and some programs close every number there is.
        let is_last = self.live.bounds.descriptors == Some(u64::from(descriptor) + 1) && is_open(descriptor);
        if is_last && self.witness.used(self.tid).descriptors.is_some_and(|open| open + MARGIN > u64::from(descriptor))
        {
            self.live.process.filled_descriptors = Some(self.live.process.steps);
        }
    }

    pub fn locked_all(&mut self, flags: u64) {
        self.live.bounds.locks_all = flags & libc::MCL_FUTURE as u64 != 0;
    }

    pub fn limit_set(&mut self, resource: u64) {
        let limits = self.witness.limits(self.tid);
        self.live.bounds.update(&limits);
        if let Some(limit) = limits.get(resource as usize) {
            let process = &mut self.live.process;
            process.limits_set_by.retain(|(name, _)| *name != limit.name);
            process.limits_set_by.push((limit.name.clone(), process.program.clone()));
        }
    }

    /// Records `failed` as a shortage, if it is one.
    pub fn fell_short(&mut self, operation: Operation, entry: &Registers, failed: &FailedCall) {
        let Some((resource, asked)) = lacking(self.tid, operation, entry, failed) else { return };
        let (call, errno, path) = (failed.call.clone(), failed.errno, failed.path.clone());
        let reserves = matches!(operation, Operation::Map) && {
            let (protection, flags) = (entry.argument(2) as i32, entry.argument(3) as i32);
            protection & libc::PROT_WRITE == 0 || flags & libc::MAP_NORESERVE != 0 || flags & libc::MAP_ANONYMOUS == 0
        };
        self.live.bounds.taken += 1;
        let earlier = self.live.process.shortages.iter().rfind(|earlier| earlier.resource == resource);
        let (limits, used): (_, Used) = match earlier.filter(|_| self.live.bounds.taken > MOST_TAKEN) {
            Some(earlier) => (earlier.limits.clone(), earlier.used),
            None => (self.witness.limits(self.tid), self.witness.used(self.tid)),
        };
        if resource == Resource::Tasks && earlier.is_none() {
            self.live.process.shared = self.witness.shared(self.tid, true);
        }
        let step = failed.step;
        self.live.process.record_shortage(Shortage {
            step,
            resource,
            call,
            errno,
            asked,
            reserves,
            path,
            limits,
            used,
        });
    }
}

/// What the call lacked, and how much of it it asked for.
fn lacking(tid: i32, operation: Operation, entry: &Registers, failed: &FailedCall) -> Option<(Resource, Option<u64>)> {
    let length = Some(entry.argument(1));
    Some(match (operation, failed.errno) {
        (_, Errno::EMFILE) if !failed.call.starts_with("inotify") => (Resource::Descriptors, None),
        (Operation::Map | Operation::Protect, Errno::ENOMEM) => (Resource::Addresses, length),
        (_, Errno::ENOMEM) if failed.call.starts_with("exec") => (Resource::Addresses, None),
        (Operation::Map, Errno::EAGAIN) => (Resource::LockedMemory, length),
        (Operation::Lock, Errno::ENOMEM | Errno::EPERM) => (Resource::LockedMemory, length),
        (Operation::LockAll | Operation::Pin, Errno::ENOMEM) | (Operation::LockAll, Errno::EPERM) => {
            (Resource::LockedMemory, None)
        }
        (Operation::Spawn, Errno::EAGAIN) => (Resource::Tasks, None),
        (Operation::SetLimit(at), Errno::EPERM | Errno::EINVAL) => {
            let resource = match entry.argument(at) as _ {
                libc::RLIMIT_NOFILE => Resource::Descriptors,
                libc::RLIMIT_MEMLOCK => Resource::LockedMemory,
                _ => return None,
            };
            (resource, ptrace::memory(tid, entry.argument(at + 1), 8).first_chunk().copied().map(u64::from_le_bytes))
        }
        _ => return None,
    })
}
