//! Wakes the tracer from `waitpid` when a socket has something to read.

use std::os::fd::{AsRawFd, BorrowedFd};
use std::sync::atomic::{AtomicBool, Ordering};

static HAS_RUNG: AtomicBool = AtomicBool::new(false);

extern "C" fn ring(_: i32) {
    HAS_RUNG.store(true, Ordering::Relaxed);
}

/// From now on each message interrupts the call that this process sleeps in.
pub fn install(socket: BorrowedFd) {
    // SAFETY: the action is plain data, its handler only stores to an atomic, and `fcntl` takes only numbers.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        action.sa_sigaction = ring as extern "C" fn(i32) as usize;
        libc::sigaction(libc::SIGIO, &action, std::ptr::null_mut());
        libc::fcntl(socket.as_raw_fd(), libc::F_SETOWN, libc::getpid());
        libc::fcntl(socket.as_raw_fd(), libc::F_SETFL, libc::O_ASYNC | libc::O_NONBLOCK);
    }
    super::signal::unblock(&[libc::SIGIO]);
}

pub fn has_rung() -> bool {
    HAS_RUNG.load(Ordering::Relaxed)
}

pub fn take() -> bool {
    HAS_RUNG.swap(false, Ordering::Relaxed)
}
