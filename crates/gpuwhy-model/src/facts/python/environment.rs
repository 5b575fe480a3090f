//! An interpreter, its `sys.path`, and the distributions on that.

use std::collections::HashMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::facts::{Question, Who};
use crate::python::{Requirement, full_version, normalize};

/// The environment of an interpreter. `None` if the file is neither Python 3 nor a script for it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PythonOf {
    pub who: Who,
    /// The interpreter or a script for it, as it was named.
    pub python: Text,
}

impl Question for PythonOf {
    type Answer = Option<PythonEnvironment>;

    fn topic(&self) -> String {
        format!("the packages of {}", self.python)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct PythonEnvironment {
    /// With its links kept: a virtual environment is told by the link's place.
    pub interpreter: Text,
    /// `3.11.2`, or `3.11` where no file says more.
    pub version: String,
    /// `sys.prefix`.
    pub prefix: Text,
    pub kind: EnvironmentKind,
    /// The script that the process runs.
    pub script: Option<Text>,
    /// Whether that script's first line chose the interpreter, by its path.
    pub is_from_shebang: bool,
    /// Whether `python` on `PATH` is this interpreter.
    pub is_on_path: bool,
    pub uv: Option<Text>,
    /// Those entries of `sys.path` that exist.
    pub path: Vec<PathEntry>,
    /// In the order of `path`. Of two with one name, the first is in effect.
    pub distributions: Vec<Distribution>,
    pub fault: Option<VenvFault>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum EnvironmentKind {
    Venv,
    /// A virtual environment that uv made. It has no pip.
    Uv,
    Conda,
    /// The operating system's, into which pip refuses to install.
    Managed,
    /// Any other installation, such as pyenv's or a module's.
    #[default]
    Standalone,
}

/// What is wrong with a virtual environment as a whole.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum VenvFault {
    /// Its interpreter is a link to this file, which is gone.
    InterpreterGone(Text),
    /// Its packages lie here, for the version that the interpreter had when they were installed.
    PackagesForOtherVersion(Text),
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PathEntry {
    pub directory: Text,
    pub site: Site,
}

/// Why Python looks in a directory.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Site {
    Script,
    PythonPath {
        entry: Text,
    },
    User,
    Installation,
    StandardLibrary,
    /// A `.pth` file names it.
    PathFile {
        file: Text,
    },
    /// The program added it while it ran.
    Program,
    /// `gpuwhy fix` or an experiment installed packages there.
    Repair,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Distribution {
    /// As its metadata spells it.
    pub name: String,
    /// Empty where it is not known.
    pub version: String,
    /// Its `.dist-info` or `.egg-info`.
    pub metadata: Text,
    pub installer: Installer,
    /// The conda package that it came with.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub conda_name: Option<String>,
    /// Those whose markers hold for this interpreter.
    pub requires: Vec<Requirement>,
    /// Those of its extras.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub optional: Vec<Requirement>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub requires_python: Option<String>,
    /// Its files and directories beside the metadata, such as `yaml`, `six.py` or `google/protobuf`.
    pub provides: Vec<String>,
    /// Whether it has compiled code.
    pub is_native: bool,
    /// The tool that built its wheel, with that tool's version.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub built_with: Option<(String, String)>,
    /// The tag of its wheel, if that is for another Python or machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub foreign_tag: Option<String>,
    /// The source directory of an editable install.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub editable: Option<Text>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub fault: Option<RecordFault>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Installer {
    Pip,
    Uv,
    Conda,
    Poetry,
    /// The operating system's package manager.
    System,
    #[default]
    Unknown,
}

/// What is wrong with a distribution's own records.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum RecordFault {
    /// Its metadata is absent, or gives no name and version.
    NoMetadata,
    /// Nothing lists its files.
    NoRecord,
    /// pip renamed it on the way to removing it, and was interrupted.
    HalfRemoved,
    /// It is editable, and its source directory is gone.
    SourceGone,
}

/// A requirement of an installed distribution that the environment does not meet.
#[derive(Clone, Copy)]
pub struct Unmet<'e> {
    pub by: &'e Distribution,
    pub requirement: &'e Requirement,
    pub installed: Option<&'e Distribution>,
}

impl PythonEnvironment {
    /// The distribution of that name which is in effect.
    pub fn distribution(&self, name: &str) -> Option<&Distribution> {
        let name = normalize(name);
        self.distributions.iter().find(|one| one.is_usable() && normalize(&one.name) == name)
    }

    /// The distributions in effect, by their normalized names.
    pub fn by_name(&self) -> HashMap<String, &Distribution> {
        self.distributions.iter().rev().filter(|one| one.is_usable()).map(|one| (normalize(&one.name), one)).collect()
    }

    pub fn unmet(&self) -> Vec<Unmet<'_>> {
        let by_name = self.by_name();
        let is_in_effect = |one: &&Distribution| by_name.get(&normalize(&one.name)).is_some_and(|it| it.is(one));
        let mut unmet = Vec::new();
        for by in self.distributions.iter().filter(is_in_effect) {
            for requirement in &by.requires {
                let installed = by_name.get(&requirement.name).copied();
                if installed.is_none_or(|installed| !requirement.allows(&installed.version)) {
                    unmet.push(Unmet { by, requirement, installed });
                }
            }
        }
        unmet
    }

    /// The distribution that installed a file.
    pub fn owner_of(&self, file: &Text) -> Option<&Distribution> {
        let file = file.tidy();
        let claim = |one: &Distribution| {
            let inside = file.path().strip_prefix(one.metadata.path().parent()?).ok()?;
            one.provides.iter().filter(|own| inside.starts_with(own)).map(String::len).max()
        };
        self.distributions.iter().rev().filter_map(|one| Some((one, claim(one)?))).max_by_key(|it| it.1).map(|it| it.0)
    }

    /// The distributions that claim a module or a package above it, whether or not its files are there.
    pub fn providers_of(&self, module: &str) -> Vec<&Distribution> {
        let parts = Vec::from_iter(module.split('.'));
        // The parts that they share, and whether the distribution's path ends there.
        let claim = |one: &Distribution| {
            let shared = |own: &String| {
                let own = Vec::from_iter(own.split('/').map(module_name));
                own.iter().zip(&parts).all(|(own, part)| *own == Some(part)).then(|| own.len().min(parts.len()))
            };
            one.provides.iter().filter_map(shared).max()
        };
        let best = self.distributions.iter().filter_map(claim).max();
        self.distributions.iter().filter(|one| best.is_some() && claim(one) == best).collect()
    }

    pub fn site_of(&self, distribution: &Distribution) -> Option<&Site> {
        let directory = distribution.metadata.dir();
        self.path.iter().find(|entry| entry.directory == directory).map(|entry| &entry.site)
    }

    /// Whether it is an installation of Python, and no environment that someone made for a purpose.
    pub fn is_shared(&self) -> bool {
        matches!(self.kind, EnvironmentKind::Managed | EnvironmentKind::Standalone)
    }

    /// `3.11`.
    pub fn minor_version(&self) -> String {
        Vec::from_iter(self.version.split('.').take(2)).join(".")
    }

    pub fn full_version(&self) -> String {
        full_version(&self.version)
    }
}

/// What `import` would call a directory entry.
pub fn module_name(entry: &str) -> Option<&str> {
    let (name, ending) = entry.split_once('.').unwrap_or((entry, ""));
    let is_module = ["", "py", "so"].contains(&ending.rsplit('.').next()?);
    let is_word = name.chars().all(|c| c.is_alphanumeric() || c == '_') && name != "__pycache__";
    (is_module && is_word && !name.is_empty()).then_some(name)
}

impl Distribution {
    /// Whether its records say that it is installed, and in which version.
    pub fn is_usable(&self) -> bool {
        !matches!(self.fault, Some(RecordFault::NoMetadata | RecordFault::HalfRemoved))
    }

    pub fn is(&self, other: &Distribution) -> bool {
        self.metadata == other.metadata
    }

    pub fn is_named(&self, name: &str) -> bool {
        normalize(&self.name) == normalize(name)
    }

    /// What it asks of `other`, also through an extra.
    pub fn requirements_on<'d>(&'d self, other: &Distribution) -> impl Iterator<Item = &'d Requirement> + use<'d> {
        let name = normalize(&other.name);
        self.requires.iter().chain(&self.optional).filter(move |requirement| requirement.name == name)
    }

    /// The files and directories that hold its code.
    pub fn paths(&self) -> impl Iterator<Item = Text> {
        self.provides.iter().map(|own| self.metadata.dir().join(own))
    }
}

impl fmt::Display for Distribution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(format!("{} {}", self.name, self.version).trim_end())
    }
}

/// `torchvision 0.20.1 needs torch 2.5.1, and 2.16.0 is installed`.
impl fmt::Display for Unmet<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Unmet { by, requirement, installed } = self;
        let needed = requirement.to_string().replacen("==", " ", usize::from(requirement.is_exact()));
        match installed {
            Some(installed) => write!(f, "{by} needs {needed}, and {} is installed", installed.version),
            None => write!(f, "{by} needs {needed}, which is not installed"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn with(distributions: &[(&str, &[&str])]) -> PythonEnvironment {
        let distribution = |(name, provides): &(&str, &[&str])| Distribution {
            name: (*name).into(),
            metadata: Text::new(format!("/site/{name}.dist-info")),
            provides: provides.iter().map(ToString::to_string).collect(),
            ..Distribution::default()
        };
        PythonEnvironment { distributions: distributions.iter().map(distribution).collect(), ..Default::default() }
    }

    #[test]
    fn a_shared_directory_is_owned_part_by_part() {
        let environment = with(&[
            ("protobuf", &["google/protobuf"]),
            ("google-auth", &["google/auth"]),
            ("six", &["six.py"]),
            ("numpy", &["numpy", "numpy.libs"]),
        ]);
        let owner = |file: &str| environment.owner_of(&file.into()).map(|it| &*it.name);
        let providers = |module| Vec::from_iter(environment.providers_of(module).into_iter().map(|it| &*it.name));
        assert_eq!(owner("/site/numpy/core/../../numpy.libs/libm.so"), Some("numpy"));
        assert_eq!([owner("/site/google/auth/a.py"), owner("/work/six.py")], [Some("google-auth"), None]);
        assert_eq!([providers("google.protobuf.internal"), providers("six.moves")], [["protobuf"], ["six"]]);
        assert_eq!((providers("google").len(), providers("google.cloud").len()), (2, 0));
    }
}
