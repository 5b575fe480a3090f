//! Compares the launcher that started the ranks with the MPI library that they loaded.

use gpuwhy_model::facts::{LoadOf, Mpi, MpiFamily, MpiOf, ProgramsNamed, Reason, Transports};
use gpuwhy_model::{Change, Content, Level, Process, Usage};

use super::Mismatch;
use crate::engine::prelude::*;
use crate::support::changes::directory;
use crate::support::frameworks::mapped_named;
use crate::support::search_path::prefer;

const LIBRARIES: &[&str] = &["libmpi.so", "libmpich.so", "libmpi_cray", "libmpi_gnu", "libmpi_intel"];
const LAUNCHERS: [&str; 4] = ["mpirun", "mpiexec", "orterun", "prterun"];

/// What a program that finds itself alone complains of.
const ITS_SIZE: Topic = Topic::new(&["ranks", "processes", "size", "tasks"]).unless(&LAUNCHERS);

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let table = [
        (kind::LAUNCHER_UNSUPPORTED, NearlyAlways),
        (kind::PMI_FAILED, Usual),
        (kind::MPI_INVALID_RANK, Usual),
        (kind::MPI_START_FAILED, Rare),
    ];
    if let Some(found) = case.best_match(&table) {
        return hypotheses.consult(found.with(found.likelihood.max(Sometimes)), || look(case));
    }
    // Ranks that each run alone fail in any way at all, or not at all.
    if let Some((rank, ..)) = rank(case) {
        let hypothesis = Hypothesis::in_process(rank).likelihood(Usual).about(ITS_SIZE).degrading();
        hypotheses.consult(hypothesis, || look(case));
    }
}

fn of<'a>(case: &Case<'a>, who: Who, file: &Text) -> Option<&'a Mpi> {
    case.ask(MpiOf { who, file: file.clone() })?.as_ref()
}

/// What was seen of the launcher and the library.
pub struct Pairing<'a> {
    who: Who,
    library: &'a Mpi,
    /// The launcher as the command names it.
    named: Option<&'a Text>,
    how: How<'a>,
}

enum How<'a> {
    OtherFamily {
        program: &'a Text,
        family: MpiFamily,
        launcher: Option<&'a Mpi>,
    },
    OtherRelease {
        program: &'a Text,
        launcher: &'a Mpi,
    },
    /// The protocol that srun offered, and the one that the library wants.
    Srun(&'static str, &'static str),
    /// For `check`: this launcher is on `PATH`.
    OnPath(&'a Mpi, Text),
}

impl Pairing<'_> {
    pub fn describe(&self, case: &Case) -> Description {
        let Pairing { who, library, named, .. } = *self;
        let (program, family, headline) = match self.how {
            How::OtherFamily { program, family, launcher } => {
                let of_family = if family == MpiFamily::OpenMpi { "Open MPI" } else { "MPICH" };
                let launcher = launcher.map_or(format!("{of_family}'s"), |it| format!("{} ({it})", it.file));
                (
                    program,
                    family,
                    format!("uses {library}, and the launcher is {launcher}, so its ranks cannot find each other"),
                )
            }
            How::OtherRelease { program, launcher } => (
                program,
                launcher.family,
                format!("uses {library} in {}, and the launcher is {} ({launcher})", library.prefix, launcher.file),
            ),
            How::Srun(offered, wanted) => {
                let headline =
                    format!("srun started the ranks with --mpi={offered}, and {library} needs --mpi={wanted}");
                return Description::new(&library.file, headline)
                    .because(format!("the ranks load {}", library.file), "loader")
                    .remedy(case.remedy_by(
                        who,
                        "have srun speak the library's protocol",
                        [Change::set("SLURM_MPI_TYPE", wanted)],
                    ))
                    .remedy(Remedy::new("see whether this Slurm has it").command("srun --mpi=list"))
                    .remedy(Remedy::new(format!(
                        "or start the ranks with the mpiexec in {}",
                        library.prefix.join("bin")
                    )));
            }
            How::OnPath(launcher, ref name) => {
                let description = Description::new(
                    &launcher.file,
                    format!("{name} is from {launcher}, and {} is from {library}", library.file),
                )
                .because(format!("{name} is {}", launcher.file), "PATH")
                .because("under the wrong launcher, every rank is rank 0 of 1", &library.file);
                return own_launcher(case, who, library, Some(name), description);
            }
        };
        let name = program.name();
        let description = Description::new(&library.file, format!("{name} {headline}"))
            .because(format!("{name} loads {}", library.file), "loader");
        own_launcher(case, who, library, named, other_library(case, who, program, Some(family), description))
    }
}

fn look<'a>(case: &Case<'a>) -> Machine<Mismatch<'a>> {
    let Some((rank, program, library)) = rank(case) else { return Machine::Silent };
    let who = rank.who();
    let named = launcher(case);
    let launcher = named.and_then(|(process, word)| of(case, process.who(), word));
    let number = |name| case.variable(who, name).and_then(|value| value.lossy().parse::<u32>().ok());
    let is_set = |name| case.variable(who, name).is_some();
    let under_slurm = launcher.is_none() && is_set("SLURM_STEP_ID") && !is_set("HYDI_CONTROL_FD");
    let offered = match (number("OMPI_COMM_WORLD_SIZE"), number("PMI_SIZE")) {
        (Some(1), None) | (None, Some(1)) => return Machine::Silent,
        (Some(_), None) => Some(MpiFamily::OpenMpi),
        (None, Some(_)) if !is_set("PMIX_RANK") && !is_set("FLUX_JOB_ID") && !under_slurm => Some(MpiFamily::Mpich),
        _ => launcher.map(|launcher| launcher.family),
    };
    let refused = case.has(kind::LAUNCHER_UNSUPPORTED) || case.has(kind::PMI_FAILED);
    let how = match offered {
        Some(family) if family != library.family && !(library.links_pmix && family == MpiFamily::OpenMpi) => {
            Some(How::OtherFamily { program, family, launcher })
        }
        Some(_) => launcher
            .filter(|it| refused && it.prefix != library.prefix && it.version != library.version)
            .map(|launcher| How::OtherRelease { program, launcher }),
        None if under_slurm && number("SLURM_STEP_NUM_TASKS") > Some(1) => under_srun(case, who, library),
        None => None,
    };
    how.map(|how| Mismatch::Seen(Pairing { who, library, named: named.map(|(_, word)| word), how })).into()
}

/// A process that has an MPI library, its program, and that library.
fn rank<'a>(case: &Case<'a>) -> Option<(&'a Process, &'a Text, &'a Mpi)> {
    let mut processes = case.culprit().into_iter().chain(case.processes());
    let seen = processes.find_map(|process| {
        let file = mapped_named(case, process.who(), LIBRARIES).filter(|_| process.context.is_some())?;
        Some((process, &process.program, of(case, process.who(), file)?))
    });
    seen.or_else(|| {
        let (process, _) = launcher(case).filter(|_| case.level() == Level::Plain)?;
        let (who, words) = (process.who(), &case.evidence.run.as_ref()?.command);
        let is_program =
            |word: &&Text| word.bytes().contains(&b'/') && case.file(who, word).is_some_and(|it| it.may.execute);
        words.iter().skip(1).take(32).filter(is_program).find_map(|program| {
            let load = case.ask(LoadOf { who, program: Some(program.clone()), library: None, symbol: None })?;
            let object =
                load.objects.iter().find(|it| LIBRARIES.iter().any(|start| it.name.name().starts_with(start)))?;
            Some((process, program, of(case, who, object.path()?)?))
        })
    })
}

/// The launcher as it was named, and a process that had the `PATH` on which it was found.
fn launcher<'a>(case: &Case<'a>) -> Option<(&'a Process, &'a Text)> {
    let is_launcher = |word: &&Text| LAUNCHERS.iter().any(|start| word.name().starts_with(start));
    // A launcher that is a script comes second, after its interpreter.
    let started = case.processes().iter().find_map(|it| Some((it, it.arguments.iter().take(2).find(is_launcher)?)));
    let command = || case.evidence.run.as_ref()?.command.iter().find(is_launcher);
    started.or_else(|| Some((case.evidence.process(Who::Process(0))?, command()?)))
}

fn under_srun<'a>(case: &Case<'a>, who: Who, library: &Mpi) -> Option<How<'a>> {
    let is_set = |name| case.variable(who, name).is_some();
    let components = || case.ask(Transports { who })?.open_mpi.as_ref();
    let is_said =
        [kind::LAUNCHER_UNSUPPORTED, kind::PMI_FAILED, kind::ALONE_IN_WORLD].into_iter().any(|it| case.has(it));
    let offered = match (is_set("PMIX_RANK"), is_set("PMI_SIZE") || is_set("PMI_FD")) {
        (true, _) => "pmix",
        (_, true) => "pmi2",
        _ => "none",
    };
    let (wanted, is_sure) = match library.family {
        MpiFamily::OpenMpi => ("pmix", components().is_some_and(|all| !all.iter().any(|it| it.starts_with("pmix_s")))),
        MpiFamily::Mpich if library.links_pmix => ("pmix", false),
        MpiFamily::Mpich => ("pmi2", false),
    };
    (offered != wanted && (is_said || is_sure)).then_some(How::Srun(offered, wanted))
}

/// The remedy where the loader had the launcher's own library too, and took another.
fn other_library<'a>(
    case: &Case<'a>,
    who: Who,
    program: &Text,
    family: Option<MpiFamily>,
    description: Description,
) -> Description {
    let load = case.ask(LoadOf { who, program: Some(program.clone()), library: None, symbol: None });
    let is_put_first = |reason: &Reason| matches!(reason, Reason::LibraryPath { .. } | Reason::Preload);
    let mut objects = load.into_iter().flat_map(|load| &load.objects);
    let object = objects.find(|it| LIBRARIES.iter().any(|start| it.name.name().starts_with(start)));
    let object = object.filter(|it| it.chosen.as_ref().is_some_and(|chosen| is_put_first(&chosen.reason)));
    let fits = |path: &&Text| of(case, who, path).map(|mpi| mpi.family) == family;
    match object.and_then(|it| Some((it, it.losers.iter().map(|loser| &loser.copy.path).find(fits)?))) {
        Some((object, better)) => prefer(case, who, description, object, better),
        None => description,
    }
}

/// The remedy that puts the launcher of `mpi` where `named` is looked for.
fn own_launcher<'a>(
    case: &Case<'a>,
    who: Who,
    mpi: &Mpi,
    named: Option<&Text>,
    description: Description,
) -> Description {
    let name = named.map_or("mpiexec".into(), |named| named.name().into_owned());
    let names = [&*name, "mpiexec", "mpiexec.openmpi", "mpiexec.hydra"];
    let on_path = names.into_iter().flat_map(|name| case.ask(ProgramsNamed { who, name: name.into() })).flatten();
    let candidates = names.map(|name| mpi.prefix.join("bin").join(name)).into_iter().chain(on_path.cloned());
    let mut fitting = candidates.filter(|file| of(case, who, file).is_some_and(|it| it.family == mpi.family));
    let Some(right) = fitting.next() else {
        return description.remedy(Remedy::new(format!(
            "start it with the mpiexec of {mpi}, or build it with the launcher's own mpicc"
        )));
    };
    let change = match named {
        Some(named) if named.bytes().contains(&b'/') => None,
        _ if right.name() == name => Some(Change::prepend("PATH", &right.dir())),
        _ => {
            let link = |name: &str, target| Content::Link { name: name.into(), target };
            // Hydra looks for its helper beside the name that it was started by.
            let proxy =
                case.file(who, right.dir().join("hydra_pmi_proxy")).map(|it| link("hydra_pmi_proxy", it.path.clone()));
            let links = [link(&name, right.clone())].into_iter().chain(proxy).collect();
            directory(case, who, "mpi", links, "PATH", Usage::First(String::new()))
        }
    };
    description
        .remedy(case.remedy_by(who, "put the library's own launcher first", change))
        .remedy(Remedy::new(format!("start it with {right}")))
        .remedy(Remedy::new("or build it again with the launcher's own mpicc"))
}

/// For `check`: what is built here cannot be started from here.
pub fn on_path<'a>(case: &Case<'a>, who: Who) -> Option<Mismatch<'a>> {
    let launchers = ["mpirun", "mpiexec"].map(Text::from);
    let on_path = || {
        case.variable(who, "LD_LIBRARY_PATH")?
            .entries()
            .take(32)
            .find_map(|entry| of(case, who, &entry.join("libmpi.so")))
    };
    let built = [of(case, who, &"mpicc".into()), on_path()];
    for (name, built) in launchers.iter().flat_map(|name| built.iter().flatten().map(move |built| (name, built))) {
        if let Some(launcher) = of(case, who, name).filter(|it| it.family != built.family && !built.links_pmix) {
            return Some(Mismatch::Seen(Pairing {
                who,
                library: built,
                named: None,
                how: How::OnPath(launcher, name.clone()),
            }));
        }
    }
    None
}
