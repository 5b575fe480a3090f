mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;
use gpuwhy_model::{Role, Symptom};

use super::weight::{best, graded, warning};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("wrong-network-interface", include_str!("page.md"), rule)
    .beats(&["transport-unavailable"])
    .checked_by(|case, leads| live::faults(case, Who::Shell).into_iter().for_each(|lead| leads.add(lead)));

/// How the interfaces of container and virtual-machine networks begin. They end at the edge of the host.
const LOCAL_BRIDGES: [&str; 5] = ["docker", "virbr", "br-", "veth", "lxc"];
/// The default addresses of Docker's and libvirt's bridges, which every node has, and link-local ones.
const LOCAL_ADDRESSES: [&str; 4] = ["172.17.0.1", "172.18.0.1", "192.168.122.1", "169.254."];

const AVOID: &str = "excluding only docker0: that replaces the default exclusions, and lets loopback in";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if !live::SIGNS.decide(case, leads, || live::state(case, case.who())) {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let bridge = case.symptoms(kind::INTERFACE_CHOSEN).find(|line| line.field(field::INTERFACE).is_some_and(is_bridge));
    let Some(clue) = best([
        case.clue(&[(kind::INTERFACE_ABSENT, Fit::Settles)]),
        graded(case, kind::CONNECT_FAILED, |line| Some(connection(case, line, bridge.is_some()))),
        graded(case, kind::UCX_DEVICE_ABSENT, |line| {
            // An RDMA device is named with its port.
            Some(if line.field(field::NAME)?.contains(':') { Fit::Sometimes } else { Fit::Usual })
        }),
        case.clue(&[
            (kind::WRONG_PEER_ANSWERED, Fit::Usual),
            (kind::OWN_ADDRESS_UNKNOWN, Fit::Usual),
            (kind::RENDEZVOUS_TIMED_OUT, Fit::Sometimes),
            (kind::RDMA_PATH_FAILED, Fit::Sometimes),
            (kind::NO_TRANSPORT_TO_PEER, Fit::Sometimes),
            (kind::RDMA_RETRIES_EXCEEDED, Fit::Rare),
        ]),
        warning(case, &[(kind::INTERFACE_SETTING_IGNORED, Fit::Usual)]),
        graded(case, kind::INTERFACE_CHOSEN, |line| is_bridge(line.field(field::INTERFACE)?).then_some(Fit::Sometimes)),
        graded(case, kind::COLLECTIVE_LIBRARY_FAILED, |line| {
            let is_unexplained = !line.line.text.contains("cuda error") && !follows_an_error(case, line);
            is_unexplained.then_some(Fit::Sometimes)
        }),
    ]) else {
        return;
    };
    let line = clue.symptom;
    let interface = line.field(field::INTERFACE).or(bridge.and_then(|line| line.field(field::INTERFACE)));
    let variable = line.field(field::VARIABLE).filter(|_| !kind::NO_TRANSPORT_TO_PEER.matches(line));
    let headline = match (line.field(field::ADDRESS), interface) {
        _ if kind::INTERFACE_ABSENT.matches(line) => format!(
            "{} matches no interface with an address on this node{}",
            variable.unwrap_or("the setting"),
            interface.map(|name| format!(" (it asks for {name})")).unwrap_or_default()
        ),
        _ if clue.fit < Fit::Settles => "the job may use a network interface that does not reach its peers".into(),
        (_, Some(interface)) => format!("the job uses {interface}, a local bridge that does not reach other nodes"),
        (address, None) => {
            format!("a process gave its peers {}, which they cannot reach", address.unwrap_or("an address"))
        }
    };
    let variable = variable.unwrap_or("NCCL_SOCKET_IFNAME");
    let lead = Lead::from_clue(clue, interface.or(line.field(field::ADDRESS)).unwrap_or(variable), headline)
        .citing(bridge.filter(|bridge| bridge.kind != line.kind))
        .citing(case.symptom(kind::LOOPBACK_OFFERED))
        .advise(match variable {
            "MPICH_INTERFACE_HOSTNAME" => "set MPICH_INTERFACE_HOSTNAME to this node's address".into(),
            "GLOO_SOCKET_IFNAME" => {
                "set GLOO_SOCKET_IFNAME to the full name of the interface that reaches the other nodes; it takes no ^"
                    .into()
            }
            _ => format!("set {variable} on every node to the interface that reaches the others"),
        })
        .avoid(AVOID)
        .settle("ip -brief address; getent hosts \"$(hostname)\"");
    leads.add(lead);
}

fn connection(case: &Case, line: &Symptom, over_bridge: bool) -> Fit {
    let address = line.field(field::ADDRESS).unwrap_or_default();
    let refused = line.field(field::REASON) == Some("Connection refused");
    let is_local =
        LOCAL_ADDRESSES.iter().any(|local| address == *local || local.ends_with('.') && address.starts_with(local));
    // On one node loopback is right, and refuses once the peer is dead. Gloo connects before anything can die.
    let gloo_on_loopback = address.starts_with("127.") && line.field(field::VARIABLE) == Some("GLOO_SOCKET_IFNAME");
    // NCCL takes loopback beside another interface only where a setting lets it in.
    let let_in = case.has(kind::LOOPBACK_OFFERED) && (address.is_empty() || address.starts_with("127."));
    match () {
        _ if follows_an_error(case, line) && refused => Fit::Rare,
        _ if is_local || over_bridge || gloo_on_loopback || let_in => Fit::Settles,
        _ if refused && !address.starts_with("127.") => Fit::Sometimes,
        _ => Fit::Usual,
    }
}

fn follows_an_error(case: &Case, line: &Symptom) -> bool {
    let mut earlier = case.evidence.output.symptoms.iter().take(case.position(line));
    earlier.any(|other| matches!(other.role, Role::Error | Role::Bug) && !other.soft && other.kind != line.kind)
}

fn is_bridge(name: &str) -> bool {
    LOCAL_BRIDGES.iter().any(|start| name.starts_with(start))
}
