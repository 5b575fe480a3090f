//! TCP ports, and who has them.

use std::net::SocketAddr;

use serde::{Deserialize, Serialize};

use crate::facts::{Question, Who};
use crate::{Holder, Text};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TcpPort {
    pub who: Who,
    pub port: u16,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct PortUse {
    /// One that a process has open, and a listening one if there is any.
    pub socket: Option<HeldSocket>,
    /// The next port above it that has no socket, and needs no privilege.
    pub free: Option<u16>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct HeldSocket {
    pub address: SocketAddr,
    /// If not, it is this end of a connection.
    pub is_listening: bool,
    pub uid: u32,
    /// `None` for another user's socket, and where the process cannot be seen from here.
    pub holder: Option<Holder>,
    /// The start of the holder's command line.
    pub arguments: Vec<Text>,
}

impl Question for TcpPort {
    type Answer = PortUse;

    fn topic(&self) -> String {
        format!("who holds port {}", self.port)
    }
}
