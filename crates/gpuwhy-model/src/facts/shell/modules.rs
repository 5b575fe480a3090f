//! What the site's environment modules provide, and how to load them.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::facts::{Question, Who};
use crate::{Change, Text};

/// Something that a job lacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Wanted {
    pub what: Thing,
    pub name: String,
    /// The lowest version that will do. For a library it is a symbol, or a symbol's version, that it must have.
    pub needs: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Thing {
    Command,
    Library,
    /// As named after `-l`.
    LinkLibrary,
    Header,
    /// As pkg-config, CMake or configure names it.
    Package,
    PythonModule,
}

impl fmt::Display for Wanted {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = &self.name;
        match (self.what, &self.needs) {
            (Thing::LinkLibrary, _) => write!(f, "the library for -l{name}"),
            (Thing::PythonModule, _) => write!(f, "the Python package {name}"),
            (Thing::Library, Some(symbol)) => write!(f, "a {name} with {symbol}"),
            (_, Some(least)) => write!(f, "{name} {least} or newer"),
            (_, None) => f.write_str(name),
        }
    }
}

/// The modules that provide what is wanted.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModulesWith {
    pub who: Who,
    /// The arguments of `module` commands that have run, and that the variables of `who` do not show.
    pub after: Vec<Vec<String>>,
    pub wanted: Vec<Wanted>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModuleSearch {
    /// They can be loaded one after another.
    pub offers: Vec<Offer>,
    /// The first few files that were skipped, wholly or in part, each with the reason.
    pub skipped: Vec<(Text, String)>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Offer {
    /// Index into the question's list.
    pub wanted: usize,
    pub module: String,
    pub file: Text,
    /// What the module has.
    pub found: Text,
    /// The module is named after it, and does not merely bring a copy along.
    pub is_namesake: bool,
    /// With its prerequisites, and with a variable that the module leaves out. None if an earlier offer brings it.
    pub changes: Vec<Change>,
    /// A few other modules that have it.
    pub others: Vec<String>,
}

impl Question for ModulesWith {
    type Answer = ModuleSearch;

    fn topic(&self) -> String {
        "the site's modules".into()
    }
}

/// Which of a script's `module` commands failed as its message says, and what would work in its place.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModuleRefusal {
    pub who: Who,
    pub commands: Vec<Vec<String>>,
    pub refused: Refused,
    /// What the job then lacked.
    pub wanted: Vec<Wanted>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Refused {
    Unknown,
    Prerequisite,
    Conflict,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct RefusedModule {
    /// Index into the question's commands.
    pub command: usize,
    pub name: String,
    /// The module that was meant. Its name may be the same.
    pub meant: Option<String>,
    /// The modules to load before it, or the one in its way.
    pub because_of: Vec<String>,
    /// What does the work of that whole command.
    pub changes: Vec<Change>,
    /// Other modules of that name.
    pub others: Vec<String>,
    /// Something wanted that those changes bring.
    pub brings: Option<Text>,
}

impl Question for ModuleRefusal {
    type Answer = Option<RefusedModule>;

    fn topic(&self) -> String {
        "the site's modules".into()
    }
}

/// The file that defines the `module` function.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ModuleSetup {
    pub who: Who,
}

impl Question for ModuleSetup {
    type Answer = Option<Text>;

    fn topic(&self) -> String {
        "the file that sets up the module command".into()
    }
}
