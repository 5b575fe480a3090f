//! What keeps a process from writing to a directory, as the machine shows it.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{File, FileAt, FileKind, Presence};
use gpuwhy_model::{Action, Confidence, Errno, FailedCall, Level, Process, Statement, Symptom, Text};

use super::AVOID;
use crate::case::Case;
use crate::causes::files::caches::{Cache, TEMPORARY, Use};
use crate::causes::files::place::Place;
use crate::causes::files::refuge::Refuge;
use crate::causes::files::signs::{RUNTIME_FAILED, complaint_of, failed_in_pocl, seen, uid, was_last_act};
use crate::causes::files::survey::{grouped, hazard, names};
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::state::{State, decide};
use crate::support::tie::{Mishap, Strength, Tie, is_helper, tie};

const MOVE: &str = "use a directory of your own";
const READ_ONLY: Errno = Errno(30);
const REFUSALS: [Errno; 5] = [READ_ONLY, Errno::EACCES, Errno::EPERM, Errno::ENOENT, Errno::ENOTDIR];

#[derive(PartialEq)]
struct Obstacle {
    at: Text,
    /// What is wrong with it, after its name.
    is: String,
    detail: Option<Statement>,
}

/// Says whether a refused write may explain the failure.
pub fn from_calls<'a>(case: &Case<'a>, leads: &mut Leads<'a>) -> bool {
    let mut explained = false;
    for process in case.processes().iter().filter(|process| case.is_live() && !is_helper(process)) {
        for call in process.failed_calls.iter().rev().filter(|call| is_refusal(call)).take(8) {
            let Some(path) = &call.path else { continue };
            let is_mkdir = call.call.starts_with("mkdir");
            let Some(place) = Place::holding(case, process.who(), path) else { continue };
            let Some(obstacle) = obstacle_to(case, &place, path, call) else { continue };
            let tie = tie_of(case, process, call, &place, is_mkdir);
            if tie.strength > Strength::None {
                explained = true;
                let verb = if call.action == Action::Create { "create" } else { "open" };
                let lead = finding(case, &place, obstacle, Some(seen(process, call, &format!("{verb} {path}"))));
                leads.add(tie.apply(lead));
            }
        }
    }
    explained
}

fn is_refusal(call: &FailedCall) -> bool {
    let is_special = |path: &Text| ["/dev", "/proc", "/sys", "/tmp/nvidia-mps"].iter().any(|dir| path.is_under(dir));
    let refused = match call.action {
        // Some file systems have no hard links.
        Action::Create if call.call.starts_with("link") => false,
        Action::Create => REFUSALS.contains(&call.errno),
        Action::Write => REFUSALS[..3].contains(&call.errno),
        Action::Read => call.errno == Errno::EACCES && call.path.as_ref().is_some_and(|p| p.lossy().contains("cache")),
        _ => false,
    };
    refused && !call.path.as_ref().is_some_and(is_special)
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

/// Programs try caches and go on without them, so the output must tell of it, or nothing may have come after.
fn tie_of(case: &Case, process: &Process, call: &FailedCall, place: &Place, is_mkdir: bool) -> Tie {
    let words = Vec::from_iter(call.path.iter().map(Text::to_string));
    let mishap = |kinds| Mishap { process, step: Some(call.step), words: &words, kinds };
    let is_alike = |other: &FailedCall| {
        let holder = other.path.as_ref().and_then(|path| Place::holding(case, place.who, path));
        is_refusal(other) && holder.is_some()
    };
    let is_optional = place.cache.usage == Use::Optional;
    let named = tie(case, mishap(&[kind::CACHE_NOT_CREATED, kind::TEMPORARY_FILE_FAILED]));
    let is_last_word = |said: &Statement| {
        let mut last = case.evidence.output.tail.iter().rev().take(2);
        said.excerpt.as_ref().is_some_and(|line| last.any(|late| late == line))
    };
    let in_pocl = place.cache.runtime == "PoCL" && failed_in_pocl(case, process).is_some();
    let since = process.steps.saturating_sub(call.step);
    match &named.said {
        Some(said) if is_optional && !is_last_word(said) => named.at_most(Strength::Loose),
        Some(_) if is_optional && case.evidence.output.tail.iter().any(|l| l.text.contains("disabling")) => {
            named.at_most(Strength::Loose)
        }
        Some(_) => named,
        None if in_pocl => tie(case, mishap(&RUNTIME_FAILED)),
        None if was_last_act(process, call, is_alike) && !(is_optional && is_mkdir) => named,
        None if !is_optional && since <= 4 && complaint_of(case, &["cache", "tempor", "compil", "jit"]).is_some() => {
            named
        }
        None => named.at_most(if is_optional || since > 16 { Strength::None } else { Strength::Loose }),
    }
}

/// Without a failed call: the lower levels see none, and some runtimes only ask whether they may write.
pub fn from_state<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Option<Clue<'a>>) -> bool {
    let Some(process) = case.culprit().filter(|_| case.is_live()) else { return false };
    let pocl = (case.level() < Level::Calls).then(|| failed_in_pocl(case, process)).flatten();
    let vague = case.clue(&RUNTIME_FAILED.map(|kind| (kind, Fit::Usual))).filter(|_| pocl.is_some());
    let state = || {
        let path = clue.and_then(|clue| clue.symptom.field(field::PATH)).map(Text::from);
        let told = clue.and_then(|clue| Place::told_of(case, process.who(), clue.symptom));
        let temporary = || Place::of(case, process.who(), TEMPORARY).filter(|_| path.is_none());
        let is_about_temporary =
            clue.is_some_and(|clue| !kind::READ_ONLY_PATH.matches(clue.symptom) && clue.fit >= Fit::Usual);
        let Some(place) = told.or(pocl.clone()).or_else(|| temporary().filter(|_| is_about_temporary)) else {
            return State::Unknown;
        };
        let is_required = place.cache.is_temporary();
        let at_path = path.as_ref().filter(|_| !is_required).and_then(|path| obstacle(case, &place, path, false));
        match obstacle(case, &place, &place.root, is_required).or(at_path) {
            Some(obstacle) => State::wrong(finding(case, &place, obstacle, None)),
            // Below this level, a wrapper may have changed the user or the mounts.
            None if path.is_some() && case.level() >= Level::Calls => {
                State::Sound(format!("{} can be written", place.root))
            }
            None => State::Unknown,
        }
    };
    decide(case, leads, clue.or(vague), state)
}

/// Whether the machine shows that the message's path is in no temporary or cache directory.
pub fn is_about_own_file<'a>(case: &Case<'a>, symptom: &'a Symptom) -> bool {
    let path = symptom
        .field(field::PATH)
        .filter(|_| case.is_live() && Cache::of(case, symptom).is_none_or(|c| c.runtime.is_empty()));
    path.is_some_and(|path| Place::holding(case, case.who(), &path.into()).is_none())
}

/// What is in the way of writing at `path`, or of making it. With `must_exist`, its absence is too.
fn obstacle(case: &Case, place: &Place, path: &Text, must_exist: bool) -> Option<Obstacle> {
    let who = place.who;
    let found = |at: &Text, is: &str, detail| Some(Obstacle { at: at.clone(), is: is.into(), detail });
    let closed = |file: &File| {
        let uid = uid(case, who);
        let says = format!(
            "{} has mode {:o} and belongs to uid {}; the process has uid {uid}",
            file.path, file.mode, file.uid
        );
        found(
            &file.path,
            if file.uid == uid { "is not writable" } else { "is someone else's" },
            Some(Statement::new(says, "stat")),
        )
    };
    let (file, is_absent) = match case.ask(FileAt { who, path: path.clone() })? {
        Presence::Hidden { behind } => return closed(behind),
        Presence::Present(file) => (file, false),
        Presence::Absent { above, .. } => (above, true),
    };
    let mount = case.evidence.view(who)?.mount_of(&file.path)?;
    let is_directory = file.kind == FileKind::Directory;
    let missing = place.root.path().ancestors().map(Text::new).find(|step| step.dir() == file.path);
    let missing = missing.filter(|step| case.file(who, step).is_none());
    match () {
        _ if !is_directory && (is_absent || *path == place.root) => found(&file.path, "is not a directory", None),
        _ if is_absent && must_exist && place.cache.is_temporary() => found(path, "does not exist", None),
        _ if mount.has("ro") => {
            let says = format!("{} ({}) is mounted with ro", mount.point, mount.filesystem);
            found(&mount.point, "is read-only", Some(Statement::new(says, "/proc/PID/mountinfo")))
        }
        _ if !file.may.write || (is_directory && !file.may.execute) => {
            match missing.filter(|step| !step.name().starts_with('.')) {
                Some(step) => found(&step, "does not exist and may not be made", closed(file)?.detail),
                None => closed(file),
            }
        }
        _ if is_absent && must_exist => found(path, "does not exist", None),
        _ => None,
    }
}

fn finding<'a>(case: &Case, place: &Place, obstacle: Obstacle, seen: Option<Statement>) -> Lead<'a> {
    let headline = format!("{} cannot be written: {} {}", place.cache.name(), obstacle.at, obstacle.is);
    let lead = Lead::new(Confidence::Observed, &obstacle.at, headline).stating(seen).stating([place.origin()]);
    let lead = place.moved(case, lead.stating(obstacle.detail), MOVE, Refuge::Any);
    let lead = match &*obstacle.is {
        "does not exist" => lead.fix("or make the directory", format!("mkdir -p {}", place.root.quoted())),
        _ => lead,
    };
    lead.avoid(AVOID).settle(format!("namei -l {0}; findmnt -T {0}", place.root.quoted()))
}

pub fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fault = |place: &Place| {
        let inner = (place.cache.runtime == "PoCL").then(|| place.root.join("kcache"));
        let outer = obstacle(case, place, &place.root, place.cache.is_temporary());
        // A read-only store of downloads is often meant.
        outer.or_else(|| obstacle(case, place, &inner?, false)).filter(|_| place.cache.usage != Use::Downloads)
    };
    for (Obstacle { at, is, detail }, places) in grouped(case, fault) {
        let headline = format!("{} cannot be written: {at} {is}", names(&places));
        let lead = Lead::new(Confidence::Observed, &at, headline).stating(detail);
        leads.add(hazard(case, lead, &places, MOVE, Refuge::Any).avoid(AVOID));
    }
}
