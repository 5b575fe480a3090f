//! The system interfaces that safe wrappers do not cover. All `unsafe` in this crate is here.
#![allow(unsafe_code)]

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

const F_SETSIG: i32 = 10;

/// Whether any other descriptor or mapping, of any user and in any namespace, refers to this file.
///
/// The kernel grants a write lease only if none does. It refuses to say for another user's file.
pub fn is_held_elsewhere(file: File) -> io::Result<bool> {
    // SAFETY: both take only numbers, on a descriptor that we own. Closing it, just below, gives the lease back.
    let leased = unsafe {
        // An opener in that instant signals us: with SIGURG, which is ignored, in place of SIGIO, which kills.
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG);
        libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_WRLCK) == 0
    };
    match io::Error::last_os_error() {
        _ if leased => Ok(false),
        error if error.kind() == io::ErrorKind::WouldBlock => Ok(true),
        error => Err(error),
    }
}

/// The last process to change a set's first semaphore, and whether any is waiting on it.
pub fn semaphore_users(id: i32) -> io::Result<(i32, bool)> {
    // SAFETY: these commands take no fourth argument and only read.
    let [pid, waiting, waiting_for_zero] =
        [libc::GETPID, libc::GETNCNT, libc::GETZCNT].map(|command| unsafe { libc::semctl(id, 0, command) });
    if pid < 0 { Err(io::Error::last_os_error()) } else { Ok((pid, waiting > 0 || waiting_for_zero > 0)) }
}

/// Makes a call with arguments that the kernel rejects, in a child, since a filter may kill for it. The child exits
/// with the errno, and this returns its status as `waitpid` gives it.
pub fn try_call(number: libc::c_long) -> io::Result<i32> {
    let mut status = 0;
    // SAFETY: the child makes only system calls, which is sound whatever other threads hold. With every argument -1,
    // the calls that we try find an invalid size or flag before they do anything.
    unsafe {
        let child = libc::fork();
        if child == 0 {
            libc::prctl(libc::PR_SET_DUMPABLE, 0, 0, 0, 0);
            libc::syscall(number, -1i64, -1i64, -1i64, -1i64, -1i64, -1i64);
            libc::_exit(*libc::__errno_location());
        }
        if child < 0 || libc::waitpid(child, &mut status, 0) < 0 {
            return Err(io::Error::last_os_error());
        }
    }
    Ok(status)
}
