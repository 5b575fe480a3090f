//! The process that failed first, for the headline of a failure that no cause explains: it crashed, raised or was killed.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::OwnerOf;
use gpuwhy_model::{End, Form, Frame, Membership, Place, Process, StackClass, Statement, Text, signal};

use crate::engine::case::Case;
use crate::engine::description::cite;
use crate::engine::frames::{Owner, owner};
use crate::support::ranks::classes::{self, quoting};
use crate::support::ranks::position::own_frame;

const CRASHES: [i32; 5] = [signal::SEGV, signal::BUS, signal::ILL, signal::FPE, signal::ABRT];

pub struct Failed {
    pub rank: Option<u32>,
    pub headline: String,
    pub evidence: Vec<Statement>,
    /// Of a crash.
    pub stack: Option<StackClass>,
}

pub fn of(case: &Case) -> Option<Failed> {
    if !case.ending.is_failure() || case.ending.is_timed_out {
        return None;
    }
    let is_stopped =
        case.evidence.run.as_ref().is_some_and(|run| run.failure == Some(gpuwhy_model::Failure::Interrupted));
    crashed(case).or_else(|| raised(case)).or_else(|| signalled(case).filter(|_| !is_stopped))
}

/// A batch script has a rank too, and no others.
fn rank_of(process: &Process) -> Option<u32> {
    let Membership { rank, world_size, .. } = process.context.as_ref()?.environment.membership()?;
    (world_size > Some(1)).then_some(rank)
}

fn failed_ranks<'a>(case: &Case<'a>) -> impl Iterator<Item = (&'a Process, u32)> {
    case.processes().iter().filter(|it| case.ended_the_command(it)).filter_map(|it| Some((it, rank_of(it)?)))
}

fn crashed(case: &Case) -> Option<Failed> {
    let stacks = &case.evidence.output.dumps.stacks;
    // An abort follows from an error that was printed, which says more than where `abort` was called.
    let is_first = |it: &&Process| it.fault.is_some() || case.ending.error.is_none_or(|error| error.chain.is_empty());
    let traced = case
        .processes()
        .iter()
        .filter(|it| case.ended_the_command(it))
        .find(|it| !it.frames.is_empty())
        .filter(is_first);
    let (rank, name, how, frames) = match traced {
        Some(process) => {
            let number = process.fault.as_ref().map_or(signal::ABRT, |fault| fault.signal);
            (
                rank_of(process),
                process.name(),
                format!(" with {}", signal::name(number)),
                Vec::from_iter(&process.frames),
            )
        }
        None => {
            let is_fatal = case.ending.error.is_some_and(|error| error.form == Form::Signal);
            let dump = stacks.processes.iter().find(|it| it.has_crashed && is_fatal)?;
            let rank = dump.owner.rank.or_else(|| signalled(case)?.rank);
            (rank, "the program".into(), String::new(), stacks.frames(dump.threads.first()?.samples.first()?))
        }
    };
    let who = rank.map_or(name, |rank| format!("rank {rank}"));
    let own = own_frame(&frames, 0).map(|at| frames[at]);
    // `abort` and `memcpy` fail on behalf of their callers.
    let innermost = *frames.iter().find(|frame| owner(frame) != Owner::StandardLibrary).or(frames.first())?;
    let function =
        |frame: &Frame| if frame.function.is_empty() { String::new() } else { format!(" in {}", frame.function) };
    let caller = own.filter(|own| *own != innermost).map(|own| format!(", called from {}", own.place()));
    let headline =
        format!("{who} crashed{how}{} at {}{}", function(innermost), innermost.place(), caller.unwrap_or_default());

    let mut evidence =
        Vec::from_iter(own.map(|own| quoting(format!("{who} was{} at {}", function(own), own.place()), Some(own))));
    let libraries = frames.iter().take_while(|frame| owner(frame) != Owner::User);
    evidence.extend(
        libraries
            .filter(|it| **it == innermost || Some(it) == frames.first().as_ref())
            .take(2)
            .find_map(|it| package_of(case, it)),
    );
    let stack = StackClass {
        ranks: rank.map_or(who.clone(), |rank| rank.to_string()),
        count: 1,
        frames: frames.into_iter().cloned().collect(),
        summary: headline.clone(),
        has_crashed: true,
    };
    Some(Failed { rank, headline, evidence, stack: Some(stack) })
}

fn package_of(case: &Case, frame: &Frame) -> Option<Statement> {
    let file = frame.object.as_ref().filter(|object| object.starts_with('/')).unwrap_or(&frame.file);
    let installed = case.ask(OwnerOf { who: case.who(), path: Text::new(file) });
    let installed =
        installed.and_then(|it| Some(format!("{} {}", it.name.as_ref()?, it.version.as_deref().unwrap_or_default())));
    let by_path = if let Owner::Package { top, .. } = owner(frame) { Some(top.to_owned()) } else { None };
    let name = Text::new(file).name().into_owned();
    Some(Statement::new(format!("{name} belongs to the package {}", installed.or(by_path)?.trim_end()), file))
}

fn raised(case: &Case) -> Option<Failed> {
    let (raised, error) = classes::raised(case).zip(case.ending.error)?;
    // Without a prefix, it is the one rank that ended by itself.
    let by_themselves = Vec::from_iter(failed_ranks(case).filter(|(it, _)| matches!(it.end, Some(End::Exit(1..128)))));
    let rank = error.speaker.rank.or(if let [(_, only)] = by_themselves[..] { Some(only) } else { None })?;
    let headline = format!("rank {rank} raised {raised}");
    Some(Failed { rank: Some(rank), headline, evidence: Vec::new(), stack: None })
}

/// The launcher then ends the others, also with signals, so only the first counts.
fn signalled(case: &Case) -> Option<Failed> {
    let how = |number| {
        format!("{} {}", if CRASHES.contains(&number) { "crashed with" } else { "was killed by" }, signal::name(number))
    };
    let failed = |rank, headline, evidence| Some(Failed { rank, headline, evidence, stack: None });
    let was_ended_by_its_launcher = |process: &Process| {
        let launcher = case.processes().iter().find(|other| Some(other.id) == process.parent);
        process.end == Some(End::Signal(signal::TERM))
            || launcher.is_some_and(|it| process.killed_by.as_ref() == Some(&it.program))
    };
    if let Some((process, rank)) = failed_ranks(case).find(|(process, _)| !was_ended_by_its_launcher(process)) {
        let End::Signal(number) = process.end? else { return None };
        let spared = case.evidence.run.as_ref().is_some_and(|run| run.oom_kills == Some(0));
        let (sender, evidence) = match &process.killed_by {
            Some(program) => (format!(", which {} sent", program.name()), None),
            None if number == signal::KILL && spared => {
                let says = "the kernel killed nothing for lack of memory meanwhile, and no process of the job sent it";
                (", from outside the job".into(), Some(Statement::new(says, "trace")))
            }
            None => (String::new(), None),
        };
        return failed(Some(rank), format!("rank {rank} {}{sender}", how(number)), Vec::from_iter(evidence));
    }
    case.ending.error.filter(|error| error.form == Form::Signal || error.weight <= gpuwhy_model::Weight::Error)?;
    let notices = case.symptoms(kind::RANK_SIGNALLED).filter(|it| it.place < Place::Survived);
    let notice = notices.min_by_key(|it| case.position(it))?;
    let number = notice.field(field::SIGNAL).and_then(|it| it.parse().ok().or_else(|| signal::number(it)))?;
    let rank = notice.number(field::RANK).filter(|_| number != signal::TERM)? as u32;
    let which = notice.field(field::WHAT).unwrap_or("rank");
    failed(Some(rank), format!("{which} {rank} {}", how(number)), vec![cite(notice)])
}
