//! What a program gets from the process that executes it, apart from descriptors.

use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::{fs, io};

use gpuwhy_model::Text;
use rustix::fs::{Mode, OFlags};
use rustix::process::Pid;
use rustix::thread::CpuSet;

use crate::status::Status;
use crate::sys::{process, signal};

/// Whether a child of ours has the same identity and surroundings as `pid`.
pub fn is_placed_like_us(pid: i32) -> bool {
    let place = |process: &str| {
        let status = Status::of(process);
        let identity = ["Uid:", "Gid:", "Groups:", "CapInh:", "CapBnd:", "CapAmb:"];
        let links =
            ["root", "ns/user", "ns/mnt", "ns/pid", "ns/pid_for_children", "ns/net", "ns/ipc", "ns/uts", "ns/cgroup"];
        (
            identity.map(|name| status.field(name).map(str::to_owned)),
            links.map(|link| fs::read_link(format!("/proc/{process}/{link}")).ok()),
            ["cgroup", "attr/current"].map(|file| fs::read(format!("/proc/{process}/{file}")).ok()),
        )
    };
    place("self") == place(&pid.to_string())
}

pub struct Inheritance {
    program: Text,
    arguments: Vec<u8>,
    variables: Vec<u8>,
    directory: OwnedFd,
    pub group: i32,
    umask: Option<u32>,
    blocked: u64,
    ignored: u64,
    limits: process::Limits,
    processors: CpuSet,
    priority: i32,
}

impl Inheritance {
    pub fn of(pid: i32, program: &Text) -> io::Result<Inheritance> {
        let (status, file) = (Status::of(pid), |name: &str| format!("/proc/{pid}/{name}"));
        Ok(Inheritance {
            program: program.clone(),
            arguments: fs::read(file("cmdline"))?,
            variables: fs::read(file("environ"))?,
            directory: rustix::fs::open(file("cwd"), OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?,
            group: process::group_of(pid),
            umask: status.field("Umask:").and_then(|mask| u32::from_str_radix(mask, 8).ok()),
            blocked: status.mask("SigBlk:"),
            ignored: status.mask("SigIgn:"),
            limits: process::Limits::of(pid)?,
            processors: rustix::thread::sched_getaffinity(Pid::from_raw(pid))?,
            priority: rustix::process::getpriority_process(Pid::from_raw(pid))?,
        })
    }

    /// The one descriptor that it holds.
    pub fn descriptor(&self) -> RawFd {
        self.directory.as_raw_fd()
    }

    /// Each of `descriptors` goes to the number that comes with it. It returns only on failure.
    pub fn execute(&self, descriptors: &[(RawFd, OwnedFd)]) -> io::Result<()> {
        rustix::process::fchdir(&self.directory)?;
        let above_all = descriptors.iter().map(|(number, ours)| ours.as_raw_fd().max(*number) + 1).max().unwrap_or(0);
        let moved = descriptors.iter().map(|(_, ours)| rustix::io::fcntl_dupfd_cloexec(ours, above_all));
        for ((number, _), moved) in descriptors.iter().zip(moved.collect::<Result<Vec<_>, _>>()?) {
            process::duplicate(moved.as_raw_fd(), *number);
        }
        self.umask.map(|mask| rustix::process::umask(Mode::from_raw_mode(mask)));
        let _ = rustix::thread::sched_setaffinity(None, &self.processors);
        let _ = rustix::process::setpriority_process(None, self.priority);
        self.limits.apply();
        signal::set_all(self.blocked, self.ignored);
        Err(process::execute_exactly(&self.program, &self.arguments, &self.variables))
    }
}
