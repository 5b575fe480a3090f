//! Takes a program's place in the command, while the program itself runs outside.

use std::ffi::OsString;
use std::io::{self, IoSlice};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixStream};

use gpuwhy_model::End;
use rustix::event::{PollFd, PollFlags, poll};
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags, sendmsg};

use super::{PROXY, receive_number, send_number};
use crate::sys::process;
use crate::sys::signal::{self, Signals};

/// Call this first of all. It returns only if this process is no proxy.
pub fn act_as_proxy_if_asked(arguments: &[OsString]) {
    let Some(socket) = arguments.first().and_then(|first| first.to_str()?.strip_prefix(PROXY)) else { return };
    match stand_in(socket) {
        Ok(End::Exit(status)) => std::process::exit(status),
        Ok(End::Signal(signal)) => process::die_by(signal),
        // The deputy was killed, and the program's status is lost.
        Err(_) => process::die_by(libc::SIGKILL),
    }
}

fn stand_in(socket: &str) -> io::Result<End> {
    let inherited = process::open_descriptors();
    let signals = Signals::take_over()?;
    let link = UnixStream::connect_addr(&SocketAddr::from_abstract_name(socket)?)?;
    for descriptor in inherited {
        let (mut space, sent) = ([MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))], [descriptor]);
        let mut rights = SendAncillaryBuffer::new(&mut space);
        rights.push(SendAncillaryMessage::ScmRights(&sent));
        sendmsg(&link, &[IoSlice::new(&descriptor.as_raw_fd().to_ne_bytes())], &mut rights, SendFlags::NOSIGNAL)?;
    }
    send_number(&link, -1)?;
    // A pipe that the program closes must be closed.
    process::keep_only(&[link.as_raw_fd(), signals.as_fd().as_raw_fd()]);
    loop {
        let mut waiting = [PollFd::new(&link, PollFlags::IN), PollFd::new(&signals, PollFlags::IN)];
        let _ = poll(&mut waiting, None);
        while let Some(received) = signals.next() {
            let _ = send_number(&link, received.signal);
        }
        if !waiting[0].revents().is_empty() {
            match receive_number(&link)? {
                status if libc::WIFSTOPPED(status) => signal::raise(libc::WSTOPSIG(status)),
                status => return Ok(End::from_wait_status(status)),
            }
        }
    }
}
