//! Where each process is, from its samples.

use std::collections::HashMap;

use gpuwhy_model::{Frame, ProcessStacks, Stacks, Task, ThreadStacks, Wait};

use super::call::{self, Call, Purpose};
use crate::engine::case::Case;
use crate::engine::frames::{Owner, owner};
use crate::support::waiting::Family;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum State {
    /// In one and the same call throughout.
    Waiting(Call),
    /// It was seen in communication, and has moved.
    Passing,
    Elsewhere,
}

#[derive(Clone)]
pub struct Position<'a> {
    pub rank: Option<u32>,
    pub process: &'a ProcessStacks,
    /// Absent for a stack from a log.
    pub task: Option<&'a Task>,
    pub state: State,
    /// Of the thread that decides, as it was last seen; innermost first.
    pub frames: Vec<&'a Frame>,
    /// So many of the innermost are inside a library's call.
    pub inside: usize,
    /// So many of the outermost were the same in all samples.
    pub steady: usize,
    /// The user's lines that it was seen at.
    pub places: Vec<&'a Frame>,
}

/// The stacks of a running job, or else those in its logs.
pub fn stacks<'a>(case: &Case<'a>) -> &'a Stacks {
    let live = case.evidence.inspection.as_ref().map(|seen| &seen.stacks).filter(|stacks| !stacks.is_empty());
    live.unwrap_or(&case.evidence.output.dumps.stacks)
}

/// The innermost frame of the user's own code, or else the innermost that has a line.
pub fn own_frame(frames: &[&Frame], from: usize) -> Option<usize> {
    let find = |wanted: &dyn Fn(&Frame) -> bool| (from..frames.len()).find(|at| wanted(frames[*at]));
    find(&|frame| owner(frame) == Owner::User).or_else(|| find(&|frame| frame.line.is_some()))
}

/// One for each rank, and then the other processes.
pub fn all<'a>(case: &Case<'a>, family: &Family<'a>) -> Vec<Position<'a>> {
    let stacks = stacks(case);
    let mut by_task: HashMap<*const Task, Position> = HashMap::new();
    let (mut ranks, mut others) = (Vec::new(), Vec::new());
    for process in stacks.processes.iter().filter(|process| !process.has_crashed) {
        let task =
            process.owner.host.as_deref().zip(process.owner.pid).and_then(|(host, pid)| family.get(host, pid as i32));
        match (Position::of(process, task, stacks), task) {
            (Some(position), Some(task)) => drop(by_task.insert(task, position)),
            (position, _) => others.extend(position),
        }
    }
    // A rank may be a script that has started the program.
    for (task, rank) in family.tasks.iter().filter_map(|task| Some((task, task.rank?))) {
        let communicates =
            |task: &&Task| by_task.get(&(*task as *const _)).is_some_and(|it| it.state != State::Elsewhere);
        let has_lines = by_task.get(&(task as *const _)).is_some_and(|it| it.places.iter().any(|it| it.line.is_some()));
        let chosen = family.tree(task).into_iter().find(communicates);
        let chosen = chosen.unwrap_or(if has_lines { task } else { family.doer(task) });
        ranks.extend(by_task.remove(&(chosen as *const _)).map(|position| Position { rank: Some(rank), ..position }));
    }
    ranks.extend(others);
    ranks.extend(
        family.tasks.iter().filter_map(|task| Some(Position { rank: None, ..by_task.remove(&(task as *const _))? })),
    );
    ranks
}

impl<'a> Position<'a> {
    fn of(process: &'a ProcessStacks, task: Option<&'a Task>, stacks: &'a Stacks) -> Option<Position<'a>> {
        let of_thread = |thread| Position::of_thread(process, task, thread, stacks);
        let (main, is_held) = of_thread(process.threads.first()?)?;
        let wait = task.map(|task| &task.wait);
        if wait == Some(&Wait::Stopped) && is_held {
            return Some(Position { state: State::Elsewhere, ..main });
        }
        if main.state != State::Elsewhere {
            return Some(main);
        }
        // A library's own threads wait in it all the time.
        let is_the_programs = |other: &Position| other.frames.iter().any(|frame| owner(frame) == Owner::User);
        let others = process.threads[1..].iter().filter_map(|thread| Some(of_thread(thread)?.0));
        match others.filter(is_the_programs).find(|other| other.state != State::Elsewhere) {
            Some(other) if is_held && wait != Some(&Wait::Timer) => Some(other),
            Some(_) if !is_held => Some(Position { state: State::Passing, ..main }),
            // It spins on one line, below which nothing was seen.
            _ if is_held
                && main.frames.first().is_some_and(|frame| frame.object.is_none())
                && task.is_some_and(|task| task.has_gpu && matches!(task.wait, Wait::Working | Wait::Polling)) =>
            {
                Some(Position { state: State::Waiting(Call { name: "the GPU".into(), purpose: Purpose::Gpu }), ..main })
            }
            _ => Some(main),
        }
    }

    /// With whether the program's own frames stayed just as they were.
    fn of_thread(
        process: &'a ProcessStacks,
        task: Option<&'a Task>,
        thread: &'a ThreadStacks,
        stacks: &'a Stacks,
    ) -> Option<(Position<'a>, bool)> {
        let samples = Vec::from_iter(thread.samples.iter().map(|stack| stacks.frames(stack)));
        let calls = Vec::from_iter(samples.iter().map(|frames| call::of(frames)));
        // A sample without native frames says less than one with them.
        let says_nothing =
            |at: &usize| calls[*at].is_none() && samples[*at].first().is_none_or(|it| it.object.is_none());
        let latest = calls.iter().position(Option::is_some).unwrap_or(0);
        let (frames, inside) = (samples.get(latest)?.clone(), calls[latest].as_ref().map_or(0, |(_, depth)| *depth));
        let own = |(frames, call): (&Vec<&'a Frame>, &Option<(Call, usize)>)| {
            Some(frames[own_frame(frames, call.as_ref().map_or(0, |(_, depth)| *depth))?])
        };
        let mut places = Vec::from_iter(samples.iter().zip(&calls).filter_map(own));
        places.sort_by_key(|frame| (&frame.file, frame.line, frame.address));
        places.dedup();
        // A library's frames between the user's and the call can hold the loop, so all that have lines count.
        let caller = (inside..frames.len()).find(|at| frames[*at].line.is_some()).or(own_frame(&frames, inside));
        let is_held = thread.unchanged >= frames.len() - caller.unwrap_or(inside);
        let is = |purposes: &[Purpose]| calls.iter().flatten().all(|(call, _)| purposes.contains(&call.purpose));
        let is_always_in_it = (0..samples.len()).all(|at| calls[at].is_some() || says_nothing(&at));
        // A loop that polls moves within its own function.
        let only_polls = is(&[Purpose::Polling])
            && thread.unchanged + 1 >= frames.len() - caller.unwrap_or(inside)
            && calls.iter().flatten().count() * 2 >= samples.len();
        let state = match &calls[latest] {
            Some((call, _)) if (is_held && is_always_in_it) || only_polls => State::Waiting(call.clone()),
            _ if is(&[Purpose::Polling, Purpose::Gpu]) => State::Elsewhere,
            _ => State::Passing,
        };
        let rank = process.owner.rank;
        Some((Position { rank, process, task, state, frames, inside, steady: thread.steady, places }, is_held))
    }

    pub fn call(&self) -> Option<&Call> {
        if let State::Waiting(call) = &self.state { Some(call) } else { None }
    }

    pub fn own(&self) -> Option<&'a Frame> {
        own_frame(&self.frames, self.inside).map(|at| self.frames[at])
    }

    /// A forked worker also has the frames that its parent had at the fork.
    pub fn has_own_line(&self) -> bool {
        let mut since_its_start = self.frames.iter().take_while(|it| !it.file.ends_with("multiprocessing/process.py"));
        // A launcher's script, such as `bin/torchrun`, is not among the packages.
        let is_installed = |frame: &Frame| frame.file.contains("/bin/") && !frame.file_name().contains('.');
        since_its_start.any(|frame| frame.line.is_some() && owner(frame) == Owner::User && !is_installed(frame))
    }

    pub fn number(&self, name: &str) -> Option<u32> {
        self.process.numbers.get(name).copied()
    }
}
