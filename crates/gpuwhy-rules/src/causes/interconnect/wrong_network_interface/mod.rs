mod live;

use super::interfaces::is_bridge;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::WrongNetworkInterface, rule)
    .about(live::TOPICS)
    .leads_to(&[kind::NO_TRANSPORT_TO_PEER, kind::TRANSPORT_ABSENT])
    .beats(&[CauseId::TransportUnavailable, CauseId::RendezvousIncomplete])
    .checked_by(|case, hypotheses| {
        live::choices(case, Who::Shell).into_iter().for_each(|it| hypotheses.survey(Some(WrongInterface::Chosen(it))))
    });

/// The default addresses of Docker's and libvirt's bridges, which every node has, and link-local ones.
const LOCAL_ADDRESSES: [&str; 4] = ["172.17.0.1", "172.18.0.1", "192.168.122.1", "169.254."];

const AVOID: &str = "excluding only docker0: that replaces the default exclusions, and lets loopback in";

pub enum WrongInterface<'a> {
    Chosen(live::Choice<'a>),
    /// With a line that shows a local bridge being chosen.
    Reported(&'a Symptom, Option<&'a Symptom>),
}

impl Fault for WrongInterface<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        match *self {
            WrongInterface::Chosen(ref choice) => live::describe(case, choice),
            WrongInterface::Reported(line, bridge) => as_reported(case, line, bridge, certainty),
        }
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    hypotheses.explain(live::MESSAGES, case.culprit(), || live::look(case, case.who()));
    if let Some((process, choice)) = live::stopped_open_mpi(case) {
        hypotheses.propose(Hypothesis::in_process(process), &WrongInterface::Chosen(choice));
    }
    from_message(case, hypotheses);
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let bridge = case.symptoms(kind::INTERFACE_CHOSEN).find(|line| line.field(field::INTERFACE).is_some_and(is_bridge));
    let Some(found) = case.best_of([
        case.best_match(&[(kind::INTERFACE_ABSENT, NearlyAlways)]),
        case.best_graded(kind::CONNECT_FAILED, |line| Some(connection(case, line, bridge.is_some()))),
        case.best_graded(kind::UCX_DEVICE_ABSENT, |line| {
            // An RDMA device is named with its port.
            Some(if line.field(field::NAME)?.contains(':') { Sometimes } else { Usual })
        }),
        case.best_match(&[
            (kind::WRONG_PEER_ANSWERED, Usual),
            (kind::RENDEZVOUS_TIMED_OUT, Sometimes),
            (kind::RDMA_PATH_FAILED, Sometimes),
            (kind::NO_TRANSPORT_TO_PEER, Sometimes),
            (kind::RDMA_RETRIES_EXCEEDED, Rare),
        ]),
        case.best_match(&[(kind::INTERFACE_SETTING_IGNORED, Usual)]),
        case.best_graded(kind::INTERFACE_CHOSEN, |line| is_bridge(line.field(field::INTERFACE)?).then_some(Sometimes)),
        case.best_graded(kind::COLLECTIVE_LIBRARY_FAILED, |line| {
            (!line.line.text.contains("cuda error")).then_some(Sometimes)
        }),
    ]) else {
        return;
    };
    hypotheses.propose(found, &WrongInterface::Reported(found.symptom, bridge));
}

fn as_reported(case: &Case, line: &Symptom, bridge: Option<&Symptom>, certainty: Certainty) -> Description {
    let interface = line.field(field::INTERFACE).or(bridge.and_then(|line| line.field(field::INTERFACE)));
    let variable = line.field(field::VARIABLE).filter(|_| !kind::NO_TRANSPORT_TO_PEER.matches(line));
    let headline = match (line.field(field::ADDRESS), interface) {
        _ if kind::INTERFACE_ABSENT.matches(line) => format!(
            "{} matches no interface with an address on this node{}",
            variable.unwrap_or("the setting"),
            interface.map(|name| format!(" (it asks for {name})")).unwrap_or_default()
        ),
        _ if certainty == Certainty::Unsure => {
            "the job may use a network interface that does not reach its peers".into()
        }
        (_, Some(interface)) => format!("the job uses {interface}, a local bridge that does not reach other nodes"),
        (address, None) => {
            format!("a process gave its peers {}, which they cannot reach", address.unwrap_or("an address"))
        }
    };
    let variable = variable.unwrap_or("NCCL_SOCKET_IFNAME");
    Description::new(interface.or(line.field(field::ADDRESS)).unwrap_or(variable), headline)
        .citing(bridge)
        .citing(case.symptom(kind::LOOPBACK_OFFERED))
        .remedy(Remedy::new(match variable {
            "GLOO_SOCKET_IFNAME" => "set GLOO_SOCKET_IFNAME to the full name of the interface that reaches the other \
                                     nodes; it takes no ^"
                .into(),
            _ => format!("set {variable} on every node to the interface that reaches the others"),
        }))
        .avoid(AVOID)
        .verify_command("ip -brief address; getent hosts \"$(hostname)\"")
}

fn connection(case: &Case, line: &Symptom, over_bridge: bool) -> Likelihood {
    let address = line.field(field::ADDRESS).unwrap_or_default();
    let refused = line.field(field::REASON) == Some("Connection refused");
    let is_local =
        LOCAL_ADDRESSES.iter().any(|local| address == *local || local.ends_with('.') && address.starts_with(local));
    // On one node loopback is right, and refuses once the peer is dead. Gloo connects before anything can die.
    let gloo_on_loopback = address.starts_with("127.") && line.field(field::VARIABLE) == Some("GLOO_SOCKET_IFNAME");
    // NCCL takes loopback beside another interface only where a setting lets it in.
    let let_in = case.has(kind::LOOPBACK_OFFERED) && (address.is_empty() || address.starts_with("127."));
    if is_local || over_bridge || gloo_on_loopback || let_in {
        NearlyAlways
    } else if refused && !address.starts_with("127.") {
        Sometimes
    } else {
        Usual
    }
}
