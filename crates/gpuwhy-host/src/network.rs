//! RDMA devices, network interfaces and MPI installations.

mod interfaces;
mod link_errors;
mod mpi;
mod peers;
mod ports;
mod providers;
mod rdma;
mod transports;

use gpuwhy_model::facts::NetworkFacts;

use crate::Host;

pub fn answer(host: &Host, asked: NetworkFacts) -> NetworkFacts {
    NetworkFacts {
        rdma: host.each(asked.rdma, |q| q.who, rdma::census),
        gids: host.each(asked.gids, |q| q.who, rdma::gids),
        link_errors: host.each(asked.link_errors, |q| q.who, link_errors::rising),
        verbs_providers: host.each(asked.verbs_providers, |q| q.who, providers::find),
        peer_paths: host.each(asked.peer_paths, |q| q.who, peers::obstacles),
        interfaces: host.each(asked.interfaces, |q| q.who, interfaces::list),
        tcp_ports: host.each(asked.tcp_ports, |q| q.who, ports::look_up),
        mpi: host.each(asked.mpi, |q| q.who, |side, q| Ok(mpi::of(side, &q.file))),
        transports: host.each(asked.transports, |q| q.who, transports::installed),
    }
}
