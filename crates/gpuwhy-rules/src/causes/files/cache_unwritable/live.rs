//! The caches that a process could not write to, as the machine shows them.

use gpuwhy_model::facts::File;
use gpuwhy_model::{Action, Errno, FailedCall, Level, Process};

use super::Unwritable;
use crate::causes::files::caches::{Cache, TEMPORARY, Use};
use crate::causes::files::calls::{RUNTIME_FAILED, failed_in_pocl, seen, uid, was_last_act};
use crate::causes::files::obstacle::{ABSENT, Absence, Obstacle, is_refusal};
use crate::causes::files::place::Place;
use crate::causes::files::relocation::Target;
use crate::causes::files::survey::{grouped, move_all, names};
use crate::engine::prelude::*;
use crate::engine::processes::is_helper;

const MOVE: &str = "use a directory of your own";

pub fn from_calls<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for process in case.processes().iter().filter(|process| case.is_live() && !is_helper(process)) {
        for call in process.failed_calls.iter().rev().filter(|call| is_refusal(call)).take(8) {
            let Some(path) = &call.path else { continue };

            let Some(place) = Place::holding(case, process.who(), path) else { continue };
            let Some(obstacle) = obstacle_to(case, &place, path, call) else { continue };
            let verb = if call.action == Action::Create { "create" } else { "open" };
            let seen = Some(seen(process, call, &format!("{verb} {path}")));
            hypotheses
                .propose(refusal(case, process, call, &place), &Unwritable::InUse(place, obstacle, seen.map(Box::new)));
        }
    }
}

fn obstacle_to(case: &Case, place: &Place, path: &Text, call: &FailedCall) -> Option<Obstacle> {
    if call.errno == Errno::ENOENT {
        // `mkdir -p` gets this on its way.
        return obstacle(case, place, &place.root, true).filter(|_| case.file(place.who, path).is_none());
    }
    let target = if call.action == Action::Create && case.file(place.who, path).is_none() { &path.dir() } else { path };
    let found = obstacle(case, place, target, false);
    // Other programs' directories in /tmp are no fault of the temporary directory, unless they took this one's name.
    let is_squatted = |obstacle: &Obstacle| {
        let is_foreign = |file: &File| file.uid != uid(case, place.who);
        obstacle.at.dir() == place.root && case.file(place.who, &obstacle.at).is_some_and(is_foreign)
    };
    let counts = |o: &Obstacle| !place.cache.is_temporary() || place.root.is_under(&o.at) || is_squatted(o);
    match found {
        Some(obstacle) => Some(obstacle).filter(counts),
        // An immutable directory, or root without its capabilities.
        None if call.action == Action::Create && (*target == place.root || !place.cache.is_temporary()) => {
            Some(Obstacle { at: target.clone(), is: "refuses new files".into(), detail: None })
        }
        None => None,
    }
}

/// Programs try caches and go on without them.
fn refusal<'a>(case: &Case, process: &'a Process, call: &FailedCall, place: &Place) -> Hypothesis<'a> {
    let is_alike = |other: &FailedCall| {
        is_refusal(other) && other.path.as_ref().is_some_and(|path| Place::holding(case, place.who, path).is_some())
    };
    let need = match (place.cache.usage, was_last_act(process, call, is_alike)) {
        (Use::Optional, true) if !call.call.starts_with("mkdir") => Need::Probed,
        (Use::Optional, _) => Need::Optional,
        (_, true) => Need::Required,
        (_, false) => Need::Probed,
    };
    let in_pocl = place.cache.runtime == "PoCL" && failed_in_pocl(case, process).is_some();
    let hypothesis = Hypothesis::at_step(process, call.step).named_by(&call.path).only_as_cause();
    if in_pocl { hypothesis.leading_to(&RUNTIME_FAILED) } else { hypothesis.need(need) }
}

/// Without a failed call: the lower levels see none, and some runtimes only ask whether they may write.
pub fn from_state<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, found: Option<Match<'a>>) {
    let Some(process) = case.culprit().filter(|_| case.is_live()) else { return };
    let pocl = (case.level() < Level::Calls).then(|| failed_in_pocl(case, process)).flatten();
    let vague = case.best_match(&RUNTIME_FAILED.map(|kind| (kind, Usual))).filter(|_| pocl.is_some());
    let look = || {
        let path = found.and_then(|found| found.symptom.field(field::PATH)).map(Text::from);
        let told = found.and_then(|found| Place::told_of(case, process.who(), found.symptom));
        let temporary = || Place::of(case, process.who(), TEMPORARY).filter(|_| path.is_none());
        let is_about_temporary =
            found.is_some_and(|found| !kind::READ_ONLY_PATH.matches(found.symptom) && found.likelihood >= Usual);
        let Some(place) = told.or(pocl.clone()).or_else(|| temporary().filter(|_| is_about_temporary)) else {
            return Machine::Silent;
        };
        let is_required = place.cache.is_temporary();
        let at_path = path.as_ref().filter(|_| !is_required).and_then(|path| obstacle(case, &place, path, false));
        match obstacle(case, &place, &place.root, is_required).or(at_path) {
            Some(obstacle) => Machine::Confirms(Unwritable::InUse(place, obstacle, None)),
            // Below this level, a wrapper may have changed the user or the mounts.
            None if path.is_some() && case.level() >= Level::Calls => {
                Machine::Refutes(format!("{} can be written", place.root))
            }
            None => Machine::Silent,
        }
    };
    if let Some(message) = found.or(vague) {
        hypotheses.consult(message.with(message.likelihood.max(Sometimes)), look);
    }
}

/// Whether the machine shows that the message's path is in no temporary or cache directory.
pub fn is_about_own_file<'a>(case: &Case<'a>, symptom: &'a Symptom) -> bool {
    let path = symptom
        .field(field::PATH)
        .filter(|_| case.is_live() && Cache::of(case, symptom).is_none_or(|c| c.runtime.is_empty()));
    path.is_some_and(|path| Place::holding(case, case.who(), &path.into()).is_none())
}

fn obstacle(case: &Case, place: &Place, path: &Text, must_exist: bool) -> Option<Obstacle> {
    let absence = match must_exist {
        true if place.cache.is_temporary() => Absence::IsFinal,
        true => Absence::Counts,
        false => Absence::IsMade,
    };
    Obstacle::at(case, place.who, &place.root, path, absence)
}

pub fn in_use(case: &Case, place: &Place, obstacle: &Obstacle, seen: Option<Statement>) -> Description {
    let headline = format!("{} cannot be written: {} {}", place.cache.name(), obstacle.at, obstacle.is);
    let description = Description::new(&obstacle.at, headline).stating(seen).stating([place.origin()]);
    let description = place.moved(case, description.stating(obstacle.detail.clone()), MOVE, Target::Any);
    let description = match &*obstacle.is {
        ABSENT => description
            .remedy(Remedy::new("or make the directory").command(format!("mkdir -p {}", place.root.quoted()))),
        _ => description,
    };
    description.verify_command(format!("namei -l {0}; findmnt -T {0}", place.root.quoted()))
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let fault = |place: &Place| {
        let inner = (place.cache.runtime == "PoCL").then(|| place.root.join("kcache"));
        let outer = obstacle(case, place, &place.root, place.cache.is_temporary());
        // A read-only store of downloads is often meant.
        outer.or_else(|| obstacle(case, place, &inner?, false)).filter(|_| place.cache.usage != Use::Downloads)
    };
    for (obstacle, places) in grouped(case, fault) {
        hypotheses.warn(Answer::Observed, &Unwritable::Surveyed(obstacle, places));
    }
}

pub fn surveyed(case: &Case, Obstacle { at, is, detail }: &Obstacle, places: &[Place]) -> Description {
    let headline = format!("{} cannot be written: {at} {is}", names(places));
    let description = Description::new(at, headline).stating(detail.clone());
    move_all(case, description, places, MOVE, Target::Any)
}
