mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;

use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::state::decide;

pub const CAUSE: Cause = Cause::new("fork-after-init", include_str!("page.md"), rule);

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let child = case.symptom(kind::IN_FORKED_CHILD);
    let clues = case
        .evidence
        .output
        .symptoms
        .iter()
        .filter_map(|symptom| Some(Clue { symptom, fit: fit(symptom, child.is_some())? }));
    let clue = clues.min_by_key(|clue| (std::cmp::Reverse(clue.fit), clue.symptom.soft));
    if decide(case, leads, clue.filter(|clue| clue.fit > Fit::Rare), || live::state(case))
        || (clue.is_none_or(|clue| clue.fit < Fit::Settles) && live::from_trace(case, leads))
    {
        return;
    }
    let Some(clue) = clue else { return };
    let runtime = clue.symptom.field(field::RUNTIME).unwrap_or("the GPU runtime");
    let verb = if clue.fit == Fit::Settles { "was" } else { "may have been" };
    let headline = format!("{runtime} {verb} started in a parent and then used in its forked child");
    leads.add(remedies(Lead::from_clue(clue, "fork", headline).citing(child)));
}

fn remedies(lead: Lead) -> Lead {
    lead.advise("start workers with spawn: set_start_method('spawn'), or a DataLoader's multiprocessing_context")
        .advise("or fork before the first GPU call; torch.cuda.is_available() and some imports count as one")
        .avoid("reinstalling the driver or CUDA changes nothing")
        .settle("python3 -c 'import ctypes; print(ctypes.CDLL(\"libcuda.so.1\").cuInit(0))'  # 0: the driver works")
}

fn fit(symptom: &Symptom, in_child: bool) -> Option<Fit> {
    let says = |words| symptom.line.text.contains(words);
    let is_error_3 = kind::CUDA_INIT_FAILED.matches(symptom)
        || (kind::CUDA_ERROR_NUMBER.matches(symptom) && symptom.number(field::CODE) == Some(3));
    let is_unknown = kind::CUDA_UNKNOWN_ERROR.matches(symptom);
    match () {
        _ if kind::USED_AFTER_FORK.matches(symptom) => Some(Fit::Settles),
        // PyTorch's words for error 3 in a process's first call, which a broken driver fails too.
        _ if is_error_3 && in_child && !symptom.soft && !says("driver initialization") => Some(Fit::Settles),
        _ if is_error_3 || (is_unknown && in_child) => Some(Fit::Usual),
        // Runtimes before CUDA 10.1, whose unknown error was 30, gave that one after a fork.
        _ if is_unknown && says("(30)") => Some(Fit::Sometimes),
        _ => kind::FORK_WARNED.matches(symptom).then_some(Fit::Rare),
    }
}
