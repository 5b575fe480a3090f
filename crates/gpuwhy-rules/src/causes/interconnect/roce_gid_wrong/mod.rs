mod live;

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::RoceGidWrong, rule)
    .about(live::TOPICS)
    .checked_by(|case, hypotheses| hypotheses.survey(live::look(case, Who::Shell)));

pub enum WrongGid<'a> {
    Seen(live::Entry<'a>),
    Reported(&'a Symptom),
}

impl Fault for WrongGid<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            WrongGid::Seen(entry) => live::describe(case, entry),
            WrongGid::Reported(message) => as_reported(case, message, certainty.pick("does not", "may not")),
        };
        description
            .avoid("copying an index from a forum: it differs between nodes, and between host and container")
            .verify_command("ibv_devinfo -v | grep -E 'hca_id|GID'")
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    hypotheses.explain(live::MESSAGES, super::ports::user(case, live::MESSAGES), || live::look(case, case.who()));
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let over_ethernet =
        |line: &Symptom| case.has(kind::ROCE_IN_USE) || case.has(kind::GID_LISTED) || line.line.text.contains("RoCE");
    let link_local = case.symptom(kind::LINK_LOCAL_GID_CHOSEN);
    let Some(found) = case.best_of([
        case.best_match(&[(kind::GID_UNUSABLE, NearlyAlways)]),
        case.best_graded(kind::RDMA_PATH_FAILED, |line| match line.field(field::REASON) {
            // Only RoCE resolves a GID at this step, and an empty entry gives ENODATA.
            Some("No data available") => Some(NearlyAlways),
            Some("Network is unreachable" | "Connection timed out" | "No such device")
                if is_unroutable(line) || link_local.is_some() =>
            {
                Some(NearlyAlways)
            }
            Some("Invalid argument") if !over_ethernet(line) => Some(Sometimes),
            _ => Some(Usual),
        }),
        case.best_graded(kind::RDMA_RETRIES_EXCEEDED, |line| {
            if (is_unroutable(line) || over_ethernet(line)) && !super::fabric_fault::started_well(case) {
                Some(Usual)
            } else {
                (!line.line.text.contains("/IB (")).then_some(Sometimes)
            }
        }),
    ]) else {
        return;
    };
    hypotheses.propose(found, &WrongGid::Reported(found.symptom));
}

fn as_reported(case: &Case, message: &Symptom, verb: &str) -> Description {
    let gid = message.field(field::GID).filter(|_| is_unroutable(message));
    let named = gid.map(|gid| format!(" ({gid})")).unwrap_or_default();
    let headline = format!("the RoCE address that was chosen{named} {verb} lead to the other node");
    let listed = case.symptom(kind::GID_LISTED);
    let description = Description::new(gid.unwrap_or("GID"), headline)
        .citing(case.symptom(kind::LINK_LOCAL_GID_CHOSEN))
        .citing(listed);
    match listed.and_then(|line| line.number(field::INDEX)) {
        Some(index) => description.remedy(
            Remedy::new("choose the routable RoCE v2 entry, if it has this index on every node")
                .command(format!("export NCCL_IB_GID_INDEX={index} UCX_IB_GID_INDEX={index}")),
        ),
        None => description.remedy(Remedy::new(
            "set NCCL_IB_GID_INDEX or UCX_IB_GID_INDEX to the RoCE v2 entry that holds the port's IP address; recent \
             NCCL and UCX find it themselves where these are unset",
        )),
    }
}

/// Link-local, or an empty entry of the table.
fn is_unroutable(line: &Symptom) -> bool {
    line.field(field::GID).is_some_and(|gid| gid.starts_with("fe80") || gid == "::")
}
