//! Copies from the command's pipe or pty to where its output was meant to go.
//!
//! The command must meet what it would have met there. When the destination closes, so does the command's end, and its
//! next write gives SIGPIPE or EIO. A line that the kernel would have kept whole among other writers stays whole.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::io::Errno;

use super::Sink;
use super::flush::Requests;
use super::terminal::StandIn;
use crate::sys::process;

/// More than any pipe holds. What comes after that is from a process that outlives the command.
const LEFT_IN_PIPE: usize = 1 << 20;
const READ: usize = 1 << 16;
/// How long the start of a line waits for its end, where a read may have cut one write in two.
const HOLD: Duration = Duration::from_millis(1);
/// Nothing tells of a new reader on a pty, or of new modes, so these are looked for: soon, if keys are waiting.
const LOOK_SOON: Duration = Duration::from_millis(25);
const LOOK_AGAIN: Duration = Duration::from_millis(250);

pub struct Ends {
    pub from: OwnedFd,
    pub to: OwnedFd,
}

pub enum Destination {
    Null,
    /// A pipe or socket.
    Stream,
    Terminal(StandIn),
}

pub struct Relay {
    /// Others have it only weakly, so that it closes with the relay.
    ends: Arc<Ends>,
    destination: Destination,
    requests: Option<Requests>,
    /// Its first `held` bytes are the start of a line, which goes out by `due`.
    buffer: Vec<u8>,
    held: usize,
    due: Option<Instant>,
    keys_are_waiting: bool,
}

/// The command or the destination has closed its end.
struct Closed;

impl Relay {
    pub fn new(ends: Ends, destination: Destination, requests: Option<Requests>) -> Relay {
        let (ends, buffer) = (Arc::new(ends), vec![0; 2 * READ]);
        Relay { ends, destination, requests, buffer, held: 0, due: None, keys_are_waiting: false }
    }

    pub fn terminal(&self) -> Option<Weak<Ends>> {
        self.stand_in().map(|_| Arc::downgrade(&self.ends))
    }

    /// When one of these is readable, there is work for `once`.
    pub fn sources(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        [self.ends.from.as_fd()].into_iter().chain(self.requests.as_ref().map(AsFd::as_fd))
    }

    /// Relays until `ended` is readable. Returns the sink unless it crashed, and itself if some writer remains.
    pub fn run<S: Sink>(mut self, mut sink: Option<S>, ended: BorrowedFd) -> (Option<S>, Option<Relay>) {
        let still_open = self.copy(Some(ended), &mut |bytes| feed(&mut sink, bytes)).is_ok();
        (sink, still_open.then_some(self))
    }

    /// Relays what is there now, and says whether both ends are still open.
    pub fn once<S: Sink>(&mut self, sink: &mut Option<S>) -> bool {
        let is_asked = self.requests.as_ref().is_some_and(is_readable);
        let still_open = self.drain(&mut |bytes| feed(sink, bytes)).is_ok();
        self.requests.take_if(|requests| is_asked && !requests.answer());
        still_open
    }

    /// Goes on in a process of its own, so that a daemon does not lose its output, or get SIGPIPE, when we exit.
    pub fn detach(mut self) {
        self.requests = None;
        if let Destination::Terminal(_) = self.destination {
            // The terminal's keys and modes are the shell's again.
            self.destination = Destination::Stream;
        }
        let _ = process::fork(|| {
            let _ = rustix::process::setsid();
            process::keep_only(&[self.ends.from.as_raw_fd(), self.ends.to.as_raw_fd()]);
            let _ = self.copy(None, &mut |_| {});
            0
        });
    }

    fn stand_in(&self) -> Option<&StandIn> {
        if let Destination::Terminal(stand_in) = &self.destination { Some(stand_in) } else { None }
    }

    fn copy(&mut self, ended: Option<BorrowedFd>, seen: &mut dyn FnMut(&[u8])) -> Result<(), Closed> {
        loop {
            let look_again = self.stand_in().map(|_| if self.keys_are_waiting { LOOK_SOON } else { LOOK_AGAIN });
            let wait = self.due.map(|due| due.saturating_duration_since(Instant::now())).or(look_again);
            let keys = self.stand_in().and_then(StandIn::keys).filter(|_| !self.keys_are_waiting);
            let (from, to) = (self.ends.from.as_fd(), self.ends.to.as_fd());
            // With no event asked for, `to` still reports that its reader has gone. It fills the unused places too.
            let mut waiting = [Some(from), None, ended, self.requests.as_ref().map(AsFd::as_fd), keys].map(|source| {
                PollFd::from_borrowed_fd(source.unwrap_or(to), source.map_or(PollFlags::empty(), |_| PollFlags::IN))
            });
            if poll(&mut waiting, wait.and_then(|wait| wait.try_into().ok()).as_ref()).is_err() {
                continue;
            }
            let [has_output, is_gone, has_ended, is_asked, _] = waiting.map(|source| !source.revents().is_empty());
            if is_gone || has_ended {
                return self.drain(seen).and(if is_gone { Err(Closed) } else { Ok(()) });
            }
            if is_asked {
                self.drain(seen)?;
                self.requests.take_if(|requests| !requests.answer());
            } else if has_output {
                self.read(seen)?;
            } else {
                self.deliver(self.held, seen)?;
            }
            if let Destination::Terminal(stand_in) = &self.destination {
                self.keys_are_waiting = stand_in.pass_on_keys(self.ends.from.as_fd());
            }
        }
    }

    /// Delivers all that has been written by now.
    fn drain(&mut self, seen: &mut dyn FnMut(&[u8])) -> Result<(), Closed> {
        let mut total = 0;
        while total < LEFT_IN_PIPE && is_readable(&self.ends.from) {
            total += self.read(seen)?;
        }
        self.deliver(self.held, seen)
    }

    fn read(&mut self, seen: &mut dyn FnMut(&[u8])) -> Result<usize, Closed> {
        let start = self.held;
        let Ok(count @ 1..) = rustix::io::read(&self.ends.from, &mut self.buffer[start..][..READ]) else {
            return self.deliver(start, seen).and(Err(Closed));
        };
        self.held += count;
        // An emptied pipe ends where a write did. A pty hands a write over in parts.
        let may_be_cut = count == READ || self.stand_in().is_some();
        let whole = match self.buffer[start..self.held].iter().rposition(|byte| *byte == b'\n') {
            _ if !may_be_cut => self.held,
            Some(end) => start + end + 1,
            None if self.held >= READ || self.due.is_some_and(|due| due <= Instant::now()) => self.held,
            None => 0,
        };
        if whole > 0 {
            self.deliver(whole, seen)?;
        }
        self.due = self.due.or((self.held > 0).then(|| Instant::now() + HOLD));
        Ok(count)
    }

    /// The first `count` bytes that are held.
    fn deliver(&mut self, count: usize, seen: &mut dyn FnMut(&[u8])) -> Result<(), Closed> {
        let (bytes, to) = (&self.buffer[..count], self.ends.to.as_fd());
        let delivered = match &mut self.destination {
            Destination::Null => Ok(()),
            Destination::Stream => atomic_writes(bytes).try_for_each(|piece| write(to, piece)),
            Destination::Terminal(stand_in) => {
                stand_in.pass_on_modes(self.ends.from.as_fd(), to);
                write(to, &stand_in.as_written(bytes))
            }
        };
        if count > 0 {
            seen(bytes);
        }
        self.buffer.copy_within(count..self.held, 0);
        (self.held, self.due) = (self.held - count, None);
        delivered
    }
}

/// Cuts at line ends, into pieces that a pipe takes whole. A line that is too long for that is a piece of its own.
fn atomic_writes(mut bytes: &[u8]) -> impl Iterator<Item = &[u8]> {
    std::iter::from_fn(move || {
        let is_line_end = |byte: &u8| *byte == b'\n';
        let last = bytes
            .get(..libc::PIPE_BUF)
            .filter(|_| bytes.len() > libc::PIPE_BUF)
            .and_then(|fitting| fitting.iter().rposition(is_line_end).or_else(|| bytes.iter().position(is_line_end)));
        bytes.split_off(..last.map_or(bytes.len(), |last| last + 1)).filter(|piece| !piece.is_empty())
    })
}

fn write(to: BorrowedFd, mut bytes: &[u8]) -> Result<(), Closed> {
    while !bytes.is_empty() {
        match rustix::io::write(to, bytes) {
            Ok(count) => bytes = &bytes[count..],
            Err(Errno::AGAIN | Errno::INTR) => drop(poll(&mut [PollFd::new(&to, PollFlags::OUT)], None)),
            Err(_) => return Err(Closed),
        }
    }
    Ok(())
}

fn is_readable(source: &impl AsFd) -> bool {
    poll(&mut [PollFd::new(source, PollFlags::IN)], Some(&Default::default())) == Ok(1)
}

/// A sink that crashes is dropped.
fn feed<S: Sink>(sink: &mut Option<S>, bytes: &[u8]) {
    sink.take_if(|sink| catch_unwind(AssertUnwindSafe(|| sink.feed(bytes))).is_err());
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pieces_are_whole_lines_that_fit_a_pipe_unless_one_line_does_not() {
        let text = ["a\n".repeat(3000), "b".repeat(5000), "\nc\n".into(), "d".repeat(5000)].concat();
        let lengths = Vec::from_iter(atomic_writes(text.as_bytes()).map(<[u8]>::len));
        assert_eq!(lengths, [4096, 1904, 5001, 2, 5000]);
    }
}
