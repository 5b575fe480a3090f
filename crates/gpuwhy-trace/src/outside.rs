//! Runs a program of the command outside the observer, where it would break inside.
//!
//! A setuid program such as `nvidia-modprobe` gets no privilege under a user's ptrace or filter, and a debugger needs
//! ptrace for itself. A filter cannot be taken off again, so the program is started a second time, from a process that
//! never had one:
//!
//! 1. The tracer sees the `exec`, before the program's first instruction, and notes what the program inherited.
//! 2. It turns that process into a *proxy*, by making it execute gpuwhy, and forks a *deputy*.
//! 3. The proxy sends the deputy its descriptors, and the deputy starts the program with them.
//! 4. The proxy passes signals on, and ends as the program does. So its parent sees what it would have seen.
//!
//! This must never let a program out of a sandbox that the command built, so it is done only for a process that has
//! the tracer's own user, namespaces and cgroup.

mod deputy;
mod inheritance;
mod proxy;

use std::io::{self, Read, Write};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use gpuwhy_model::Text;
pub use inheritance::is_placed_like_us;
pub use proxy::act_as_proxy_if_asked;

use crate::abi::Registers;
use crate::sys::process;

/// The start of a proxy's only argument. The rest is the name of the deputy's socket.
const PROXY: &str = "gpuwhy-proxy:";

/// A process that has just executed such a program, and is yet to become its proxy. It holds the socket's name.
pub struct Departure(String);

impl Departure {
    /// Starts the deputy for a process that is stopped at its `exec`.
    pub fn prepare(pid: i32, program: &Text) -> io::Result<Departure> {
        let inheritance = inheritance::Inheritance::of(pid, program)?;
        let now = std::time::UNIX_EPOCH.elapsed().unwrap_or_default();
        let socket = format!("gpuwhy-{pid}-{}", now.as_nanos());
        let listener = UnixListener::bind_addr(&SocketAddr::from_abstract_name(&socket)?)?;
        process::fork(|| i32::from(deputy::serve(pid, &listener, inheritance).is_err()))?;
        Ok(Departure(socket))
    }

    /// At the entry to the program's first call, makes that call execute the proxy, with no variables.
    pub fn begin(&self, pid: i32, entry: Registers) -> Option<()> {
        let own_file = format!("/proc/{}/exe\0", std::process::id());
        let path = entry.put_below(pid, entry.sp(), format!("{own_file}{PROXY}{}\0", self.0).as_bytes())?;
        let pointers =
            [path + own_file.len() as u64, 0].map(|pointer| pointer.to_le_bytes()[..entry.abi.word].to_vec());
        let arguments = entry.put_below(pid, path, &pointers.concat())?;
        let nothing = arguments + entry.abi.word as u64;
        entry.call_instead(pid, "execve", [path, arguments, nothing])
    }
}

fn send_number(mut link: &UnixStream, number: i32) -> io::Result<()> {
    link.write_all(&number.to_ne_bytes())
}

fn receive_number(mut link: &UnixStream) -> io::Result<i32> {
    let mut bytes = [0; 4];
    link.read_exact(&mut bytes).map(|()| i32::from_ne_bytes(bytes))
}
