//! How the ranks stand to each other, by their stacks.
//!
//! Healthy ranks wait for each other all the time. So nothing is claimed while any rank passes through communication,
//! and the machine confirms a hang only if the waiting ranks have not moved for long enough, and what they wait for
//! cannot simply be slow.

use std::collections::BTreeSet;

use gpuwhy_knowledge::kind;
use gpuwhy_model::{Overdue, Statement, Task, Wait};

use super::MOST_RANKS;
use super::call::{self, Purpose};
use super::classes::{self, Class};
use super::position::{self, Position, State};
use crate::engine::case::Case;
use crate::engine::ending::Nature;
use crate::engine::hypothesis::{Answer, Hypothesis};
use crate::support::waiting::Family;

/// More than a loop that reads a flag from a file moves in one look.
const WORK_IN_BYTES: u64 = 64 << 10;

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    /// Some wait, and others are elsewhere or gone.
    Stalled,
    /// All wait for the others to start.
    Joining,
    /// All wait in communication.
    AllWait,
}

pub struct Hang<'a> {
    pub shape: Shape,
    pub waiting: Vec<Class<'a>>,
    pub elsewhere: Vec<Class<'a>>,
    /// The children of those that are elsewhere, where they run the user's code.
    pub children: Vec<Class<'a>>,
    /// Ranks that should be among those seen, and have no process.
    pub gone: Vec<u32>,
    /// Ranks on other nodes, or whose stacks could not be read.
    pub unseen: Vec<u32>,
    pub family: Family<'a>,
    /// The job's last error is a traceback, such as `ValueError at train.py:12`.
    pub raised: Option<String>,
    /// Two processes have one rank, so these may be several jobs.
    is_mixed: bool,
}

/// Whether a longer look could name a hang, here or together with other nodes.
pub fn may_hang(case: &Case) -> bool {
    let is_one_of_many = |task: &Task| task.world_size.is_some_and(|size| size as usize > ranks(case).count());
    Hang::of(case).is_some() || (ranks(case).any(is_one_of_many) && overdue(case).is_some())
}

fn ranks<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a Task> + use<'a> {
    crate::support::waiting::tasks(case).iter().filter(|task| task.rank.is_some())
}

fn overdue(case: &Case) -> Option<Overdue> {
    case.evidence.inspection.as_ref()?.overdue
}

impl<'a> Hang<'a> {
    pub fn of(case: &Case<'a>) -> Option<Hang<'a>> {
        let family = Family::of(case);
        let all = position::all(case, &family);
        let has_ranks = all.iter().any(|position| position.rank.is_some());
        // A log names few ranks, and was sent for the stacks that it holds.
        let takes_part = |it: &Position| match it.task {
            Some(_) if has_ranks => it.rank.is_some(),
            Some(_) => it.state != State::Elsewhere,
            None => it.rank.is_some() || it.state != State::Elsewhere || (!has_ranks && it.has_own_line()),
        };
        let (parties, others): (Vec<_>, Vec<_>) = all.into_iter().partition(takes_part);
        if parties.iter().any(|it| it.state == State::Passing) || parties.iter().all(|it| it.call().is_none()) {
            return None;
        }

        let seen = BTreeSet::from_iter(parties.iter().filter_map(|position| position.rank));
        let running = BTreeSet::from_iter(ranks(case).filter_map(|task| task.rank));
        let size = ranks(case).filter_map(|task| task.world_size).max().unwrap_or(0).min(MOST_RANKS);
        let is_all_here = case.evidence.inspection.as_ref().is_some_and(|seen| seen.has_all_nodes)
            || ranks(case).any(|task| task.local_size == Some(size) && family.get(&task.host, task.parent).is_some());
        // A process that could not be read has no descriptors, and may be any rank.
        let is_all_here = is_all_here && family.tasks.iter().all(|task| task.descriptors > 0);
        let (gone, mut unseen): (Vec<_>, Vec<_>) =
            (0..size).filter(|rank| !running.contains(rank)).partition(|_| is_all_here);
        unseen.extend(running.difference(&seen));

        let numbered = || parties.iter().filter(|position| position.rank.is_some());
        let launchers = BTreeSet::from_iter(numbered().map(|it| it.task.map(|task| (&task.host, task.parent))));
        let is_mixed = seen.len() < numbered().count() && (launchers.len() > 1 || launchers.contains(&None));
        // mpi4py finalizes as Python exits, also after an exception.
        let raised = classes::raised(case);
        let has_quit = |it: &Position| raised.is_some() && it.own().is_none();
        let (waiting, elsewhere): (Vec<_>, Vec<_>) =
            classes::merge(parties).into_iter().partition(|it| it.first().call().is_some() && !has_quit(it.first()));
        waiting.first()?;
        let stalled = elsewhere.iter().flat_map(|class| &class.members).filter_map(|position| position.task);
        let below = BTreeSet::from_iter(stalled.flat_map(|task| family.tree(task)).map(std::ptr::from_ref));
        let is_below =
            |it: &Position| it.has_own_line() && it.task.is_some_and(|task| below.contains(&(task as *const _)));
        let children = classes::merge(others.into_iter().filter(is_below));
        let is_joining = |class: &Class| class.first().call().is_some_and(|call| call.purpose == Purpose::Joining);
        let shape = if elsewhere.is_empty() && waiting.iter().all(is_joining) {
            Shape::Joining
        } else if elsewhere.is_empty() && gone.is_empty() {
            Shape::AllWait
        } else {
            Shape::Stalled
        };
        Some(Hang { shape, waiting, elsewhere, children, gone, unseen, family, raised, is_mixed })
    }

    pub fn waiters(&self) -> impl Iterator<Item = &Position<'a>> {
        self.waiting.iter().flat_map(|class| &class.members)
    }

    /// `is_settled` if the stacks leave no other reading than the rule's, given that the ranks do not move.
    pub fn hypothesis(&self, case: &Case<'a>, is_settled: bool) -> Hypothesis<'a> {
        // A rank that met a known error and went on has left the others waiting, and that error is the cause.
        let follows_an_error = case.ending.nature == Nature::Recognised;
        let answer = if is_settled && self.has_lasted(case) && !self.is_mixed && !follows_an_error {
            Answer::Confirms
        } else {
            Answer::Suggests
        };
        if self.waiters().any(|it| it.task.is_some()) {
            Hypothesis::waited_on(answer)
        } else {
            Hypothesis::dumped(answer)
        }
    }

    fn has_lasted(&self, case: &Case) -> bool {
        let Some(seen) = case.evidence.inspection.as_ref().filter(|_| self.waiters().any(|it| it.task.is_some()))
        else {
            return case.has(kind::COLLECTIVE_TIMED_OUT) || self.waiters().all(|it| it.process.dumps > 1);
        };
        let tasks = || self.waiters().filter_map(|position| position.task);
        let no_one_runs = self.shape == Shape::AllWait
            && tasks().all(|task| task.awaits_own_thread && task.cpu == 0 && task.bytes == 0);
        // Ranks that poll may be doing brief work between the samples.
        let polls = self.waiters().filter_map(Position::call).any(|call| call.purpose == Purpose::Polling);
        (seen.is_long_enough() || no_one_runs)
            && tasks().all(|task| task.bytes < WORK_IN_BYTES)
            && (!polls || seen.overdue == Some(Overdue::TimedOut))
    }

    pub fn is_overdue(&self, case: &Case) -> bool {
        overdue(case).is_some()
    }

    pub fn spans_nodes(&self) -> bool {
        let mut hosts = self.waiters().map(|position| &position.process.owner.host);
        hosts.next().is_some_and(|first| first.is_none() || hosts.any(|host| host != first))
    }

    /// Why a rank that is elsewhere may only be slow. Computing is no excuse once the job's time is up.
    pub fn excuse(&self, case: &Case, position: &Position<'a>) -> Option<String> {
        if position.call().is_some() {
            return None;
        }
        let Some(task) = position.task else { return Some("a dump does not show whether it was at work".into()) };
        let (tree, has_time) = (self.family.tree(task), overdue(case) != Some(Overdue::TimedOut));
        let bytes: u64 = tree.iter().map(|task| task.bytes).sum();
        let is = |wanted: fn(&Wait) -> bool| has_time && tree.iter().any(|task| wanted(&task.wait));
        if bytes >= WORK_IN_BYTES {
            Some(format!("it read or wrote {} meanwhile", gpuwhy_model::size(bytes)))
        } else if is(|wait| matches!(wait, Wait::Working | Wait::Polling)) {
            Some("it is computing".into())
        } else if is(|wait| matches!(wait, Wait::Kernel { .. })) {
            Some("it waits for a disk or a device".into())
        } else {
            (has_time && call::is_serving(&position.frames)).then(|| "it may be a server that has no request".into())
        }
    }

    /// How long they were watched, and who was not.
    pub fn grounds(&self, case: &Case) -> Vec<Statement> {
        let mut grounds = Vec::new();
        if let Some(seen) = case.evidence.inspection.as_ref().filter(|_| self.waiters().any(|it| it.task.is_some())) {
            let seconds = seen.milliseconds as f64 / 1000.0;
            grounds.push(Statement::new(format!("no waiting rank left its call in {seconds:.1} s"), "the stacks"));
        }
        grounds.extend(
            self.raised
                .iter()
                .map(|raised| Statement::new(format!("before that, a rank raised {raised}"), "the output")),
        );
        if !self.unseen.is_empty() {
            let says = format!("no stack was seen of {}", classes::ranks_named(self.unseen.iter().copied()));
            grounds.push(Statement::new(says, "the stacks"));
        }
        grounds
    }

    pub fn verify_command(&self, case: &Case) -> String {
        let whom = if self.unseen.is_empty() && !self.spans_nodes() { "--pid PID" } else { "--job ID" };
        let seconds = if case.evidence.inspection.is_some() { " --seconds 60" } else { "" };
        format!("gpuwhy inspect --stacks{seconds} {whom}")
    }
}
