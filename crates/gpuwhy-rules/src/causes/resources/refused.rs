//! The calls that the kernel refused for lack of a resource, and the words that programs report them with.

use gpuwhy_model::{Errno, Process, Resource, Shortage};

use crate::engine::prelude::*;

/// A runtime that gets no memory, descriptor or thread is then taken for missing or broken.
pub const SIDE_EFFECTS: &[CauseId] = &[
    CauseId::LibraryMissing,
    CauseId::IcdMissing,
    CauseId::IcdBroken,
    CauseId::JitToolMissing,
    CauseId::CacheUnwritable,
    CauseId::GpuMemoryExhausted,
];

/// Each process's shortages of a resource, the latest first.
pub fn shortages<'a>(
    case: &Case<'a>,
    resource: Resource,
) -> impl Iterator<Item = (&'a Process, &'a Shortage)> + use<'a> {
    let all = case.processes().iter().flat_map(|process| process.shortages.iter().rev().map(move |one| (process, one)));
    all.filter(move |(_, shortage)| shortage.resource == resource)
}

/// A program that may not raise a limit mostly makes do with the one that it has.
pub fn refusal<'a>(process: &'a Process, shortage: &Shortage) -> Hypothesis<'a> {
    let library = shortage.path.iter().map(Text::name).filter(|name| name.contains(".so"));
    let need = if is_raising(shortage) || shortage.call == "mlockall" { Need::Optional } else { Need::Required };
    Hypothesis::at_step(process, shortage.step)
        .named_by([strerror(shortage.errno), &shortage.call])
        .named_by(library)
        .need(need)
        .only_as_cause()
}

pub fn is_raising(shortage: &Shortage) -> bool {
    shortage.call.contains("rlimit")
}

/// As glibc words it.
pub fn strerror(errno: Errno) -> &'static str {
    match errno {
        Errno::ENOMEM => "Cannot allocate memory",
        Errno::EAGAIN => "Resource temporarily unavailable",
        Errno::ENOSYS => "Function not implemented",
        _ => errno.description(),
    }
}

/// `stream could not lock 2 MiB (mlock: ENOMEM)`
pub fn could_not(process: &Process, shortage: &Shortage, what: &str) -> Statement {
    let what = if is_raising(shortage) { "raise the limit" } else { what };
    Statement::new(format!("{} could not {what} ({}: {})", process.name(), shortage.call, shortage.errno), "trace")
}
