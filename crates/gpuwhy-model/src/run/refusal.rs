//! What the kernel refused a process for lack of a resource, or on a filter's orders.

use serde::{Deserialize, Serialize};

use crate::{Cgroup, Errno, Limit, Text, Used};

/// A mapping of this many bytes is watched. A smaller one fails only when the process is this close to its limit.
pub const LARGE_MAPPING: u64 = 4 << 20;

/// A call that failed as it does at a limit, with the state at that moment.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Shortage {
    pub step: u64,
    pub resource: Resource,
    pub call: String,
    pub errno: Errno,
    /// Bytes, or for `setrlimit` the new limit.
    pub asked: Option<u64>,
    /// It asked for addresses that need no memory behind them.
    pub reserves: bool,
    pub path: Option<Text>,
    pub limits: Vec<Limit>,
    pub used: Used,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Resource {
    Descriptors,
    Addresses,
    LockedMemory,
    Tasks,
}

/// What a process shared with others when it got no new thread, or was killed.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Shared {
    /// The threads of all its user's processes that can be seen.
    pub user_tasks: Option<u64>,
    pub cgroups: Vec<Cgroup>,
}

/// A call that a seccomp filter other than gpuwhy's did not let through.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Denial {
    pub step: u64,
    pub call: String,
    /// `None` where the filter answers with SIGSYS.
    pub errno: Option<Errno>,
    /// The program that installed the filter, if it is part of the command.
    pub by: Option<Text>,
}

/// A seccomp filter that part of the command installed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Filter {
    pub by: Text,
    /// Those of [`SUSPECT_CALLS`] that it refuses, with the errno; `None` is SIGSYS.
    pub refuses: Vec<(String, Option<Errno>)>,
}

/// Calls that compute runtimes need and container profiles refuse.
pub const SUSPECT_CALLS: [&str; 10] = [
    "clone3",
    "process_vm_readv",
    "process_vm_writev",
    "pidfd_getfd",
    "get_mempolicy",
    "set_mempolicy",
    "mbind",
    "move_pages",
    "memfd_create",
    "io_uring_setup",
];

/// The parent's state at the fork, for a process that has not called `exec` since.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Fork {
    pub threads: u32,
    /// The accelerators' device nodes that it had opened.
    pub devices: Vec<Text>,
}
