mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Change, Symptom};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{graded, near, strongest};
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("python-package-shadowed", include_str!("page.md"), rule)
    .checked_by(live::check)
    .beats(&["abi-mismatch", "library-missing", "library-shadowed"]);

const AVOID: &str = "reinstalling into the environment changes nothing while the other copy comes first";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    live::rule(case, leads);
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let failures =
        [kind::PYTHON_NAME_MISSING, kind::BUILT_FOR_OTHER_VERSION, kind::UNDEFINED_SYMBOL, kind::LIBRARY_NOT_FOUND];
    let clues = failures.into_iter().flat_map(|kind| graded(case, kind, |symptom| Some(stranger(case, symptom)?.fit)));
    let Some(clue) = strongest(case, clues) else { return };
    let Some(Stranger { outside, inside, .. }) = stranger(case, clue.symptom) else { return };

    let (package, place) = (outside.field(field::PACKAGE).unwrap_or_default(), site(outside));
    let headline = format!("Python takes {package} from {place}, which seems to hide the environment's own");
    let setting = if is_users(outside) { "PYTHONNOUSERSITE=1" } else { "-u PYTHONPATH" };
    let without = format!("env {setting} {}", case.command());
    let lead = Lead::from_clue(clue, place, headline)
        .citing([Some(outside), inside].into_iter().flatten().collect::<Vec<_>>());
    let title = "run without the packages from outside the environment";
    let lead = match case.is_live() {
        true if is_users(outside) => lead.cure(case, case.who(), title, [Change::set("PYTHONNOUSERSITE", "1")]),
        true => lead.cure(case, case.who(), title, [Change::unset("PYTHONPATH")]),
        false => lead.fix(title, &without),
    };
    leads.add(lead.avoid(AVOID).settle(without));
}

/// A package from outside the environment in the traceback of a failure.
struct Stranger<'a> {
    outside: &'a Symptom,
    inside: Option<&'a Symptom>,
    fit: Fit,
}

fn stranger<'a>(case: &Case<'a>, failure: &'a Symptom) -> Option<Stranger<'a>> {
    let frames = near(case, kind::PYTHON_PACKAGE_AT, failure).filter(|frame| frame.line.number <= failure.line.number);
    let frames: Vec<&Symptom> = frames.collect();
    // A package that wraps the error raises another, whose traceback comes afterwards.
    let Some(inside) = near(case, kind::PYTHON_PACKAGE_AT, failure).find(|frame| is_environments(frame)) else {
        let outside = frames.iter().rfind(|frame| is_users(frame))?;
        let mixed = frames.iter().any(|frame| !is_users(frame));
        return Some(Stranger { outside, inside: None, fit: if mixed { Fit::Usual } else { Fit::Rare } });
    };
    let other_python = |frame: &Symptom| frame.field(field::PYTHON) != inside.field(field::PYTHON);
    let outside = *frames.iter().rfind(|frame| is_users(frame) || other_python(frame))?;
    // An environment may also lean on the user's directory for a package that it lacks, and fail for its own reasons.
    let failed_there = frames.last().is_some_and(|last| site(last) == site(outside));
    // A library of the system's would be missing for the environment's copy too.
    let of_an_environment = |name: &str| ["libmkl", "libopenblas", "libpython"].iter().any(|own| name.starts_with(own));
    let fit = if failed_there && failure.field(field::LIBRARY).is_none_or(of_an_environment) {
        Fit::Settles
    } else {
        Fit::Usual
    };
    Some(Stranger { outside, inside: Some(inside), fit })
}

fn site(frame: &Symptom) -> &str {
    frame.field(field::SITE).unwrap_or_default()
}

fn is_users(frame: &Symptom) -> bool {
    site(frame).contains("/.local/lib/python")
}

/// The user's directory is meant to extend the system's Python, but not a conda environment, a venv or a module.
fn is_environments(frame: &Symptom) -> bool {
    let of_the_system = ["/usr/", "/opt/ros/"].iter().any(|system| site(frame).starts_with(system));
    !is_users(frame) && (!of_the_system || site(frame).contains("conda"))
}
