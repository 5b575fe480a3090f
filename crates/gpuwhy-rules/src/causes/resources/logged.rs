//! What a log shows of limits and failed calls.

use crate::engine::prelude::*;

pub const AVOID: &str = "editing limits.conf may change nothing: jobs, services and containers set their own limits";

/// A job on a many-core node can reach a limit of this many processes and threads.
pub const FEW_PROCESSES: u64 = 16_384;

/// A soft limit, as `ulimit`, `/proc` or a library printed it.
#[derive(Clone, Copy)]
pub struct Limit<'a> {
    pub symptom: &'a Symptom,
    /// In bytes, files or processes; `None` is unlimited.
    pub value: Option<u64>,
}

impl Limit<'_> {
    pub fn is_at_most(self, bound: u64) -> bool {
        self.value.is_some_and(|value| value <= bound)
    }
}

/// The lowest one shown, since people paste both the login node's limit and the job's.
pub fn limit<'a>(case: &Case<'a>, name: &str) -> Option<Limit<'a>> {
    let value = |symptom: &Symptom| symptom.number(field::VALUE)?.checked_mul(symptom.number(field::UNIT)?);
    case.symptoms(kind::LIMIT_SHOWN)
        .filter(|symptom| symptom.field(field::LIMIT) == Some(name))
        .map(|symptom| Limit { symptom, value: value(symptom) })
        .min_by_key(|limit| limit.value.unwrap_or(u64::MAX))
}

/// The frame of a Python traceback in which `call` failed with one of `errnos`, and the error.
pub fn python_failure<'a>(case: &Case<'a>, call: &str, errnos: &[u64]) -> Option<(&'a Symptom, &'a Symptom)> {
    let mut frames = case.symptoms(kind::PYTHON_CALL).filter(|frame| frame.field(field::CALL) == Some(call));
    frames.find_map(|frame| {
        let ends_it = |error: &&Symptom| {
            error.line.source == frame.line.source
                && (frame.line.number..=frame.line.number + 8).contains(&error.line.number)
                && error.number(field::ERRNO).is_some_and(|errno| errnos.contains(&errno))
        };
        Some((frame, case.symptoms(kind::PATHLESS_OS_ERROR).find(ends_it)?))
    })
}

/// No room for a semaphore. It takes a single page, so it is rather inodes or slots that have run out.
pub fn semaphore_error<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    let of_semaphore = |symptom: &&Symptom| {
        ["sem_open", "semaphore", "semlock"].iter().any(|word| symptom.line.text.to_lowercase().contains(word))
    };
    case.symptoms(kind::SHM_FULL)
        .find(of_semaphore)
        .or(python_failure(case, "make a semaphore", &[28]).map(|(_, error)| error))
}
