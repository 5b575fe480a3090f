//! The settings that choose a network, wherever they were made.

use std::fmt;

use gpuwhy_model::facts::Transports;
use gpuwhy_model::{Change, Process, Role};

use crate::engine::prelude::*;

/// How each library's variables begin, and its files.
const LIBRARIES: [(&str, &[&str]); 10] = [
    ("NCCL_", &["libnccl", "librccl", "libtorch_cuda", "libtorch_hip"]),
    ("NVSHMEM_", &["libnvshmem"]),
    ("GLOO_", &["libgloo"]),
    ("TP_", &["libtensorpipe"]),
    ("UCX_", &["libucp."]),
    ("OMPI_", &["libopen-pal"]),
    ("PRTE_", &["libprrte"]),
    ("FI_", &["libfabric"]),
    ("HYDRA_", &["mpiexec.hydra"]),
    ("I_MPI_", &["mpiexec.hydra", "libmpi.so.12"]),
];

#[derive(Clone)]
pub struct Setting {
    pub variable: &'static str,
    pub value: String,
    origin: Origin,
}

#[derive(Clone)]
enum Origin {
    Environment,
    Command,
    File(Text),
}

impl Setting {
    pub fn of(case: &Case, who: Who, variable: &'static str) -> Option<Setting> {
        let launchers = case.processes().iter().map(|process| &process.arguments);
        let mut commands = case.evidence.run.iter().map(|run| &run.command).chain(launchers);
        let option = variable.split_once("_MCA_").and_then(|(_, name)| {
            let sets = |words: &&[Text]| words[0].lossy().ends_with("mca") && words[1] == name;
            commands.find_map(|words| Some(words.windows(3).find(sets)?[2].lossy().into_owned()))
        });
        // As `env` and `mpirun -x` take it, for a process whose own variables were not seen.
        let assigned = || {
            let mut words = case.evidence.run.iter().flat_map(|run| &run.command);
            words.find_map(|word| Some(word.lossy().strip_prefix(variable)?.strip_prefix('=')?.to_owned()))
        };
        let in_file = || {
            let setting = case.ask(Transports { who })?.settings.iter().find(|it| it.variable == variable)?;
            Some((setting.value.clone(), Origin::File(setting.file.clone())))
        };
        let (value, origin) = (option.map(|value| (value, Origin::Command)))
            .or_else(|| Some((case.variable(who, variable)?.lossy().into_owned(), Origin::Environment)))
            .or_else(|| Some((assigned()?, Origin::Command)))
            .or_else(in_file)?;
        (!value.is_empty()).then_some(Setting { variable, value, origin })
    }

    /// Whether the list says what to leave out.
    pub fn excludes(&self) -> bool {
        self.value.starts_with('^')
    }

    /// The entries of the list, without the marks in front of it.
    pub fn names(&self) -> Vec<&str> {
        self.value.trim_start_matches(['^', '=']).split(',').map(str::trim).filter(|name| !name.is_empty()).collect()
    }

    pub fn source(&self) -> String {
        match &self.origin {
            Origin::Environment => "environment".into(),
            Origin::Command => "command line".into(),
            Origin::File(file) => file.to_string(),
        }
    }

    /// Adds the remedy that gives it another value.
    pub fn set(&self, case: &Case, who: Who, description: Description, title: &str, value: &str) -> Description {
        match self.origin {
            Origin::Command => {
                description.remedy(Remedy::new(format!("{title}: change it to {value} on the command line")))
            }
            _ => description.remedy(case.remedy_by(who, title, [Change::set(self.variable, value)])),
        }
    }

    /// Adds the remedy that leaves the choice to the library. `neutral` is a value that overrides a file to that end.
    pub fn clear(&self, case: &Case, who: Who, description: Description, neutral: Option<&str>) -> Description {
        let title = "let the library choose";
        match (&self.origin, neutral) {
            (Origin::Environment, _) => description.remedy(case.remedy_by(who, title, [Change::unset(self.variable)])),
            (Origin::File(file), Some(value)) => self
                .set(case, who, description, title, value)
                .remedy(Remedy::new(format!("or take the setting out of {file}"))),
            (Origin::File(file), None) => {
                description.remedy(Remedy::new(format!("{title}: take the setting out of {file}")))
            }
            (Origin::Command, _) => {
                description.remedy(Remedy::new(format!("{title}: take the setting off the command line")))
            }
        }
    }

    /// Whether the output has a complaint from the library that reads it, or names it. For `check`, all count.
    pub fn is_spoken_of(&self, case: &Case) -> bool {
        let start = self.library().0;
        case.evidence.survey.is_some()
            || speakers(case).any(|variable| variable.starts_with(start))
            || case.evidence.output.tail.iter().any(|line| line.text.contains(self.variable))
    }

    /// Whether that library was loaded, and no other complained but an MPI on top of it.
    pub fn may_matter(&self, case: &Case) -> bool {
        let is_below_mpi = ["UCX_", "FI_"].contains(&self.library().0);
        case.user_of(self.library().1).is_some()
            && speakers(case).all(|variable| is_below_mpi && variable.starts_with("OMPI_"))
    }

    fn library(&self) -> (&'static str, &'static [&'static str]) {
        LIBRARIES.into_iter().find(|(start, _)| self.variable.starts_with(start)).unwrap_or((self.variable, &[]))
    }
}

/// A variable of each library that complained.
fn speakers<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a str> + use<'a> {
    let complaints = Vec::from_iter(case.all_symptoms()).into_iter().filter(|symptom| symptom.role == Role::Error);
    complaints.filter_map(|it| it.field(field::VARIABLE).or(it.line.text.contains("NCCL WARN").then_some("NCCL_")))
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}={}", self.variable, self.value)
    }
}

/// The process that failed, if it had begun to load Open MPI's components. Open MPI's own message can get lost on its
/// way to mpirun, and then only the settings say why `MPI_Init` failed.
pub fn failed_in_open_mpi<'a>(case: &Case<'a>) -> Option<&'a Process> {
    case.user_of(&["mca_pml_", "mca_btl_"])
}
