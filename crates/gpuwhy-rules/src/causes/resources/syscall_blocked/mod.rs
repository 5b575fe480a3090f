mod live;

use std::cmp::Reverse;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Change;

use super::logged::unless_survived;
use super::refused::SIDE_EFFECTS;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::state::decide;

pub const CAUSE: Cause = Cause::new("syscall-blocked", include_str!("page.md"), rule)
    .beats(SIDE_EFFECTS)
    .checked_by(|case, leads| live::hazard(case).warn(leads));

/// Calls that only tune where and when a program runs.
const PLACEMENT: [&str; 5] = ["get_mempolicy", "set_mempolicy", "mbind", "move_pages", "sched_setscheduler"];
const WITHOUT_CMA: [(&str, &str); 3] =
    [("OMPI_MCA_btl_vader_single_copy_mechanism", "none"), ("OMPI_MCA_smsc", "^cma"), ("UCX_TLS", "^cma")];
const PTRACE: &str = "start the container with --cap-add SYS_PTRACE; on a host, kernel.yama.ptrace_scope decides";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let clue = best_clue(case);
    if case.is_live() && live::from_trace(case, leads, clue) {
        return;
    }
    let Some(clue) = clue else { return live::threadless(case).into_iter().for_each(|lead| leads.add(lead)) };
    let call = match clue.symptom.field(field::CALL) {
        None if kind::THREAD_REFUSED.matches(clue.symptom) => "clone3",
        call => call.unwrap_or("a system call"),
    };
    if (clue.fit == Fit::Settles || call == "clone3") && decide(case, leads, Some(clue), || live::state(case, call)) {
        return;
    }
    let verb = if clue.fit == Fit::Settles { "refuses" } else { "may refuse" };
    let headline = match call {
        "clone3" => format!("a seccomp filter {verb} clone3, so that no thread can start"),
        _ => format!("a seccomp filter or a missing privilege {verb} this program {call}"),
    };
    leads.add(remedies(case, call, Lead::from_clue(clue, call, headline)));
}

fn remedies<'a>(case: &Case, call: &str, lead: Lead<'a>) -> Lead<'a> {
    let lead = match call {
        "clone3" => lead
            .advise("use an image with glibc 2.33 or older, such as Ubuntu 20.04")
            .ask_admin("upgrade the container runtime: Docker 20.10.10 and later let glibc fall back to clone")
            .avoid("raising ulimit -u does not help: that limit gives EAGAIN, not EPERM"),
        "process_vm_readv" | "process_vm_writev" => lead
            .cure(
                case,
                case.who(),
                "make Open MPI and UCX do without it",
                WITHOUT_CMA.map(|(name, value)| Change::set(name, value)),
            )
            .advise(PTRACE),
        "ptrace" | "pidfd_getfd" => lead.advise(PTRACE),
        _ if PLACEMENT.contains(&call) => lead.advise("start the container with --cap-add SYS_NICE"),
        _ => lead.ask_admin(format!("allow {call} in the seccomp profile, or grant the one capability that it needs")),
    };
    lead.avoid("--privileged gives the container the whole host")
        .settle("grep -E 'Seccomp|CapEff' /proc/self/status; sysctl kernel.yama.ptrace_scope")
}

fn best_clue<'a>(case: &Case<'a>) -> Option<Clue<'a>> {
    let refusals = case.symptoms(kind::CALL_REFUSED).map(|symptom| {
        let clue =
            Clue { symptom, fit: if symptom.field(field::UNSURE).is_some() { Fit::Usual } else { Fit::Settles } };
        match symptom.field(field::CALL) {
            Some("clone3") => clue,
            Some(call) if PLACEMENT.contains(&call) => unless_survived(case, clue.at_most(Fit::Usual), &[]),
            _ => unless_survived(case, clue, &[]),
        }
    });
    // pip needs a single thread, so no limit is why it gets none.
    let threadless = case.symptoms(kind::THREAD_REFUSED).filter(|symptom| symptom.field(field::ERRNO).is_none());
    let fit = if case.has(kind::PIP_PROGRESS_BAR) { Fit::Settles } else { Fit::Sometimes };
    let others =
        threadless.map(|symptom| Clue { symptom, fit }).chain(case.clue(&[(kind::SECCOMP_KILLED, Fit::Settles)]));
    refusals.chain(others).min_by_key(|clue| Reverse(clue.fit))
}
