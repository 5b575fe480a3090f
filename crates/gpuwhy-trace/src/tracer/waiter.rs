//! Waits for the next stop, at a cost that does not grow with the number of threads.
//!
//! Where the tracer cannot [hand over](super::handover) on one processor, it polls for a moment before it sleeps, since
//! stops come in bursts and waking is most of their cost. That takes processor time, so it is done only while a
//! processor is to spare.

use std::time::{Duration, Instant};
use std::{fs, io, thread};

use crate::sys::{doorbell, process, signal};

const POLL_FOR: Duration = Duration::from_millis(1);
const RECONSIDER_AFTER: Duration = Duration::from_millis(20);

/// Up to so many, a walk over all costs less than a signal.
const FEW_THREADS: usize = 64;
const IDLE_PER_SWEEP: u32 = 8;
const LONGEST_DELAY: Duration = Duration::from_millis(5);

pub struct Waiter {
    /// `None` while no stop can have been missed.
    next_sweep: Option<Instant>,
    between_sweeps: Duration,
    processors: usize,
    may_poll: bool,
    considered: Option<Instant>,
}

impl Waiter {
    pub fn new() -> Waiter {
        // This heeds the affinity mask and a container's quota.
        Waiter {
            next_sweep: Some(Instant::now()),
            between_sweeps: Duration::ZERO,
            processors: thread::available_parallelism().map_or(1, usize::from),
            may_poll: false,
            considered: None,
        }
    }

    /// A thread and its status, `None` if the doorbell has rung, or an error once no tracee is left.
    pub fn next(&mut self, threads: usize, is_handing_over: bool) -> io::Result<Option<(i32, i32)>> {
        if threads > FEW_THREADS {
            return self.next_of_many();
        }
        self.next_sweep = Some(Instant::now());
        if is_handing_over {
            return process::wait(-1, libc::__WALL);
        }
        let start = Instant::now();
        if self.considered.is_none_or(|then| start - then > RECONSIDER_AFTER) {
            // The count includes the tracer, and is the whole machine's.
            let load = fs::read_to_string("/proc/loadavg").unwrap_or_default();
            let running = load.split([' ', '/']).nth(3).and_then(|count| count.parse::<usize>().ok());
            self.may_poll = self.processors > 1 && running.is_some_and(|running| running <= self.processors);
            self.considered = Some(start);
        }
        while self.may_poll && start.elapsed() < POLL_FOR {
            if let Some(stop) = process::wait(-1, libc::__WALL | libc::WNOHANG)? {
                return Ok(Some(stop));
            }
            // Asking without a pause would contend for the lock that the tracee needs in order to stop.
            (0..40).for_each(|_| std::hint::spin_loop());
        }
        if doorbell::has_rung() { Ok(None) } else { process::wait(-1, libc::__WALL) }
    }

    /// Waiting for any thread walks the list of all. SIGCHLD names one that has stopped, but signals merge, so a sweep
    /// over all must follow before a long sleep. Sweeps are spaced so as to take a fixed share of the time.
    fn next_of_many(&mut self) -> io::Result<Option<(i32, i32)>> {
        while !doorbell::has_rung() {
            let start = Instant::now();
            if self.next_sweep.is_some_and(|due| due <= start) {
                if let Some(stop) = process::wait(-1, libc::__WALL | libc::WNOHANG)? {
                    return Ok(Some(stop));
                }
                (self.next_sweep, self.between_sweeps) = (None, (start.elapsed() * IDLE_PER_SWEEP).min(LONGEST_DELAY));
            }
            let Some(tid) = signal::wait_for_child(self.next_sweep.map(|due| due.saturating_duration_since(start)))
            else {
                continue;
            };
            self.next_sweep.get_or_insert_with(|| Instant::now() + self.between_sweeps);
            if let Ok(Some(stop)) = process::wait(tid, libc::__WALL | libc::WNOHANG) {
                return Ok(Some(stop));
            }
        }
        Ok(None)
    }
}
