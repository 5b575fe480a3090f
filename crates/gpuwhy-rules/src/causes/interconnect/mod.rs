mod fabric_fault;
mod gpudirect_unavailable;
mod hostname_unresolved;
mod interfaces;
mod mpi_mismatch;
mod p2p_blocked;
mod port_in_use;
mod ports;
mod rdma_port_down;
mod rdma_provider_missing;
mod rdma_stack_mixed;
mod roce_gid_wrong;
mod settings;

mod stack;
mod transport_unavailable;

mod wrong_network_interface;

pub use stack::picture;

use crate::engine::cause::Cause;

pub const CAUSES: &[Cause] = &[
    rdma_stack_mixed::CAUSE,
    rdma_provider_missing::CAUSE,
    rdma_port_down::CAUSE,
    roce_gid_wrong::CAUSE,
    wrong_network_interface::CAUSE,
    hostname_unresolved::CAUSE,
    port_in_use::CAUSE,
    fabric_fault::CAUSE,
    gpudirect_unavailable::CAUSE,
    p2p_blocked::CAUSE,
    mpi_mismatch::CAUSE,
    transport_unavailable::CAUSE,
];
