//! How to do without the name, or make it resolve. Only `/etc/hosts` is read: no name is ever looked up.

use std::net::IpAddr;

use gpuwhy_model::Change;
use gpuwhy_model::facts::Interfaces;

use super::{Unresolved, Whose};
use crate::causes::interconnect::interfaces::{is_loopback, reaches_out};
use crate::engine::prelude::*;

const HOSTS: &str = "/etc/hosts";

/// Where the file has this node's name, the lookup that failed was another node's.
pub fn unlisted_own_name<'a>(case: &Case<'a>) -> Option<&'a str> {
    Some(&*case.evidence.hostname).filter(|name| is_unlisted(case, name))
}

fn is_unlisted(case: &Case, name: &str) -> bool {
    let lists = |line: &str| {
        let entry = line.split('#').next().unwrap_or_default();
        entry.split_whitespace().any(|word| word.eq_ignore_ascii_case(name))
    };
    case.text(case.who(), HOSTS).is_some_and(|hosts| !hosts.lines().any(lists))
}

/// One that reaches other nodes, or loopback on a node that has none.
fn own_address(case: &Case) -> Option<IpAddr> {
    let usable = case.ask(Interfaces { who: case.who() })?.iter().filter(|it| it.is_up);
    let interface = usable.filter(|it| reaches_out(it) || is_loopback(it)).min_by_key(|it| is_loopback(it))?;
    interface.addresses.first().copied()
}

pub fn add(case: &Case, Unresolved { message, name, whose }: &Unresolved, description: Description) -> Description {
    let (who, name) = (case.who(), name.as_deref());
    let unlisted = name.filter(|name| is_unlisted(case, name));
    let description = description.stating(unlisted.map(|name| Statement::new(format!("{name} has no entry"), HOSTS)));
    if name.is_some_and(|name| name.contains(['[', ',', ' '])) {
        let first = "export MASTER_ADDR=$(scontrol show hostnames \"$SLURM_JOB_NODELIST\" | head -n 1)";
        let remedy = Remedy::new("that is a list of nodes: give the name of one");
        return description.remedy(if *whose == Whose::Master { remedy.command(first) } else { remedy });
    }
    let own_name = &case.evidence.hostname;
    let address = (case.is_live() && name == Some(own_name)).then(|| own_address(case)).flatten();
    let variable = match whose {
        Whose::Master => Some("MASTER_ADDR").filter(|it| case.variable(who, it).is_some_and(|it| *it == &**own_name)),
        _ => message.field(field::VARIABLE).filter(|it| *it == "MPICH_INTERFACE_HOSTNAME"),
    };
    let by_address = variable.zip(address).and_then(|(variable, address)| {
        case.remedy_by(
            who,
            "give this node's address in place of its name",
            [Change::set(variable, address.to_string())],
        )
    });
    let in_general = match (whose, message.field(field::VARIABLE)) {
        (Whose::Master, _) => "give the master's address in place of its name, in MASTER_ADDR or the launcher's option",
        (_, Some("GLOO_SOCKET_IFNAME")) => "set GLOO_SOCKET_IFNAME to the interface that reaches the other nodes",
        (_, Some(_)) => "set MPICH_INTERFACE_HOSTNAME on each node to that node's address",
        (Whose::Own, None) => "give the program this node's address, or its container a name that resolves",
        (Whose::Any, None) => "correct the name or give an address, if the host list is yours; if not, avoid that node",
    };
    let entry = Remedy::new(format!("add the name to DNS, or to {HOSTS} on every node")).needs_root();
    description.remedy(by_address.unwrap_or(Remedy::new(in_general))).remedy(match address {
        Some(address) => {
            entry.command(format!("echo {} >> {HOSTS}", Text::new(format!("{address} {own_name}")).quoted()))
        }
        None => entry,
    })
}
