use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Trial, TrialOf, Who};
use gpuwhy_model::{Confidence, Denial, Errno, FailedCall, Level, Line, Process, SUSPECT_CALLS, Statement, Text};

use super::super::limits::{CAP_SYS_ADMIN, is_capable};
use super::super::refused::{add_best, blame, last_words, strerror};
use super::{PLACEMENT, remedies};
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::place;
use crate::support::state::State;
use crate::support::tie::{Strength, Tie, failure_reached_the_top, superseded};

const CAP_SYS_PTRACE: u32 = 19;
const CROSS_MEMORY: [&str; 4] = ["process_vm_readv", "process_vm_writev", "pidfd_getfd", "ptrace"];
/// With those of `PLACEMENT` and `CROSS_MEMORY`, the calls that libraries try and then do without.
const OPTIONAL: &str = "rseq membarrier sched_setaffinity sched_getaffinity setpriority personality io_uring_setup statx \
                        faccessat2 close_range getrandom set_robust_list madvise prctl pidfd_open perf_event_open mlockall \
                        socket connect ioctl prlimit64 sysinfo getcpu keyctl";
const CAPABILITIES: [(&[&str], &str, u32); 6] = [
    (&["sched_setscheduler", "setpriority"], "SYS_NICE", 23),
    (&["mount", "unshare", "setns"], "SYS_ADMIN", CAP_SYS_ADMIN),
    (&["chroot"], "SYS_CHROOT", 18),
    (&["perf_event_open"], "PERFMON", 38),
    (&["userfaultfd"], "SYS_PTRACE", CAP_SYS_PTRACE),
    (&["socket"], "NET_RAW", 13),
];

pub fn from_trace<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Option<Clue>) -> bool {
    let found = case.processes().iter().flat_map(|process| {
        let denied = process.denials.iter().rev().filter_map(move |denial| denied(case, process, denial, clue));
        denied.chain(process.failed_calls.iter().rev().filter_map(move |call| refused(case, process, call, clue)))
    });
    add_best(leads, found)
}

fn denied<'a>(case: &Case<'a>, process: &Process, denial: &Denial, clue: Option<Clue>) -> Option<(Tie, Lead<'a>)> {
    let Denial { step, call, errno, by } = denial;
    let tie = match errno {
        // That is how a filter tells the C library to use clone.
        Some(Errno::ENOSYS) if call == "clone3" => return None,
        Some(errno) => weigh(case, process, *step, call, *errno, clue),
        None => {
            let ended_it = failure_reached_the_top(case, process) && !superseded(case, process);
            Tie { strength: if ended_it { Strength::Firm } else { Strength::Loose }, said: None }
        }
    };
    let seen = Statement::new(format!("{} called {call}", process.name()), "trace");
    Some((tie, filtered(case, Confidence::Observed, call, *errno, by.as_ref(), Some(seen))))
}

/// A call that failed for want of a capability or, as only the level `deep` shows, under a filter that gpuwhy has too.
fn refused<'a>(case: &Case<'a>, process: &Process, failed: &FailedCall, clue: Option<Clue>) -> Option<(Tie, Lead<'a>)> {
    let FailedCall { step, call, errno, .. } = failed;
    if ![Errno::EPERM, Errno::EACCES].contains(errno) || process.denials.iter().any(|denial| denial.call == *call) {
        return None;
    }
    let seen = Statement::new(format!("{} called {call}, which failed with {errno}", process.name()), "trace");
    let lead = match CAPABILITIES.iter().find(|(calls, ..)| calls.contains(&&**call)) {
        Some((_, name, number)) if process.context.is_some() && !is_capable(case, process.who(), *number) => {
            let headline = format!("{call} needs the capability CAP_{name}, which {} lacks", process.name());
            let lead = Lead::new(Confidence::Observed, call, headline).stating([seen]);
            match place::container(case, process.who()) {
                Some(_) => lead.advise(format!("start the container with --cap-add {name}, and keep it for this user")),
                None => lead.ask_admin(format!("grant that one capability, as with AmbientCapabilities=CAP_{name}")),
            }
            .avoid("--privileged, or running it as root, gives far more than that")
        }
        _ => by_this_machine(case, process.who(), call)?.stating([seen]),
    };
    // Wrappers such as nice complain, and start the program all the same.
    let went_on = process.libraries.iter().any(|library| library.step >= *step) && call != "clone3";
    let tie = weigh(case, process, *step, call, *errno, clue);
    Some((if went_on { tie.at_most(Strength::None) } else { tie }, lead))
}

fn weigh(case: &Case, process: &Process, step: u64, call: &str, errno: Errno, clue: Option<Clue>) -> Tie {
    let words = [call.to_owned(), strerror(errno).to_owned()];
    let kinds = [kind::CALL_REFUSED, kind::THREAD_REFUSED, kind::FORK_REFUSED];
    let tie = blame(case, process, Some(step), &words, &kinds[..if call.starts_with("clone") { 3 } else { 1 }]);
    let is_optional = errno == Errno::ENOSYS
        || PLACEMENT.into_iter().chain(CROSS_MEMORY).chain(OPTIONAL.split(' ')).any(|optional| optional == call);
    let tells_of_it = |line: &Line| words.iter().any(|word| line.text.contains(word));
    let same_error_later =
        process.failed_calls.iter().any(|later| later.errno == errno && later.step >= step && later.path.is_some());
    let is_fatal = (last_words(case).any(tells_of_it) && !same_error_later)
        || clue.is_some_and(|clue| clue.fit == Fit::Settles && clue.symptom.field(field::CALL) == Some(call));
    if is_optional && !is_fatal { tie.at_most(Strength::Loose) } else { tie }
}

fn filtered<'a>(
    case: &Case<'a>,
    confidence: Confidence,
    call: &str,
    errno: Option<Errno>,
    by: Option<&Text>,
    seen: Option<Statement>,
) -> Lead<'a> {
    let headline = match errno {
        None => format!("a seccomp filter kills the process that calls {call}"),
        Some(_) if call == "clone3" => "a seccomp filter refuses clone3, so that no thread can start".into(),
        Some(_) => format!("a seccomp filter refuses the system call {call}"),
    };
    let answer = errno.map_or("SIGSYS".into(), |errno| errno.to_string());
    let lead = Lead::new(confidence, call, headline).stating(seen);
    let Some(by) = by else {
        let origin = match place::container(case, Who::Shell) {
            Some(kind) => format!("the container's ({kind}) or a launcher's"),
            None => "a launcher's, or systemd's SystemCallFilter=".into(),
        };
        return remedies(
            case,
            call,
            lead.because(format!("the filter, which is {origin}, answers with {answer}"), "seccomp"),
        );
    };
    let instead = if call == "clone3" { ", or answer it with ENOSYS so that glibc uses clone" } else { "" };
    let lead = lead
        .because(format!("the filter that {by} installed answers it with {answer}"), "seccomp")
        .advise(format!("make {} allow {call}{instead}", by.name()));
    remedies(case, call, lead)
}

/// What refuses `call` here, whether or not it was seen being made.
fn by_this_machine<'a>(case: &Case<'a>, who: Who, call: &str) -> Option<Lead<'a>> {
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
        Some((errno, by)) => Some(filtered(case, Confidence::Likely, call, errno, by, None)),
        None => yama(case, who, call),
    }
}

fn yama<'a>(case: &Case<'a>, who: Who, call: &str) -> Option<Lead<'a>> {
    const SCOPE: &str = "/proc/sys/kernel/yama/ptrace_scope";
    let scope: u32 = CROSS_MEMORY.contains(&call).then(|| case.text(who, SCOPE))??.parse().ok()?;
    if scope == 0 || (scope < 3 && is_capable(case, who, CAP_SYS_PTRACE)) {
        return None;
    }
    let headline = format!("Yama refuses {call} between this job's processes (kernel.yama.ptrace_scope is {scope})");
    let lead = Lead::new(Confidence::Likely, call, headline).because(format!("the scope is {scope}"), SCOPE);
    Some(remedies(case, call, lead))
}

/// For a message that names a call, or tells of a thread that did not start.
pub fn state<'a>(case: &Case<'a>, call: &str) -> State<'a> {
    by_this_machine(case, case.who(), call).map_or(State::Unknown, State::wrong)
}

/// The denials of a filter that gpuwhy has too are not seen below `deep`, and few programs do without threads.
pub fn threadless<'a>(case: &Case<'a>) -> Option<Lead<'a>> {
    let is_unseen = case.level() < Level::Deep && case.culprit()?.filters.is_empty();
    let lead = is_unseen.then(|| by_this_machine(case, case.who(), "clone3"))??;
    let tie = blame(case, case.culprit()?, None, &[], &[]).at_most(Strength::Loose);
    Some(tie.apply(lead.settle(format!("gpuwhy run --observe deep -- {}", case.command()))))
}

pub fn hazard<'a>(case: &Case<'a>) -> State<'a> {
    by_this_machine(case, Who::Shell, "clone3").map_or(State::Unknown, |lead| State::wrong(lead.critical()))
}
