//! Room on file systems, and what is in caches.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Question, Who};
use crate::{Holder, Space, Text};

questions! {
    StorageFacts in storage {
        rooms: RoomAt,
        directory_contents: ContentsOf,
        cache_damage: DamageIn,
        cache_locks: LockAt,
        held_locks: LocksOn,
        code_files: CodeAt,
        code_policies: CodePolicies,
        compiling_packages: CompilingPackages,
    }
}

/// The room on the file system that holds a path, or would hold it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RoomAt {
    pub who: Who,
    pub path: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Room {
    pub space: Space,
    /// The user's share of it, where a local file system keeps one. What is not limited is 0.
    pub quota: Option<Space>,
}

impl Question for RoomAt {
    type Answer = Room;

    fn topic(&self) -> String {
        format!("the room in {}", self.path)
    }
}

/// What a short walk finds below a directory, on that file system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ContentsOf {
    pub who: Who,
    pub directory: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Contents {
    /// Its entry that takes the most bytes, and the one that holds the most files.
    pub largest: Option<(Text, u64)>,
    pub most_files: Option<(Text, u64)>,
    /// Whether anything in it changed while the command ran.
    pub changed: bool,
    /// The last file that was written in that time, with its size.
    pub last_written: Option<(Text, u64)>,
}

impl Question for ContentsOf {
    type Answer = Contents;

    fn topic(&self) -> String {
        format!("what fills {}", self.directory)
    }
}

/// The files at or below a path that are not whole, going by the format that their names promise.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct DamageIn {
    pub who: Who,
    pub path: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Damage {
    pub path: Text,
    pub flaw: Flaw,
    pub size: u64,
    /// Seconds since 1970.
    pub modified: u64,
    /// It was written while the command ran.
    pub fresh: bool,
    pub read: LastRead,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Flaw {
    Empty,
    CutShort,
    Garbled,
    /// Built for another kind of processor.
    Foreign,
}

/// What a file's access time tells. Most mounts record only the first read after a change.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum LastRead {
    NotSinceWritten,
    Unknown,
    InThisRun,
}

impl Question for DamageIn {
    type Answer = Vec<Damage>;

    fn topic(&self) -> String {
        format!("the cached files in {}", self.path)
    }
}

impl fmt::Display for Flaw {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Flaw::Empty => "is empty",
            Flaw::CutShort => "is truncated",
            Flaw::Garbled => "is not in the format that its name says",
            Flaw::Foreign => "was built for another kind of processor",
        })
    }
}

/// A lock that is taken by creating a file or directory; `None` if it is not there.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LockAt {
    pub who: Who,
    pub path: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Lock {
    /// Seconds since 1970.
    pub modified: u64,
    /// Whether a process on this machine has it open, where that can be told.
    pub open: Option<bool>,
    /// The pid that is written in it, and whether there is such a process.
    pub owner: Option<(u32, bool)>,
}

impl Question for LockAt {
    type Answer = Option<Lock>;

    fn topic(&self) -> String {
        format!("who holds {}", self.path)
    }
}

/// The first few locks that the kernel holds on a file, or on the files directly in a directory. Exclusive ones come first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct LocksOn {
    pub who: Who,
    pub path: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HeldLock {
    pub path: Text,
    pub is_exclusive: bool,
    /// With its user. `None` if it cannot be seen from here.
    pub holder: Option<(Holder, u32)>,
}

impl Question for LocksOn {
    type Answer = Vec<HeldLock>;

    fn topic(&self) -> String {
        format!("who holds {}", self.path)
    }
}

/// What a program or library asks of the system; `None` if it is no ELF file.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CodeAt {
    pub who: Who,
    pub path: Text,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Code {
    pub executable_stack: bool,
}

impl Question for CodeAt {
    type Answer = Option<Code>;

    fn topic(&self) -> String {
        format!("the headers of {}", self.path)
    }
}

/// The policies in force that can refuse code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CodePolicies {
    pub who: Who,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Policies {
    /// gpuwhy itself has inherited `PR_SET_MDWE`. The kernel does not show it for other processes.
    pub inherited_mdwe: bool,
    pub selinux_enforcing: bool,
    /// SELinux's boolean of that name.
    pub deny_execmem: bool,
    pub fapolicyd: bool,
}

impl Question for CodePolicies {
    type Answer = Policies;

    fn topic(&self) -> String {
        "the policies that can refuse code".into()
    }
}

/// Which of these packages, all of which compile at run time, the Python in use has.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CompilingPackages {
    pub who: Who,
    pub names: Vec<String>,
}

impl Question for CompilingPackages {
    type Answer = Vec<String>;

    fn topic(&self) -> String {
        "the Python packages that compile at run time".into()
    }
}
