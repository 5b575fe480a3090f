//! Work in a forked process, and the way back for its result.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::os::unix::fs::FileExt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::sys::{process, signal};

/// Holds one value, of any size, that a forked child leaves for its parent.
pub struct Mailbox(File);

impl Mailbox {
    pub fn new() -> io::Result<Mailbox> {
        Ok(Mailbox(rustix::fs::memfd_create("gpuwhy", rustix::fs::MemfdFlags::CLOEXEC)?.into()))
    }

    /// In place of what it held.
    pub fn put(&self, value: &impl Serialize) {
        let _ = self.0.set_len(0).and_then(|()| self.0.write_all_at(&serde_json::to_vec(value)?, 0));
    }

    pub fn take<T: DeserializeOwned>(mut self) -> Option<T> {
        let mut json = Vec::new();
        self.0.rewind().and_then(|()| self.0.read_to_end(&mut json)).ok()?;
        serde_json::from_slice(&json).ok()
    }
}

/// Runs `work` where a crash, an abort or a hang cannot take this process with it. `None` if it did not finish.
/// Where no process can be had, it runs in this one. The caller must be single-threaded, and stays so.
///
/// The child's exit is not waited for: one of its threads may be stuck on a dead mount, where not even SIGKILL ends it.
pub fn apart<T: Serialize + DeserializeOwned>(limit: Duration, work: impl FnOnce() -> T) -> Option<T> {
    let mut work = Some(work);
    match in_a_child(limit, &mut |mailbox| work.take().into_iter().for_each(|work| mailbox.put(&work()))) {
        Ok(mailbox) => mailbox.take(),
        Err(_) => catch_unwind(AssertUnwindSafe(work?)).ok(),
    }
}

/// The same for work that is better left undone than done in this process.
pub fn only_apart<T: Serialize + DeserializeOwned>(limit: Duration, work: impl FnOnce() -> T) -> Option<T> {
    let mut work = Some(work);
    in_a_child(limit, &mut |mailbox| work.take().into_iter().for_each(|work| mailbox.put(&work()))).ok()?.take()
}

fn in_a_child(limit: Duration, work: &mut dyn FnMut(&Mailbox)) -> io::Result<Mailbox> {
    let (mailbox, (done, working)) = (Mailbox::new()?, io::pipe()?);
    let pid = process::fork(|| {
        let _ = rustix::process::set_parent_process_death_signal(Some(rustix::process::Signal::KILL));
        work(&mailbox);
        process::keep_only(&[]);
        0
    })?;
    drop(working);
    let deadline = Instant::now() + limit;
    let left = || deadline.saturating_duration_since(Instant::now()).try_into().ok();
    while poll(&mut [PollFd::new(&done, PollFlags::IN)], left().as_ref()).is_err() {}
    signal::send(pid, libc::SIGKILL);
    for _ in 0..200 {
        if !matches!(process::wait(pid, libc::WNOHANG), Ok(None)) {
            break;
        }
        std::thread::sleep(Duration::from_micros(250));
    }
    Ok(mailbox)
}
