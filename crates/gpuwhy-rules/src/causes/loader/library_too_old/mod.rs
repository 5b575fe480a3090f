use gpuwhy_model::facts::{Lack, Provides, StrayCopies};

use crate::engine::prelude::*;
use crate::support::loading::{FailedLoad, failed_loads};
use crate::support::search_path::{owned, prefer};

pub const CAUSE: Cause = Cause::new(CauseId::LibraryTooOld, rule).checked_by(rule);

enum TooOld<'f, 'a> {
    /// `failed` is the load that stops over it, where that was simulated.
    Library { path: Text, version: &'a str, needer: Text, failed: Option<&'f FailedLoad<'a>> },
    /// The message names no file that lacks a version.
    Unnamed,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for failed in &failed_loads(case) {
        let (Lack::Version(version) | Lack::Symbol { version: Some(version), .. }) = &failed.problem.lack else {
            continue;
        };
        let Some(path) = failed.object().and_then(|object| object.path()).cloned() else { continue };
        let fault = TooOld::Library { path, version, needer: Text::new(failed.needer()), failed: Some(failed) };
        match failed.problem.better.first() {
            Some(better) => hypotheses.refute(failed.hypothesis(), format!("{} is new enough", better.path)),
            None => hypotheses.propose(failed.hypothesis(), &fault),
        }
    }
    from_message(case, hypotheses);
}

/// Offers a copy that is new enough, and lies where the loader does not look.
fn off_the_path<'a>(case: &Case<'a>, failed: &FailedLoad<'a>, version: &str, description: Description) -> Description {
    let (who, Some(object)) = (failed.who(), failed.object()) else { return description };
    let near = [failed.needed_by(), Some(object)].into_iter().flatten().filter_map(|object| object.path()).cloned();
    let strays = case.ask(StrayCopies { who, name: Text::new(&*object.name.name()), near: near.collect() });
    let wanted = if let Lack::Symbol { name, .. } = &failed.problem.lack { name } else { version };
    let has_it = |path: &&Text| case.ask(Provides { who, path: (*path).clone(), name: wanted.into() }) == Some(&true);
    let Some(copy) = strays.and_then(|strays| strays.copies.iter().find(has_it)) else { return description };
    let description = description.because(format!("{} has it, but is not on the path", owned(case, who, copy)), copy);
    prefer(case, who, description, object, copy)
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(found) = case.best_match(&[(kind::VERSION_NOT_FOUND, Usual)]) else { return from_hint(case, hypotheses) };
    let [path, version, by] =
        [field::PATH, field::VERSION, field::BY].map(|name| found.symptom.field(name).unwrap_or("the program"));
    let likelihood = match (version.starts_with("GLIBC_"), path.starts_with("/lib") || path.starts_with("/usr/lib")) {
        (true, true) if !case.is_live() => NearlyAlways,
        (_, true) => Usual,
        _ => Sometimes,
    };
    hypotheses.propose(
        found.with(likelihood),
        &TooOld::Library { path: path.into(), version, needer: by.into(), failed: None },
    );
}

/// Messages that name no file which lacks a version.
fn from_hint<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let table =
        [(kind::SYSTEM_TOO_OLD, Usual), (kind::RUNTIME_VERSION_UNLINKED, Usual), (kind::UNDEFINED_SYMBOL, Rare)];
    let prebuilt = case.graded(kind::HEADER_LIBRARY_VERSIONS, |line| line.field(field::PREBUILT).map(|_| Sometimes));
    let Some(found) = case.best_match(&table).or(prebuilt.first().copied()).filter(|_| !case.is_live()) else { return };
    hypotheses.propose(found, &TooOld::Unnamed);
}

impl Fault for TooOld<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let TooOld::Library { path, version, needer: needer_path, failed } = self else {
            return Description::new(
                "system libraries",
                "the program may have been built for a newer system or library than this one",
            )
            .remedy(Remedy::new("use a build for this system, or build it here"))
            .remedy(Remedy::new("or load a module or environment with newer libraries"))
            .verify_command("uname -r; ldd --version");
        };
        let (needer, is_glibc) = (needer_path.name(), version.starts_with("GLIBC_"));
        let mut description =
            Description::new(path, format!("{needer} needs {version}, and {path} is older than that")).verify_command(
                failed.map_or_else(|| format!("gpuwhy libs {}", needer_path.quoted()), FailedLoad::verify_command),
            );
        if let Some(failed) = failed {
            let lacks = format!(
                "{} lacks {}, and so does every other copy on the path",
                owned(case, failed.who(), path),
                failed.problem.lack
            );
            description = description
                .stating(failed.occasion())
                .because(lacks, "loader simulation")
                .critical_if(failed.is_critical());
            if !is_glibc {
                description = off_the_path(case, failed, version, description);
            }
        }
        let description =
            description.remedy(Remedy::new(format!("use a build of {needer} for this system, or build it here")));
        match is_glibc {
            true => description
                .remedy(Remedy::new("or run it in a container with a newer distribution"))
                .avoid("replacing glibc, or putting another one on LD_LIBRARY_PATH, breaks every program"),
            false => description
                .remedy(Remedy::new(format!("or load a module or environment whose library has {version}")))
                .avoid("overwriting the system's copy can break the programs that were built for it"),
        }
    }
}
