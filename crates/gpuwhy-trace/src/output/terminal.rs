//! A pty that stands in for the terminal on stdout and stderr.
//!
//! It is not the command's controlling terminal. That would need a session of its own, and would swallow what the user
//! types ahead; this way input, signals and job control stay exactly as they are alone. The price is that the command
//! has two terminals, which this module keeps alike: the pty starts with the real one's modes and size, what is set on
//! the pty is set on the real one, and a process that waits for a key on the pty gets it.

use std::borrow::Cow;
use std::ffi::CString;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};

use rustix::event::{PollFd, PollFlags, poll};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::pty::{OpenptFlags, grantpt, openpt, ptsname, unlockpt};
use rustix::termios::{self, InputModes, LocalModes, OptionalActions, OutputModes, SpecialCodeIndex, Termios};

use crate::sys::process;

pub struct StandIn {
    slave: CString,
    /// As they were last passed on.
    modes: Modes,
    /// Whether the pty writes each `\n` as `\r\n`.
    adds_returns: bool,
    /// The real terminal, opened so that reading it never blocks.
    keys: Option<OwnedFd>,
}

#[derive(PartialEq)]
struct Modes(InputModes, OutputModes, LocalModes, [u8; 2]);

impl Modes {
    fn of(settings: &Termios) -> Modes {
        let timing = [SpecialCodeIndex::VMIN, SpecialCodeIndex::VTIME].map(|index| settings.special_codes[index]);
        Modes(settings.input_modes, settings.output_modes, settings.local_modes, timing)
    }
}

fn open(path: impl rustix::path::Arg, flags: OFlags) -> io::Result<OwnedFd> {
    Ok(rustix::fs::open(path, flags | OFlags::NOCTTY | OFlags::CLOEXEC, Mode::empty())?)
}

impl StandIn {
    /// With the master and the slave.
    pub fn new(real: BorrowedFd) -> io::Result<(StandIn, OwnedFd, OwnedFd)> {
        let settings = termios::tcgetattr(real)?;
        let master = openpt(OpenptFlags::RDWR | OpenptFlags::NOCTTY | OpenptFlags::CLOEXEC)?;
        grantpt(&master)?;
        unlockpt(&master)?;
        let name = ptsname(&master, Vec::new())?;
        let slave = open(&name, OFlags::RDWR)?;
        termios::tcsetattr(&slave, OptionalActions::Now, &settings)?;
        copy_size(real, master.as_fd());

        let mut stand_in = StandIn { slave: name, modes: Modes::of(&settings), adds_returns: false, keys: None };
        // After `su` the terminal is another user's, and opens only under its other name.
        let is_controlling = process::foreground_group(real).is_some();
        let path = if is_controlling { "/dev/tty".into() } else { format!("/proc/self/fd/{}", real.as_raw_fd()) };
        // A kernel that sees a reader now cannot tell, and keys must then stay where they are.
        stand_in.keys = open(path, OFlags::RDONLY | OFlags::NONBLOCK).ok().filter(|_| !stand_in.has_reader());
        Ok((stand_in, master, slave))
    }

    /// Call it before each delivery. curses, for one, sets the keyboard's modes through stdout.
    pub fn pass_on_modes(&mut self, master: BorrowedFd, real: BorrowedFd) {
        let Ok(wanted) = termios::tcgetattr(master) else { return };
        self.adds_returns = wanted.output_modes.contains(OutputModes::OPOST | OutputModes::ONLCR);
        // In the background the terminal is someone else's.
        let is_ours = || process::foreground_group(real).is_none_or(|group| group == process::group_of(0));
        if Modes::of(&wanted) != self.modes && is_ours() {
            self.modes = Modes::of(&wanted);
            let _ = termios::tcsetattr(real, OptionalActions::Now, &wanted);
        }
    }

    /// What the command wrote to give these bytes. The real terminal adds its own returns.
    pub fn as_written<'a>(&self, bytes: &'a [u8]) -> Cow<'a, [u8]> {
        if !self.adds_returns {
            return bytes.into();
        }
        let is_added = |at: usize| bytes[at..].starts_with(b"\r\n");
        (0..bytes.len()).filter(|at| !is_added(*at)).map(|at| bytes[at]).collect()
    }

    /// It is readable when something has been typed.
    pub fn keys(&self) -> Option<BorrowedFd<'_>> {
        self.keys.as_ref().map(AsFd::as_fd)
    }

    /// Hands what was typed to a process that waits for it on the pty, as pagers do. Says whether some is left, which
    /// is then for a reader of the real terminal, or for the shell.
    pub fn pass_on_keys(&self, master: BorrowedFd) -> bool {
        let Some(keys) = &self.keys else { return false };
        if poll(&mut [PollFd::new(keys, PollFlags::IN)], Some(&Default::default())) != Ok(1) {
            return false;
        }
        if !self.has_reader() {
            return true;
        }
        let mut typed = [0; libc::PIPE_BUF];
        let count = match rustix::io::read(keys, &mut typed) {
            Ok(0) => {
                typed[0] = termios::tcgetattr(master).map_or(0, |it| it.special_codes[SpecialCodeIndex::VEOF]);
                1
            }
            Ok(count) => count,
            Err(_) => return true,
        };
        rustix::io::write(master, &typed[..count]).is_err()
    }

    /// A terminal has one reader at a time, so Linux refuses a read of no bytes only while another read is waiting.
    fn has_reader(&self) -> bool {
        let slave = open(&self.slave, OFlags::RDONLY | OFlags::NONBLOCK);
        slave.is_ok_and(|slave| rustix::io::read(slave, &mut [0u8; 0]) == Err(Errno::AGAIN))
    }
}

pub fn copy_size(real: BorrowedFd, master: BorrowedFd) {
    let _ = termios::tcgetwinsize(real).and_then(|size| termios::tcsetwinsize(master, size));
}
