//! A forked child that waits for a thread which only its parent has.

use gpuwhy_model::{Task, Wait};

use crate::engine::frames::object_name;
use crate::engine::prelude::*;
use crate::support::ranks::classes::quoting;
use crate::support::ranks::position::{self, Position};
use crate::support::waiting::Family;

const OPENMP: [&str; 3] = ["libgomp", "libiomp", "libomp"];

struct Hung<'p, 'a> {
    child: &'p Position<'a>,
    task: &'a Task,
    /// The rank that it works for.
    rank: Option<u32>,
    /// Whose threads it waits for. Without that, it waits for a lock.
    runtime: Option<String>,
}

pub fn inspect<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let family = Family::of(case);
    let positions = position::all(case, &family);
    let hung = positions.iter().filter_map(|child| {
        let task = child.task.filter(|task| task.is_forked && task.awaits_own_thread && task.wait == Wait::Thread)?;
        let parent = family.get(&task.host, task.parent)?;
        let mut libraries = child.frames.iter().filter_map(|frame| object_name(frame));
        let openmp = libraries.find(|library| OPENMP.iter().any(|start| library.starts_with(start)));
        // With no thread that could wake it, it waits for ever. A queue's feeder wakes no one.
        let is_feeder = |thread: &&gpuwhy_model::ThreadStacks| {
            thread
                .samples
                .iter()
                .flat_map(|it| position::stacks(case).frames(it))
                .any(|it| it.function.ends_with("_feed"))
        };
        let feeders = child.process.threads.iter().skip(1).filter(is_feeder).count() as u32;
        let runtime = match (openmp, child.call()) {
            (Some(library), _) => Some(format!("OpenMP threads ({library})")),
            (None, call) => call.map(|call| format!("the threads that carry out {}", call.name)),
        };
        // A process may wait on an event for good, on purpose.
        let is_parked = child.frames.iter().any(|it| it.file_name() == "threading.py" && it.function.ends_with("wait"));
        let is_sure = runtime.is_some() || (parent.threads > 1 && !is_parked);
        let answer = if is_sure { Answer::Confirms } else { Answer::Suggests };
        (task.threads <= 1 + feeders).then_some((answer, Hung { child, task, rank: parent.rank, runtime }))
    });
    if let Some((answer, fault)) = hung.max_by_key(|(answer, _)| *answer) {
        hypotheses.propose(Hypothesis::waited_on(answer), &fault);
    }
}

impl Fault for Hung<'_, '_> {
    fn describe(&self, _: &Case, certainty: Certainty) -> Description {
        let of_rank = self.rank.map(|rank| format!(" of rank {rank}")).unwrap_or_default();
        let place = self.child.own().map(|frame| format!(" at {}", frame.place())).unwrap_or_default();
        let (waits, remedy) = match &self.runtime {
            Some(threads) => (
                format!("for {threads}, which only its parent has"),
                "or fork before the parent first uses that library; for OpenMP, OMP_NUM_THREADS=1 does too",
            ),
            None => (
                format!("for a lock that {} held when it was forked", certainty.pick("was", "may have been")),
                "or fork before the parent starts threads, or renew the lock in the child with os.register_at_fork",
            ),
        };
        let alone =
            format!("{} has run no program since its fork, and has no thread that could wake it", self.task.label());
        let library = self.child.frames.iter().find_map(|frame| object_name(frame));
        let inside = library.map(|library| format!(" inside {library}")).unwrap_or_default();
        Description::new("fork", format!("a forked worker{of_rank} waits{place} {waits}"))
            .stating([quoting(format!("pid {} is waiting{inside}{place}", self.task.pid), self.child.own())])
            .because(alone, format!("/proc/{}", self.task.pid))
            .remedy(Remedy::new(super::USE_SPAWN))
            .remedy(Remedy::new(remedy))
            .avoid("fewer workers or a timeout only make it rarer or shorter")
            .verify_command("gpuwhy inspect --stacks --pid PID")
    }
}
