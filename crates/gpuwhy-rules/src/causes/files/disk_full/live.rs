//! Which file system ran out. A failed `write` is not watched, so that is often told from what the run left behind.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{ContentsOf, Who};
use gpuwhy_model::{Confidence, End, Errno, Level, Process, Statement, Text, Tool, signal, size};

use super::volume::{MOVE, PAGE, TIGHT, Volume};
use crate::case::Case;
use crate::causes::files::place::Place;
use crate::causes::files::refuge::Refuge;
use crate::causes::files::signs::{RUNTIME_FAILED, complaint_of, failed_in_pocl, failing, seen};
use crate::causes::files::survey::{grouped, hazard, names};
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::state::{State, decide};
use crate::support::tie::{Mishap, Strength, tie};

const OVER_QUOTA: Errno = Errno(122);

pub fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Option<Clue<'a>>) -> bool {
    case.processes().iter().for_each(|process| from_trace(case, leads, process));
    if leads.leads.iter().any(|lead| lead.finding.severity.is_none()) {
        return true;
    }
    if clue.is_some() && case.command().contains("/dev/full") {
        leads.rule_out("the command names /dev/full, which gives that error for every write");
        return true;
    }
    if clue.is_none() && !case.has(kind::NO_SPACE) {
        failing(case).into_iter().for_each(|process| from_remains(case, leads, process));
    }
    decide(case, leads, clue, || clue.and_then(|clue| told(case, clue)).map_or(State::Unknown, State::wrong))
}

fn from_trace<'a>(case: &Case<'a>, leads: &mut Leads<'a>, process: &Process) {
    let who = process.who();
    let kinds =
        [&[kind::NO_SPACE_AT, kind::NO_SPACE, kind::QUOTA_EXCEEDED, kind::BUS_ERROR][..], &RUNTIME_FAILED].concat();
    let mut add = |volume: Volume<'a>, path: &Text, step, seen, is_fatal: bool| {
        // Open MPI's launcher goes on without its session files, and its ranks then cannot start.
        let is_session = ["/ompi.", "/prte.", "pmix"].iter().any(|mark| path.lossy().contains(mark));
        let kinds = [&kinds[..], if is_session { &[kind::MPI_START_FAILED] } else { &[] }].concat();
        let mut tie = tie(case, Mishap { process, step: Some(step), words: &[path.to_string()], kinds: &kinds });
        let place = Place::holding(case, who, path);
        if is_fatal && tie.strength == Strength::Close {
            tie.strength = Strength::Firm;
        } else if tie.said.is_none()
            && process.steps > step + 1
            && place.is_some()
            && failed_in_pocl(case, process).is_none()
        {
            // It may have gone on to another directory, or without its cache.
            tie = tie.at_most(Strength::Loose);
        }
        leads.add(tie.apply(volume.finding(case, who, path, place, Some(seen))));
    };
    for call in
        process.failed_calls.iter().rev().filter(|call| [Errno::ENOSPC, OVER_QUOTA].contains(&call.errno)).take(4)
    {
        let Some((path, now)) = call.path.as_ref().and_then(|path| Some((path, Volume::at(case, who, path)?))) else {
            continue;
        };
        let volume = Volume { space: call.space.unwrap_or(now.space), is_quota: call.errno == OVER_QUOTA, ..now };
        let what =
            call.size.map_or_else(|| format!("write {path}"), |bytes| format!("make {path} {} large", size(bytes)));
        add(volume, path, call.step, seen(process, call, &what), false);
    }
    if let Some(fault) = process.fault.as_ref().filter(|fault| fault.signal == signal::BUS)
        && let (Some((path, _)), Some(space)) = (&fault.touched, fault.space)
        && !process.libraries.iter().any(|library| library.file == *path)
        && let Some(volume) =
            Volume::at(case, who, path).map(|now| Volume { space, ..now }).filter(Volume::is_exhausted)
    {
        let says = format!("{} mapped {path}, and got SIGBUS when no block was left for it", process.name());
        add(volume, path, fault.step, Statement::new(says, "trace"), process.end == Some(End::Signal(signal::BUS)));
    }
}

/// Where it may have been writing: its caches, the directories that its arguments name, and its own.
fn destinations(case: &Case, process: &Process) -> Vec<(Text, Option<Place>)> {
    let who = process.who();
    let places = Place::in_use(case, who).into_iter().map(|place| (place.root.clone(), Some(place)));
    let cwd = case.evidence.context(who).map(|context| context.cwd.clone()).unwrap_or_default();
    let command = case.evidence.run.iter().flat_map(|run| &run.command);
    let words = process.arguments.iter().skip(1).chain(command.skip(1)).map(Text::lossy).collect::<Vec<_>>().join(" ");
    let paths = words.split([' ', '=', '>', '\'', '"', ';']).filter(|word| word.contains('/')).take(8);
    let named = paths.map(|word| cwd.join(word).tidy());
    let others = named.chain([cwd.clone()]).chain(case.variable(who, "HOME").cloned()).chain([Text::from("/tmp")]);
    places.chain(others.map(|path| (path, None))).collect()
}

/// The file system that a message is about.
fn told<'a>(case: &Case<'a>, clue: Clue<'a>) -> Option<Lead<'a>> {
    let is_quota = kind::QUOTA_EXCEEDED.matches(clue.symptom);
    let (process, who) = (case.culprit()?, case.who());
    let place = Place::told_of(case, who, clue.symptom);
    if let Some(path) =
        clue.symptom.field(field::PATH).map(Text::from).or(place.as_ref().map(|place| place.root.clone()))
    {
        let volume = Volume { is_quota, ..Volume::at(case, who, &path)? };
        return (clue.fit == Fit::Settles || volume.is_full()).then(|| volume.finding(case, who, &path, place, None));
    }
    let may_be_shm = case.evidence.run.as_ref().is_some_and(|run| !run.shm_created.is_empty());
    let shm = process.context.as_ref().and_then(|context| context.shm).filter(|_| may_be_shm);
    if clue.fit < Fit::Usual || shm.is_some_and(|shm| shm.bytes_free <= TIGHT) {
        return None;
    }
    let candidates = destinations(case, process).into_iter().filter_map(|(path, place)| {
        let volume = Volume::at(case, who, &path)
            .filter(|v| v.is_full() || (v.space.bytes > 0 && v.space.bytes_free < TIGHT))?;
        let is_written = case.ask(ContentsOf { who, directory: path.clone() }).is_some_and(|contents| contents.changed);
        (is_written || volume.is_exhausted()).then_some((is_written, volume, path, place))
    });
    let (is_written, volume, path, place) = candidates.min_by_key(|(written, v, ..)| (!written, v.space.bytes_free))?;
    let says = format!("the run wrote to {path}");
    let mut lead = volume.finding(case, who, &path, place, is_written.then(|| Statement::new(says, "file times")));
    if !is_written && !volume.lacks_inodes() && case.level() >= Level::Calls {
        lead.finding.confidence = Confidence::Possible;
    }
    Some(lead)
}

/// The program says nothing of room, but it wrote to a file system that has none.
fn from_remains<'a>(case: &Case<'a>, leads: &mut Leads<'a>, process: &Process) {
    // Compilers say when they run out.
    if case.processes().iter().any(|other| other.failed() && Tool::of(&other.program).is_some()) {
        return;
    }
    let (who, pocl) = (process.who(), failed_in_pocl(case, process));
    let topics = [
        "writ",
        "sav",
        "stor",
        "cache",
        "compil",
        "build",
        "jit",
        "tempor",
        "i/o",
        "checkpoint",
        "err 28",
        "errno 28",
        "error 28",
    ];
    let complaint = complaint_of(case, &topics);
    for (path, place) in
        pocl.iter().map(|place| (place.root.clone(), Some(place.clone()))).chain(destinations(case, process))
    {
        let Some(volume) = Volume::at(case, who, &path).filter(Volume::is_exhausted) else { continue };
        let Some(contents) = case.ask(ContentsOf { who, directory: path.clone() }) else { continue };
        let in_pocl = pocl.as_ref().is_some_and(|pocl| pocl.root == path);
        let unseen_create = volume.lacks_inodes() && case.level() < Level::Calls;
        if !((in_pocl && unseen_create) || (contents.changed && volume.lacks_bytes())) {
            continue;
        }
        // A write that finds no block stops at the end of the last one.
        let cut =
            contents.last_written.as_ref().filter(|(_, bytes)| bytes % PAGE == 0 && volume.space.bytes_free < PAGE);
        let says = match cut {
            Some((file, bytes)) => format!("the run wrote {file}, which ends after {}", size(*bytes)),
            None => format!("the run went to write in {path}"),
        };
        // Python tries the temporary directory, and takes another if it is full.
        let is_probe = cut.is_none()
            && process.name().starts_with("python")
            && place.as_ref().is_some_and(|place| place.cache.is_temporary());
        let is_clear = in_pocl
            || (complaint.is_some() && !is_probe)
            || cut.is_some_and(|(_, bytes)| *bytes > 0 || place.is_some());
        let kinds = if in_pocl { &RUNTIME_FAILED[..] } else { &[] };
        let mut tie = tie(case, Mishap { process, step: None, words: &[], kinds });
        tie.said = tie.said.or(complaint.map(|line| Statement::quoting("the program reported it like this", line)));
        let place = place.or_else(|| Place::holding(case, who, &cut?.0));
        let lead = volume.finding(case, who, &path, place, Some(Statement::new(says, "file times")));
        leads.add(tie.at_most(if is_clear { Strength::Close } else { Strength::Loose }).apply(lead));
    }
}

pub fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let full = |place: &Place| Volume::at(case, Who::Shell, &place.root).filter(Volume::is_full).map(|v| v.mount);
    for (mount, places) in grouped(case, full) {
        let Some(volume) = Volume::at(case, Who::Shell, &places[0].root) else { continue };
        let headline = format!("{}, and holds {}", volume.trouble(), names(&places));
        let lead = Lead::new(Confidence::Observed, &mount.point, headline);
        let lead = lead.stating(volume.facts(case, Who::Shell, &places[0].root));
        let mut lead = volume.advising(hazard(case, lead, &places, MOVE, Refuge::Off(mount)));
        lead.finding.severity = None;
        leads.add(if volume.is_exhausted() { lead.critical() } else { lead });
    }
}
