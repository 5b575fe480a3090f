use gpuwhy_model::{Process, Resource, Shortage, Task};

use super::limits::{Bound, LOW_LIMIT, is_seen};
use super::logged::{AVOID, limit};
use super::refused::{SIDE_EFFECTS, could_not, is_raising, refusal, shortages};
use crate::engine::prelude::*;
use crate::support::waiting::tasks;

pub const CAUSE: Cause = Cause::new(CauseId::FdLimit, rule)
    .beats(SIDE_EFFECTS)
    .leads_to(&[kind::TOO_MANY_FILES, kind::SHARED_TENSOR_FAILED])
    .checked_by(check)
    .inspected_by(inspect);

/// The soft limit of most systems.
const USUAL: u64 = 1024;

struct FdLimit<'a> {
    /// The limit and whose it is, where that was read.
    bound: Option<(Who, Bound)>,
    sign: Sign<'a>,
}

enum Sign<'a> {
    Message(&'a Symptom),
    Refused(&'a Process, &'a Shortage),
    /// It had so many open. Calls such as socket, accept, dup and a driver's ioctl are not watched.
    Full(&'a Process, u64),
    NearlyFull(&'a Task, u64),
    Low,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for (process, shortage) in shortages(case, Resource::Descriptors) {
        let Some(bound) = Bound::among(&shortage.limits, "nofile") else { continue };
        let fault = FdLimit { bound: Some((process.who(), bound)), sign: Sign::Refused(process, shortage) };
        hypotheses.propose(refusal(process, shortage), &fault);
    }
    for process in case.processes().iter().filter(|process| process.shortages.is_empty()) {
        let open = process.context.as_ref().and_then(|context| context.used.descriptors);
        if let Some((open, bound)) =
            open.zip(Bound::of(case, process.who(), "nofile")).filter(|(open, it)| *open >= it.soft)
        {
            let fault = FdLimit { bound: Some((process.who(), bound)), sign: Sign::Full(process, open) };
            hypotheses.propose(Hypothesis::in_process(process).only_as_cause(), &fault);
        } else if let Some((step, bound)) = process.filled_descriptors.zip(Bound::of(case, process.who(), "nofile")) {
            let fault = FdLimit { bound: Some((process.who(), bound)), sign: Sign::Full(process, bound.soft) };
            hypotheses.propose(Hypothesis::at_step(process, step).only_as_cause(), &fault);
        }
    }
    let Some(found) = case.best_match(&[(kind::TOO_MANY_FILES, NearlyAlways), (kind::SHARED_TENSOR_FAILED, Usual)])
    else {
        return;
    };
    hypotheses.propose(found, &FdLimit { bound: None, sign: Sign::Message(found.symptom) });
    if found.likelihood == NearlyAlways && limit(case, "nofile").is_none() {
        hypotheses.consult(Hypothesis::from(found).only_as_cause(), || look(case, found.symptom));
    }
}

fn look<'a>(case: &Case<'a>, message: &'a Symptom) -> Machine<FdLimit<'a>> {
    let (Some(process), Some(bound)) = (case.culprit(), Bound::of(case, case.who(), "nofile")) else {
        return Machine::Silent;
    };
    // A sample may be older than the peak.
    let is_alone = case
        .evidence
        .run
        .as_ref()
        .is_some_and(|run| run.started_processes == 1 && run.level > gpuwhy_model::Level::Plain);
    match process.context.as_ref().map(|context| context.used.descriptor_slots) {
        Some(_) if !is_seen(case) => Machine::Silent,
        Some(slots @ 1..) if slots < bound.soft && bound.soft > USUAL && is_alone => Machine::Refutes(format!(
            "{} never had more than {slots} of its {} descriptors open",
            process.name(),
            bound.soft
        )),
        _ => Machine::Confirms(FdLimit { bound: Some((case.who(), bound)), sign: Sign::Message(message) }),
    }
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if let Some(bound) = Bound::of(case, Who::Shell, "nofile").filter(|bound| bound.soft < USUAL) {
        hypotheses.warn(LOW_LIMIT, &FdLimit { bound: Some((Who::Shell, bound)), sign: Sign::Low });
    }
}

fn inspect<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for task in tasks(case) {
        if let Some(most) = task.most_descriptors.filter(|most| task.descriptors * 10 >= most.saturating_mul(9)) {
            hypotheses.warn(Answer::Observed, &FdLimit { bound: None, sign: Sign::NearlyFull(task, most) });
        }
    }
}

impl Fault for FdLimit<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let shown = limit(case, "nofile");
        let most = self.bound.map(|(_, bound)| bound.soft).or(shown.and_then(|limit| limit.value));
        let files = most.map_or("open files".into(), |most| format!("{most} open files"));
        let reached = |name: &str| {
            format!(
                "{name} {} its limit {} {files}",
                certainty.pick("reached", "may have reached"),
                if most.is_some() { "of" } else { "on" }
            )
        };
        let start = |headline| Description::new("RLIMIT_NOFILE", headline);
        let mut leak = "if the count in /proc/PID/fd keeps growing, make the program close what it opens";
        let description = match self.sign {
            Sign::Message(message) => {
                if ["ancdata", "torch", "workers"].iter().any(|word| message.line.text.contains(word)) {
                    leak = "clone the tensors that you keep from loader workers: each shared one holds a descriptor";
                }
                start(reached("a process")).citing(shown.map(|limit| limit.symptom))
            }
            Sign::Refused(process, shortage) => {
                let what = shortage.path.as_ref().map_or("get a descriptor".into(), |path| format!("open {path}"));
                let wants = format!("{} wants more than the {files} that it is allowed", process.name());
                start(if is_raising(shortage) { wants } else { reached(&process.name()) })
                    .stating([could_not(process, shortage, &what)])
            }
            Sign::Full(process, open) => start(reached(&process.name())).because(
                format!("{} had {open} descriptors open shortly before it ended", process.name()),
                "/proc/PID/fd",
            ),
            Sign::NearlyFull(task, most) => {
                return start(format!("{} has {} of its {most} descriptors open", task.label(), task.descriptors))
                    .remedy(Remedy::new(leak));
            }
            Sign::Low => start(format!("a process may have only {files}; MPI and data loaders need more")),
        };
        let description = match self.bound {
            Some((who, bound)) => bound.raise(case, who, description).critical_if(bound.soft <= 64),
            None => description
                .remedy(
                    Remedy::new("raise the soft limit to the hard one, inside the job")
                        .command("ulimit -n \"$(ulimit -Hn)\""),
                )
                .remedy(
                    Remedy::new(
                        "raise the hard limit: LimitNOFILE= for a service or slurmd, --ulimit nofile= for a container",
                    )
                    .needs_root(),
                )
                .avoid(AVOID),
        };
        description
            .remedy((!matches!(self.sign, Sign::Low)).then(|| Remedy::new(leak)))
            .verify_command("ulimit -Sn; ulimit -Hn")
    }
}
