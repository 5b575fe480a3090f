use gpuwhy_model::facts::{Alteration, Candidate, Lack, Object, Reason};

use crate::causes::loader::altered::altered;
use crate::causes::loader::gl_vendor_conflict::is_vendors_gl;
use crate::engine::prelude::*;
use crate::support::loading::{FailedLoad, failed_loads};
use crate::support::search_path::{owned, prefer};

pub const CAUSE: Cause = Cause::new(CauseId::LibraryShadowed, rule).checked_by(check);

enum Shadowed<'f, 'a> {
    Simulated { failed: &'f FailedLoad<'a>, object: &'a Object, winner: &'a Candidate, better: &'a Candidate },
    Reported(&'a Symptom),
}

impl Fault for Shadowed<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let description = match *self {
            Shadowed::Simulated { failed, object, winner, better } => {
                as_simulated(case, failed, object, winner, better)
            }
            Shadowed::Reported(symptom) => as_reported(case, symptom),
        };
        description.avoid("an LD_PRELOAD in .bashrc forces that library on every program, also on those that it breaks")
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for failed in &failed_loads(case) {
        let lack = &failed.problem.lack;
        if let Some((object, better)) = failed.object().zip(failed.problem.better.first())
            && let Some(winner) = &object.chosen
        {
            hypotheses.propose(failed.hypothesis(), &Shadowed::Simulated { failed, object, winner, better });
        } else if matches!(lack, Lack::Version(_) | Lack::Symbol { .. }) {
            hypotheses.refute(failed.hypothesis(), format!("no other copy on the search path has {lack}"));
        }
    }
    message(case).inspect(|found| hypotheses.propose(*found, &Shadowed::Reported(found.symptom)));
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    rule(case, hypotheses);
    let replaced = altered(case).filter(|file| file.alteration != Alteration::Gone && !is_vendors_gl(case, file));
    replaced.for_each(|file| hypotheses.warn(Answer::Observed, file));
}

fn as_simulated(
    case: &Case,
    failed: &FailedLoad,
    object: &Object,
    winner: &Candidate,
    better: &Candidate,
) -> Description {
    let (who, lack) = (failed.who(), &failed.problem.lack);
    let name = object.name.name();
    let headline = format!("{} hides the {name} that {} needs", winner.path.tidy(), failed.needer());
    let chosen = match &winner.reason {
        Reason::AlreadyLoaded => "was loaded earlier, so it is used again".to_owned(),
        Reason::LibraryPath { entry } => format!("wins because {entry} is on LD_LIBRARY_PATH"),
        reason => format!("wins through {reason}"),
    };
    let shortfall = match lack {
        Lack::Validity(why) => format!("it is not a usable library: {why}"),
        _ => format!("it lacks {lack}, which {} needs", failed.needer()),
    };
    let description = Description::new(winner.path.tidy(), headline)
        .stating(failed.occasion())
        .because(format!("{} {chosen}", owned(case, who, &winner.path)), "loader simulation")
        .because(shortfall, &winner.path)
        .because(
            format!("{} would do, but comes later ({})", owned(case, who, &better.path), better.reason),
            &better.path,
        );
    prefer(case, who, description, object, &better.path)
        .verify_command(failed.verify_command())
        .critical_if(failed.is_critical())
}

fn message<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let versions = case.symptoms(kind::VERSION_NOT_FOUND).map(|symptom| Match::new(symptom, by_version(symptom)));
    let symbols = case.symptoms(kind::UNDEFINED_SYMBOL).map(|symptom| Match::new(symptom, by_symbol(symptom)));
    let others = case.best_match(&[
        (kind::BUNDLED_LIBRARY_BYPASSED, NearlyAlways),
        (kind::LIBRARIES_DISAGREE, Usual),
        (kind::MESA_DRIVER_FAILED, Usual),
        (kind::RUNTIME_VERSION_UNLINKED, Sometimes),
        (kind::NO_PLATFORM, Rare),
    ]);
    // Nobody compiled a prebuilt framework here, so its headers are not what is out of place.
    let prebuilt = case.graded(kind::HEADER_LIBRARY_VERSIONS, |line| line.field(field::PREBUILT).map(|_| Usual));
    let found = case.best(versions.chain(symbols).chain(prebuilt).chain(others))?;
    // On the machine the simulation would have shown it.
    if case.is_live() { (!found.is(kind::NO_PLATFORM)).then(|| found.at_most(Sometimes)) } else { Some(found) }
}

fn as_reported(case: &Case, symptom: &Symptom) -> Description {
    let (subject, headline) = match (symptom.field(field::PATH), symptom.field(field::SYMBOL)) {
        (Some(path), _) => (path, format!("{path} is older than a copy that it seems to hide")),
        (_, Some(symbol)) => {
            (symbol, format!("an older copy of the library that defines {symbol} seems to be found first"))
        }
        _ if kind::BUNDLED_LIBRARY_BYPASSED.matches(symptom) => {
            ("cuDNN", "another cuDNN on LD_LIBRARY_PATH hides the one that came with the framework".into())
        }
        _ if !kind::MESA_DRIVER_FAILED.matches(symptom) && !kind::NO_PLATFORM.matches(symptom) => {
            let library = symptom.field(field::PROJECT).unwrap_or("a library");
            (library, format!("another installation's copy of {library} may be found first"))
        }
        _ => (
            "driver",
            "an older copy of a library that the driver needs, often conda's libstdc++, may be found first".into(),
        ),
    };
    let mut description = Description::new(subject, headline).remedy(
        Remedy::new("try without the extra search path, then take out only the entry at fault")
            .command(format!("env -u LD_LIBRARY_PATH -u LD_PRELOAD {}", case.command())),
    );
    if subject.contains("conda") && subject.contains("libstdc++") {
        description = description.remedy(
            Remedy::new("or update the environment's own copy").command("conda install -c conda-forge libstdcxx-ng"),
        );
    }
    if let Some(file) = symptom.field(field::BY) {
        description = description.verify_command(format!("gpuwhy libs {}", Text::from(file).quoted()));
    }
    description
}

fn is_system(path: &str) -> bool {
    path.starts_with("/lib") || path.starts_with("/usr/lib")
}

/// The system's own libraries suit each other, and an environment brings what its own need.
fn by_version(symptom: &Symptom) -> Likelihood {
    let (path, by) = (symptom.field(field::PATH).unwrap_or_default(), symptom.field(field::BY).unwrap_or_default());
    match (is_system(path), is_system(by) || by.starts_with("/usr/bin") || by.starts_with("/bin")) {
        (false, true) if path.starts_with('/') => NearlyAlways,
        _ if symptom.field(field::VERSION).is_some_and(|version| version.starts_with("GLIBC_")) => Rare,
        (true, _) if !by.contains("conda") && !by.contains("/envs/") => Sometimes,
        _ => Usual,
    }
}

/// A vendor ships its libraries as a set, so one that misses another's symbol has met a stranger.
fn by_symbol(symptom: &Symptom) -> Likelihood {
    let by = Text::from(symptom.field(field::BY).unwrap_or_default());
    let of_a_set = ["libcu", "libnv", "libnccl", "libtorch", "libroc", "libhip", "libmkl"]
        .iter()
        .any(|set| by.name().starts_with(set));
    // The driver has one copy of each of its libraries.
    let of_the_driver = ["libcuda.so", "libnvidia-ml.so"].iter().any(|driver| by.name().starts_with(driver));
    match symptom.field(field::VERSION) {
        None if of_the_driver => Rare,
        // A vendor's binary can simply be newer than this system.
        Some(version) if version.starts_with("GLIBC_2") => Sometimes,
        Some(_) if of_a_set || is_system(&by.lossy()) => NearlyAlways,
        Some(_) => Usual,
        _ if of_a_set || is_system(&by.lossy()) => Usual,
        _ => Sometimes,
    }
}
