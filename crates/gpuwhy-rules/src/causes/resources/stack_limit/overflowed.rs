//! A stack that the trace saw overflow, and the setting that gave it its size.

use gpuwhy_model::{Change, Overflow, Process, size};

use super::super::limits::Bound;
use super::{ROOMY, off_the_stack, to_the_hard_limit};
use crate::engine::prelude::*;

const OPENMP: [&str; 4] = ["libgomp", "libomp", "libiomp", "libnvomp"];
/// What glibc gives a thread on x86 where the main stack has no limit.
const WITHOUT_A_LIMIT: u64 = 2 << 20;

pub struct Overflowed<'a> {
    pub process: &'a Process,
    pub overflow: &'a Overflow,
}

fn is_openmp(file: &Text) -> bool {
    OPENMP.iter().any(|start| file.name().starts_with(start) && !file.name().starts_with("libompi"))
}

pub fn has_openmp(process: &Process) -> bool {
    process.code().any(is_openmp)
}

/// Intel's and LLVM's runtimes put their own variable first.
fn variable(case: &Case, who: Who) -> &'static str {
    let has_gnus = case.evidence.process(who).is_some_and(|it| it.code().any(|it| it.name().starts_with("libgomp")));
    if case.variable(who, "KMP_STACKSIZE").is_some() && !has_gnus { "KMP_STACKSIZE" } else { "OMP_STACKSIZE" }
}

/// Deeper calls need more than the one that failed, and a stack takes memory only as far as it is used.
fn with_room(needed: u64) -> u64 {
    needed.saturating_mul(2).checked_next_power_of_two().unwrap_or(needed).max(ROOMY)
}

pub fn openmp_stacks(case: &Case, who: Who, needed: u64) -> Change {
    Change::set(variable(case, who), format!("{}M", with_room(needed) >> 20))
}

impl Fault for Overflowed<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (Overflow { started_by, needed, recursion, .. }, who) = (self.overflow, self.process.who());
        let (name, has) = (self.process.name(), size(self.overflow.size));
        let whose = match started_by {
            None => format!("the stack of {name}"),
            Some(file) if is_openmp(file) => format!("the stack of an OpenMP thread of {name}"),
            Some(_) => format!("the stack of a thread of {name}"),
        };
        let is_above_hard = Bound::of(case, who, "stack").and_then(|it| it.hard).is_some_and(|hard| hard < *needed);
        let limit = match started_by {
            None if is_above_hard => "; the hard limit is too low",
            None => " (ulimit -s)",
            Some(_) => "",
        };
        let amount = if size(*needed) == has { "more than that".into() } else { format!("at least {}", size(*needed)) };
        let frames = if *recursion > 0 { "a recursion, which may or may not end" } else { "a few large frames" };
        let headline = format!("{whose} has {has}, which {} too little{limit}", certainty.pick("is", "may be"));
        let description = Description::new(started_by.as_ref().map_or("RLIMIT_STACK", |_| "threads' stacks"), headline)
            .because(format!("{name} faulted beyond the end of that stack, and needs {amount} for {frames}"), "trace");
        let description = match started_by {
            None => self.of_main(case, description, is_above_hard),
            Some(file) if is_openmp(file) => self.of_openmp(case, description).remedy(off_the_stack()),
            Some(file) => self.of_thread(case, description, file),
        };
        let is_rank = case.variable(who, "OMPI_COMM_WORLD_RANK").or(case.variable(who, "PMI_RANK")).is_some();
        match is_rank {
            true => {
                description.avoid("mpirun does not pass ulimit to other nodes: set it in a wrapper around the program")
            }
            false => description,
        }
    }
}

impl Overflowed<'_> {
    fn of_main(&self, case: &Case, description: Description, is_above_hard: bool) -> Description {
        let who = self.process.who();
        let Some(bound) = Bound::of(case, who, "stack") else { return description };
        if is_above_hard {
            return bound.raise_by(case, who, description, None).remedy(off_the_stack());
        }
        // Its other threads run the same code, and get smaller stacks once the main one has no limit.
        let has_threads = has_openmp(self.process) && case.variable(who, variable(case, who)).is_none();
        let threads = has_threads.then(|| openmp_stacks(case, who, self.overflow.needed));
        let title =
            if has_threads { "raise the soft limit, and that of OpenMP's threads" } else { "raise the soft limit" };
        let remedy = case.remedy_by(who, title, to_the_hard_limit(bound).into_iter().chain(threads));
        bound.raise_by(case, who, description, remedy).remedy(off_the_stack())
    }

    fn of_openmp(&self, case: &Case, description: Description) -> Description {
        let (who, needed) = (self.process.who(), self.overflow.needed);
        let (name, main) = (variable(case, who), Bound::of(case, who, "stack"));
        let says = case.variable(who, name).map_or(format!("{name} is not set"), |value| format!("{name} is {value}"));
        // The main thread takes its share of the same work.
        let for_main = main.filter(|bound| bound.soft < 2 * needed).and_then(to_the_hard_limit);
        let title = if for_main.is_some() {
            "give all its threads larger stacks"
        } else {
            "give OpenMP's threads larger stacks"
        };
        let changes = [openmp_stacks(case, who, needed)].into_iter().chain(for_main);
        let description = description.because(says, "environment").remedy(case.remedy_by(who, title, changes));
        let description =
            description.avoid("ulimit -s unlimited is for the main thread alone, and makes the others' stacks small");
        match main.filter(|bound| bound.hard.is_some_and(|hard| hard < needed)) {
            Some(bound) => bound.raise_by(case, who, description, None),
            None => description,
        }
    }

    /// Unless the program chooses, glibc gives a thread as much as the soft limit was when the program started.
    fn of_thread(&self, case: &Case, description: Description, starter: &Text) -> Description {
        let (who, needed) = (self.process.who(), self.overflow.needed);
        let bound = Bound::of(case, who, "stack");
        let by_hand = Remedy::new(format!(
            "ask for {} where {} starts the thread: pthread_attr_setstacksize, or the like",
            size(with_room(needed)),
            if starter.is_empty() { "the program".into() } else { starter.name() }
        ));
        if self.overflow.size.abs_diff(bound.map_or(WITHOUT_A_LIMIT, |bound| bound.soft)) > 64 << 10 {
            return description
                .because("the program chose that size, and ulimit -s does not change it", "trace")
                .remedy(by_hand);
        }
        let soft = with_room(needed).min(bound.and_then(|bound| bound.hard).unwrap_or(u64::MAX));
        let change = (soft > needed).then(|| Change::Limit { name: "stack".into(), soft: Some(soft) });
        let remedy = case.remedy_by(
            who,
            format!("set the soft limit, which threads take their size from, to {}", size(soft)),
            change,
        );
        let description =
            description.avoid("ulimit -s unlimited leaves other threads than the main one with small stacks");
        match bound {
            Some(bound) => bound.raise_by(case, who, description, remedy),
            None => description.because("ulimit -s is unlimited", "/proc/PID/limits").remedy(remedy),
        }
        .remedy(by_hand)
    }
}
