mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;

use super::weight::{best, graded, is_only_complaint, warning};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("rdma-port-down", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::state(case, Who::Shell).warn(leads));

const AVOID: &str = "switching InfiniBand off for good: the job then runs over TCP, many times slower";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if !live::SIGNS.decide(case, leads, || live::state(case, case.who())) {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let states = || case.symptoms(kind::RDMA_PORT_STATE);
    let some_active = states().any(|line| line.field(field::STATE) == Some("active"));
    let inactive = states().find(|line| line.field(field::STATE) != Some("active"));
    let suspicion = case.clue(&[
        (kind::NO_ACTIVE_PORT, Fit::Usual),
        (kind::UCX_DEVICE_ABSENT, Fit::Sometimes),
        (kind::RDMA_RETRIES_EXCEEDED, Fit::Rare),
        (kind::RDMA_PATH_FAILED, Fit::Rare),
        (kind::PSM_DEVICE_ABSENT, Fit::Rare),
        (kind::NO_FABRIC_PROVIDER, Fit::Rare),
    ]);
    let passed_over = case.clue(&[(kind::RDMA_PASSED_OVER, Fit::Sometimes)]);
    // Unused second ports are down on most nodes, so a listing counts only if no port in it is up.
    let listed = inactive.filter(|_| !some_active).map(|symptom| match suspicion.or(passed_over) {
        Some(clue) => clue.with(Fit::Settles),
        None if is_only_complaint(case, symptom) => Clue { symptom, fit: Fit::Settles },
        None => Clue { symptom, fit: Fit::Sometimes },
    });
    let lost_peer = case.has(kind::RDMA_RETRIES_EXCEEDED);
    let Some(clue) = best([
        case.clue(&[(kind::RDMA_PORT_INACTIVE, Fit::Settles)]),
        graded(case, kind::RDMA_PORT_EVENT, |_| Some(if lost_peer { Fit::Settles } else { Fit::Usual })),
        listed,
        suspicion.filter(|_| !some_active || inactive.is_some()),
        warning(case, &[(kind::RDMA_PASSED_OVER, Fit::Sometimes)]).filter(|clue| clue.fit > Fit::Rare && !some_active),
    ]) else {
        return;
    };
    let device = clue.symptom.field(field::DEVICE);
    let port = device.map_or("the RDMA port".into(), |device| format!("the port of {device}"));
    let verb = match clue.fit {
        Fit::Settles if kind::RDMA_PORT_EVENT.matches(clue.symptom) => "went down during the job",
        Fit::Settles => "is not active",
        _ => "may not be active",
    };
    let repair = match inactive.and_then(|line| line.field(field::STATE)) {
        Some("initializing") => "the link is up and waits for a subnet manager: start opensm, or the switch's own",
        _ => "check the cable and the switch port, and that a subnet manager runs",
    };
    let lead = Lead::from_clue(clue, device.unwrap_or("RDMA port"), format!("{port} {verb}"))
        .citing(inactive.filter(|line| line.kind != clue.symptom.kind))
        .advise("name an active port in NCCL_IB_HCA or UCX_NET_DEVICES, or run on another node")
        .ask_admin(repair)
        .avoid(AVOID)
        .settle("grep . /sys/class/infiniband/*/ports/*/state");
    leads.add(lead);
}
