//! Whether the cache in question lies on a file system that other nodes mount too.

use gpuwhy_model::{Errno, Mount};

use super::OnShared;
use crate::causes::files::caches::Use;
use crate::causes::files::calls::{RUNTIME_FAILED, seen};
use crate::causes::files::place::{Place, is_shared};
use crate::causes::files::relocation::Target;
use crate::causes::files::survey::{grouped, move_all, names};
use crate::engine::prelude::*;
use crate::support::locks::{files_behind, library};
use crate::support::place::slurm_job;

const MOVE: &str = "on each node, keep it on the local disk";
const STALE: Errno = Errno(116);
const NO_LOCKS: Errno = Errno(37);

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, found: Option<Match<'a>>) {
    for process in case.processes() {
        for call in process.failed_calls.iter().rev().filter(|call| [STALE, NO_LOCKS].contains(&call.errno)).take(4) {
            let Some(path) = &call.path else { continue };
            let Some(place) = Place::holding(case, process.who(), path) else { continue };
            let Some(mount) = place.mount(case) else { continue };
            let kinds = [&[kind::STALE_HANDLE, kind::LOCK_UNSUPPORTED][..], &RUNTIME_FAILED].concat();
            let need = if process.steps > call.step + 1 { Need::Probed } else { Need::Required };
            let hypothesis = Hypothesis::at_step(process, call.step).named_by([path]).leading_to(&kinds).need(need);
            hypotheses.propose(
                hypothesis,
                &OnShared::InUse(place, mount, Some(Box::new(seen(process, call, &format!("open {path}"))))),
            );
        }
    }
    if let Some(found) = found {
        hypotheses.consult(found.with(found.likelihood.max(Sometimes)), || look(case, found));
    } else if let Some(found) = case.best_match(&[(kind::LOCK_UNSUPPORTED, Usual)]) {
        hypotheses.consult(found, || behind_a_lock(case, found.symptom).into());
    }
}

/// The cache that a refused lock was in, where the message does not say. Most such locks are on a job's own data.
fn behind_a_lock<'a>(case: &Case<'a>, message: &Symptom) -> Option<OnShared<'a>> {
    let who = case.who();
    let may_guess = library(message).is_none() && case.culprit().is_none_or(|process| process.outputs.is_empty());
    let places = match may_guess {
        true => Vec::from_iter(Place::in_use(case, who).into_iter().filter(|place| !place.cache.runtime.is_empty())),
        false => {
            Vec::from_iter(files_behind(case, message).first().and_then(|(who, path)| Place::holding(case, *who, path)))
        }
    };
    places.into_iter().find_map(|place| {
        let mount = place.mount(case).filter(|mount| is_shared(mount) && case.file(who, &place.root).is_some())?;
        Some(OnShared::InUse(place, mount, None))
    })
}

fn look<'a>(case: &Case<'a>, found: Match<'a>) -> Machine<OnShared<'a>> {
    let (who, symptom) = (case.who(), found.symptom);
    // A local file system gives these next to never, whatever its mount says.
    let is_remote_error = [kind::STALE_HANDLE, kind::LOCK_UNSUPPORTED].iter().any(|kind| kind.matches(symptom));
    let told = Place::told_of(case, who, symptom);
    let is_guess = told.is_none();
    let on_shared = |place: &Place| place.mount(case).is_some_and(is_shared) && case.file(who, &place.root).is_some();
    let guess =
        || Place::in_use(case, who).into_iter().find(on_shared).filter(|_| symptom.field(field::PATH).is_none());
    let Some((mount, place)) = told.or_else(guess).and_then(|place| Some((place.mount(case)?, place))) else {
        return Machine::Silent;
    };
    if !is_shared(mount) && !is_remote_error {
        return Machine::Refutes(format!("{} is on {}, which is local", place.root, mount.filesystem));
    }

    // Damaged and missing entries have other causes too, and a stale handle may be one of the job's data.
    let is_clear = match is_guess {
        true => {
            kind::LOCK_UNSUPPORTED.matches(symptom)
                || (is_remote_error && (!place.cache.runtime.is_empty() || place.cache.is_temporary()))
        }
        false => is_remote_error || kind::BUSY_FILE.matches(symptom) || found.likelihood >= Usual,
    };
    let fault = OnShared::InUse(place, mount, None);
    if is_clear { Machine::Confirms(fault) } else { Machine::Suggests(fault) }
}

fn mounted(mount: &Mount) -> Statement {
    let option = ["nolock", "noflock", "localflock"].into_iter().find(|option| mount.has(option));
    let option = option.map(|option| format!(", with {option}")).unwrap_or_default();
    let says = format!("{} is {} from {}{option}", mount.point, mount.filesystem, mount.source);
    Statement::new(says, "/proc/PID/mountinfo")
}

pub fn in_use(case: &Case, place: &Place, mount: &Mount, seen: Option<Statement>) -> Description {
    let verb = if is_shared(mount) { "is" } else { "seems to be" };
    let headline = format!(
        "{}, {}, {verb} on a shared file system, where locks and renames are not reliable",
        place.cache.name(),
        place.root
    );
    let description = Description::new(&mount.point, headline).stating(seen);
    let description = description.stating([place.origin()]).stating(is_shared(mount).then(|| mounted(mount)));
    let target = if is_shared(mount) { Target::Off(mount) } else { Target::Any };
    place.moved(case, description, MOVE, target).verify_command(format!("findmnt -T {}", place.root.quoted()))
}

/// Nearly every cluster has its homes on one, so this is worth a warning only in a job, or where someone chose it.
pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let in_job = slurm_job(case, Who::Shell).or(case.variable(Who::Shell, "PBS_JOBID")).is_some();
    let shared = |place: &Place| {
        let is_raced_for = !place.cache.runtime.is_empty() && [Use::Code, Use::Data].contains(&place.cache.usage);
        let is_chosen = place.set_by.as_deref() != Some("HOME");
        place.mount(case).filter(|mount| is_shared(mount) && is_raced_for && (in_job || is_chosen))
    };
    for (mount, places) in grouped(case, shared) {
        hypotheses.warn(Answer::Observed, &OnShared::Surveyed(mount, places));
    }
}

pub fn surveyed(case: &Case, mount: &Mount, places: &[Place]) -> Description {
    let headline = format!("{} is shared between nodes, which race for the entries of {}", mount.point, names(places));
    let description = Description::new(&mount.point, headline).stating([mounted(mount)]);
    move_all(case, description, places, MOVE, Target::Off(mount)).critical_if(false)
}
