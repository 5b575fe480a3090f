//! Takes the place of the crate through which py-spy reads a process.
//!
//! That crate calls `process_vm_readv`, which Yama allows only to an ancestor. But py-spy maps the files that it reads,
//! so it may crash, and must not run in the command's parent. With this crate it reads through a `/proc/PID/mem` that
//! the parent has opened. The price is a `[patch]` that must follow py-spy's updates.
//!
//! Internal to gpuwhy: this crate offers no public API.
#![forbid(unsafe_code)]

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::sync::Arc;

thread_local! {
    static CURRENT: RefCell<Option<(i32, Arc<File>)>> = const { RefCell::new(None) };
}

/// From now on this thread reads that process, and no other.
pub fn read_through(pid: i32, memory: Arc<File>) {
    CURRENT.set(Some((pid, memory)));
}

pub struct ProcessHandle(Arc<File>);

impl TryFrom<i32> for ProcessHandle {
    type Error = io::Error;

    fn try_from(pid: i32) -> io::Result<ProcessHandle> {
        let current = CURRENT.with_borrow(Option::clone).filter(|(current, _)| *current == pid);
        current.map(|(_, memory)| ProcessHandle(memory)).ok_or(io::ErrorKind::PermissionDenied.into())
    }
}

pub trait CopyAddress {
    fn copy_address(&self, address: usize, buffer: &mut [u8]) -> io::Result<()>;
}

impl CopyAddress for ProcessHandle {
    fn copy_address(&self, address: usize, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, address as u64)
    }
}
