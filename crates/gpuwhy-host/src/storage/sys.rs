//! Two questions to the kernel that safe wrappers do not cover.
#![allow(unsafe_code)]

use std::os::fd::AsRawFd;
use std::path::Path;

use rustix::fs::{Mode, OFlags};

const PR_GET_MDWE: libc::c_int = 66;
const SYS_QUOTACTL_FD: libc::c_long = 443;
/// `QCMD(Q_GETQUOTA, USRQUOTA)`.
const GET_USER_QUOTA: libc::c_ulong = 0x80_0007 << 8;

/// Whether this process may not make memory executable.
pub fn has_mdwe() -> bool {
    // SAFETY: it takes only numbers, and only reads.
    unsafe { libc::prctl(PR_GET_MDWE, 0usize, 0usize, 0usize, 0usize) > 0 }
}

/// A user's `if_dqblk` on the file system of `path`: the hard and soft limits in KiB and the bytes in use, then the
/// same three for inodes.
pub fn quota(path: &Path, uid: u32) -> Option<[u64; 9]> {
    let handle = rustix::fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty()).ok()?;
    let mut record = [0u64; 9];
    // SAFETY: the kernel writes one `if_dqblk`, which is 72 bytes.
    let result =
        unsafe { libc::syscall(SYS_QUOTACTL_FD, handle.as_raw_fd(), GET_USER_QUOTA, uid, record.as_mut_ptr()) };
    (result == 0).then_some(record)
}
