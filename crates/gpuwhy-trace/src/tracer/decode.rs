//! Turns a call and its result into what the evidence records. A path is read only where it matters.

use std::collections::HashMap;
use std::fs;

use gpuwhy_model::{Action, Errno, FailedCall, Note, Text, Tool, is_library_name, may_be_input};

use super::recorder::Stop;
use crate::abi::{self, Registers};
use crate::calls::{self, Operation, PathAt};
use crate::filter;
use crate::output::Flush;
use crate::sys::ptrace;

const MOST_HEADERS: usize = 16_384;
/// Where a compiler reads what is no header.
const SETTINGS: [&[u8]; 4] = [b"/etc/", b"/proc/", b"/usr/share/", b"/usr/lib/locale/"];
const ACCELERATORS: [&[u8]; 4] = [b"/dev/nvidia", b"/dev/kfd", b"/dev/dri/", b"/dev/dxg"];
const MOST_DEVICES: usize = 8;

pub struct Decoder {
    calls: HashMap<(u32, i64), Call>,
    filter: Vec<libc::sock_filter>,
}

#[derive(Clone, Copy)]
pub struct Call {
    name: &'static str,
    operation: Operation,
}

/// What the entry to a call shows.
pub struct Interest {
    /// That costs a second stop.
    pub wants_result: bool,
    /// It could see, change or hand down the processors that a thread is bound to.
    pub may_see_binding: bool,
}

impl Interest {
    pub const UNKNOWN: Interest = Interest { wants_result: false, may_see_binding: true };
}

impl Default for Decoder {
    fn default() -> Decoder {
        let entry = |audit, (number, call): (u32, &calls::Watched)| {
            ((audit, number.into()), Call { name: call.name, operation: call.operation })
        };
        let calls = abi::native().iter().flat_map(|abi| calls::of(abi).map(move |call| entry(abi.audit, call)));
        Decoder { calls: calls.collect(), filter: filter::program(abi::native()) }
    }
}

impl Decoder {
    pub fn identify(&self, entry: &Registers) -> Call {
        let unwatched = || Call { name: entry.name(), operation: Operation::Unwatched };
        self.calls.get(&(entry.abi.audit, entry.number())).copied().unwrap_or_else(unwatched)
    }

    pub fn is_filtered(&self, entry: &Registers) -> bool {
        let arguments = std::array::from_fn(|index| entry.argument(index));
        filter::evaluate(&self.filter, entry.abi.audit, entry.number() as u32, arguments)
            == Some(libc::SECCOMP_RET_TRACE)
    }
}

impl Call {
    pub fn entering(self, stop: &mut Stop, entry: &Registers) -> Interest {
        stop.sample_data();
        let name = match self.operation {
            Operation::Open(at) => as_given(stop.tid, entry, at).unwrap_or_default(),
            _ => Text::default(),
        };
        if name == "/dev/tty" {
            stop.flush.into_iter().for_each(Flush::wait);
        }
        // An `exec` can change the thread's id, and with it the way to unbind it.
        let may_see_binding = name.name() == "status"
            || matches!(
                self.operation,
                Operation::Affinity | Operation::Spawn | Operation::OpenHow | Operation::OnPath(_, Action::Execute)
            );
        Interest { wants_result: self.wants_result(stop, entry, name), may_see_binding }
    }

    /// `name` is what an open was given.
    fn wants_result(self, stop: &mut Stop, entry: &Registers, name: Text) -> bool {
        match self.operation {
            Operation::Unwatched => stop.sees_all,
            Operation::InstallFilter
                if self.name == "prctl" && entry.argument(0) == libc::PR_SET_NO_NEW_PRIVS as u64 =>
            {
                stop.live.forgoes_privileges = true;
                false
            }
            Operation::Open(at)
                if flags(stop.tid, entry, self.operation) & (libc::O_ACCMODE | libc::O_CREAT) == libc::O_RDONLY =>
            {
                reading(stop, entry, at, name)
            }
            Operation::Spawn => {
                // LeakSanitizer's thread asks not to be traced, and its watched calls can then only fail.
                if self.name == "clone" && entry.argument(0) & libc::CLONE_UNTRACED as u64 != 0 {
                    stop.book.note(Note::PtraceNeeded { program: stop.live.process.program.clone() });
                }
                true
            }
            Operation::Map => {
                entry.argument(2) as u32 & calls::PROT_EXEC != 0
                    || entry.argument(3) as u32 & calls::MAP_LOCKED != 0
                    || stop.live.bounds.may_refuse_mappings()
                    || stop.sees_all
            }
            Operation::SetLimit(at) => entry.argument(at + 1) != 0,
            Operation::Kill => false,
            Operation::Close if entry.argument(0) as u32 > 2 => {
                stop.closing(entry.argument(0) as u32);
                stop.sees_all
            }
            Operation::Duplicate => stop.live.bounds.may_refuse_descriptors(stop.tid),
            Operation::Remove(at) => {
                // That it tried is enough to know: it matters only if the file is then found gone.
                if !stop.book.run.shm_created.is_empty()
                    && let Some(path) = path(stop.tid, entry, at, |_| true)
                {
                    stop.book.removed(path, &stop.live.process.program);
                }
                stop.sees_all
            }
            Operation::NewDescriptor => {
                let is_raw = self.name == "socket" && entry.argument(1) as i32 & 0xf == libc::SOCK_RAW;
                stop.live.bounds.may_refuse_descriptors(stop.tid) || stop.live.standard.has_free() || is_raw
            }
            Operation::Overwrite => {
                entry.argument(1) <= 2 && !stop.live.standard.is_ordinary(entry.argument(1) as usize)
            }
            _ => true,
        }
    }

    /// Whether it makes a descriptor that is not meant as a standard stream, as that of `close(1); open(…)` is.
    pub fn is_no_redirection(self, stop: &mut Stop, entry: &Registers) -> bool {
        let named = match self.operation {
            Operation::Open(at) => path(stop.tid, entry, at, |_| true),
            Operation::OpenHow => path(stop.tid, entry, PathAt::Relative(0), |_| true),
            Operation::NewDescriptor => None,
            _ => return false,
        };
        let is_the_loaders = |path: &Text| {
            is_like_loader(flags(stop.tid, entry, self.operation))
                && (is_library_name(&path.name()) || path.name() == "ld.so.cache")
        };
        match named {
            Some(path) if gpuwhy_model::is_special_device(&path) => true,
            Some(path) if is_the_loaders(&path) => false,
            _ => !stop.is_by_the_closer(entry),
        }
    }

    /// The pid that it sends SIGKILL to.
    pub fn victim(self, entry: &Registers) -> Option<i32> {
        let kills = matches!(self.operation, Operation::Kill) && entry.argument(1) as i32 == libc::SIGKILL;
        kills.then(|| entry.argument(0) as i32)
    }

    fn installs_filter(self, entry: &Registers) -> bool {
        match self.name {
            "prctl" => {
                [0, 1].map(|at| entry.argument(at) as u32) == [libc::PR_SET_SECCOMP as u32, libc::SECCOMP_MODE_FILTER]
            }
            _ => entry.argument(0) as u32 == libc::SECCOMP_SET_MODE_FILTER,
        }
    }

    pub fn returned(self, stop: &mut Stop, entry: &Registers, result: i64) {
        match -result {
            // The kernel's own codes for a call that it will restart.
            512..=516 => {}
            errno @ 1..4096 => self.failed(stop, entry, Errno(errno as i32)),
            _ => self.succeeded(stop, entry, result),
        }
    }

    fn succeeded(self, stop: &mut Stop, entry: &Registers, result: i64) {
        let (tid, first) = (stop.tid, entry.argument(0) as u32);
        match self.operation {
            Operation::Open(at) => opened(stop, entry, at, flags(tid, entry, self.operation), result),
            Operation::OpenHow => opened(stop, entry, PathAt::Relative(0), flags(tid, entry, self.operation), result),
            Operation::Map if entry.argument(2) & libc::PROT_EXEC as u64 != 0 => mapped(stop, entry),
            Operation::Measure if path(tid, entry, PathAt::Plain(0), |path| path.is_under("/dev/shm")).is_some() => {
                let space = stop.witness.shm_space(tid);
                stop.live.process.measured_shm = space.map(|space| (stop.live.process.steps, space));
            }
            // A named semaphore is made under another name, and then linked.
            Operation::OnPath(at, Action::Create) if self.name.starts_with("link") => {
                path(tid, entry, at, |path| path.is_under("/dev/shm"))
                    .into_iter()
                    .for_each(|path| stop.book.created_in_shm(path))
            }

            Operation::LockAll => stop.locked_all(first.into()),
            Operation::SetLimit(at) if entry.argument(at + 1) != 0 => stop.limit_set(entry.argument(at)),
            Operation::InstallFilter if self.installs_filter(entry) => stop.filter_installed(entry),
            Operation::Close if first <= 2 => stop.closed(entry, first..=first),
            Operation::CloseRange if entry.argument(2) as u32 & libc::CLOSE_RANGE_CLOEXEC == 0 => {
                stop.closed(entry, first..=(entry.argument(1) as u32).min(2));
            }
            Operation::Overwrite if entry.argument(0) != entry.argument(1) => {
                stop.overwritten(entry, entry.argument(1) as usize)
            }
            _ => {}
        }
        if matches!(self.operation, Operation::Open(_) | Operation::OpenHow | Operation::NewDescriptor)
            || self.name == "creat"
        {
            let makes_a_pair = self.name.starts_with("pipe") || self.name == "socketpair";
            stop.look_for_takers(entry, |descriptor| makes_a_pair || descriptor as i64 == result);
        }
        // Only these show that a program is getting on with its work, and they are the same at the level `deep`.
        let counts = match self.operation {
            Operation::Map => entry.argument(2) & libc::PROT_EXEC as u64 != 0,
            operation => matches!(
                operation,
                Operation::Open(_)
                    | Operation::OpenHow
                    | Operation::SystemV(_)
                    | Operation::SystemVMultiplexed
                    | Operation::Allocate
            ),
        };
        stop.live.process.steps += u64::from(counts);
    }

    fn failed(self, stop: &mut Stop, entry: &Registers, errno: Errno) {
        let tid = stop.tid;
        let (step, call) = (stop.live.process.steps, self.name.to_owned());
        let mut failed =
            FailedCall { step, call, action: Action::Other, errno, path: None, size: None, key: None, space: None };
        // A 64-bit value takes two registers on i386.
        let wide = |index: usize, split: usize| match entry.abi.word {
            4 if self.name != "ftruncate" => entry.argument(split) | entry.argument(split + 1) << 32,
            _ => entry.argument(index),
        };
        let lacks_room = [Errno::ENOSPC, Errno::EDQUOT, Errno::EROFS].contains(&errno);
        let maps_code = entry.argument(2) & libc::PROT_EXEC as u64 != 0;
        match self.operation {
            Operation::Open(_) | Operation::OpenHow => {
                let at = if let Operation::Open(at) = self.operation { at } else { PathAt::Relative(0) };
                let flags = flags(tid, entry, self.operation);
                failed.action = match flags {
                    flags if flags & libc::O_CREAT != 0 => Action::Create,
                    flags if flags & libc::O_ACCMODE != libc::O_RDONLY => Action::Write,
                    _ => Action::Read,
                };
                // Nearly all failed opens are probes, and of those only a library's is recorded.
                let is_probe = failed.action == Action::Read && errno == Errno::ENOENT;
                failed.path =
                    path(tid, entry, at, |name| !is_probe || (is_like_loader(flags) && is_library_name(&name.name())));
            }
            Operation::OnPath(_, Action::Execute | Action::TestExecute) if errno == Errno::ENOENT => return,
            Operation::OnPath(_, Action::Create) if errno == Errno::EEXIST && self.name.starts_with("mkdir") => return,
            Operation::OnPath(at, action) => (failed.action, failed.path) = (action, path(tid, entry, at, |_| true)),
            Operation::Map if maps_code => (failed.action, failed.path) = (Action::MapCode, mapped_file(tid, entry)),
            Operation::Protect if maps_code => {
                let mapping =
                    stop.witness.mappings(tid).into_iter().find(|m| (m.start..m.end).contains(&entry.argument(0)));
                (failed.action, failed.path) = (Action::MapCode, mapping.map(|mapping| mapping.file));
            }
            Operation::Truncate | Operation::Allocate => {
                let size = if let Operation::Truncate = self.operation {
                    wide(1, 1)
                } else {
                    wide(2, 2).saturating_add(wide(3, 4))
                };
                (failed.action, failed.path, failed.size) =
                    (Action::Grow, target(tid, entry.argument(0) as i32), Some(size));
            }
            Operation::SystemV(_) | Operation::SystemVMultiplexed => {
                let (action, key) = match (self.operation, entry.argument(0) as u32) {
                    (Operation::SystemV(action), _) => (action, 0),
                    (_, calls::SHMGET) => (Action::GetSegment, 1),
                    (_, calls::SEMGET) => (Action::GetSemaphores, 1),
                    (_, calls::MSGGET) => (Action::GetQueue, 1),
                    _ => return,
                };
                (failed.action, failed.key) = (action, Some(entry.argument(key) as i32));
                failed.size = (action != Action::GetQueue).then(|| entry.argument(key + 1));
            }
            Operation::Ptrace if errno == Errno::EPERM => {
                stop.book.note(Note::PtraceNeeded { program: stop.live.process.program.clone() })
            }
            // These are how a program finds out what the kernel has.
            Operation::InstallFilter | Operation::Affinity => return,
            Operation::Spawn if errno == Errno::ENOSYS => return,
            Operation::Unwatched if [Errno::EAGAIN, Errno::EINTR].contains(&errno) => return,
            Operation::Unwatched if lacks_room && self.name.contains("write") => {
                (failed.action, failed.path) = (Action::Grow, target(tid, entry.argument(0) as i32));
            }
            _ => {}
        }

        // The file may be temporary, and the process may go on in another mount namespace or exit 0.
        let is_refusal = [Errno::EPERM, Errno::EACCES].contains(&errno) && failed.action != Action::Read;
        if let Some(path) = failed.path.as_mut().filter(|_| is_refusal || lacks_room) {
            *path = stop.witness.resolve(tid, path).unwrap_or_else(|| path.clone());
            failed.space = lacks_room.then(|| stop.witness.space(tid, path)).flatten();
            if stop.live.process.context.is_none() {
                stop.live.process.context = stop.witness.context(tid);
            }
        }
        stop.fell_short(self.operation, entry, &failed);
        stop.live.process.record_failure(failed);
    }
}

/// Most opens read an ordinary file, and how that goes tells nothing that the file cannot tell later. Says whether
/// this one's result is wanted all the same.
fn reading(stop: &mut Stop, entry: &Registers, at: PathAt, name: Text) -> bool {
    let is_loading = is_like_loader(flags(stop.tid, entry, Operation::Open(at)));
    let is_special = |path: &Text| path.bytes().starts_with(b"/dev/") || (is_loading && is_library_name(&path.name()));
    let mut wanted =
        stop.live.bounds.may_refuse_descriptors(stop.tid) || stop.live.standard.has_free() || stop.sees_all;
    let reads_headers = stop.live.tool.is_some_and(Tool::reads_headers);
    if stop.live.tool.is_none() && may_be_input(&name) {
        absolute(stop.tid, entry, at, name.clone()).into_iter().for_each(|path| stop.live.process.record_input(path));
    }
    match Some(name)
        .filter(|name| reads_headers || is_special(name))
        .and_then(|name| absolute(stop.tid, entry, at, name))
    {
        Some(path) if is_special(&path) => wanted = true,
        Some(path)
            if stop.live.process.headers.len() < MOST_HEADERS
                && !SETTINGS.iter().any(|dir| path.bytes().starts_with(dir)) =>
        {
            stop.live.process.headers.push(path);
        }
        _ => {}
    }
    if !wanted {
        stop.live.process.steps += 1;
        stop.live.opened = None;
    }
    wanted
}

fn opened(stop: &mut Stop, entry: &Registers, at: PathAt, flags: i32, descriptor: i64) {
    stop.live.opened.take_if(|(earlier, _)| *earlier == descriptor);
    if flags & libc::O_CREAT != 0 {
        let process = &mut stop.live.process;
        process.last_created = None;
        let name = as_given(stop.tid, entry, at).unwrap_or_default();
        if stop.live.tool.is_none() && name.dir() != "/dev" {
            absolute(stop.tid, entry, at, name.clone()).into_iter().for_each(|path| process.record_output(path));
        }
        if let Some(path) = Some(name).filter(|path| path.is_under("/dev/shm")) {
            process.measured_shm = None;
            process.last_created = stop.witness.shm_space(stop.tid).map(|space| (process.steps, path.clone(), space));
            stop.book.created_in_shm(path);
        }
    } else if flags & libc::O_ACCMODE == libc::O_RDWR {
        let is_accelerator = |path: &Text| ACCELERATORS.iter().any(|start| path.bytes().starts_with(start));
        let path = path(stop.tid, entry, at, |path| is_accelerator(path) || may_be_input(path));
        let device = path.clone().filter(is_accelerator);
        path.into_iter().filter(may_be_input).for_each(|path| stop.live.process.record_input(path));
        let devices = &mut stop.live.devices;
        let all = &mut stop.book.run.devices;
        all.extend(device.clone().filter(|device| all.len() < 4 * MOST_DEVICES && !all.contains(device)));
        devices.extend(device.filter(|device| devices.len() < MOST_DEVICES && !devices.contains(device)));
    } else if is_like_loader(flags) {
        stop.live.opened =
            path(stop.tid, entry, at, |path| is_library_name(&path.name())).map(|path| (descriptor, path));
    }
}

/// The dynamic loader opens with exactly these flags, on i386 with O_LARGEFILE. The linker does not.
fn is_like_loader(flags: i32) -> bool {
    flags & !0o100_000 == libc::O_CLOEXEC
}

fn mapped(stop: &mut Stop, entry: &Registers) {
    if let Some(file) = mapped_file(stop.tid, entry) {
        let opened =
            stop.live.opened.as_ref().filter(|(descriptor, _)| *descriptor == i64::from(entry.argument(4) as i32));
        stop.live.process.record_library(opened.map_or(&file, |(_, path)| path).clone(), file);
    }
}

fn mapped_file(tid: i32, entry: &Registers) -> Option<Text> {
    (entry.argument(3) & libc::MAP_ANONYMOUS as u64 == 0).then(|| target(tid, entry.argument(4) as i32))?
}

fn flags(tid: i32, entry: &Registers, operation: Operation) -> i32 {
    match operation {
        Operation::Open(PathAt::Plain(index)) => entry.argument(index + 1) as i32,
        Operation::Open(PathAt::Relative(index)) => entry.argument(index + 2) as i32,
        _ => ptrace::memory(tid, entry.argument(2), 4).first_chunk().map_or(0, |bytes| i32::from_ne_bytes(*bytes)),
    }
}

/// The call's path, made absolute, if `wanted` accepts it as it was given.
fn path(tid: i32, entry: &Registers, at: PathAt, wanted: impl Fn(&Text) -> bool) -> Option<Text> {
    absolute(tid, entry, at, as_given(tid, entry, at).filter(wanted)?)
}

fn as_given(tid: i32, entry: &Registers, at: PathAt) -> Option<Text> {
    let index = match at {
        PathAt::Plain(index) => index,
        PathAt::Relative(index) => index + 1,
    };
    ptrace::string(tid, entry.argument(index)).map(Text::from_bytes)
}

fn absolute(tid: i32, entry: &Registers, at: PathAt, path: Text) -> Option<Text> {
    let directory = if let PathAt::Relative(index) = at { entry.argument(index) as i32 } else { libc::AT_FDCWD };
    match directory {
        _ if path.path().is_absolute() => Some(path),
        // The empty path names nothing. CMake tries to make it on its way to every directory.
        libc::AT_FDCWD if path.is_empty() => None,
        libc::AT_FDCWD => Some(Text::new(fs::read_link(format!("/proc/{tid}/cwd")).ok()?.join(path))),
        _ => Some(target(tid, directory)?.join(path)),
    }
}

/// What a descriptor refers to.
pub fn target(tid: i32, descriptor: i32) -> Option<Text> {
    let link = Text::new(fs::read_link(format!("/proc/{tid}/fd/{descriptor}")).ok()?);
    Some(link.bytes().strip_suffix(b" (deleted)").map(Text::from_bytes).unwrap_or(link))
}
