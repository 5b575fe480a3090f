//! How the reader of stacks gets at a process. Under Yama only the process's ancestor or tracer may, so this is
//! sometimes done in another process than the reading.

use std::fs::File;
use std::io;

use serde::{Deserialize, Serialize};

use crate::Stack;

pub trait Access: Send + Sync {
    /// Its `/proc/PID/mem`. The kernel checks who opens that, and not who reads.
    fn memory(&self, pid: i32) -> io::Result<File>;

    /// Its first threads. Those in `stop` are stopped for a moment, where that cannot harm them.
    fn threads(&self, pid: i32, stop: &[i32]) -> io::Result<Vec<ThreadState>>;
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ThreadState {
    pub id: i32,
    /// Its id as the process itself knows it, which differs in a container.
    pub own_id: i32,
    /// How often it has left the processor.
    pub switches: u64,
    /// `None` for one that runs and was not stopped.
    pub stack: Option<Stack>,
    /// Without a stop, the kernel gives only the stack pointer and the program counter.
    pub has_registers: bool,
}
