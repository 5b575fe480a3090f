//! Lets the tracer and a thread that keeps stopping take turns on one processor.
//!
//! Linux wakes a thread on an idle processor, and most of a stop's cost is that waking. So the tracer stays on one
//! processor, and binds the thread to it for just the moment of resuming it.
//!
//! The command must never see that binding, inherit it, or lose one of its own to it. Each way to do so begins with a
//! stop: `sched_getaffinity`, `sched_setaffinity`, `clone`, and opening a `status` file. No stop is answered while a
//! binding lasts, and none is made while a thread is on its way from such a stop.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use rustix::process::Pid;
use rustix::thread::{CpuSet, sched_getaffinity, sched_getcpu, sched_setaffinity};

/// With stops from several threads at once, one processor would hold them up.
const STOPS_IN_A_ROW: u32 = 2;
/// Then the scheduler chooses again, since others may have come to want the same processor.
const LONGEST_STAY: Duration = Duration::from_millis(100);

pub struct Handover {
    /// The tracer's own set of processors, and all that its cgroup allows.
    own: CpuSet,
    allowed: CpuSet,
    any: CpuSet,
    /// The thread that stopped last, and how often it has in a row.
    streak: (i32, u32),
    /// Since when the tracer has been bound to one processor.
    stay: Option<Instant>,
    onlookers: HashSet<i32>,
}

fn only(processor: usize) -> CpuSet {
    let mut set = CpuSet::new();
    set.set(processor);
    set
}

fn any() -> CpuSet {
    let mut set = CpuSet::new();
    (0..CpuSet::MAX_CPU).for_each(|processor| set.set(processor));
    set
}

impl Handover {
    /// `None` where there is no choice of processor.
    pub fn new() -> Option<Handover> {
        let own = sched_getaffinity(None).ok().filter(|own| own.count() > 1)?;
        let allowed = sched_setaffinity(None, &any()).and_then(|()| sched_getaffinity(None));
        sched_setaffinity(None, &own).ok()?;
        Some(Handover {
            own,
            allowed: allowed.ok()?,
            any: any(),
            streak: (0, 0),
            stay: None,
            onlookers: HashSet::new(),
        })
    }

    pub fn is_staying(&self) -> bool {
        self.stay.is_some()
    }

    /// At each of a thread's stops, and at its end.
    pub fn stopped(&mut self, tid: i32) {
        self.onlookers.remove(&tid);
        self.streak = (tid, if self.streak.0 == tid { self.streak.1.saturating_add(1) } else { 1 });
    }

    /// The thread is about to make a call that could see a binding.
    pub fn beware_of(&mut self, tid: i32) {
        self.onlookers.insert(tid);
    }

    pub fn resume(&mut self, tid: i32, resume: impl FnOnce()) {
        if self.streak.1 < STOPS_IN_A_ROW || self.stay.is_some_and(|since| since.elapsed() > LONGEST_STAY) {
            self.leave();
            return resume();
        }
        let (thread, here) = (Pid::from_raw(tid), sched_getcpu());
        let is_safe = self.onlookers.is_empty() && here < CpuSet::MAX_CPU;
        let Some(its) = is_safe.then(|| sched_getaffinity(thread).ok()).flatten().filter(|its| its.is_set(here)) else {
            return resume();
        };
        if self.stay.is_none() && sched_setaffinity(None, &only(here)).is_ok() {
            self.stay = Some(Instant::now());
        }
        let is_bound = sched_setaffinity(thread, &only(here)).is_ok();
        resume();
        if is_bound {
            // Linux remembers what was asked for, and a thread that had all must get more if its cgroup grows.
            let _ = sched_setaffinity(thread, if its == self.allowed { &self.any } else { &its });
        }
    }

    pub fn leave(&mut self) {
        if self.stay.take().is_some() {
            let _ = sched_setaffinity(None, &self.own);
        }
    }
}
