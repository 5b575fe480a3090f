//! What the front needs of a process that watches over a long job.

use std::os::unix::net::UnixStream;

use rustix::net::SendFlags;

use crate::access::Requests;

pub struct Watch {
    /// It carries the command's pid, and later a byte when the time is up. A byte comes back once the watcher has had
    /// its look.
    pub link: UnixStream,
    pub requests: Requests,
}

impl Watch {
    pub(crate) fn tell_started(&self, pid: i32) {
        let _ = rustix::net::send(&self.link, &pid.to_ne_bytes(), SendFlags::NOSIGNAL);
    }

    /// Whether the watcher is still there.
    pub(crate) fn tell_time_is_up(&self) -> bool {
        rustix::net::send(&self.link, &[0], SendFlags::NOSIGNAL).is_ok()
    }

    /// Also true if it has gone.
    pub(crate) fn has_looked(&self) -> bool {
        rustix::net::recv(&self.link, &mut [0u8], rustix::net::RecvFlags::DONTWAIT) != Err(rustix::io::Errno::AGAIN)
    }
}
