mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;
use gpuwhy_model::facts::Who;

use super::weight::{best, graded};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("roce-gid-wrong", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::state(case, Who::Shell).warn(leads));

const AVOID: &str = "copying an index from a forum: it differs between nodes, and between host and container";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if !live::SIGNS.decide(case, leads, || live::state(case, case.who())) {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let over_ethernet =
        |line: &Symptom| case.has(kind::ROCE_IN_USE) || case.has(kind::GID_LISTED) || line.line.text.contains("RoCE");
    let link_local = case.symptom(kind::LINK_LOCAL_GID_CHOSEN);
    let Some(clue) = best([
        case.clue(&[(kind::GID_UNUSABLE, Fit::Settles)]),
        graded(case, kind::RDMA_PATH_FAILED, |line| match line.field(field::REASON) {
            // Only RoCE resolves a GID at this step, and an empty entry gives ENODATA.
            Some("No data available") => Some(Fit::Settles),
            Some("Network is unreachable" | "Connection timed out" | "No such device")
                if is_unroutable(line) || link_local.is_some() =>
            {
                Some(Fit::Settles)
            }
            Some("Invalid argument") if !over_ethernet(line) => Some(Fit::Sometimes),
            _ => Some(Fit::Usual),
        }),
        graded(case, kind::RDMA_RETRIES_EXCEEDED, |line| match line {
            _ if is_unroutable(line) || over_ethernet(line) => Some(Fit::Usual),
            _ if line.line.text.contains("/IB (") => None,
            _ => Some(Fit::Sometimes),
        }),
    ]) else {
        return;
    };
    let gid = clue.symptom.field(field::GID).filter(|_| is_unroutable(clue.symptom));
    let verb = if clue.fit == Fit::Settles { "does not" } else { "may not" };
    let named = gid.map(|gid| format!(" ({gid})")).unwrap_or_default();
    let headline = format!("the RoCE address that was chosen{named} {verb} lead to the other node");
    let listed = case.symptom(kind::GID_LISTED);
    let lead = Lead::from_clue(clue, gid.unwrap_or("GID"), headline).citing(link_local).citing(listed);
    let lead = match listed.and_then(|line| line.number(field::INDEX)) {
        Some(index) => lead.fix(
            "choose the routable RoCE v2 entry, if it has this index on every node",
            format!("export NCCL_IB_GID_INDEX={index} UCX_IB_GID_INDEX={index}"),
        ),
        None => lead.advise(
            "set NCCL_IB_GID_INDEX or UCX_IB_GID_INDEX to the RoCE v2 entry that holds the port's IP address; \
             recent NCCL and UCX find it themselves where these are unset",
        ),
    };
    leads.add(lead.avoid(AVOID).settle("ibv_devinfo -v | grep -E 'hca_id|GID'"));
}

/// Link-local, or an empty entry of the table.
fn is_unroutable(line: &Symptom) -> bool {
    line.field(field::GID).is_some_and(|gid| gid.starts_with("fe80") || gid == "::")
}
