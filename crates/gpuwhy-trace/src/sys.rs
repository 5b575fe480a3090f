//! The system interfaces that safe wrappers do not cover. All `unsafe` in this crate is here.
#![allow(unsafe_code)]

pub mod doorbell;
pub mod leave;
pub mod process;
pub mod ptrace;
pub mod seccomp;
pub mod signal;

use std::io;

fn checked<T: Default + PartialOrd>(result: T) -> io::Result<T> {
    if result < T::default() { Err(io::Error::last_os_error()) } else { Ok(result) }
}
