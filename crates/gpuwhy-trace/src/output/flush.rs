//! Lets another process or thread wait until the terminal has all that the command has written so far.
//!
//! What goes to the real terminal directly, such as a prompt on `/dev/tty` or the shell's "Stopped", would otherwise
//! overtake what is still in the relay.

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, RawFd};
use std::os::unix::net::UnixStream;
use std::time::Duration;

use rustix::net::{RecvFlags, SendFlags, recv, send};

/// A terminal that takes longer has been paused with Ctrl-S, or is far away.
const PATIENCE: Duration = Duration::from_millis(200);

/// The end that asks.
pub struct Flush(UnixStream);

/// The relay's end. It is readable when someone is waiting.
pub struct Requests(UnixStream);

pub fn pair() -> io::Result<(Flush, Requests)> {
    let (asking, answering) = UnixStream::pair()?;
    asking.set_read_timeout(Some(PATIENCE))?;
    Ok((Flush(asking), Requests(answering)))
}

fn discard(socket: &UnixStream) {
    let _ = recv(socket, &mut [0; 256], RecvFlags::DONTWAIT);
}

fn signal(socket: &UnixStream) -> bool {
    send(socket, &[0], SendFlags::NOSIGNAL | SendFlags::DONTWAIT).is_ok()
}

impl Flush {
    pub fn try_clone(&self) -> io::Result<Flush> {
        self.0.try_clone().map(Flush)
    }

    pub fn wait(&self) {
        // Answers that came too late for earlier requests.
        discard(&self.0);
        if signal(&self.0) {
            let _ = recv(&self.0, &mut [0], RecvFlags::empty());
        }
    }
}

impl AsRawFd for Flush {
    fn as_raw_fd(&self) -> RawFd {
        self.0.as_raw_fd()
    }
}

impl Requests {
    /// Says whether anyone can still ask.
    pub fn answer(&self) -> bool {
        discard(&self.0);
        signal(&self.0)
    }
}

impl AsFd for Requests {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
