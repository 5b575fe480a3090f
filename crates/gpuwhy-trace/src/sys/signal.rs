//! Receiving signals through a descriptor. No handler is installed before the command has ended, so the command
//! inherits what we inherited.

use std::mem::{offset_of, zeroed};
use std::os::fd::{AsFd, BorrowedFd, FromRawFd, OwnedFd};
use std::time::Duration;
use std::{io, ptr};

use libc::{signalfd_siginfo, sigset_t};

use super::checked;

pub struct Signals {
    descriptor: OwnedFd,
    original_mask: sigset_t,
    original_on_child: libc::sighandler_t,
}

pub struct Received {
    pub signal: i32,
    pub sender: i32,
}

impl Signals {
    /// Blocks every signal in this process, and in those that it forks.
    pub fn take_over() -> io::Result<Signals> {
        // SAFETY: the sets are plain data that these calls fill in, and `signalfd` returns a descriptor that is ours.
        unsafe {
            let (mut all, mut original_mask) = (zeroed(), zeroed());
            libc::sigfillset(&mut all);
            checked(libc::sigprocmask(libc::SIG_BLOCK, &all, &mut original_mask))?;
            // While SIGCHLD is ignored, children leave no status.
            let original_on_child = libc::signal(libc::SIGCHLD, libc::SIG_DFL);
            let descriptor =
                OwnedFd::from_raw_fd(checked(libc::signalfd(-1, &all, libc::SFD_CLOEXEC | libc::SFD_NONBLOCK))?);
            Ok(Signals { descriptor, original_mask, original_on_child })
        }
    }

    /// For the command, just before `exec`.
    pub fn restore(&self) {
        // SAFETY: it puts back the mask and the disposition that `take_over` found, which was no handler.
        unsafe {
            libc::signal(libc::SIGCHLD, self.original_on_child);
            libc::sigprocmask(libc::SIG_SETMASK, &self.original_mask, ptr::null_mut());
        }
    }

    pub fn next(&self) -> Option<Received> {
        let mut info = [0u8; size_of::<signalfd_siginfo>()];
        rustix::io::read(&self.descriptor, &mut info).ok()?;
        let field = |at: usize| info[at..].first_chunk().map(|bytes| i32::from_ne_bytes(*bytes));
        Some(Received {
            signal: field(offset_of!(signalfd_siginfo, ssi_signo))?,
            sender: field(offset_of!(signalfd_siginfo, ssi_pid))?,
        })
    }
}

impl AsFd for Signals {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.descriptor.as_fd()
    }
}

/// A negative `pid` is a process group. Real-time signals work too.
pub fn send(pid: i32, signal: i32) {
    // SAFETY: it takes only numbers.
    unsafe { libc::kill(pid, signal) };
}

/// Lets a blocked signal act on this process once.
pub fn raise(signal: i32) {
    // SAFETY: it takes only a number.
    unsafe { libc::raise(signal) };
    unblock(&[signal]);
    block(&[signal]);
}

pub fn unblock(signals: &[i32]) {
    change_mask(libc::SIG_UNBLOCK, signals);
}

pub fn block(signals: &[i32]) {
    change_mask(libc::SIG_BLOCK, signals);
}

/// Gives this process the blocked and ignored signals of another. Signal 1 is the lowest bit.
pub fn set_all(blocked: u64, ignored: u64) {
    let has = |set: u64, signal: i32| set >> (signal - 1) & 1 == 1;
    for signal in 1..=64 {
        // SAFETY: neither disposition is a handler.
        unsafe { libc::signal(signal, if has(ignored, signal) { libc::SIG_IGN } else { libc::SIG_DFL }) };
    }
    change_mask(libc::SIG_SETMASK, &Vec::from_iter((1..=64).filter(|signal| has(blocked, *signal))));
}

/// Waits for SIGCHLD, which must be blocked, and returns the thread that it is about.
pub fn wait_for_child(limit: Option<Duration>) -> Option<i32> {
    let limit = limit.map(|limit| libc::timespec { tv_sec: limit.as_secs() as _, tv_nsec: limit.subsec_nanos() as _ });
    // SAFETY: the set and the information are plain data that these calls fill in, and the limit is only read.
    unsafe {
        let (mut set, mut information) = (zeroed(), zeroed());
        libc::sigemptyset(&mut set);
        libc::sigaddset(&mut set, libc::SIGCHLD);
        let signal = libc::sigtimedwait(&set, &mut information, limit.as_ref().map_or(ptr::null(), ptr::from_ref));
        (signal > 0).then(|| information.si_pid())
    }
}

/// Waits for any blocked signal.
pub fn wait_for_any() -> i32 {
    // SAFETY: the set is plain data, and the information about the sender is not asked for.
    unsafe {
        let mut all = zeroed();
        libc::sigfillset(&mut all);
        libc::sigwaitinfo(&all, ptr::null_mut())
    }
}

fn change_mask(how: i32, signals: &[i32]) {
    // SAFETY: the set is plain data that these calls fill in.
    unsafe {
        let mut set = zeroed();
        libc::sigemptyset(&mut set);
        for signal in signals {
            libc::sigaddset(&mut set, *signal);
        }
        libc::pthread_sigmask(how, &set, ptr::null_mut());
    }
}
