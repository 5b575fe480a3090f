//! Who holds a TCP port, from the kernel's table. Nothing is bound or connected to.

use std::collections::BTreeSet;
use std::fs;

use gpuwhy_model::facts::{HeldSocket, PortUse, TcpPort};

use super::interfaces::in_our_network;
use crate::inspect::tables::{Socket, others_with};
use crate::{Answer, Side, proc};

const FIRST_UNPRIVILEGED: u16 = 1024;
const MOST_ARGUMENTS: usize = 16;

pub fn look_up(side: &Side, &TcpPort { port, .. }: &TcpPort) -> Answer<TcpPort> {
    in_our_network(side)?;
    let sockets = Socket::all("self").map_err(|error| error.to_string())?;
    let taken = BTreeSet::from_iter(sockets.iter().map(|socket| socket.local.port()).chain([port]));
    let open = sockets.iter().filter(|socket| socket.local.port() == port && socket.inode != 0);
    Ok(PortUse {
        socket: open.min_by_key(|socket| !socket.is_listening()).map(|socket| held(side, socket)),
        free: (port.max(FIRST_UNPRIVILEGED)..=u16::MAX).find(|other| !taken.contains(other)),
    })
}

fn held(side: &Side, socket: &Socket) -> HeldSocket {
    // Reports get passed on, so even root's say nothing of what another user runs.
    let holders = if socket.uid == side.context.uid { others_with(0, &socket.target()) } else { Vec::new() };
    let holder = holders.into_iter().next();
    let command = holder.as_ref().and_then(|holder| fs::read(format!("/proc/{}/cmdline", holder.pid)).ok());
    HeldSocket {
        address: socket.local,
        is_listening: socket.is_listening(),
        uid: socket.uid,
        holder,
        arguments: proc::strings(&command.unwrap_or_default()).take(MOST_ARGUMENTS).collect(),
    }
}

#[cfg(test)]
mod tests {
    use std::net::TcpListener;

    use gpuwhy_model::facts::Who;

    use super::*;

    #[test]
    fn names_the_process_only_to_its_own_user() {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let port = listener.local_addr().unwrap().port();
        let seen_by = |uid| {
            let (_root, mut evidence) = crate::testing::machine_with(&[], &[]);
            evidence.machine.as_mut().unwrap().shell.uid = uid;
            let side = Side::of(&evidence, Who::Shell).unwrap();
            look_up(&side, &TcpPort { who: Who::Shell, port }).unwrap().socket.unwrap()
        };
        let own = rustix::process::geteuid().as_raw();
        assert_eq!(seen_by(own).holder.unwrap().pid, std::process::id() as i32);
        let others = seen_by(own + 1);
        assert!(others.is_listening && others.uid == own && others.holder.is_none() && others.arguments.is_empty());
    }
}
