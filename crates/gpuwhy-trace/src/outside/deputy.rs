//! The parent of a program that runs outside. It takes its orders from the program's proxy.

use std::io::{self, IoSliceMut};
use std::mem::MaybeUninit;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::os::unix::net::{UnixListener, UnixStream};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::net::{RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, recvmsg};
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit};

use super::inheritance::Inheritance;
use super::{receive_number, send_number};
use crate::sentinel::Sentinel;
use crate::sys::process;
use crate::sys::signal::{self, Signals};

/// How often to look whether a proxy that has not called yet still exists.
const LOOK_AGAIN: Timespec = Timespec { tv_sec: 1, tv_nsec: 0 };

pub fn serve(proxy: i32, listener: &UnixListener, inheritance: Inheritance) -> io::Result<()> {
    process::keep_only(&[listener.as_raw_fd(), inheritance.descriptor()]);
    let most = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });
    let link = accept(proxy, listener)?;
    let descriptors = std::iter::from_fn(|| receive_descriptor(&link).transpose()).collect::<io::Result<Vec<_>>>()?;
    // In the proxy's group the program has its terminal and its signals. One of another session cannot be joined.
    if rustix::process::setpgid(None, Pid::from_raw(inheritance.group)).is_err() {
        let _ = rustix::process::setsid();
    }
    let signals = Signals::take_over()?;
    let mut sentinel = Sentinel::start().unwrap_or_default();
    let program = process::fork(|| inheritance.execute(&descriptors).map_or(126, |()| 0))?;
    drop(descriptors);
    loop {
        let mut waiting = [PollFd::new(&link, PollFlags::IN), PollFd::new(&signals, PollFlags::IN)];
        let _ = poll(&mut waiting, None);
        while signals.next().is_some() {}
        if let Some((_, status)) = process::wait(program, libc::WNOHANG | libc::WUNTRACED)? {
            let _ = send_number(&link, status);
            if !libc::WIFSTOPPED(status) {
                return Ok(());
            }
        }
        if !waiting[0].revents().is_empty() {
            // Only SIGKILL ends the proxy before the program.
            let signal = receive_number(&link).inspect_err(|_| signal::send(program, libc::SIGKILL))?;
            sentinel.forward(program, signal);
        }
    }
}

/// Anyone can connect to the socket, and only the proxy is served.
fn accept(proxy: i32, listener: &UnixListener) -> io::Result<UnixStream> {
    loop {
        if poll(&mut [PollFd::new(listener, PollFlags::IN)], Some(&LOOK_AGAIN)) != Ok(1) {
            std::fs::metadata(format!("/proc/{proxy}"))?;
            continue;
        }
        let (link, _) = listener.accept()?;
        if rustix::net::sockopt::socket_peercred(&link).is_ok_and(|peer| peer.pid.as_raw_pid() == proxy) {
            return Ok(link);
        }
    }
}

/// With its number in the proxy. `None` after the last.
fn receive_descriptor(link: &UnixStream) -> io::Result<Option<(RawFd, OwnedFd)>> {
    let (mut number, mut space) = ([0; 4], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut rights = RecvAncillaryBuffer::new(&mut space);
    recvmsg(link, &mut [IoSliceMut::new(&mut number)], &mut rights, RecvFlags::CMSG_CLOEXEC)?;
    let received = rights.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut descriptors) => descriptors.next(),
        _ => None,
    });
    match (RawFd::from_ne_bytes(number), received) {
        (-1, _) => Ok(None),
        (number, Some(descriptor)) => Ok(Some((number, descriptor))),
        _ => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
