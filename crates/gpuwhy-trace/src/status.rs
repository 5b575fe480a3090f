//! Reads the files of `/proc` that have a name on each line.

use std::fmt::Display;
use std::fs;

/// Empty if it could not be read.
pub struct Status(Vec<u8>);

impl Status {
    /// Of a thread, or of `self`.
    pub fn of(thread: impl Display) -> Status {
        Status(fs::read(format!("/proc/{thread}/status")).unwrap_or_default())
    }

    pub fn of_descriptor(tid: i32, descriptor: usize) -> Status {
        Status(fs::read(format!("/proc/{tid}/fdinfo/{descriptor}")).unwrap_or_default())
    }

    pub fn field(&self, name: &str) -> Option<&str> {
        let value = self.0.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name.as_bytes()))?;
        Some(str::from_utf8(value).ok()?.trim())
    }

    pub fn number(&self, name: &str) -> Option<i32> {
        self.field(name)?.parse().ok()
    }

    /// A thread's id in its own PID namespace.
    pub fn own_id(&self) -> Option<i32> {
        self.field("NSpid:")?.split_whitespace().last()?.parse().ok()
    }

    /// A set of signals or capabilities.
    pub fn mask(&self, name: &str) -> u64 {
        self.field(name).and_then(|mask| u64::from_str_radix(mask, 16).ok()).unwrap_or(0)
    }
}
