use gpuwhy_model::{LARGE_MAPPING, Process, Resource, Shortage, size};

use super::super::limits::{Bound, memory};
use super::super::refused::{could_not, refusal, shortages};
use super::{TooFew, USUAL_STACK};
use crate::engine::prelude::*;

/// glibc's malloc asks for these for each thread's arena, and does without.
const ARENAS: [u64; 2] = [64 << 20, 128 << 20];

pub fn from_trace<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let refused =
        shortages(case, Resource::Addresses).filter_map(|(process, shortage)| refused(case, process, shortage));
    for (hypothesis, fault) in refused.chain(case.processes().iter().filter_map(|process| at_its_limit(case, process)))
    {
        hypotheses.propose(hypothesis, &fault);
    }
}

fn refused<'a>(case: &Case<'a>, process: &'a Process, shortage: &Shortage) -> Option<(Hypothesis<'a>, TooFew)> {
    let exceeds = |(name, used): (&'static str, u64)| {
        let bound = Bound::among(&shortage.limits, name)?;
        shortage.asked.is_none_or(|asked| asked.saturating_add(used + 4096) > bound.soft).then_some((bound, used))
    };
    let (bound, used) =
        [("as", shortage.used.addresses), ("data", shortage.used.data)].into_iter().find_map(exceeds)?;
    if shortage.reserves && shortage.path.is_none() && shortage.asked.is_some_and(|asked| ARENAS.contains(&asked)) {
        return None;
    }
    let what = match (shortage.asked, &shortage.path) {
        (None, path) => format!("start {}", path.as_ref().map_or("a program".into(), ToString::to_string)),
        (Some(asked), Some(path)) => format!("map {} of {path} on top of {}", size(asked), size(used)),
        (Some(asked), None) => format!("map {} on top of {}", size(asked), size(used)),
    };
    let (mut hypothesis, mut evidence) = (refusal(process, shortage), vec![could_not(process, shortage, &what)]);
    let is_absurd =
        |other: &&Shortage| !other.reserves && other.asked.zip(memory(case)).is_some_and(|(asked, all)| asked > all);
    if let Some(asked) = process.shortages.iter().find(is_absurd).and_then(|absurd| absurd.asked) {
        let says =
            format!("{} is more than this machine has, so it would be refused without the limit too", size(asked));
        evidence.push(Statement::new(says, "/proc/meminfo"));
        hypothesis = hypothesis.answer(Answer::Suggests);
    }
    let is_stack = |stack: &Bound| shortage.asked.is_some_and(|asked| asked.abs_diff(stack.soft) <= 1 << 16);
    let stack = Bound::among(&shortage.limits, "stack").filter(is_stack).filter(|stack| stack.soft > USUAL_STACK);
    Some((hypothesis, TooFew { evidence, stack, ..TooFew::new(process.who(), bound, process.name()) }))
}

/// Small allocations are not watched, but one fails only in a process that has come close to its limit.
fn at_its_limit<'a>(case: &Case<'a>, process: &'a Process) -> Option<(Hypothesis<'a>, TooFew)> {
    let used = process.context.as_ref().filter(|_| process.failed())?.used;
    // The kernel keeps no peak of data. That of addresses gives it, unless a passing reservation has raised that too.
    let derived = used.data + used.peak_addresses.saturating_sub(used.addresses);
    let is_plausible = Bound::of(case, process.who(), "data").is_some_and(|bound| derived <= bound.soft + (1 << 20));
    let data = if is_plausible { derived } else { used.data };
    let peaks = [("as", used.peak_addresses), ("data", data.max(process.peak_data.unwrap_or(0)))];
    let (bound, peak) = peaks.into_iter().find_map(|(name, peak)| {
        // A thread's stack counts as data only once mprotect, which is not watched either, makes it writable.
        let unseen = if name == "data" { USUAL_STACK + LARGE_MAPPING } else { LARGE_MAPPING };
        Some((Bound::of(case, process.who(), name).filter(|bound| peak + unseen > bound.soft)?, peak))
    })?;
    let need = if peak + (1 << 20) > bound.soft { Need::Required } else { Need::Probed };
    let evidence =
        vec![Statement::new(format!("{} had come to use {} of it", process.name(), size(peak)), "/proc/PID/status")];
    let fault = TooFew { evidence, ..TooFew::new(process.who(), bound, process.name()) };
    Some((Hypothesis::in_process(process).need(need).only_as_cause(), fault))
}
