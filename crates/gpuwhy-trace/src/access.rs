//! Lends a process's memory and threads to the reader of stacks.
//!
//! Under Yama, `run`'s watcher may not read the command: it is neither its ancestor nor its tracer. So it asks, over
//! [`Requests`], the one of gpuwhy's processes that is. That is the tracer if there is one, since it also holds the
//! threads, and otherwise the front. Each request brings a socket for its reply, so a reader that was killed leaves no
//! reply behind for the next.

use std::fs::File;
use std::io::{self, IoSlice, IoSliceMut, Read, Seek, Write};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixDatagram;
use std::time::{Duration, Instant};

use gpuwhy_model::{Access, ThreadState};
use rustix::net::{
    RecvAncillaryBuffer, RecvAncillaryMessage, RecvFlags, SendAncillaryBuffer, SendAncillaryMessage, SendFlags,
};
use serde::{Deserialize, Serialize};

use crate::threads::{self, Hold};

const TIME_TO_REPLY: Duration = Duration::from_secs(3);
/// The tracer is woken by a signal, which it misses if that comes just before it sleeps.
const REMIND_AFTER: Duration = Duration::from_millis(20);

/// For `inspect`, which has no one to ask.
pub struct Direct;

impl Access for Direct {
    fn memory(&self, pid: i32) -> io::Result<File> {
        File::open(format!("/proc/{pid}/mem"))
    }

    fn threads(&self, pid: i32, stop: &[i32]) -> io::Result<Vec<ThreadState>> {
        threads::states(pid, stop, Hold::None)
    }
}

#[derive(Serialize, Deserialize)]
enum Request {
    Memory(i32),
    Threads(i32, Vec<i32>),
}

/// The watcher's end.
pub struct Borrowed(UnixDatagram);

/// The end of the front or the tracer.
pub struct Requests(UnixDatagram);

pub fn lend() -> io::Result<(Requests, Borrowed)> {
    let (ours, theirs) = UnixDatagram::pair()?;
    ours.set_nonblocking(true)?;
    theirs.set_nonblocking(true)?;
    Ok((Requests(ours), Borrowed(theirs)))
}

impl Borrowed {
    /// A reply is an errno, or a file.
    fn ask(&self, request: &Request) -> io::Result<File> {
        let (replies, reply_to) = UnixDatagram::pair()?;
        replies.set_read_timeout(Some(REMIND_AFTER))?;
        send(self.0.as_fd(), &serde_json::to_vec(request)?, Some(reply_to.as_fd()))?;
        let deadline = Instant::now() + TIME_TO_REPLY;
        while Instant::now() < deadline {
            match receive(replies.as_fd()) {
                Ok((_, Some(file))) => return Ok(file.into()),
                Ok((errno, None)) => {
                    return Err(io::Error::from_raw_os_error(errno.first().map_or(0, |it| *it).into()));
                }
                Err(_) => drop(self.0.send(&[0])),
            }
        }
        Err(io::ErrorKind::TimedOut.into())
    }
}

impl Access for Borrowed {
    fn memory(&self, pid: i32) -> io::Result<File> {
        self.ask(&Request::Memory(pid))
    }

    fn threads(&self, pid: i32, stop: &[i32]) -> io::Result<Vec<ThreadState>> {
        let mut json = Vec::new();
        self.ask(&Request::Threads(pid, stop.into()))?.read_to_end(&mut json)?;
        Ok(serde_json::from_slice(&json)?)
    }
}

impl Requests {
    pub(crate) fn try_clone(&self) -> io::Result<Requests> {
        self.0.try_clone().map(Requests)
    }

    /// Answers the next one, if one waits.
    pub(crate) fn serve(&self, hold: Hold) {
        let next = std::iter::from_fn(|| receive(self.0.as_fd()).ok())
            .find_map(|(json, reply_to)| serde_json::from_slice(&json).ok().zip(reply_to));
        let Some((request, reply_to)) = next else { return };
        let reply = match request {
            Request::Memory(pid) => Direct.memory(pid),
            Request::Threads(pid, stop) => threads::states(pid, &stop, hold).and_then(|states| as_file(&states)),
        };
        let errno = reply.as_ref().err().map_or(0, |error| error.raw_os_error().unwrap_or(libc::EIO));
        let _ = send(reply_to.as_fd(), &[errno as u8], reply.as_ref().ok().map(File::as_fd));
    }
}

impl AsFd for Requests {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Writing to a file never waits for the reader.
fn as_file(states: &[ThreadState]) -> io::Result<File> {
    let mut file = File::from(rustix::fs::memfd_create("threads", rustix::fs::MemfdFlags::CLOEXEC)?);
    file.write_all(&serde_json::to_vec(states)?)?;
    file.rewind().map(|()| file)
}

fn send(socket: BorrowedFd, bytes: &[u8], file: Option<BorrowedFd>) -> io::Result<()> {
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    control.push(SendAncillaryMessage::ScmRights(file.as_slice()));
    rustix::net::sendmsg(socket, &[IoSlice::new(bytes)], &mut control, SendFlags::NOSIGNAL | SendFlags::DONTWAIT)?;
    Ok(())
}

fn receive(socket: BorrowedFd) -> io::Result<(Vec<u8>, Option<OwnedFd>)> {
    let (mut bytes, mut space) = ([0; 1024], [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))]);
    let mut control = RecvAncillaryBuffer::new(&mut space);
    let received =
        rustix::net::recvmsg(socket, &mut [IoSliceMut::new(&mut bytes)], &mut control, RecvFlags::CMSG_CLOEXEC)?;
    let file = control.drain().find_map(|message| match message {
        RecvAncillaryMessage::ScmRights(mut files) => files.next(),
        _ => None,
    });
    Ok((bytes[..received.bytes].into(), file))
}
