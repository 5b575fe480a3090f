//! How the tracer asks for facts that will be gone once a process has ended.

use serde::{Deserialize, Serialize};

use crate::{Caller, Context, Frame, Limit, Overflow, Process, Shared, Space, Text, Used, View};

/// Reads a process while it is stopped. An error or a deadline gives `None`.
pub trait Witness: Send {
    fn context(&mut self, pid: i32) -> Option<Context>;

    /// In the order of their `RLIMIT_` numbers.
    fn limits(&mut self, pid: i32) -> Vec<Limit>;

    fn used(&mut self, pid: i32) -> Used;

    /// Its cgroups, and with `count_tasks` its user's threads, for which all of `/proc` is read.
    fn shared(&mut self, pid: i32, count_tasks: bool) -> Option<Shared>;

    /// Its command line. With `expand`, `@file` arguments are replaced by the files' contents.
    fn arguments(&mut self, pid: i32, expand: bool) -> Vec<Text>;

    fn mappings(&mut self, pid: i32) -> Vec<Mapping>;

    /// An absolute path without its links, as `pid` sees it. The last component need not exist.
    fn resolve(&mut self, pid: i32, path: &Text) -> Option<Text>;

    /// The room on the file system that holds, or would hold, `path`.
    fn space(&mut self, pid: i32, path: &Text) -> Option<Space>;

    /// The same for `/dev/shm`, which is in memory, so that this is quick.
    fn shm_space(&mut self, pid: i32) -> Option<Space>;

    fn caller(&mut self, pid: i32, stack: &Stack) -> Option<Caller>;

    /// The innermost frames of a thread that crashed with this stack. It may map files, so call it in a process of
    /// its own. `thread` is the id by which the process knows it, and `None` for the main one.
    fn frames(&mut self, pid: i32, thread: Option<i32>, memory: std::fs::File, stack: &Stack) -> Vec<Frame>;

    /// Whether the fault lay beyond the end of its thread's stack.
    fn overflow(&mut self, pid: i32, fault: &StackFault) -> Option<Overflow>;

    /// A running command that is not traced, as process 0, and some of the processes below it.
    fn sample(&mut self, pid: i32) -> Vec<Process>;

    /// Completes the record of such a command from its zombie and its last sample. Says whether it had children.
    fn remains(&mut self, process: &mut Process, sampled: Option<Process>) -> Option<bool>;

    /// Whether the program is known to trace others or itself.
    fn needs_ptrace(&mut self, program: &Text) -> bool;

    /// The views from index 1 on, which the contexts so far refer to.
    fn views(&mut self) -> Vec<View>;
}

/// A file in a process's address space.
#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub start: u64,
    pub end: u64,
    pub offset: u64,
    pub executable: bool,
    /// Its path may have another file now.
    pub is_deleted: bool,
    pub file: Text,
}

/// Enough of a thread's state to unwind its stack later.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Stack {
    /// Bytes in a pointer.
    pub word: usize,
    pub pc: u64,
    /// Values by DWARF register number.
    pub registers: Vec<u64>,
    /// The DWARF number of the stack pointer.
    pub sp: usize,
    /// Memory from the stack pointer upwards.
    pub memory: Vec<u8>,
}

/// A thread's state at a fault near its stack pointer.
#[derive(Clone, Debug)]
pub struct StackFault {
    pub address: u64,
    /// Without its memory.
    pub stack: Stack,
    /// An address in the C library's record of the thread, which lies at the top of its stack. `None` for the main one.
    pub thread: Option<u64>,
}

/// A part of a compiler toolchain, told from the name of its file.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    /// It starts the other parts, and knows the search paths.
    Driver,
    /// It reads headers. clang is both this and its own driver.
    Compiler,
    Clang,
    Linker,
}

impl Tool {
    pub fn of(program: &Text) -> Option<Tool> {
        let name = program.name();
        // x86_64-linux-gnu-gcc-12, ld.lld-15, clang++-17
        let base = name.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.');
        let base = base.strip_suffix('-').unwrap_or(&name);
        match base.rsplit('-').next()? {
            "gcc" | "g++" | "cc" | "c++" | "cpp" | "gfortran" => Some(Tool::Driver),
            "cc1" | "cc1plus" | "cc1obj" | "f951" => Some(Tool::Compiler),
            "clang" | "clang++" => Some(Tool::Clang),
            "ld" | "ld.bfd" | "ld.gold" | "gold" | "ld.lld" | "lld" | "mold" | "ld.mold" => Some(Tool::Linker),
            _ => None,
        }
    }

    pub fn reads_headers(self) -> bool {
        matches!(self, Tool::Compiler | Tool::Clang)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn tells_tools_through_prefixes_and_versions() {
        let names = ["/b/x86_64-conda-linux-gnu-gcc", "g++-12", "cc1", "clang-14", "aarch64-linux-gnu-ld.bfd", "ldd"];
        let tools = [Tool::Driver, Tool::Driver, Tool::Compiler, Tool::Clang, Tool::Linker].map(Some);
        assert_eq!(names.map(|name| Tool::of(&name.into()))[..], [&tools[..], &[None]].concat());
    }
}
