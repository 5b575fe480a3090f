mod hung;
mod live;

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::ForkAfterInit, rule)
    .inspected_by(hung::inspect)
    .beats(&[CauseId::RankStalled, CauseId::CollectiveMismatch]);

const USE_SPAWN: &str =
    "start workers with spawn: set_start_method('spawn'), or a DataLoader's multiprocessing_context";

struct UsedAfterFork<'a> {
    runtime: &'a str,
    parent: String,
    evidence: Vec<Statement>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    live::from_trace(case, hypotheses);
    let child = case.symptom(kind::IN_FORKED_CHILD);
    let matches =
        case.all_symptoms().filter_map(|symptom| Some(Match::new(symptom, likelihood(symptom, child.is_some())?)));
    let Some(found) = case.best(matches) else { return };
    let runtime = found.symptom.field(field::RUNTIME).unwrap_or("the GPU runtime");
    hypotheses.propose(found, &UsedAfterFork { runtime, parent: "a parent".into(), evidence: Vec::new() });
    if found.likelihood > Rare {
        hypotheses.consult(found, || live::look(case));
    }
}

impl Fault for UsedAfterFork<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (UsedAfterFork { runtime, parent, evidence }, verb) = (self, certainty.pick("was", "may have been"));
        Description::new("fork", format!("{runtime} {verb} started in {parent} and then used in its forked child"))
            .citing(case.symptom(kind::IN_FORKED_CHILD))
            .stating(evidence.clone())
            .remedy(Remedy::new(USE_SPAWN))
            .remedy(Remedy::new(
                "or fork before the first GPU call; torch.cuda.is_available() and some imports count as one",
            ))
            .avoid("reinstalling the driver or CUDA changes nothing")
            .verify_command(
                "python3 -c 'import ctypes; print(ctypes.CDLL(\"libcuda.so.1\").cuInit(0))'  # 0: the driver works",
            )
    }
}

fn likelihood(symptom: &Symptom, in_child: bool) -> Option<Likelihood> {
    let says = |words| symptom.line.text.contains(words);
    let is_error_3 = kind::CUDA_INIT_FAILED.matches(symptom)
        || (kind::CUDA_ERROR_NUMBER.matches(symptom) && symptom.number(field::CODE) == Some(3));
    let is_unknown = kind::CUDA_UNKNOWN_ERROR.matches(symptom);
    // "driver initialization" is PyTorch's wording for error 3 in a process's first call, which a broken driver fails
    // too.
    if kind::USED_AFTER_FORK.matches(symptom) || (is_error_3 && in_child && !says("driver initialization")) {
        Some(NearlyAlways)
    } else if is_error_3 || (is_unknown && in_child) {
        Some(Usual)
    } else if is_unknown && says("(30)") {
        // Runtimes before CUDA 10.1, whose unknown error was 30, gave that one after a fork.
        Some(Sometimes)
    } else {
        kind::FORK_WARNED.matches(symptom).then_some(Rare)
    }
}
