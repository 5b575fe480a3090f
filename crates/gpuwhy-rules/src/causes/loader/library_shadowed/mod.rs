use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Alteration, Lack, Reason};
use gpuwhy_model::{Confidence, Symptom, Text};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::altered::{altered, hazard};
use crate::causes::loader::clues::graded;
use crate::causes::loader::gl_vendor_conflict::is_vendors_gl;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::loading::{FailedLoad, failed_loads};
use crate::support::search_path::{owned, prefer};

pub const CAUSE: Cause = Cause::new("library-shadowed", include_str!("page.md"), rule).checked_by(check);

const AVOID: &str = "an LD_PRELOAD in .bashrc forces that library on every program, also on those that it breaks";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for failed in failed_loads(case) {
        match from_load(case, &failed) {
            Some(lead) => leads.add(lead),
            None if matches!(failed.problem.lack, Lack::Version(_) | Lack::Symbol { .. })
                && failed.tie.said.is_some() =>
            {
                leads.rule_out(format!("no other copy on the search path has {}", failed.problem.lack));
            }
            None => {}
        }
    }
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    rule(case, leads);
    let replaced = altered(case).filter(|file| file.alteration != Alteration::Gone && !is_vendors_gl(case, file));
    replaced.for_each(|file| leads.add(hazard(file)));
}

fn from_load<'a>(case: &Case<'a>, failed: &FailedLoad<'a>) -> Option<Lead<'a>> {
    let (who, object, lack) = (failed.who(), failed.object()?, &failed.problem.lack);
    let (winner, better) = (object.chosen.as_ref()?, failed.problem.better.first()?);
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
    let lead = Lead::new(Confidence::Observed, winner.path.tidy(), headline)
        .stating(failed.occasion())
        .because(format!("{} {chosen}", owned(case, who, &winner.path)), "loader simulation")
        .because(shortfall, &winner.path)
        .because(
            format!("{} would do, but comes later ({})", owned(case, who, &better.path), better.reason),
            &better.path,
        );
    Some(failed.apply(prefer(case, who, lead, object, &better.path).avoid(AVOID).settle(failed.settle())))
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let versions = case.symptoms(kind::VERSION_NOT_FOUND).map(|symptom| Clue { symptom, fit: version_fit(symptom) });
    let symbols = case.symptoms(kind::UNDEFINED_SYMBOL).map(|symptom| Clue { symptom, fit: symbol_fit(symptom) });
    let others = case.clue(&[
        (kind::BUNDLED_LIBRARY_BYPASSED, Fit::Settles),
        (kind::LIBRARIES_DISAGREE, Fit::Usual),
        (kind::MESA_DRIVER_FAILED, Fit::Usual),
        (kind::RUNTIME_VERSION_UNLINKED, Fit::Sometimes),
        (kind::NO_PLATFORM, Fit::Rare),
    ]);
    // Nobody compiled a prebuilt framework here, so its headers are not what is out of place.
    let prebuilt = graded(case, kind::HEADER_LIBRARY_VERSIONS, |line| line.field(field::PREBUILT).map(|_| Fit::Usual));
    let Some(mut clue) =
        versions.chain(symbols).chain(prebuilt).chain(others).min_by_key(|clue| std::cmp::Reverse(clue.fit))
    else {
        return;
    };
    if case.is_live() {
        if kind::NO_PLATFORM.matches(clue.symptom) {
            return;
        }
        clue = clue.at_most(Fit::Sometimes);
    }
    let symptom = clue.symptom;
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
    let mut lead = Lead::from_clue(clue, subject, headline).fix(
        "try without the extra search path, then take out only the entry at fault",
        format!("env -u LD_LIBRARY_PATH -u LD_PRELOAD {}", case.command()),
    );
    if subject.contains("conda") && subject.contains("libstdc++") {
        lead = lead.fix("or update the environment's own copy", "conda install -c conda-forge libstdcxx-ng");
    }
    if let Some(file) = symptom.field(field::BY) {
        lead = lead.settle(format!("gpuwhy libs {}", Text::from(file).quoted()));
    }
    leads.add(lead.avoid(AVOID));
}

fn is_system(path: &str) -> bool {
    path.starts_with("/lib") || path.starts_with("/usr/lib")
}

/// The system's own libraries suit each other, and an environment brings what its own need.
fn version_fit(symptom: &Symptom) -> Fit {
    let (path, by) = (symptom.field(field::PATH).unwrap_or_default(), symptom.field(field::BY).unwrap_or_default());
    match (is_system(path), is_system(by) || by.starts_with("/usr/bin") || by.starts_with("/bin")) {
        (false, true) if path.starts_with('/') => Fit::Settles,
        _ if symptom.field(field::VERSION).is_some_and(|version| version.starts_with("GLIBC_")) => Fit::Rare,
        (true, _) if !by.contains("conda") && !by.contains("/envs/") => Fit::Sometimes,
        _ => Fit::Usual,
    }
}

/// A vendor ships its libraries as a set, so one that misses another's symbol has met a stranger.
fn symbol_fit(symptom: &Symptom) -> Fit {
    let by = Text::from(symptom.field(field::BY).unwrap_or_default());
    let of_a_set = ["libcu", "libnv", "libnccl", "libtorch", "libroc", "libhip", "libmkl"]
        .iter()
        .any(|set| by.name().starts_with(set));
    // The driver has one copy of each of its libraries.
    let of_the_driver = ["libcuda.so", "libnvidia-ml.so"].iter().any(|driver| by.name().starts_with(driver));
    match symptom.field(field::VERSION) {
        None if of_the_driver => Fit::Rare,
        // A vendor's binary can simply be newer than this system.
        Some(version) if version.starts_with("GLIBC_2") => Fit::Sometimes,
        Some(_) if of_a_set || is_system(&by.lossy()) => Fit::Settles,
        Some(_) => Fit::Usual,
        _ if of_a_set || is_system(&by.lossy()) => Fit::Usual,
        _ => Fit::Sometimes,
    }
}
