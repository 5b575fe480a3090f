mod live;

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::RdmaPortDown, rule)
    .about(live::TOPICS)
    .checked_by(|case, hypotheses| hypotheses.survey(live::look(case, Who::Shell)));

pub enum PortDown<'a> {
    Seen(live::Idle<'a>),
    /// With a line that lists a port as not active.
    Reported(&'a Symptom, Option<&'a Symptom>),
}

impl Fault for PortDown<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match *self {
            PortDown::Seen(ref idle) => live::describe(case, idle),
            PortDown::Reported(message, inactive) => as_reported(message, inactive, certainty),
        };
        description.avoid("switching InfiniBand off for good: the job then runs over TCP, many times slower")
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    hypotheses.explain(live::MESSAGES, super::ports::user(case, live::MESSAGES), || live::look(case, case.who()));
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let states = || case.symptoms(kind::RDMA_PORT_STATE);
    let some_active = states().any(|line| line.field(field::STATE) == Some("active"));
    let inactive = states().find(|line| line.field(field::STATE) != Some("active"));
    let suspicion = case.best_match(&[
        (kind::NO_ACTIVE_PORT, Usual),
        (kind::UCX_DEVICE_ABSENT, Sometimes),
        (kind::RDMA_RETRIES_EXCEEDED, Rare),
        (kind::RDMA_PATH_FAILED, Rare),
        (kind::PSM_DEVICE_ABSENT, Rare),
        (kind::NO_FABRIC_PROVIDER, Rare),
    ]);
    let passed_over = case.best_match(&[(kind::RDMA_PASSED_OVER, Sometimes)]);
    // Unused second ports are down on most nodes, so a listing counts only if no port in it is up.
    let listed = inactive.filter(|_| !some_active).map(|symptom| match suspicion.or(passed_over) {
        Some(found) => found.with(NearlyAlways),
        None => Match::new(symptom, NearlyAlways),
    });
    let lost_peer = case.has(kind::RDMA_RETRIES_EXCEEDED);
    let Some(found) = case.best_of([
        case.best_match(&[(kind::RDMA_PORT_INACTIVE, NearlyAlways)]),
        case.best_graded(kind::RDMA_PORT_EVENT, |_| Some(if lost_peer { NearlyAlways } else { Usual })),
        listed,
        suspicion.filter(|_| !some_active || inactive.is_some()),
        case.best_match(&[(kind::RDMA_PASSED_OVER, Sometimes)]).filter(|_| !some_active).map(Match::in_passing),
    ]) else {
        return;
    };
    hypotheses.propose(Hypothesis::from(found).degrading(), &PortDown::Reported(found.symptom, inactive));
}

fn as_reported(message: &Symptom, inactive: Option<&Symptom>, certainty: Certainty) -> Description {
    let device = message.field(field::DEVICE);
    let port = device.map_or("the RDMA port".into(), |device| format!("the port of {device}"));
    let state = if kind::RDMA_PORT_EVENT.matches(message) { "went down during the job" } else { "is not active" };
    let verb = certainty.pick(state, "may not be active");
    let repair = match inactive.and_then(|line| line.field(field::STATE)) {
        Some("initializing") => "the link is up and waits for a subnet manager: start opensm, or the switch's own",
        _ => "check the cable and the switch port, and that a subnet manager runs",
    };
    Description::new(device.unwrap_or("RDMA port"), format!("{port} {verb}"))
        .citing(inactive)
        .remedy(Remedy::new("name an active port in NCCL_IB_HCA or UCX_NET_DEVICES, or run on another node"))
        .remedy(Remedy::new(repair).needs_root())
        .verify_command("grep . /sys/class/infiniband/*/ports/*/state")
}
