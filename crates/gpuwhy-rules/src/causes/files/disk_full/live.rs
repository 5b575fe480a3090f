//! Which file system ran out. A failed `write` is not watched, so that is often told from what the run left behind.

use gpuwhy_model::facts::ContentsOf;
use gpuwhy_model::{End, Errno, Level, Process, Tool, signal, size};

use super::Full;
use super::volume::{MOVE, PAGE, TIGHT, Volume};
use crate::causes::files::calls::{RUNTIME_FAILED, failed_in_pocl, seen};
use crate::causes::files::place::Place;
use crate::causes::files::relocation::Target;
use crate::causes::files::survey::{grouped, move_all, names};
use crate::engine::prelude::*;

const OVER_QUOTA: Errno = Errno(122);

/// What a program says when a write has failed, if it does not say why.
const WRITING: Topic = Topic::new(&[
    "writ*",
    "sav*",
    "stor*",
    "cache*",
    "compil*",
    "build*",
    "jit",
    "tempor*",
    "i/o",
    "checkpoint*",
    "err 28",
    "errno 28",
    "error 28",
]);

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, found: Option<Match<'a>>) {
    case.processes().iter().for_each(|process| from_trace(case, hypotheses, process));
    match found {
        Some(found) if case.command().contains("/dev/full") => {
            hypotheses.refute(found, "the command names /dev/full, which gives that error for every write")
        }
        Some(found) => hypotheses
            .consult(found.with(found.likelihood.max(Sometimes)), || told(case, found).unwrap_or(Machine::Silent)),
        None if case.has(kind::NO_SPACE) => {}
        None => case.failing().into_iter().for_each(|process| from_remains(case, hypotheses, process)),
    }
}

fn from_trace<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, process: &'a Process) {
    let who = process.who();
    let kinds =
        [&[kind::NO_SPACE_AT, kind::NO_SPACE, kind::QUOTA_EXCEEDED, kind::BUS_ERROR][..], &RUNTIME_FAILED].concat();
    let mut add = |volume: Volume<'a>, path: &Text, step, seen, is_fatal: bool| {
        // Open MPI's launcher goes on without its temporary files, and its ranks then cannot start.
        let is_open_mpis = ["/ompi.", "/prte.", "pmix"].iter().any(|mark| path.lossy().contains(mark));
        let kinds = [&kinds[..], if is_open_mpis { &[kind::MPI_START_FAILED, kind::PMI_FAILED] } else { &[] }].concat();
        let place = Place::holding(case, who, path);
        // It may have gone on to another directory, or without its cache.
        let has_other_ways =
            !is_open_mpis && process.steps > step + 1 && place.is_some() && failed_in_pocl(case, process).is_none();
        let hypothesis = if is_fatal { Hypothesis::fatal_to(process) } else { Hypothesis::at_step(process, step) };
        let hypothesis = hypothesis.named_by([path]).leading_to(&kinds).need(if has_other_ways {
            Need::Probed
        } else {
            Need::Required
        });
        hypotheses
            .propose(hypothesis, &Full::InUse { volume, who, path: path.clone(), place, seen: Some(Box::new(seen)) });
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

/// Where it may have been writing: its caches, its log, the directories that its arguments name, and its own.
fn destinations(case: &Case, process: &Process) -> Vec<(Text, Option<Place>)> {
    let who = process.who();
    let places = Place::in_use(case, who).into_iter().map(|place| (place.root.clone(), Some(place)));
    let cwd = case.evidence.context(who).map(|context| context.cwd.clone()).unwrap_or_default();
    let command = case.evidence.run.iter().flat_map(|run| &run.command);
    let words = process.arguments.iter().skip(1).chain(command.skip(1)).map(Text::lossy).collect::<Vec<_>>().join(" ");
    let paths = words.split([' ', '=', '>', '\'', '"', ';']).filter(|word| word.contains('/')).take(8);
    let named = paths.map(|word| cwd.join(word).tidy());
    let logs = case.evidence.run.iter().flat_map(|run| &run.output_files).map(Text::dir);
    let others =
        logs.chain(named).chain([cwd.clone()]).chain(case.variable(who, "HOME").cloned()).chain([Text::from("/tmp")]);
    places.chain(others.map(|path| (path, None))).collect()
}

/// The file system that a message is about.
fn told<'a>(case: &Case<'a>, found: Match<'a>) -> Option<Machine<Full<'a>>> {
    let is_quota = kind::QUOTA_EXCEEDED.matches(found.symptom);
    let (process, who) = (case.culprit()?, case.who());
    let place = Place::told_of(case, who, found.symptom);
    if let Some(path) =
        found.symptom.field(field::PATH).map(Text::from).or(place.as_ref().map(|place| place.root.clone()))
    {
        let volume = Volume { is_quota, ..Volume::at(case, who, &path)? };
        return (found.likelihood == NearlyAlways || volume.is_full()).then_some(Machine::Confirms(Full::InUse {
            volume,
            who,
            path,
            place,
            seen: None,
        }));
    }
    let may_be_shm = case.evidence.run.as_ref().is_some_and(|run| !run.shm_created.is_empty());
    let shm = process.context.as_ref().and_then(|context| context.shm).filter(|_| may_be_shm);
    if found.likelihood < Usual || shm.is_some_and(|shm| shm.bytes_free <= TIGHT) {
        return None;
    }
    let candidates = destinations(case, process).into_iter().filter_map(|(path, place)| {
        let volume = Volume::at(case, who, &path)
            .filter(|v| v.is_full() || (v.space.bytes > 0 && v.space.bytes_free < TIGHT))?;
        let is_written = case.ask(ContentsOf { who, directory: path.clone() }).is_some_and(|contents| contents.changed);
        (is_written || volume.is_exhausted()).then_some((is_written, volume, path, place))
    });
    let (is_written, volume, path, place) = candidates.min_by_key(|(written, v, ..)| (!written, v.space.bytes_free))?;
    let seen = is_written.then(|| Box::new(Statement::new(format!("the run wrote to {path}"), "file times")));
    let is_sure = is_written || volume.lacks_inodes() || case.level() < Level::Calls;
    let fault = Full::InUse { volume, who, path, place, seen };
    Some(if is_sure { Machine::Confirms(fault) } else { Machine::Suggests(fault) })
}

/// The program says nothing of room, but it wrote to a file system that has none.
fn from_remains<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, process: &'a Process) {
    // Compilers say when they run out.
    if case.processes().iter().any(|other| other.failed() && Tool::of(&other.program).is_some()) {
        return;
    }
    let (who, pocl) = (process.who(), failed_in_pocl(case, process));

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
        let is_clear = in_pocl || cut.is_some_and(|(_, bytes)| *bytes > 0 || place.is_some());
        let hypothesis = Hypothesis::in_process(process).leading_to(if in_pocl { &RUNTIME_FAILED[..] } else { &[] });
        let hypothesis = match (is_clear, is_probe) {
            (true, _) => hypothesis.about(WRITING),
            (false, false) => hypothesis.about(WRITING).need(Need::Probed).likelihood(Sometimes),
            (false, true) => hypothesis.answer(Answer::Suggests),
        };
        let place = place.or_else(|| Place::holding(case, who, &cut?.0));
        hypotheses.propose(
            hypothesis,
            &Full::InUse { volume, who, path, place, seen: Some(Box::new(Statement::new(says, "file times"))) },
        );
    }
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let full = |place: &Place| Volume::at(case, Who::Shell, &place.root).filter(Volume::is_full).map(|v| v.mount);
    for (_, places) in grouped(case, full) {
        hypotheses.survey(Volume::at(case, Who::Shell, &places[0].root).map(|volume| Full::Surveyed(volume, places)));
    }
}

pub fn surveyed(case: &Case, volume: &Volume, places: &[Place]) -> Description {
    let description =
        Description::new(&volume.mount.point, format!("{}, and holds {}", volume.trouble(), names(places)))
            .stating(volume.facts(case, Who::Shell, &places[0].root));
    volume
        .advising(move_all(case, description, places, MOVE, Target::Off(volume.mount)))
        .critical_if(volume.is_exhausted())
}
