//! Reads a stopped process through `/proc`, on the tracer's behalf.

use std::collections::HashMap;
use std::fs::{self, File};
use std::os::fd::AsRawFd;
use std::path::PathBuf;
use std::time::Duration;

use gpuwhy_loader::Root;
use gpuwhy_model::{
    Caller, Context, Frame, Limit, Mapping, Overflow, Process, Shared, Space, Stack, StackFault, Text, Used, View,
    Witness,
};

use crate::deadline::on_thread;
use crate::limits::{cgroups, overflow};
use crate::{glimpse, proc};

/// The whole job waits while the tracer does.
const DEADLINE: Duration = Duration::from_secs(1);
const MOST_VIEWS: usize = 16;
const MOST_PROGRAMS: usize = 1024;

#[derive(Default)]
pub struct ProcWitness {
    foreign: Vec<Foreign>,
    /// After one deadline, files are not touched again.
    stuck: bool,
    needs_ptrace: HashMap<Text, bool>,
}

struct Foreign {
    namespaces: [Option<PathBuf>; 3],
    view: View,
    /// The root and the mount namespace. Held open, they outlive the last process in them.
    _held: [Option<File>; 2],
}

/// A `chroot` makes another view too.
fn namespaces(process: &str) -> [Option<PathBuf>; 3] {
    ["ns/mnt", "ns/ipc", "root"].map(|kind| fs::read_link(format!("/proc/{process}/{kind}")).ok())
}

fn root_of(pid: i32) -> Root {
    Root::at(format!("/proc/{pid}/root"))
}

impl ProcWitness {
    fn view_of(&mut self, pid: i32) -> usize {
        let (ours, theirs) = (namespaces("self"), namespaces(&pid.to_string()));
        if ours == theirs {
            return 0;
        }
        let known = self.foreign.iter().position(|foreign| foreign.namespaces == theirs);
        // An index past the end says that the view is not known.
        let index = known.unwrap_or(self.foreign.len());
        if known.is_none() && index < MOST_VIEWS {
            let held = ["root", "ns/mnt"].map(|name| File::open(format!("/proc/{pid}/{name}")).ok());
            let handle =
                held[0].as_ref().map(|root| Text::new(format!("/proc/{}/fd/{}", std::process::id(), root.as_raw_fd())));
            let view = View { mounts: Vec::new(), foreign_ipc: ours[1] != theirs[1], handle };
            self.foreign.push(Foreign { namespaces: theirs, view, _held: held });
        }
        if let Some(foreign) = self.foreign.get_mut(index) {
            foreign.view.mounts = proc::mounts(&fs::read(format!("/proc/{pid}/mountinfo")).unwrap_or_default());
        }
        index + 1
    }

    fn carefully<T: Send + 'static>(&mut self, work: impl FnOnce() -> Option<T> + Send + 'static) -> Option<T> {
        let result = on_thread(if self.stuck { Duration::ZERO } else { DEADLINE }, work)?;
        self.stuck = result.is_err();
        result.ok().flatten()
    }
}

impl Witness for ProcWitness {
    fn context(&mut self, pid: i32) -> Option<Context> {
        let context = proc::context(&pid.to_string())?;
        Some(Context { view: self.view_of(pid), ..context })
    }

    fn limits(&mut self, pid: i32) -> Vec<Limit> {
        proc::limits(&pid.to_string())
    }

    fn used(&mut self, pid: i32) -> Used {
        let process = pid.to_string();
        proc::Status::of(&process).map(|status| status.used(&process, &self.limits(pid))).unwrap_or_default()
    }

    fn shared(&mut self, pid: i32, count_tasks: bool) -> Option<Shared> {
        // The paths are as gpuwhy's cgroup namespace sees them, so they belong to its own root.
        let cgroups = cgroups::read(&Root::default(), &fs::read_to_string(format!("/proc/{pid}/cgroup")).ok()?);
        let count = || proc::user_tasks(proc::Status::of(&pid.to_string())?.number("Uid:")?);
        Some(Shared { user_tasks: count_tasks.then(count).flatten(), cgroups })
    }

    fn arguments(&mut self, pid: i32, expand: bool) -> Vec<Text> {
        let arguments: Vec<Text> =
            proc::strings(&fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default()).collect();
        let mut expanded = Vec::new();
        for argument in arguments {
            let file = argument.bytes().strip_prefix(b"@").filter(|_| expand).map(Text::from_bytes);
            let read = move |file: Text| {
                root_of(pid).read(fs::read_link(format!("/proc/{pid}/cwd")).ok()?.join(file), 1 << 20).ok()
            };
            match file.and_then(|file| self.carefully(move || read(file))) {
                Some(contents) => expanded.extend(crate::toolchain::words(&contents)),
                None => expanded.push(argument),
            }
        }
        expanded
    }

    fn mappings(&mut self, pid: i32) -> Vec<Mapping> {
        proc::mappings(&fs::read(format!("/proc/{pid}/maps")).unwrap_or_default())
    }

    fn resolve(&mut self, pid: i32, path: &Text) -> Option<Text> {
        let path = path.clone();
        self.carefully(move || root_of(pid).resolve(path).ok())
    }

    fn space(&mut self, pid: i32, path: &Text) -> Option<Space> {
        let directory = path.dir();
        self.carefully(move || proc::space(root_of(pid).reach(directory).ok()?))
    }

    fn shm_space(&mut self, pid: i32) -> Option<Space> {
        proc::space(format!("/proc/{pid}/root/dev/shm"))
    }

    fn caller(&mut self, pid: i32, stack: &Stack) -> Option<Caller> {
        let (memory, stack) = (File::open(format!("/proc/{pid}/mem")).ok()?, stack.clone());
        self.carefully(move || gpuwhy_stacks::caller(proc::address_space(pid, memory), &stack))
    }

    fn frames(&mut self, pid: i32, thread: Option<i32>, memory: File, stack: &Stack) -> Vec<Frame> {
        let frames = |started| gpuwhy_stacks::crash_frames(proc::address_space(pid, memory), thread, stack, started);
        proc::started(pid).map(frames).unwrap_or_default()
    }

    fn overflow(&mut self, pid: i32, fault: &StackFault) -> Option<Overflow> {
        let fault = fault.clone();
        self.carefully(move || overflow::of(pid, &fault))
    }

    fn sample(&mut self, pid: i32) -> Vec<Process> {
        // A process that is stuck on a mount can hold the lock that its mappings are read under.
        self.carefully(move || Some(glimpse::sample(pid))).unwrap_or_default()
    }

    fn remains(&mut self, process: &mut Process, sampled: Option<Process>) -> Option<bool> {
        let mut copy = process.clone();
        let had_children;
        (had_children, *process) = self.carefully(move || Some((glimpse::remains(&mut copy, sampled)?, copy)))?;
        Some(had_children)
    }

    fn needs_ptrace(&mut self, program: &Text) -> bool {
        if self.needs_ptrace.len() > MOST_PROGRAMS {
            self.needs_ptrace.clear();
        }
        // The kernel has just read this file, so its mount answers.
        *self.needs_ptrace.entry(program.clone()).or_insert_with(|| crate::user_of_ptrace(program).is_some())
    }

    fn views(&mut self) -> Vec<View> {
        self.foreign.iter().map(|foreign| foreign.view.clone()).collect()
    }
}
