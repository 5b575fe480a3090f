use gpuwhy_model::facts::Quotas;
use gpuwhy_model::{Cgroup, Change, Controller, Level, Resource, Shared};

use super::super::limits::{Bound, CAP_SYS_ADMIN, CAP_SYS_RESOURCE, LOW_LIMIT, POOLS, is_capable, is_seen};
use super::super::refused::{could_not, refusal, shortages};
use super::Limited;
use crate::engine::prelude::*;
use crate::support::place;

/// With less room than this, one Python process on a many-core node cannot start its thread pools.
const ROOM: u64 = 256;

pub enum Cap<'a> {
    User(Bound, Option<u64>),
    Cgroup(&'a Cgroup, u64),
}

impl Cap<'_> {
    fn room(&self) -> u64 {
        match self {
            Cap::User(bound, tasks) => bound.soft.saturating_sub(tasks.unwrap_or(0)),
            Cap::Cgroup(cgroup, max) => max.saturating_sub(cgroup.current.unwrap_or(0)),
        }
    }
}

/// The one with the least room.
fn tightest<'a>(user: Option<Bound>, shared: &'a Shared) -> Option<Cap<'a>> {
    let cgroups = shared.cgroups.iter().filter(|cgroup| cgroup.controller == Controller::Pids);
    let cgroups = cgroups.filter_map(|cgroup| Some(Cap::Cgroup(cgroup, cgroup.max?)));
    cgroups.chain(user.map(|bound| Cap::User(bound, shared.user_tasks))).min_by_key(Cap::room)
}

fn user_limit(case: &Case, who: Who) -> Option<Bound> {
    let is_root = case.evidence.context(who).is_some_and(|context| context.uid == 0 && !context.in_user_namespace);
    let is_exempt = is_root || is_capable(case, who, CAP_SYS_ADMIN) || is_capable(case, who, CAP_SYS_RESOURCE);
    Bound::of(case, who, "nproc").filter(|_| !is_exempt)
}

pub fn from_trace<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for (process, shortage) in shortages(case, Resource::Tasks) {
        let who = process.who();
        let user =
            if process.context.is_some() { user_limit(case, who) } else { Bound::among(&shortage.limits, "nproc") };
        let seen = could_not(process, shortage, "start a thread or process");
        let fault =
            match process.shared.as_ref().and_then(|shared| tightest(user, shared)).filter(|cap| cap.room() < ROOM) {
                Some(cap) => Limited::By(who, cap, Some(seen)),
                None => Limited::ByAnother(seen),
            };
        hypotheses.propose(refusal(process, shortage), &fault);
    }
}

pub fn describe(case: &Case, who: Who, cap: &Cap, seen: Option<&Statement>) -> Description {
    let verb = if case.evidence.survey.is_some() { "is close to" } else { "reached" };
    let begin = |subject, headline| Description::new(subject, headline).stating(seen.cloned());
    let description = match cap {
        Cap::User(bound, tasks) => {
            let headline = format!("this user {verb} the limit of {} processes and threads", bound.soft);
            let mut description = begin(bound.subject(), headline);
            if let Some(tasks) = tasks {
                description =
                    description.because(format!("the user had {tasks} on this node{}", ours(case, who)), "/proc");
            }
            bound.raise(case, who, description)
        }
        Cap::Cgroup(Cgroup { directory, current, .. }, max) => {
            let file = directory.join("pids.max");
            let headline = format!("the cgroup {directory} {verb} its limit of {max} processes and threads (pids.max)");
            let description = begin(directory.to_string(), headline)
                .because(format!("it had {} of them", current.unwrap_or(0)), directory.join("pids.current"))
                .avoid("raising ulimit -u does not lift a cgroup's limit");
            match place::container(case, who) {
                Some("kubernetes") => description.remedy(Remedy::new("raise the kubelet's podPidsLimit").needs_root()),
                Some("docker" | "podman") => {
                    description.remedy(Remedy::new("start the container with a higher --pids-limit, or -1"))
                }
                _ => description.remedy(Remedy::new("raise TasksMax= of its systemd unit").needs_root()),
            }
            .remedy(
                Remedy::new("raise it for now")
                    .command(format!("echo {} > {}", (max * 4).max(4096), file.quoted()))
                    .needs_root(),
            )
        }
    };
    description.remedy(case.remedy_by(
        who,
        "or start fewer threads in each process",
        POOLS.map(|name| Change::set(name, "1")),
    ))
}

fn ours(case: &Case, who: Who) -> &'static str {
    let uid = |who| case.evidence.context(who).map(|context| context.uid);
    if uid(who) == uid(Who::Shell) { ", up to five of them gpuwhy's" } else { "" }
}

fn crowded<'a>(case: &Case<'a>, who: Who, user: Option<Bound>) -> Option<Limited<'a>> {
    let cap = tightest(user, case.ask(Quotas { who })?).filter(|cap| cap.room() < ROOM)?;
    Some(Limited::By(who, cap, None))
}

/// For a message about a thread or a fork, where no refusal was seen.
pub fn look<'a>(case: &Case<'a>) -> Machine<Limited<'a>> {
    if case.level() >= Level::Calls && is_seen(case) && shortages(case, Resource::Tasks).next().is_none() {
        return Machine::Refutes("no fork or new thread was refused with EAGAIN".into());
    }
    crowded(case, case.who(), user_limit(case, case.who())).into()
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    // It does not bind root, but does bind what root starts as another user.
    let inherited = Bound::of(case, Who::Shell, "nproc").filter(|bound| bound.soft < ROOM);
    crowded(case, Who::Shell, user_limit(case, Who::Shell).or(inherited))
        .inspect(|fault| hypotheses.warn(LOW_LIMIT, fault));
}
