mod description;

use gpuwhy_model::facts::RealPath;
use gpuwhy_model::{Action, Errno, FailedCall, Level, Mount, Process};

use super::caches::Use;
use super::place::Place;
use super::survey::grouped;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::NoexecMount, rule).beats(&[CauseId::LibraryMissing]).checked_by(check);

enum Noexec<'a> {
    /// `mount` is `None` where only the error number shows it. `seen` is the call that was refused.
    Refused {
        who: Who,
        path: &'a Text,
        mount: Option<&'a Mount>,
        seen: Option<Statement>,
    },
    Surveyed(&'a Mount, Vec<Place>),
    /// `listed` is a pasted line of `mount` or `fstab`.
    Reported {
        directory: Text,
        listed: Option<&'a Symptom>,
    },
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for process in case.processes() {
        for call in process.failed_calls.iter().rev().filter(|call| is_refusal(call)) {
            from_call(case, process, call, hypotheses);
        }
    }
    if case.is_live() && case.level() < Level::Calls {
        from_named_path(case, hypotheses);
    }
    from_message(case, hypotheses);
}

fn is_refusal(call: &FailedCall) -> bool {
    matches!(call.action, Action::MapCode | Action::Execute | Action::TestExecute)
        && [Errno::EPERM, Errno::EACCES].contains(&call.errno)
}

fn from_call<'a>(case: &Case<'a>, process: &'a Process, call: &'a FailedCall, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(path) = &call.path else { return };
    let who = process.who();
    let mount = case.evidence.view(who).and_then(|view| view.mount_of(path));
    let is_mapping = call.action == Action::MapCode;
    let kinds = [
        kind::MAP_SEGMENT_FAILED,
        kind::KERNEL_LOAD_FAILED,
        kind::NOEXEC_SUSPECTED,
        kind::PERMISSION_DENIED,
        kind::EXECUTION_REFUSED,
        kind::LOAD_FAILED,
        kind::OPENCL_CALL_FAILED,
    ];
    let mut hypothesis = Hypothesis::at_step(process, call.step).named_by([path.name()]).leading_to(&kinds);
    match mount {
        Some(mount) if mount.has("noexec") => {}
        Some(mount) if is_mapping => {
            return hypotheses.refute(hypothesis, format!("{path} is on {}, which allows code", mount.point));
        }
        // Of all that refuses code, only noexec answers mmap with EPERM.
        None if is_mapping && call.errno == Errno::EPERM => {}
        None if listed_mount(case, &path.lossy()).is_some() => {}
        _ => return,
    }

    let second_guess =
        process.misses.iter().find(|miss| miss.step >= call.step && miss.path.dir().name() == path.dir().name());
    if let Some(miss) = second_guess.filter(|_| is_mapping) {
        let says = format!("the missing {} is only the program's second guess at the name", miss.path);
        hypotheses.note_harmless(Statement::new(says, "trace"));
        hypothesis = hypothesis.named_by([miss.path.name()]);
    }
    let found_elsewhere = process.libraries.iter().any(|later| later.step >= call.step && same_role(&later.file, path))
        || (process.program != *path && process.program.name() == path.name() && process.steps > call.step);
    if found_elsewhere {
        hypothesis = Hypothesis::state(Answer::Observed);
    } else if call.action == Action::TestExecute && process.steps > call.step + 3 {
        // Shells and `ls` test files that they have no wish to run.
        hypothesis = hypothesis.need(Need::Probed);
    }
    let answer = if mount.is_some() { Answer::Observed } else { Answer::Confirms };

    let verb = match call.action {
        Action::MapCode => format!("could not map {path} as code"),
        Action::Execute => format!("could not execute {path}"),
        _ => format!("found that it may not execute {path}"),
    };
    let seen = Statement::new(format!("{} {verb} ({}: {})", process.name(), call.call, call.errno), "trace");
    hypotheses.propose(hypothesis.answer(answer), &Noexec::Refused { who, path, mount, seen: Some(seen) });
}

/// Whether `later` is the same thing as `refused`, built or unpacked in another place.
fn same_role(later: &Text, refused: &Text) -> bool {
    let stem =
        |path: &Text| path.name().chars().take_while(|c| c.is_ascii_lowercase() || *c == '_').collect::<String>();
    later.name() == refused.name()
        || (stem(refused).len() >= 3 && stem(refused) != "lib" && stem(later) == stem(refused))
}

/// Below the level `calls`, the message must give the path.
fn from_named_path<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(process) = case.processes().iter().find(|process| process.failed()).or(case.processes().last()) else {
        return;
    };
    let who = process.who();
    let kinds = [
        (kind::MAP_SEGMENT_FAILED, field::PATH),
        (kind::EXECUTION_REFUSED, field::PATH),
        (kind::PERMISSION_DENIED, field::PATH),
        (kind::LIBRARY_NOT_FOUND, field::LIBRARY),
    ];
    for (kind, field) in kinds {
        for symptom in case.symptoms(kind).take(4) {
            let configured = configured_in(case, symptom);
            let named = symptom.field(field).filter(|path| path.contains('/')).map(Text::from).or(configured.clone());
            let Some(path) = named.and_then(|path| case.ask(RealPath { who, path })) else { continue };
            let Some(mount) = case.evidence.view(who).and_then(|view| view.mount_of(path)) else { continue };
            let hypothesis = Hypothesis::from(Match::new(symptom, Usual));
            if mount.has("noexec") {
                let is_the_reason = match kind {
                    kind::MAP_SEGMENT_FAILED => true,
                    kind::EXECUTION_REFUSED => {
                        configured.is_some() || case.file(who, path).is_some_and(|file| file.may.execute)
                    }
                    // A program that builds code in a temporary directory tries other names once that fails to load.
                    kind::LIBRARY_NOT_FOUND => {
                        let is_temporary =
                            |dir: &Text| path.dir().dir() == *dir && case.file(who, path.dir()).is_none();
                        case.variable(who, "TMPDIR").into_iter().chain([&"/tmp".into()]).any(is_temporary)
                    }
                    _ => false,
                };
                let answer = if is_the_reason { Answer::Confirms } else { Answer::Suggests };
                hypotheses
                    .propose(hypothesis.answer(answer), &Noexec::Refused { who, path, mount: Some(mount), seen: None });
            } else if kind == kind::MAP_SEGMENT_FAILED {
                hypotheses.refute(hypothesis, format!("{path} is on {}, which allows code", mount.point));
            }
        }
    }
}

/// configure does not name the test program that it cannot run, but the line before says where that was.
fn configured_in<'a>(case: &Case<'a>, refusal: &'a Symptom) -> Option<Text> {
    let is_unnamed = kind::EXECUTION_REFUSED.matches(refusal) && refusal.field(field::PATH).is_none();
    let directory = case.near(kind::CONFIGURE_DIRECTORY, refusal).find_map(|line| line.field(field::PATH))?;
    is_unnamed.then(|| Text::from(directory).join("conftest"))
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let refusing =
        |place: &Place| place.mount(case).filter(|mount| mount.has("noexec") && place.cache.usage == Use::Code);
    for (mount, places) in grouped(case, refusing) {
        hypotheses.warn(Answer::Observed, &Noexec::Surveyed(mount, places));
    }
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let table = [(kind::MAP_SEGMENT_FAILED, Usual), (kind::KERNEL_LOAD_FAILED, Usual), (kind::NOEXEC_SUSPECTED, Usual)];
    let in_temporary = |path: &str| ["/tmp/", "/var/tmp/", "/dev/shm/"].iter().any(|dir| path.starts_with(dir));
    let listed = |path: &str| listed_mount(case, path);
    let denied = case
        .symptoms(kind::PERMISSION_DENIED)
        .find(|s| s.field(field::PATH).is_some_and(|p| listed(p).is_some() || in_temporary(p)));
    let denied = denied.filter(|_| !case.is_live() || case.level() < Level::Calls);
    let denied = denied.map(|symptom| Match::new(symptom, Sometimes));
    // Mostly the file just lacks its x bit.
    let executed = case.best_match(&[(kind::EXECUTION_REFUSED, Sometimes)]);
    let unpacked = case.graded(kind::LIBRARY_NOT_LOADED, |line| {
        (in_temporary(line.field(field::LIBRARY)?) && !case.has(kind::LIBRARY_NOT_FOUND)).then_some(Usual)
    });
    let hint = executed.or(unpacked.first().copied()).filter(|_| !case.is_live());
    let Some(mut found) = case.best_match(&table).or(hint).or(denied) else { return };

    let path = found.symptom.field(field::PATH).filter(|path| path.starts_with('/'));
    let mount = path.or((!kind::EXECUTION_REFUSED.matches(found.symptom)).then_some("/tmp")).and_then(listed);
    let just_written =
        |path: &str| in_temporary(path) || ["/.cache/", "/.triton/"].iter().any(|dir| path.contains(dir));
    let is_mapping = kind::MAP_SEGMENT_FAILED.matches(found.symptom);
    found = match found.symptom.field(field::REASON) {
        Some("Cannot allocate memory") => return,
        Some("Permission denied") => found.with(Rare),
        _ if case.is_live() => found,
        Some("Operation not permitted") => found.with(NearlyAlways),
        _ if found.symptom.field(field::CHECKED).is_some() => found.with(NearlyAlways),
        _ if mount.is_some() || (is_mapping && path.is_some_and(just_written)) => found.with(NearlyAlways),
        _ => found,
    };
    let unnamed = if kind::EXECUTION_REFUSED.matches(found.symptom) { "." } else { "/tmp" };
    let directory = path.map_or_else(|| unnamed.into(), |path| Text::from(path).dir());
    hypotheses.propose(found, &Noexec::Reported { directory, listed: mount });
}

/// The pasted line of `mount` or `fstab` that shows `path` to be on a noexec mount.
fn listed_mount<'a>(case: &Case<'a>, path: &str) -> Option<&'a Symptom> {
    case.symptoms(kind::NOEXEC_LISTED)
        .find(|mount| mount.field(field::POINT).is_some_and(|point| Text::from(path).is_under(point)))
}
