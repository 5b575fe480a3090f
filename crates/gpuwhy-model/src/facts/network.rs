//! RDMA devices, network interfaces and MPI installations.

mod ports;
mod rdma;

use std::fmt;
use std::net::IpAddr;

pub use ports::*;
pub use rdma::*;
use serde::{Deserialize, Serialize};

use super::{Question, Who};
use crate::Text;

questions! {
    NetworkFacts in network {
        rdma: Rdma,
        gids: Gids,
        link_errors: LinkErrors,
        verbs_providers: VerbsProviders,
        peer_paths: PeerPath,
        interfaces: Interfaces,
        tcp_ports: TcpPort,
        mpi: MpiOf,
        transports: Transports,
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Interfaces {
    pub who: Who,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Interface {
    /// Each label of an address, such as `eth0:1`, counts as an interface, as it does for `getifaddrs`.
    pub name: String,
    /// It is switched on and has a carrier.
    pub is_up: bool,
    pub addresses: Vec<IpAddr>,
}

impl Question for Interfaces {
    type Answer = Vec<Interface>;

    fn topic(&self) -> String {
        "network interfaces".into()
    }
}

/// The MPI that a launcher, a compiler wrapper or a library belongs to. A bare name is looked for along `PATH`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct MpiOf {
    pub who: Who,
    pub file: Text,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Mpi {
    pub family: MpiFamily,
    pub version: Option<String>,
    /// Without links.
    pub file: Text,
    pub prefix: Text,
    /// The library links PMIx, and so can be started by more than its own launcher.
    pub links_pmix: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum MpiFamily {
    OpenMpi,
    /// With Intel MPI, MVAPICH and the others that share its interface and its launcher.
    Mpich,
}

impl Question for MpiOf {
    type Answer = Option<Mpi>;

    fn topic(&self) -> String {
        format!("the MPI of {}", self.file)
    }
}

impl fmt::Display for Mpi {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self.family {
            MpiFamily::OpenMpi => "Open MPI",
            MpiFamily::Mpich if self.version.is_some() => "MPICH",
            MpiFamily::Mpich => "an MPI of MPICH's family",
        })?;
        self.version.iter().try_for_each(|version| write!(f, " {version}"))
    }
}

/// What the communication libraries have installed, and what their configuration files choose.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Transports {
    pub who: Who,
}

/// A list is `None` where the library was not found, or keeps those parts inside itself.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TransportParts {
    /// Such as `btl_tcp`.
    pub open_mpi: Option<Vec<String>>,
    /// Such as `ib` and `cuda`.
    pub ucx: Option<Vec<String>>,
    /// The providers that are files of their own.
    pub libfabric: Vec<String>,
    /// The first of a name is in force, unless the variable is set.
    pub settings: Vec<FileSetting>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct FileSetting {
    /// The variable that means the same.
    pub variable: String,
    pub value: String,
    pub file: Text,
}

impl Question for Transports {
    type Answer = TransportParts;

    fn topic(&self) -> String {
        "the transports of MPI, UCX and libfabric".into()
    }
}
