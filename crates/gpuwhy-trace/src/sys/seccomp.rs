//! Installing the filter.

use std::io;

use libc::{sock_filter, sock_fprog};

use super::checked;

pub fn install(filter: &[sock_filter]) -> io::Result<()> {
    let program = sock_fprog { len: filter.len() as u16, filter: filter.as_ptr().cast_mut() };
    let set = |flags: libc::c_ulong| {
        // SAFETY: the kernel only reads `program` and the instructions, which outlive the call.
        checked(unsafe { libc::syscall(libc::SYS_seccomp, libc::SECCOMP_SET_MODE_FILTER, flags, &raw const program) })
    };
    // Before Linux 5.16 a filter turns on speculation mitigations unless told not to. Before 4.17 it cannot be told.
    let attempt = || match set(libc::SECCOMP_FILTER_FLAG_SPEC_ALLOW) {
        Err(error) if error.raw_os_error() == Some(libc::EINVAL) => set(0),
        result => result,
    };
    // Root needs no `no_new_privs`, and without it setuid programs go on working.
    match attempt() {
        Err(error) if error.raw_os_error() == Some(libc::EACCES) => {
            // SAFETY: it only sets a flag of this process.
            checked(unsafe { libc::prctl(libc::PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) })?;
            attempt().map(drop)
        }
        result => result.map(drop),
    }
}

/// A watched call that does nothing but fail, with EBADF.
pub fn probe() {
    // SAFETY: the name is a C string, and there is no such directory to make it in.
    unsafe { libc::mkdirat(-1, c"probe".as_ptr(), 0) };
}
