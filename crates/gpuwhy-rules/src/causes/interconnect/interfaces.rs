//! Which network interfaces reach other nodes.

use std::net::IpAddr;

use gpuwhy_model::facts::Interface;

/// How the interfaces of container and virtual-machine networks begin. They end at the edge of the host.
const LOCAL_BRIDGES: [&str; 5] = ["docker", "virbr", "br-", "veth", "lxc"];

pub fn is_bridge(name: &str) -> bool {
    LOCAL_BRIDGES.iter().any(|start| name.starts_with(start))
}

pub fn is_loopback(interface: &Interface) -> bool {
    interface.addresses.first().is_some_and(IpAddr::is_loopback)
}

pub fn reaches_out(interface: &Interface) -> bool {
    let is_routable = |address: &IpAddr| match address {
        IpAddr::V4(address) => !address.is_link_local(),
        IpAddr::V6(address) => !address.is_unicast_link_local(),
    };
    !is_loopback(interface) && !is_bridge(&interface.name) && interface.addresses.iter().any(is_routable)
}
