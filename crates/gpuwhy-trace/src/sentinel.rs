//! Tells a signal that was sent to gpuwhy alone from one that the command received as well.
//!
//! A signal does not say whom else it went to. So an idle process of ours sits beside the command, and what reaches it
//! too was sent to the whole group or job. Unlike watching for delivery under ptrace, this works at the level `plain`,
//! and for programs that take their signals through `sigwait` or a descriptor.

use std::io::{self, PipeReader, Read, Write};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::process::Signal;

use crate::sys::{process, signal};

/// A scheduler signals the processes of a job one after another.
const PATIENCE: Duration = Duration::from_millis(50);
const MEMORY: Duration = Duration::from_millis(500);

/// The default is none at all, so that every signal is forwarded.
#[derive(Default)]
pub struct Sentinel {
    pid: Option<i32>,
    reports: Option<PipeReader>,
    seen: Vec<(i32, Instant)>,
}

impl Sentinel {
    /// All signals must be blocked already.
    pub fn start() -> io::Result<Sentinel> {
        let (reports, mut report_to) = io::pipe()?;
        let front = rustix::process::getpid();
        let pid = process::fork(|| {
            let _ = rustix::process::set_parent_process_death_signal(Some(Signal::KILL));
            // So that `pkill gpuwhy` is not taken for a signal to the group.
            let _ = std::fs::write("/proc/self/comm", "sentinel");
            process::keep_only(&[report_to.as_raw_fd()]);
            while rustix::process::getppid() == Some(front)
                && report_to.write_all(&[signal::wait_for_any() as u8]).is_ok()
            {}
            0
        })?;
        Ok(Sentinel { pid: Some(pid), reports: Some(reports), seen: Vec::new() })
    }

    pub fn descriptor(&self) -> Option<BorrowedFd<'_>> {
        self.reports.as_ref().map(AsFd::as_fd)
    }

    /// Sends `pid` a signal that we received, unless it has had it too.
    pub fn forward(&mut self, pid: i32, signal: i32) {
        let to_all = self.also_received(signal);
        let group = process::group_of(pid);
        match to_all {
            false => signal::send(pid, signal),
            true if group == process::group_of(0) => {}
            // Without gpuwhy it would have led this group, and making a group of its own would have changed nothing.
            true if group == pid => signal::send(-pid, signal),
            true => signal::send(pid, signal),
        }
    }

    /// Whether it has just received `signal` too. Each report answers one question.
    pub fn also_received(&mut self, signal: i32) -> bool {
        let deadline = Instant::now() + PATIENCE;
        loop {
            self.seen.retain(|(_, when)| when.elapsed() < MEMORY);
            if let Some(index) = self.seen.iter().position(|(seen, _)| *seen == signal) {
                self.seen.remove(index);
                return true;
            }
            if !self.listen(deadline.saturating_duration_since(Instant::now())) {
                return false;
            }
        }
    }

    /// Takes the reports that arrive within `wait`, and says whether there were any.
    pub fn listen(&mut self, wait: Duration) -> bool {
        let Some(reports) = &mut self.reports else { return false };
        if poll(&mut [PollFd::new(reports, PollFlags::IN)], wait.try_into().ok().as_ref()) != Ok(1) {
            return false;
        }
        let mut signals = [0; 64];
        match reports.read(&mut signals) {
            Ok(count @ 1..) => {
                self.seen.extend(signals[..count].iter().map(|signal| ((*signal).into(), Instant::now())))
            }
            _ => self.reports = None,
        }
        self.reports.is_some()
    }

    /// Ends it without waiting, so that it is gone by the time that it is dropped.
    pub fn dismiss(&mut self) {
        // If it is no longer our child, it has been reaped and its pid may be someone else's.
        if let Some(pid) = self.pid.filter(|pid| matches!(process::wait(*pid, libc::WNOHANG), Ok(None))) {
            signal::send(pid, libc::SIGKILL);
        }
    }
}

impl Drop for Sentinel {
    fn drop(&mut self) {
        self.dismiss();
        let _ = self.pid.map(|pid| process::wait(pid, 0));
    }
}
