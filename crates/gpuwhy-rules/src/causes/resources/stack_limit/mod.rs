mod overflowed;

use gpuwhy_model::{Change, End, Level, Process, signal};

use self::overflowed::{Overflowed, has_openmp, openmp_stacks};
use super::limits::{Bound, is_seen, memory};
use super::logged::{AVOID, limit};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::StackLimit, rule);

/// So many frames of one function, in half of a stack, are not large ones.
const DEEP: u64 = 32;
/// A recursion that ends may well need more than a stack of this size, and some sites' limits are as good as none.
const TINY: u64 = 1 << 20;
const ROOMY: u64 = 256 << 20;
const FORTRAN: [&str; 4] = ["libgfortran", "libifcore", "libflang", "libnvf"];

/// A crash whose address was not seen, with the limit if that was.
struct Suspected(Option<(Who, Bound)>);

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let mut is_measured = false;
    for process in case.processes().iter().filter(|process| process.failed()) {
        let Some(overflow) = process.fault.as_ref().and_then(|fault| fault.overflow.as_ref()) else { continue };
        let (name, hypothesis) = (process.name(), Hypothesis::fatal_to(process));
        is_measured = true;
        if overflow.recursion >= DEEP && overflow.size >= TINY {
            let why = format!(
                "{name} filled its stack with a recursion more than {} calls deep; a larger one helps only if that ends",
                overflow.recursion
            );
            hypotheses.refute(hypothesis, why);
        } else if memory(case).is_some_and(|memory| overflow.needed > memory) {
            hypotheses.refute(hypothesis, format!("{name} asked for more stack than this machine has memory"));
        } else {
            let answer =
                if overflow.recursion > 0 || overflow.is_doubtful { Answer::Suggests } else { Answer::Observed };
            hypotheses.propose(hypothesis.answer(answer), &Overflowed { process, overflow });
        }
    }
    if is_measured || (case.level() > Level::Plain && is_seen(case)) {
        return;
    }
    let bound = Bound::of(case, case.who(), "stack").map(|bound| (case.who(), bound));
    if let Some(found) = message(case) {
        hypotheses.propose(found, &Suspected(bound));
    }
    if let Some(process) = case.culprit().filter(|process| may_have_overflowed(case, process)) {
        let hypothesis = Hypothesis::fatal_to(process).answer(Answer::Suggests).only_as_cause();
        hypotheses.propose(hypothesis, &Suspected(bound));
    }
}

/// Fortran and OpenMP put whole arrays on the stack.
fn may_have_overflowed(case: &Case, process: &Process) -> bool {
    let has_fortran = process.code().any(|file| FORTRAN.iter().any(|start| file.name().starts_with(start)));
    let is_tight = Bound::of(case, process.who(), "stack").is_some_and(|bound| bound.soft < ROOMY);
    let has_small_threads = has_openmp(process) && case.variable(process.who(), "OMP_STACKSIZE").is_none();
    // Python has both through its packages, and crashes of other things.
    let is_compiled = !process.name().starts_with("python");
    let has_crashed = [End::Signal(signal::SEGV), End::Exit(128 + signal::SEGV)].map(Some).contains(&process.end);
    has_crashed && is_compiled && ((has_fortran && is_tight) || has_small_threads)
}

fn message<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let is_at_the_pointer = |symptom: &Symptom| {
        let hex = |field| u64::from_str_radix(symptom.field(field)?, 16).ok();
        (hex(field::ADDRESS)?.abs_diff(hex(field::POINTER)?) < 4096).then_some(Usual)
    };
    let crash = if case.has(kind::STACK_NOT_RAISED) {
        Some(NearlyAlways)
    } else {
        limit(case, "stack").filter(|limit| limit.is_at_most(ROOMY)).map(|_| Sometimes)
    };
    case.best_of([
        case.best_graded(kind::SEGMENTATION_FAULT, |_| crash),
        case.best_graded(kind::SEGFAULT_LOGGED, is_at_the_pointer),
        case.best_match(&[(kind::STACK_OVERFLOWED, Usual), (kind::FORTRAN_CRASH, Usual)]),
    ])
}

impl Fault for Suspected {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let refused = case.symptom(kind::STACK_NOT_RAISED);
        let limit_name = if refused.is_some() { "the hard limit on the stack" } else { "the stack" };
        let headline = format!("{limit_name} {} too small for the program", certainty.pick("is", "may be"));
        let description = Description::new("RLIMIT_STACK", headline)
            .citing(refused)
            .citing(limit(case, "stack").map(|limit| limit.symptom))
            .avoid("no stack is large enough for a recursion that does not end");
        let Some((who, bound)) = self.0 else {
            let raise = Remedy::new("raise it as far as allowed, and that of OpenMP's threads, in the job script")
                .command("ulimit -s \"$(ulimit -Hs)\"; export OMP_STACKSIZE=512M");
            let hard = Remedy::new("raise the hard limit: LimitSTACK=infinity for the scheduler's daemon").needs_root();
            return description.remedy(raise).remedy(off_the_stack()).remedy(refused.map(|_| hard)).avoid(AVOID);
        };
        let threads = case.evidence.process(who).filter(|process| has_openmp(process));
        let changes = to_the_hard_limit(bound).into_iter().chain(threads.map(|_| openmp_stacks(case, who, 0)));
        let remedy = case.remedy_by(who, "give the program larger stacks", changes);
        bound.raise_by(case, who, description, remedy).remedy(off_the_stack())
    }
}

fn to_the_hard_limit(bound: Bound) -> Option<Change> {
    (bound.hard != Some(bound.soft)).then(|| Change::Limit { name: "stack".into(), soft: bound.hard })
}

fn off_the_stack() -> Remedy {
    Remedy::new("or keep large arrays off the stack: allocate them, or build with -fno-stack-arrays or -heap-arrays")
}
