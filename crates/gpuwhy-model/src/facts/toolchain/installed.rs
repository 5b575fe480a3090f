//! Which compilers, headers and libraries are installed, on the search paths or off them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Contender;
use crate::Text;
use crate::facts::{Question, Who};

/// Where a header or library lies that a build did not find.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Whereabouts {
    /// The compiler or linker that failed. The shell stands for a build that was not traced.
    pub who: Who,
    /// `infiniband/verbs.h`, or `-libverbs`.
    pub name: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Sightings {
    /// Those in an installation or on the search path. A library's may have only a versioned name.
    pub installed: Vec<Contender>,
    /// Those in the source tree, or in a directory of some package's own below `include`.
    pub others: Vec<Contender>,
    /// A file on the search path whose name is one typo away.
    pub similar: Option<Text>,
}

impl Question for Whereabouts {
    type Answer = Sightings;

    fn topic(&self) -> String {
        format!("where {} is installed", self.name)
    }
}

/// The copies of one build tool: the one that failed in the run, then those that the environment names, then the rest.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct BuildTools {
    pub who: Who,
    pub family: ToolFamily,
    /// Also in installations that nothing points to, which takes longer.
    pub everywhere: bool,
    /// A word to look for in each, such as an instruction.
    pub word: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum ToolFamily {
    Nvcc,
    Ptxas,
    Rocm,
    Gcc,
    Clang,
    Assembler,
    Linker,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct BuildTool {
    pub path: Text,
    /// The root of its installation, without links.
    pub prefix: Text,
    /// Major and minor. Of a compiler, only the major is told.
    pub version: Option<(u32, u32)>,
    /// It failed in this run.
    pub ran: bool,
    /// The variables and options that lead to it.
    pub via: Vec<String>,
    pub is_script: bool,
    pub has_word: bool,
    /// For nvcc, what its `crt/host_config.h` accepts.
    pub hosts: Option<HostLimits>,
}

/// The newest major versions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct HostLimits {
    pub file: Text,
    pub gcc: Option<u32>,
    pub clang: Option<u32>,
}

impl ToolFamily {
    /// Its programs, the usual one first.
    pub fn names(self) -> &'static [&'static str] {
        match self {
            ToolFamily::Nvcc => &["nvcc"],
            ToolFamily::Ptxas => &["ptxas"],
            ToolFamily::Rocm => &["hipcc", "rocminfo"],
            ToolFamily::Gcc => &["gcc", "g++"],
            ToolFamily::Clang => &["clang", "clang++"],
            ToolFamily::Assembler => &["as"],
            ToolFamily::Linker => &["ld", "ld.bfd", "ld.gold"],
        }
    }

    /// Also with a target before the name, and a version after it.
    pub fn has(self, program: &Text) -> bool {
        let name = program.name();
        let mut parts = name.rsplit('-').skip_while(|part| part.starts_with(|c: char| c.is_ascii_digit()));
        parts.next().is_some_and(|base| self.names().contains(&base))
    }

    /// The program of this family that a process was, be it a binary or a script.
    pub fn run_by(self, process: &crate::Process) -> Option<&Text> {
        let is_interpreter = ["sh", "bash", "dash", "python"].iter().any(|name| process.name().starts_with(name));
        let script = process.arguments.get(1).filter(|_| is_interpreter);
        [Some(&process.program), script].into_iter().flatten().find(|program| self.has(program))
    }
}

impl Question for BuildTools {
    type Answer = Vec<BuildTool>;

    fn topic(&self) -> String {
        format!("which {} is installed", self.family.names()[0])
    }
}

impl fmt::Display for BuildTool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let is_compiler = ToolFamily::Gcc.has(&self.path) || ToolFamily::Clang.has(&self.path);
        let version = self.version.map(|(major, minor)| match is_compiler {
            true => format!("version {major}"),
            false => format!("version {major}.{minor}"),
        });
        let via = (!self.via.is_empty()).then(|| format!("through {}", self.via.join(" and ")));
        match Vec::from_iter(version.into_iter().chain(via)).join(", ") {
            notes if notes.is_empty() => write!(f, "{}", self.path),
            notes => write!(f, "{} ({notes})", self.path),
        }
    }
}
