//! Questions about single files and directories.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{Question, Who};
use crate::{Symptom, Text};

questions! {
    FileFacts in files {
        files: FileAt,
        texts: TextOf,
        listings: Listing,
        programs: ProgramsNamed,
        fingerprints: Fingerprint,
        owners: OwnerOf,
        real_paths: RealPath,
        fstab_lines: FstabLine,
        code_directories: CodeDirectory,
        kernel_log: KernelLog,
    }
}

/// What is at a path, with links followed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FileAt {
    pub who: Who,
    pub path: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Presence {
    Present(File),
    /// With the nearest thing above it that exists, and where it leads if it is a link to nothing.
    Absent {
        above: File,
        dangling: Option<Text>,
    },
    /// A directory above it may not be entered.
    Hidden {
        behind: File,
    },
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct File {
    /// Without links.
    pub path: Text,
    pub kind: FileKind,
    /// The permission bits, with the sticky and set-id ones.
    pub mode: u32,
    pub uid: u32,
    pub gid: u32,
    /// The group's name, if `/etc/group` has it.
    pub group: Option<String>,
    pub size: u64,
    /// Seconds since 1970.
    pub modified: u64,
    /// What its mode or its ACL allows that process. The mount is not considered.
    pub may: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum FileKind {
    Regular,
    Directory,
    Device { major: u32, minor: u32 },
    Fifo,
    Socket,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Access {
    pub read: bool,
    pub write: bool,
    pub execute: bool,
}

impl Presence {
    pub fn file(&self) -> Option<&File> {
        match self {
            Presence::Present(file) => Some(file),
            _ => None,
        }
    }
}

impl Question for FileAt {
    type Answer = Presence;

    fn topic(&self) -> String {
        self.path.to_string()
    }
}

/// A setting or a small table of the system's, trimmed; `None` if there is no such file. It goes into the evidence
/// whole, so it is answered only below `/proc`, `/sys` and `/etc`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TextOf {
    pub who: Who,
    pub path: Text,
}

impl Question for TextOf {
    type Answer = Option<String>;

    fn topic(&self) -> String {
        self.path.to_string()
    }
}

/// The first few hundred entries of a directory, as sorted paths; none if it does not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Listing {
    pub who: Who,
    pub path: Text,
}

impl Question for Listing {
    type Answer = Vec<Text>;

    fn topic(&self) -> String {
        format!("what is in {}", self.path)
    }
}

/// Every executable of a name along `PATH`, in order, as `PATH` spells it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProgramsNamed {
    pub who: Who,
    pub name: String,
}

impl Question for ProgramsNamed {
    type Answer = Vec<Text>;

    fn topic(&self) -> String {
        format!("where {} is on PATH", self.name)
    }
}

/// The known wordings in the kernel's log. Each `line.number` is the second, since 1970, of its latest appearance.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct KernelLog;

impl Question for KernelLog {
    type Answer = Vec<Symptom>;

    fn topic(&self) -> String {
        "kernel log".into()
    }
}

/// What tells one file from another of the same name: its real name, and a hash of its size and both its ends.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Fingerprint {
    pub who: Who,
    pub path: Text,
}

impl Question for Fingerprint {
    type Answer = String;

    fn topic(&self) -> String {
        self.path.to_string()
    }
}

/// The package or installation that a file belongs to.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct OwnerOf {
    pub who: Who,
    pub path: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Owner {
    pub manager: Manager,
    /// The package or module.
    pub name: Option<String>,
    pub version: Option<String>,
    /// The root of the installation: `/usr`, a conda environment, a module's directory.
    pub prefix: Text,
    /// The file is not the one that the package installed.
    pub altered: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "lowercase")]
pub enum Manager {
    Dpkg,
    Rpm,
    Conda,
    Pip,
    Module,
    /// Installed by hand or by a vendor's installer.
    None,
}

impl Question for OwnerOf {
    type Answer = Owner;

    fn topic(&self) -> String {
        format!("the package that owns {}", self.path)
    }
}

impl fmt::Display for Owner {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let package = [&self.name, &self.version].into_iter().flatten().cloned().collect::<Vec<_>>().join(" ");
        match self.manager {
            Manager::Dpkg => write!(f, "dpkg package {package}"),
            Manager::Rpm => write!(f, "rpm package {package}"),
            Manager::Conda if package.is_empty() => write!(f, "conda environment {}", self.prefix),
            Manager::Conda => write!(f, "conda package {package} in {}", self.prefix),
            Manager::Pip => write!(f, "Python package {package}"),
            Manager::Module => write!(f, "module {package}"),
            Manager::None => f.write_str("no package"),
        }?;
        f.write_str(if self.altered { ", but changed since it was installed" } else { "" })
    }
}

/// A path without its links. Its last components need not exist.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RealPath {
    pub who: Who,
    pub path: Text,
}

impl Question for RealPath {
    type Answer = Text;

    fn topic(&self) -> String {
        format!("where {} leads", self.path)
    }
}

/// The line of `/etc/fstab` that gives a mount point an option.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FstabLine {
    pub who: Who,
    pub point: Text,
    pub option: String,
}

impl Question for FstabLine {
    type Answer = Option<usize>;

    fn topic(&self) -> String {
        "/etc/fstab".into()
    }
}

/// A directory that the user can create, and in which code can run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CodeDirectory {
    pub who: Who,
}

impl Question for CodeDirectory {
    type Answer = Option<Text>;

    fn topic(&self) -> String {
        "a directory in which code can run".into()
    }
}
