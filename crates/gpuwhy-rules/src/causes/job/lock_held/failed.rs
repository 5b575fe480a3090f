//! A job that gave up on a lock, and the process that still holds it.

use gpuwhy_model::facts::{HeldLock, LocksOn};
use gpuwhy_model::{End, Input, Level};

use super::AVOID;
use crate::engine::prelude::*;
use crate::support::locks::{files_behind, last_opened};

const LOCKS: Topic = Topic::new(&["lock*", "flock", "busy", "in use", "already running", "another"]);

struct Refused<'a> {
    message: Option<&'a Symptom>,
    /// Those on the file, where it was found.
    locks: &'a [HeldLock],
}

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    // SQLite says the same of two connections in one process, and of some network file systems.
    let busy = |it: &Symptom| Some(Usual.raised_if(it.field(field::LIBRARY) != Some("SQLite")));
    let told = case
        .best_of([case.best_graded(kind::LOCK_BUSY, busy), case.best_match(&[(kind::LOCK_NOT_ACQUIRED, Sometimes)])]);
    let suspected = case.best_match(&[(kind::LOCK_SUSPECTED, Sometimes)]);
    let in_python = suspected.filter(|found| case.near(kind::PYTHON_LOCKING, found.symptom).next().is_some());
    let told = told.or(in_python.map(|found| found.with(NearlyAlways)));
    if let Some(found) = told {
        hypotheses.propose(found, &Refused { message: Some(found.symptom), locks: &[] });
    }
    match told.or(suspected) {
        Some(found) => hypotheses.consult(Hypothesis::from(found).only_as_cause(), || look(case, found.symptom)),
        None => from_trace(case, hypotheses),
    }
}

fn locks_on<'a>(case: &Case<'a>, who: Who, path: Text) -> Option<&'a [HeldLock]> {
    case.ask(LocksOn { who, path }).map(Vec::as_slice).filter(|locks| !locks.is_empty())
}

fn look<'a>(case: &Case<'a>, message: &'a Symptom) -> Machine<Refused<'a>> {
    let fault = |locks| Refused { message: Some(message), locks };
    if let Some(locks) = files_behind(case, message).into_iter().find_map(|(who, path)| locks_on(case, who, path)) {
        return Machine::Confirms(fault(locks));
    }
    // Without a trace, the file may be any in the working directory.
    let may_guess = case.level() < Level::Calls && message.field(field::PATH).is_none();
    match may_guess.then(|| locks_on(case, case.who(), ".".into())).flatten() {
        Some(locks) if kind::LOCK_BUSY.matches(message) && is_one_file(locks) => Machine::Confirms(fault(locks)),
        Some(locks) => Machine::Suggests(fault(locks)),
        None => Machine::Silent,
    }
}

/// SQLite's journals have their database's name, and more.
fn is_one_file(locks: &[HeldLock]) -> bool {
    let shortest = locks.iter().map(|lock| lock.path.bytes()).min_by_key(|path| path.len()).unwrap_or_default();
    locks.iter().all(|lock| lock.path.bytes().starts_with(shortest))
}

/// For a program that gives up in words of its own, or in none, as `flock -n` does.
fn from_trace<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for process in case.failing().into_iter().filter(|process| matches!(process.end, Some(End::Exit(1..128)))) {
        // SQLite has words for it, and its readers open the index of a log that a writer has locked.
        let may_be_it = |file: &&Input| process.outputs.contains(file) && !file.path.name().ends_with("-shm");
        let Some(file) = last_opened(process).first().copied().filter(may_be_it) else { continue };
        let Some(locks) = locks_on(case, process.who(), file.path.clone()) else { continue };
        let need = if locks[0].is_exclusive { Need::Probed } else { Need::Optional };
        let hypothesis = Hypothesis::at_step(process, file.step).answer(Answer::Confirms).need(need);
        hypotheses.propose(hypothesis.about(LOCKS).only_as_cause(), &Refused { message: None, locks });
    }
}

impl Fault for Refused<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let said = |field| self.message.and_then(|message| message.field(field));
        let file = match (self.locks.first(), said(field::LIBRARY)) {
            (Some(lock), _) => lock.path.to_string().trim_end_matches("-shm").to_owned(),
            (None, Some("SQLite")) => "the SQLite database".into(),
            (None, Some(library)) => said(field::PATH).map_or(format!("the {library} file"), str::to_owned),
            (None, None) => said(field::PATH).unwrap_or("a file").into(),
        };
        let holder = self.locks.first().and_then(|lock| lock.holder.as_ref());
        let name = holder.map_or("another process".into(), |(holder, _)| holder.to_string());
        let holds = if self.locks.is_empty() { certainty.pick("held", "may hold") } else { "holds" };
        let mut description = Description::new(&file, format!("{name} {holds} the lock on {file}"));
        for HeldLock { path, is_exclusive, holder } in self.locks {
            let whose = holder
                .as_ref()
                .map_or("a process that cannot be seen".into(), |(it, uid)| format!("{it} of uid {uid}"));
            let kind = if *is_exclusive { "an exclusive" } else { "a shared" };
            description = description.because(format!("{whose} has {kind} lock on {path}"), "/proc/locks");
        }
        let description = match holder {
            Some((holder, uid)) => {
                let is_own = case.evidence.context(Who::Shell).is_some_and(|shell| shell.uid == *uid);
                let title = if is_own { "close it or let it finish" } else { "ask its user, or let it finish" };
                let show = format!("ps -o pid,user,lstart,args -p {}", holder.pid);
                description
                    .remedy(Remedy::new(format!("see what {holder} is, and {title}")).command(show))
                    .remedy(Remedy::new("or give each job a file of its own"))
            }
            None => description.remedy(Remedy::new("wait for the holder, or give each job a file of its own")),
        };
        let description = match self.locks.is_empty() && case.is_live() {
            true => description.because(
                "no holder was found here: it has ended, is on another node, or was of this job",
                "/proc/locks",
            ),
            false => description,
        };
        let description = description.avoid(AVOID).verify_command("lslocks");
        match said(field::LIBRARY) {
            Some("HDF5") => description.avoid("switching HDF5's locking off lets two processes damage the file"),
            _ => description,
        }
    }
}
