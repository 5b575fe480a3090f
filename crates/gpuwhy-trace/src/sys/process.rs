//! Forking, executing, waiting and exiting.

use std::ffi::{CStr, CString};
use std::os::fd::{AsRawFd, BorrowedFd, IntoRawFd, RawFd};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::{fs, io, ptr};

use gpuwhy_model::Text;
use rustix::fs::{Mode, OFlags};

use super::checked;

/// What gpuwhy was started with, and must hand on.
#[derive(Clone, Copy)]
pub struct Inherited {
    /// Which of descriptors 0 to 2 were closed.
    pub closed: [bool; 3],
}

impl Inherited {
    /// Call this before anything opens a file. It parks `/dev/null` on closed standard descriptors, so that none of
    /// our own files lands there. These are closed on `exec`, so the command finds them as we did.
    pub fn take() -> Inherited {
        // SAFETY: F_GETFD only asks whether the descriptor is open.
        let closed = [0, 1, 2].map(|descriptor| unsafe { libc::fcntl(descriptor, libc::F_GETFD) } < 0);
        for _ in closed.iter().filter(|closed| **closed) {
            let null = rustix::fs::open("/dev/null", OFlags::RDWR | OFlags::CLOEXEC, Mode::empty());
            let any = null.or_else(|_| rustix::fs::open("/", OFlags::PATH | OFlags::CLOEXEC, Mode::empty()));
            let _ = any.map(IntoRawFd::into_raw_fd);
        }
        Inherited { closed }
    }
}

/// Runs `work` in a forked copy of this process, which exits with its result. The caller must be single-threaded.
pub fn fork(work: impl FnOnce() -> i32) -> io::Result<i32> {
    // SAFETY: with one thread no lock is held, so the child may do anything. It never returns into the caller.
    match checked(unsafe { libc::fork() })? {
        0 => {
            super::leave::disarm();
            exit_now(catch_unwind(AssertUnwindSafe(work)).unwrap_or(125))
        }
        pid => Ok(pid),
    }
}

/// Searches `PATH` as a shell does. It returns only on failure.
pub fn execute(command: &[Text]) -> io::Error {
    let Ok(words) = command.iter().map(|word| CString::new(word.bytes())).collect::<Result<Vec<_>, _>>() else {
        return io::Error::from_raw_os_error(libc::EINVAL);
    };
    let pointers: Vec<_> = words.iter().map(|word| word.as_ptr()).chain([ptr::null()]).collect();
    // SAFETY: a null-terminated array of C strings, all of which outlive the call.
    unsafe { libc::execvp(words[0].as_ptr(), pointers.as_ptr()) };
    io::Error::last_os_error()
}

/// `arguments` and `variables` are lists as `/proc` gives them. It returns only on failure.
pub fn execute_exactly(program: &Text, arguments: &[u8], variables: &[u8]) -> io::Error {
    let pointers = |list: &[u8]| -> Vec<_> {
        let strings = list.split_inclusive(|byte| *byte == 0).filter_map(|one| CStr::from_bytes_with_nul(one).ok());
        strings.map(CStr::as_ptr).chain([ptr::null()]).collect()
    };
    let Ok(program) = CString::new(program.bytes()) else { return io::Error::from_raw_os_error(libc::EINVAL) };
    // SAFETY: null-terminated arrays of C strings, all of which outlive the call.
    unsafe { libc::execve(program.as_ptr(), pointers(arguments).as_ptr(), pointers(variables).as_ptr()) };
    io::Error::last_os_error()
}

/// All of a process's resource limits, by their numbers.
pub struct Limits([libc::rlimit; 16]);

impl Limits {
    pub fn of(pid: i32) -> io::Result<Limits> {
        let mut limits = [libc::rlimit { rlim_cur: 0, rlim_max: 0 }; _];
        for (resource, limit) in (0..).zip(&mut limits) {
            // SAFETY: `limit` is a valid place to write to, and nothing is set.
            checked(unsafe { libc::prlimit(pid, resource, ptr::null(), limit) })?;
        }
        Ok(Limits(limits))
    }

    pub fn apply(&self) {
        for (resource, limit) in (0..).zip(&self.0) {
            // SAFETY: `limit` is only read.
            unsafe { libc::setrlimit(resource, limit) };
        }
    }
}

/// The pid and raw status; `None` where `WNOHANG` finds nothing, or the doorbell has rung. rustix's status hides the
/// ptrace event.
pub fn wait(pid: i32, flags: i32) -> io::Result<Option<(i32, i32)>> {
    let mut status = 0;
    loop {
        // SAFETY: `status` is a valid place to write to.
        match checked(unsafe { libc::waitpid(pid, &mut status, flags) }) {
            Ok(pid) => return Ok((pid > 0).then_some((pid, status))),
            Err(error) if error.kind() == io::ErrorKind::Interrupted && super::doorbell::has_rung() => return Ok(None),
            Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
            Err(error) => return Err(error),
        }
    }
}

/// A child that has ended or stopped, with its status as `wait` gives it. It can still be waited for.
pub fn peek() -> Option<(i32, i32)> {
    // SAFETY: the struct is plain data, and zeroed, so its pid is 0 unless the call has filled it in.
    let (pid, code, status) = unsafe {
        let mut found: libc::siginfo_t = std::mem::zeroed();
        libc::waitid(libc::P_ALL, 0, &mut found, libc::WEXITED | libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT);
        (found.si_pid(), found.si_code, found.si_status())
    };
    let status = match code {
        libc::CLD_EXITED => libc::W_EXITCODE(status, 0),
        libc::CLD_KILLED | libc::CLD_DUMPED => status,
        _ => libc::W_STOPCODE(status),
    };
    (pid > 0).then_some((pid, status))
}

/// 0 for a group whose leader is outside our PID namespace, which rustix takes for impossible.
pub fn group_of(pid: i32) -> i32 {
    // SAFETY: it takes only a number.
    unsafe { libc::getpgid(pid) }
}

/// `None` unless it is our controlling terminal. As with `group_of`, 0 is a possible answer.
pub fn foreground_group(terminal: BorrowedFd) -> Option<i32> {
    // SAFETY: it takes only a number.
    checked(unsafe { libc::tcgetpgrp(terminal.as_raw_fd()) }).ok()
}

pub fn duplicate(from: RawFd, to: RawFd) {
    // SAFETY: only a forked child calls this, just before `exec`, and no object of its own holds `to`.
    unsafe { libc::dup2(from, to) };
}

/// The caller must not use one after it has been closed.
pub fn open_descriptors() -> Vec<BorrowedFd<'static>> {
    let listed = fs::read_dir("/proc/self/fd").map(|entries| {
        entries.flatten().filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect::<Vec<RawFd>>()
    });
    let listed = listed.unwrap_or_else(|_| (0..1024).collect()).into_iter();
    // SAFETY: F_GETFD only asks whether the descriptor is open, and the listing's own is not.
    let open = listed.filter(|descriptor| unsafe { libc::fcntl(*descriptor, libc::F_GETFD) } >= 0);
    // SAFETY: each is open, and stays so by the condition above.
    open.map(|descriptor| unsafe { BorrowedFd::borrow_raw(descriptor) }).collect()
}

/// Lets go of everything that could keep a pipeline or a mount busy. Only for a process that never returns.
pub fn keep_only(keep: &[RawFd]) {
    for descriptor in open_descriptors().iter().map(AsRawFd::as_raw_fd).filter(|open| !keep.contains(open)) {
        // SAFETY: the objects that own these belong to the parent's frames, which the child never unwinds into.
        unsafe { libc::close(descriptor) };
    }
    Inherited::take();
    let _ = rustix::process::chdir("/");
}

/// Ends this process as the command ended, without a core dump of our own. A signal handler may call it.
pub fn die_by(signal: i32) -> ! {
    let _ = rustix::process::set_dumpable_behavior(rustix::process::DumpableBehavior::NotDumpable);
    // SAFETY: it only resets a disposition.
    unsafe { libc::signal(signal, libc::SIG_DFL) };
    super::signal::raise(signal);
    // Process 1 is immune to its own signals.
    exit_now(128 + signal)
}

/// Skips destructors and buffers, which in a forked child belong to the parent.
pub fn exit_now(status: i32) -> ! {
    // SAFETY: always sound.
    unsafe { libc::_exit(status) }
}
