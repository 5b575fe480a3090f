use gpuwhy_model::facts::{Trial, TrialOf};
use gpuwhy_model::{Denial, Errno, FailedCall, Process, SUSPECT_CALLS};

use super::super::limits::{CAP_SYS_ADMIN, is_capable};
use super::super::refused::strerror;
use super::{Blocked, By, PLACEMENT};
use crate::engine::prelude::*;

pub const SCOPE: &str = "/proc/sys/kernel/yama/ptrace_scope";
const CAP_SYS_PTRACE: u32 = 19;
const CROSS_MEMORY: [&str; 4] = ["process_vm_readv", "process_vm_writev", "pidfd_getfd", "ptrace"];
/// With those of `PLACEMENT` and `CROSS_MEMORY`, the calls that libraries try and then do without.
const OPTIONAL: &str = "rseq membarrier sched_setaffinity sched_getaffinity setpriority personality io_uring_setup \
                        statx faccessat2 close_range getrandom set_robust_list madvise prctl pidfd_open \
                        perf_event_open mlockall socket connect ioctl prlimit64 sysinfo getcpu keyctl";
const CAPABILITIES: [(&[&str], &str, u32); 6] = [
    (&["sched_setscheduler", "setpriority"], "SYS_NICE", 23),
    (&["mount", "unshare", "setns"], "SYS_ADMIN", CAP_SYS_ADMIN),
    (&["chroot"], "SYS_CHROOT", 18),
    (&["perf_event_open"], "PERFMON", 38),
    (&["userfaultfd"], "SYS_PTRACE", CAP_SYS_PTRACE),
    (&["socket"], "NET_RAW", 13),
];

pub fn from_trace<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for process in case.processes() {
        for Denial { step, call, errno, by } in process.denials.iter().rev() {
            let hypothesis = match errno {
                // That is how a filter tells the C library to use clone.
                Some(Errno::ENOSYS) if call == "clone3" => continue,
                Some(errno) => refusal(process, *step, call, *errno),
                None => Hypothesis::fatal_to(process),
            };
            let seen = Statement::new(format!("{} called {call}", process.name()), "trace");
            hypotheses.propose(hypothesis, &Blocked { call, by: By::Filter(*errno, by.as_ref()), seen: Some(seen) });
        }
        for (hypothesis, fault) in process.failed_calls.iter().rev().filter_map(|call| refused(case, process, call)) {
            hypotheses.propose(hypothesis, &fault);
        }
    }
}

/// A call that lacked a capability or, as only the level `deep` shows, failed under a filter that gpuwhy has too.
fn refused<'a>(case: &Case<'a>, process: &'a Process, failed: &'a FailedCall) -> Option<(Hypothesis<'a>, Blocked<'a>)> {
    let FailedCall { step, call, errno, .. } = failed;
    // Wrappers such as nice complain, and start the program all the same.
    let went_on = process.libraries.iter().any(|library| library.step >= *step) && call != "clone3";
    if ![Errno::EPERM, Errno::EACCES].contains(errno)
        || went_on
        || process.denials.iter().any(|denial| denial.call == *call)
    {
        return None;
    }
    let (by, answer) = match CAPABILITIES.iter().find(|(calls, ..)| calls.contains(&&**call)) {
        Some((_, name, number)) if process.context.is_some() && !is_capable(case, process.who(), *number) => {
            (By::Capability(name, process), Answer::Observed)
        }
        _ => (by_this_machine(case, process.who(), call)?, Answer::Confirms),
    };
    let seen = Statement::new(format!("{} called {call}, which failed with {errno}", process.name()), "trace");
    Some((refusal(process, *step, call, *errno).answer(answer), Blocked { call, by, seen: Some(seen) }))
}

fn refusal<'a>(process: &'a Process, step: u64, call: &str, errno: Errno) -> Hypothesis<'a> {
    let kinds = [kind::CALL_REFUSED, kind::THREAD_REFUSED, kind::FORK_REFUSED];
    let is_optional = errno == Errno::ENOSYS
        || PLACEMENT.into_iter().chain(CROSS_MEMORY).chain(OPTIONAL.split(' ')).any(|optional| optional == call);
    // The error's text is then as likely to be about that file.
    let same_error_later =
        process.failed_calls.iter().any(|later| later.errno == errno && later.step >= step && later.path.is_some());
    Hypothesis::at_step(process, step)
        .named_by([call])
        .named_by((!same_error_later).then(|| strerror(errno)))
        .leading_to(&kinds[..if call.starts_with("clone") { 3 } else { 1 }])
        .need(if is_optional { Need::Optional } else { Need::Required })
        .only_as_cause()
}

/// What refuses `call` here, whether or not it was seen being made.
pub fn by_this_machine<'a>(case: &Case<'a>, who: Who, call: &str) -> Option<By<'a>> {
    let installed = case.evidence.process(who).into_iter().flat_map(|process| &process.filters).find_map(|filter| {
        let (_, errno) =
            filter.refuses.iter().find(|(refused, errno)| refused == call && *errno != Some(Errno::ENOSYS))?;
        Some((*errno, Some(&filter.by)))
    });
    let inherited = || {
        let is_filtered = case.evidence.context(Who::Shell)?.filters > 0 && SUSPECT_CALLS.contains(&call);
        match is_filtered.then(|| case.ask(TrialOf { call: call.into() }))?? {
            Trial::Allowed => None,
            Trial::Refused(errno) => Some((Some(*errno), None)),
            Trial::Killed => Some((None, None)),
        }
    };
    match installed.or_else(inherited) {
        Some((errno, by)) => Some(By::Filter(errno, by)),
        None => yama(case, who, call),
    }
}

fn yama<'a>(case: &Case<'a>, who: Who, call: &str) -> Option<By<'a>> {
    let scope: u32 = CROSS_MEMORY.contains(&call).then(|| case.text(who, SCOPE))??.parse().ok()?;
    if scope == 0 || (scope < 3 && is_capable(case, who, CAP_SYS_PTRACE)) {
        return None;
    }
    Some(By::Yama(scope))
}
