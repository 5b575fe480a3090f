mod live;

use gpuwhy_model::{Change, Level, size};

use super::limits::{Bound, LOW_LIMIT, is_seen};
use super::logged::{AVOID, FEW_PROCESSES, limit};
use super::refused::SIDE_EFFECTS;
use crate::engine::prelude::*;

pub const CAUSE: Cause =
    Cause::new(CauseId::AddressSpaceLimit, rule).beats(SIDE_EFFECTS).checked_by(check).leads_to(&[
        kind::RESERVATION_FAILED,
        kind::MAP_SEGMENT_FAILED,
        kind::HOST_ALLOCATION_FAILED,
        kind::THREAD_REFUSED,
        kind::GPU_OUT_OF_MEMORY,
        kind::OPENCL_CALL_FAILED,
    ]);

const USUAL_STACK: u64 = 8 << 20;
/// CUDA reserves addresses for all of the host's and the GPUs' memory.
const FOR_GPUS: u64 = 256 << 30;
/// Hardly any compute runtime starts within this.
const FOR_ANYTHING: u64 = 1 << 30;

#[derive(Default)]
struct TooFew {
    /// The limit and whose it is, where that was read.
    bound: Option<(Who, Bound)>,
    /// What needs more.
    user: String,
    evidence: Vec<Statement>,
    /// A limit on the stack that makes each thread take a large share.
    stack: Option<Bound>,
}

impl TooFew {
    fn new(who: Who, bound: Bound, user: impl Into<String>) -> TooFew {
        TooFew { bound: Some((who, bound)), user: user.into(), ..TooFew::default() }
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    live::from_trace(case, hypotheses);
    let shown = limit(case, "as");
    let table = [
        (kind::RESERVATION_FAILED, Usual),
        (kind::MAP_SEGMENT_FAILED, Sometimes),
        (kind::HOST_ALLOCATION_FAILED, Sometimes),
        (kind::THREAD_REFUSED, Sometimes),
        (kind::GPU_OUT_OF_MEMORY, Rare),
    ];
    // The loaders of drivers keep a failed mapping to themselves.
    if let Some(found) = case.best_match(&[(kind::NO_PLATFORM, Sometimes)]).filter(|_| case.level() < Level::Calls)
        && let Some(bound) = Bound::of(case, case.who(), "as").filter(|bound| bound.soft <= FOR_ANYTHING)
    {
        hypotheses.propose(
            Hypothesis::from(found).answer(Answer::Confirms).only_as_cause(),
            &TooFew::new(case.who(), bound, "the driver"),
        );
    }
    let unmapped = case.best_graded(kind::MAP_SEGMENT_FAILED, |it| {
        (it.field(field::REASON) == Some("Cannot allocate memory")).then_some(NearlyAlways)
    });
    let found = unmapped.or(case.best_match(&table).filter(|found| found.symptom.field(field::REASON).is_none()));
    let Some(mut found) = found.filter(|_| shown.is_none_or(|limit| limit.value.is_some())) else { return };
    let few_processes = limit(case, "nproc").is_some_and(|limit| limit.is_at_most(FEW_PROCESSES));
    if shown.is_none() {
        hypotheses.consult(found.with(found.likelihood.max(Sometimes)), || look(case, found));
    } else if !(few_processes && found.is(kind::THREAD_REFUSED)) {
        // The GPU may be full all the same.
        found = found.with(Usual.raised_if(found.likelihood > Rare));
    }
    hypotheses.propose(found, &TooFew { user: "the program".into(), ..TooFew::default() });
}

/// For a message about memory or threads. Where calls are traced, a refused mapping would have been seen.
fn look(case: &Case, found: Match) -> Machine<TooFew> {
    let who = case.who();
    // An absurd size fails under any limit, so a plain allocation tells only where the program was near its own.
    let peak = case
        .evidence
        .process(who)
        .and_then(|process| process.context.as_ref())
        .map_or(0, |context| context.used.peak_addresses);
    let is_tight = |bound: Bound| match found.likelihood {
        Rare => false,
        _ if found.is(kind::HOST_ALLOCATION_FAILED) => bound.soft <= FOR_ANYTHING.max(2 * peak),
        _ => bound.soft < FOR_GPUS,
    };
    match Bound::of(case, who, "as").or(Bound::of(case, who, "data")) {
        None if is_seen(case) => Machine::Refutes("the program has no limit on its addresses or data".into()),
        None => Machine::Silent,
        Some(bound) if case.level() < Level::Calls && is_tight(bound) => {
            Machine::Confirms(TooFew::new(who, bound, "this job"))
        }
        Some(bound) => Machine::Suggests(TooFew::new(who, bound, "this job")),
    }
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let low = |name, most| Bound::of(case, Who::Shell, name).filter(|bound| bound.soft < most);
    if let Some(bound) = low("as", FOR_GPUS).or(low("data", 4 << 30)) {
        hypotheses.warn(LOW_LIMIT, &TooFew::new(Who::Shell, bound, "GPU runtimes and JVMs"));
    }
}

impl Fault for TooFew {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (bound, shown) = (self.bound.map(|(_, bound)| bound), limit(case, "as"));
        let what = if bound.is_some_and(|bound| bound.name == "data") { "data" } else { "addresses" };
        let amount = bound
            .map(|bound| bound.soft)
            .or(shown.and_then(|limit| limit.value))
            .map_or("a limited amount".into(), size);
        let (option, verb) = (bound.map_or("ulimit -v".into(), Bound::option), certainty.pick("is", "may be"));
        let headline = format!("{option} allows {amount} of {what}, which {verb} too little for {}", self.user);
        let description = Description::new(bound.map_or("RLIMIT_AS".into(), Bound::subject), headline)
            .stating(self.evidence.clone())
            .avoid("more memory or a larger GPU does not help: the limit counts what is reserved, used or not")
            .verify_command("ulimit -v; sysctl vm.overcommit_memory    # inside the job");
        let Some((who, bound)) = self.bound else {
            return description
                .citing(shown.map(|limit| limit.symptom))
                .remedy(
                    Remedy::new("raise it as far as allowed, inside the job").command("ulimit -v \"$(ulimit -Hv)\""),
                )
                .remedy(Remedy::new(
                    "ask for more virtual memory (h_vmem, pvmem); under Slurm, --propagate=NONE drops the login \
                     node's limit",
                ))
                .remedy(Remedy::new("limit memory with cgroups instead; in slurm.conf, set VSizeFactor=0").needs_root())
                .avoid(AVOID);
        };
        let smaller_stacks = self.stack.and_then(|stack| {
            let title = format!("or lower ulimit -s, since each thread reserves all {} of it", stack.value());
            case.remedy_by(who, title, [Change::Limit { name: "stack".into(), soft: Some(USUAL_STACK) }])
        });
        bound.raise(case, who, description).remedy(smaller_stacks).critical_if(bound.soft <= FOR_ANYTHING)
    }
}
