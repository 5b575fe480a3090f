//! What the trace shows of a process and its caches.

use gpuwhy_model::{Action, FailedCall, Level, Process};

use super::caches::RUNTIMES;
use super::place::{Place, is_loaded};
use super::survey::pocl;
use crate::engine::prelude::*;

/// How a runtime's failure shows when it keeps the reason to itself.
pub const RUNTIME_FAILED: [Kind; 4] =
    [kind::JIT_STEP_FAILED, kind::NO_OPENCL_DEVICE, kind::OPENCL_CALL_FAILED, kind::KERNEL_LOAD_FAILED];

/// PoCL's cache, if the process failed in PoCL or over one of its calls.
pub fn failed_in_pocl(case: &Case, process: &Process) -> Option<Place> {
    let (who, cache) = (process.who(), RUNTIMES.into_iter().find(|cache| cache.runtime == "PoCL")?);
    let aborted = process.ended_by.as_ref().is_some_and(|file| file.name().starts_with("libpocl"))
        || case.symptoms(kind::ASSERTION_FAILED).any(|assertion| assertion.line.text.contains("pocl"));
    let told = aborted || RUNTIME_FAILED.iter().any(|kind| case.has(*kind));
    let used_it = || is_loaded(case, who, &cache) || (case.level() == Level::Plain && pocl(case, who).is_some());
    (told && used_it()).then(|| Place::of(case, who, cache))?
}

/// Whether it opened nothing after that call, and tried only more of what `is_alike` accepts.
pub fn was_last_act(process: &Process, call: &FailedCall, is_alike: impl Fn(&FailedCall) -> bool) -> bool {
    let mut later = process.failed_calls.iter().rev().take_while(|other| !std::ptr::eq(*other, call));
    process.steps == call.step && later.all(|other| other.action == Action::Other || is_alike(other))
}

pub fn seen(process: &Process, call: &FailedCall, could_not: &str) -> Statement {
    Statement::new(format!("{} could not {could_not} ({}: {})", process.name(), call.call, call.errno), "trace")
}

pub fn uid(case: &Case, who: Who) -> u32 {
    case.evidence.context(who).map_or(0, |context| context.uid)
}
