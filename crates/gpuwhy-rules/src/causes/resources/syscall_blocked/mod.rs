mod live;

use gpuwhy_model::{Change, Errno, Level, Process};

use super::refused::SIDE_EFFECTS;
use crate::engine::prelude::*;
use crate::support::place;

pub const CAUSE: Cause = Cause::new(CauseId::SyscallBlocked, rule)
    .beats(SIDE_EFFECTS)
    .checked_by(|case, hypotheses| hypotheses.survey(look(case, Who::Shell, "clone3")));

/// Calls that only tune where and when a program runs.
const PLACEMENT: [&str; 5] = ["get_mempolicy", "set_mempolicy", "mbind", "move_pages", "sched_setscheduler"];
const WITHOUT_CMA: [(&str, &str); 3] =
    [("OMPI_MCA_btl_vader_single_copy_mechanism", "none"), ("OMPI_MCA_smsc", "^cma"), ("UCX_TLS", "^cma")];
const PTRACE: &str = "start the container with --cap-add SYS_PTRACE; on a host, kernel.yama.ptrace_scope decides";

pub struct Blocked<'a> {
    call: &'a str,
    by: By<'a>,
    /// The call being made.
    seen: Option<Statement>,
}

pub enum By<'a> {
    /// Its answer, or `None` if it kills; and who installed it, if that was within the command.
    Filter(Option<Errno>, Option<&'a Text>),
    Capability(&'static str, &'a Process),
    Yama(u32),
    Unknown,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if case.is_live() {
        live::from_trace(case, hypotheses);
    }
    let is_filtered = |process: &&Process| process.context.as_ref().is_some_and(|context| context.filters > 0);
    if let Some(process) = case.culprit().filter(is_filtered).filter(|_| case.level() == Level::Plain)
        && process.end == Some(gpuwhy_model::End::Signal(gpuwhy_model::signal::SYS))
    {
        let seen =
            Statement::new(format!("{} had a filter, and was ended by SIGSYS", process.name()), "/proc/PID/status");
        let fault = Blocked { call: "a system call", by: By::Filter(None, None), seen: Some(seen) };
        hypotheses.propose(Hypothesis::fatal_to(process).answer(Answer::Confirms), &fault);
    }
    let Some(found) = message(case) else {
        // The denials of a filter that gpuwhy has too are not seen below `deep`, and few programs do without threads.
        if let Some(process) = case.culprit().filter(|process| process.filters.is_empty() && case.level() < Level::Deep)
            && let Some(fault) = look(case, case.who(), "clone3")
        {
            hypotheses.propose(Hypothesis::in_process(process).answer(Answer::Suggests), &fault);
        }
        return;
    };
    let call = match found.symptom.field(field::CALL) {
        None if found.is(kind::THREAD_REFUSED) => "clone3",
        call => call.unwrap_or("a system call"),
    };
    let hypothesis = Hypothesis::from(found)
        .need(if PLACEMENT.contains(&call) { Need::Probed } else { Need::Required })
        .only_as_cause();
    hypotheses.propose(hypothesis.clone(), &Blocked { call, by: By::Unknown, seen: None });
    if found.likelihood == NearlyAlways || call == "clone3" {
        hypotheses.consult(hypothesis, || look(case, case.who(), call).into());
    }
}

fn look<'a>(case: &Case<'a>, who: Who, call: &'a str) -> Option<Blocked<'a>> {
    live::by_this_machine(case, who, call).map(|by| Blocked { call, by, seen: None })
}

impl Fault for Blocked<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let (call, refuses) = (self.call, certainty.pick("refuses", "may refuse"));
        let headline = match self.by {
            By::Capability(name, process) => {
                format!("{call} needs the capability CAP_{name}, which {} lacks", process.name())
            }
            By::Yama(scope) => {
                format!("Yama refuses {call} between this job's processes (kernel.yama.ptrace_scope is {scope})")
            }
            By::Filter(None, _) => format!("a seccomp filter kills the process that calls {call}"),
            By::Filter(..) if call == "clone3" => "a seccomp filter refuses clone3, so that no thread can start".into(),
            By::Filter(..) => format!("a seccomp filter refuses the system call {call}"),
            By::Unknown if call == "clone3" => {
                format!("a seccomp filter {refuses} clone3, so that no thread can start")
            }
            By::Unknown => format!("a seccomp filter or a missing privilege {refuses} this program {call}"),
        };
        let description = Description::new(call, headline).stating(self.seen.clone()).critical_if(call == "clone3");
        let answer = |errno: Option<Errno>| errno.map_or("SIGSYS".into(), |errno| errno.to_string());
        let description = match self.by {
            By::Capability(name, process) => {
                let grant = match place::container(case, process.who()) {
                    Some(_) => {
                        Remedy::new(format!("start the container with --cap-add {name}, and keep it for this user"))
                    }
                    None => Remedy::new(format!("grant that one capability, as with AmbientCapabilities=CAP_{name}"))
                        .needs_root(),
                };
                return description
                    .remedy(grant)
                    .avoid("--privileged, or running it as root, gives far more than that");
            }
            By::Filter(errno, Some(by)) => {
                let instead = if call == "clone3" { ", or answer it with ENOSYS so that glibc uses clone" } else { "" };
                description
                    .because(format!("the filter that {by} installed answers it with {}", answer(errno)), "seccomp")
                    .remedy(Remedy::new(format!("make {} allow {call}{instead}", by.name())))
            }
            By::Filter(errno, None) => {
                let origin = match place::container(case, Who::Shell) {
                    Some(kind) => format!("the container's ({kind}) or a launcher's"),
                    None => "a launcher's, or systemd's SystemCallFilter=".into(),
                };
                description.because(format!("the filter, which is {origin}, answers with {}", answer(errno)), "seccomp")
            }
            By::Yama(scope) => description.because(format!("the scope is {scope}"), live::SCOPE),
            By::Unknown => description,
        };
        let description = remedies(case, call, description);
        match self.by {
            By::Filter(..) if self.seen.is_none() => {
                description.verify_command(format!("gpuwhy run --observe deep -- {}", case.command()))
            }
            _ => description,
        }
    }
}

fn remedies(case: &Case, call: &str, description: Description) -> Description {
    let description = match call {
        "clone3" => description
            .remedy(Remedy::new("use an image with glibc 2.33 or older, such as Ubuntu 20.04"))
            .remedy(
                Remedy::new("upgrade the container runtime: Docker 20.10.10 and later let glibc fall back to clone")
                    .needs_root(),
            )
            .avoid("raising ulimit -u does not help: that limit gives EAGAIN, not EPERM"),
        "process_vm_readv" | "process_vm_writev" => description
            .remedy(case.remedy_by(
                case.who(),
                "make Open MPI and UCX do without it",
                WITHOUT_CMA.map(|(name, value)| Change::set(name, value)),
            ))
            .remedy(Remedy::new(PTRACE)),
        "ptrace" | "pidfd_getfd" => description.remedy(Remedy::new(PTRACE)),
        _ if PLACEMENT.contains(&call) => {
            description.remedy(Remedy::new("start the container with --cap-add SYS_NICE"))
        }
        _ => description.remedy(
            Remedy::new(format!("allow {call} in the seccomp profile, or grant the one capability that it needs"))
                .needs_root(),
        ),
    };
    description
        .avoid("--privileged gives the container the whole host")
        .verify_command("grep -E 'Seccomp|CapEff' /proc/self/status; sysctl kernel.yama.ptrace_scope")
}

fn message<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let refusals = case.graded(kind::CALL_REFUSED, |symptom| {
        let is_placement = symptom.field(field::CALL).is_some_and(|call| PLACEMENT.contains(&call));
        Some(Usual.raised_if(symptom.field(field::UNSURE).is_none() && !is_placement))
    });
    // pip needs a single thread, so no limit is why it gets none.
    let likelihood = Sometimes.raised_if(case.has(kind::PIP_PROGRESS_BAR));
    let threadless =
        case.graded(kind::THREAD_REFUSED, |symptom| symptom.field(field::ERRNO).is_none().then_some(likelihood));
    case.best([refusals, threadless, case.matches(&[(kind::SECCOMP_KILLED, NearlyAlways)])].concat())
}
