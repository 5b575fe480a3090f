//! The outputs that the trace saw refused, and what is in their way now.

use gpuwhy_model::{Action, Errno, FailedCall, Level, Process};

use super::messages::{Told, is_named_like_an_input};
use super::{Unwritable, WRITING};
use crate::causes::files::calls::{seen, was_last_act};
use crate::causes::files::hints::is_system;
use crate::causes::files::obstacle::{Absence, Obstacle, is_refusal};
use crate::causes::files::place::{Place, real};
use crate::engine::prelude::*;

const MOST_CALLS: usize = 4;
/// What a program says of the last file that it tried, whatever it wanted with it.
const OPENING: Topic =
    Topic::new(&["open*", "fopen", "file", "directory", "permission denied", "read only"]).unless(&["input"]);

pub fn from_calls<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for process in case.processes().iter().filter(|process| case.is_live() && process.failed()) {
        let is_write = |call: &&FailedCall| {
            call.action != Action::Read && is_refusal(call) && !was_on_the_way(case, process, call)
        };
        let calls = process.failed_calls.iter().rev().filter(is_write);
        let calls = calls.filter_map(|call| Some((call, call.path.as_ref().filter(|path| !is_system(&path.lossy()))?)));
        for (call, path) in calls.take(MOST_CALLS).filter(|(call, path)| !is_input(case, process, call, path)) {
            let verb = if call.action == Action::Create { "create" } else { "write to" };
            let statement = seen(process, call, &format!("{verb} {path}"));
            let Some(fault) = fault(case, process.who(), path, &path.dir(), Some(statement)) else { continue };
            let hypothesis = Hypothesis::at_step(process, call.step).named_by([path.name()]).about(WRITING);
            let hypothesis =
                if was_last_act(process, call, is_refusal) { hypothesis.about(OPENING) } else { hypothesis };
            // Programs try a log file, and go on without it.
            hypotheses.propose(hypothesis.need(Need::Probed).only_as_cause(), &fault);
        }
    }
}

/// Programs try a path before they make the directories above it, and may have removed those again by their end.
fn was_on_the_way(case: &Case, process: &Process, call: &FailedCall) -> bool {
    let Some(path) = call.path.as_ref().filter(|_| call.errno == Errno::ENOENT) else { return false };
    let was_made = process.outputs.iter().any(|made| made.step >= call.step && made.path.is_under(path.dir()));
    let tail = format!("{}/{}", path.dir().name(), path.name());
    let is_named = case.ending.error.is_some_and(|error| error.text().contains(&tail));
    was_made || (call.call.starts_with("mkdir") && process.steps > call.step && !is_named)
}

/// Unless it is told otherwise, Fortran's OPEN would write and create an input too, and makes do with reading.
fn is_input(case: &Case, process: &Process, call: &FailedCall, path: &Text) -> bool {
    let was_read = process.inputs.iter().any(|input| input.step >= call.step && input.path.name() == path.name());
    let is_fortran = process.code().any(|file| file.name().starts_with("libgfortran"));
    let refusals = [call.errno.description(), "opened for READ"];
    let is_refused = case.ending.error.is_some_and(|error| refusals.iter().any(|words| error.text().contains(words)));
    match case.file(process.who(), path) {
        Some(_) => was_read && !is_refused,
        None => is_fortran && is_named_like_an_input(&format!("{}/{}", path.dir().name(), path.name())),
    }
}

pub fn saw_all_calls(case: &Case) -> bool {
    case.is_live() && case.level() >= Level::Calls
}

pub fn look<'a>(case: &Case<'a>, told: &Told) -> Machine<Unwritable<'a>> {
    // A script may have changed its directory before it started the step.
    if case.is_culprit_presumed() && !told.path.path().is_absolute() {
        return Machine::Silent;
    }
    match fault(case, case.who(), &told.path, &told.directory, None) {
        Some(fault) if told.is_guess => Machine::Suggests(fault),
        fault => fault.into(),
    }
}

fn fault<'a>(case: &Case, who: Who, path: &Text, directory: &Text, call: Option<Statement>) -> Option<Unwritable<'a>> {
    let place = Place::holding(case, who, path);
    if place.as_ref().is_some_and(|place| !place.cache.is_temporary()) {
        return None;
    }
    let (path, directory) = (real(case, who, path)?.clone(), real(case, who, directory)?.clone());
    let target = if case.file(who, &path).is_some() { &path } else { &directory };
    let obstacle = Obstacle::at(case, who, &directory, target, Absence::Counts)?;
    // An output may lie below the temporary directory, but a fault of that directory itself is another cause.
    let obstacle = Some(obstacle).filter(|it| place.is_none_or(|place| !place.root.is_under(&it.at)))?;
    Some(Unwritable::Seen { path, directory, obstacle, call: call.map(Box::new) })
}
