mod gpudirect_unavailable;
mod mpi_mismatch;
mod p2p_blocked;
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
    gpudirect_unavailable::CAUSE,
    p2p_blocked::CAUSE,
    mpi_mismatch::CAUSE,
    transport_unavailable::CAUSE,
];
