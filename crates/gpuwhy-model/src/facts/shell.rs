//! A job's scripts, the commands that they call, and the environments and modules that they ask for.

mod modules;

pub use modules::*;
use serde::{Deserialize, Serialize};

use super::{Question, Who};
use crate::Text;

questions! {
    ShellFacts in shell {
        job_scripts: JobScripts,
        commands_elsewhere: CommandElsewhere,
        environments_named: EnvironmentNamed,
        setters: SetBy,
        module_searches: ModulesWith,
        module_refusals: ModuleRefusal,
        module_setups: ModuleSetup,
    }
}

/// The scripts that the run executed or sourced, outermost first.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct JobScripts {
    /// Files that a shell's messages name.
    pub named: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Script {
    /// `None` for the text after `sh -c`.
    pub path: Option<Text>,
    /// Whose variables it started with.
    pub who: Who,
    /// The shell that reads it, by name. `None` for another language.
    pub shell: Option<String>,
    /// The program that its first line names, if there is no such program.
    pub absent_interpreter: Option<Text>,
    pub is_sourced: bool,
    pub has_bom: bool,
    /// The first line that ends in a carriage return and is not a mere comment.
    pub first_crlf: Option<u64>,
    /// Only the commands that set up its environment. The rest of a script stays out of the evidence.
    pub setup: Vec<SetupCommand>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SetupCommand {
    pub first_line: u64,
    pub last_line: u64,
    /// With the script's own plain variables filled in.
    pub words: Vec<String>,
    /// Nothing else stands on its lines.
    pub is_alone: bool,
    /// It is in a pipeline or in parentheses, so what it sets is lost.
    pub is_in_subshell: bool,
}

impl Script {
    pub fn name(&self) -> String {
        self.path.as_ref().map_or("the command".into(), |path| path.name().into())
    }

    pub fn place(&self, line: u64) -> String {
        self.path.as_ref().map_or("command line".into(), |path| format!("{path}:{line}"))
    }
}

impl Question for JobScripts {
    type Answer = Vec<Script>;

    fn topic(&self) -> String {
        "the job's scripts".into()
    }
}

/// Where a command lies that was not found.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CommandElsewhere {
    pub who: Who,
    pub name: String,
    /// The script and the line that called it.
    pub called_at: Option<(Text, u64)>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CommandCopies {
    /// Programs of that name, nearest first. Those on `PATH` are among them.
    pub copies: Vec<Text>,
    /// On `PATH`, the same name with a version: `python3`, `clang-14`.
    pub versioned: Option<Text>,
    /// On `PATH` or in the shell, a name that differs by a typo.
    pub similar: Option<String>,
    /// The line of a start-up file that makes it an alias or a function.
    pub defined_at: Option<(Text, u64)>,
    /// The line that called it was asked about, and could not be read.
    pub is_line_unseen: bool,
    /// What the script's line shows it to be, if no command.
    pub mistake: Option<NoCommand>,
    /// The words of that line that look like files.
    pub files: Vec<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum NoCommand {
    /// `NAME = value`
    Assignment,
    FunctionDefinedLater,
    /// What should have come before it was empty, or on another line.
    Argument,
}

impl Question for CommandElsewhere {
    type Answer = CommandCopies;

    fn topic(&self) -> String {
        format!("other places for {}", self.name)
    }
}

/// The conda or virtual environment that a name or a path was meant for.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct EnvironmentNamed {
    pub who: Who,
    pub name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Environments {
    /// The script that defines conda's shell function.
    pub conda_hook: Option<Text>,
    /// The one with that name, or else with nearly that name.
    pub meant: Option<Text>,
    pub others: Vec<Text>,
}

impl Question for EnvironmentNamed {
    type Answer = Environments;

    fn topic(&self) -> String {
        format!("the environment {}", self.name)
    }
}

/// What put an entry into a list such as `LD_LIBRARY_PATH`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SetBy {
    pub who: Who,
    pub variable: String,
    pub entry: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Setter {
    Module {
        name: String,
        file: Text,
    },
    /// A line of a start-up file, or of an environment's activation script.
    Line {
        file: Text,
        number: u64,
    },
    /// The active environment that it lies in.
    Environment(Text),
}

impl Question for SetBy {
    type Answer = Option<Setter>;

    fn topic(&self) -> String {
        format!("what put {} into {}", self.entry, self.variable)
    }
}
