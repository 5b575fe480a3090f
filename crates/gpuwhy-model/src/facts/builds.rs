//! What a build wrote, and where its tools and dependencies lie.

use serde::{Deserialize, Serialize};

use super::{Question, SearchDirectory, Who};
use crate::Text;

questions! {
    BuildFacts in builds {
        program_copies: ProgramCopies,
        package_files: PackageFiles,
        cmake_caches: CMakeCacheOf,
        symbol_providers: SymbolProviders,
        fortran_modules: FortranModuleOf,
    }
}

/// Programs on `PATH` and in installations, also with a version after the name or this machine's target before it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct ProgramCopies {
    pub who: Who,
    pub names: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ProgramCopy {
    /// The one of the names that it has.
    pub name: String,
    pub path: Text,
    pub is_on_path: bool,
    /// As far as the names of its file and its installation tell.
    pub version: Option<String>,
}

impl Question for ProgramCopies {
    type Answer = Vec<ProgramCopy>;

    fn topic(&self) -> String {
        format!("where {} is installed", self.names.join(" or "))
    }
}

/// The files that describe a package to pkg-config or CMake, whatever the case of their names.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PackageFiles {
    pub who: Who,
    pub package: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct PackageFile {
    pub path: Text,
    pub prefix: Text,
    pub version: Option<String>,
}

impl Question for PackageFiles {
    type Answer = Vec<PackageFile>;

    fn topic(&self) -> String {
        format!("where {} is installed", self.package)
    }
}

/// The `CMakeCache.txt` of the build directory that the command worked in.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CMakeCacheOf {
    pub who: Who,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct CMakeCache {
    pub directory: Text,
    /// Where its project is now, also after both were moved.
    pub source: Option<Text>,
    /// Of the CMake that wrote it.
    pub version: String,
    /// Whether a configuration has ever succeeded there.
    pub is_generated: bool,
    /// The compilers and their flags, and every entry with a path that is gone.
    pub entries: Vec<CacheEntry>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct CacheEntry {
    pub name: String,
    pub value: Text,
    pub is_gone: bool,
}

impl Question for CMakeCacheOf {
    type Answer = Option<CMakeCache>;

    fn topic(&self) -> String {
        "CMakeCache.txt".into()
    }
}

/// The libraries on a link's search path or command line that define some symbols.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SymbolProviders {
    /// The linker that failed. The shell stands for a build that was not traced.
    pub who: Who,
    pub symbols: Vec<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Provider {
    /// What names it on a command line, such as `-lz`.
    pub option: String,
    pub path: Text,
    pub directory: SearchDirectory,
    pub defines: Vec<String>,
    /// It defines other names with the same prefix, so the match is no accident.
    pub has_family: bool,
    pub place: LinkPlace,
}

/// Where a link command names a library.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum LinkPlace {
    AfterAllInputs,
    BeforeAnInput,
    Nowhere,
}

impl Question for SymbolProviders {
    type Answer = Vec<Provider>;

    fn topic(&self) -> String {
        format!("which other libraries define {}", self.symbols.join(", "))
    }
}

/// The module file that a Fortran compiler would read under this name.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FortranModuleOf {
    pub who: Who,
    pub file: String,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct FortranModule {
    pub path: Text,
    /// The number of gfortran's format; `None` if it has another.
    pub format: Option<u32>,
    /// The project's own file that defines it. An installation's has none.
    pub source: Option<Text>,
    /// The directory of a Makefile above it that has the target `clean`.
    pub cleaned_in: Option<Text>,
}

impl Question for FortranModuleOf {
    type Answer = Option<FortranModule>;

    fn topic(&self) -> String {
        self.file.clone()
    }
}
