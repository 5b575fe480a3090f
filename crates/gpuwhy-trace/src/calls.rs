//! The watched system calls. This one table drives both the filter and the decoders.
//!
//! A stop costs a thousand times what the filter does, so the conditions on arguments are what keep `calls` cheap.
//! The filter stops at nothing that a running computation repeats: no `read`, `write`, `ioctl`, `futex` or `socket`.

use gpuwhy_model::Action;

use crate::abi::Abi;

pub struct Watched {
    pub name: &'static str,
    pub when: When,
    pub operation: Operation,
}

/// Numbers are positions of arguments.
#[derive(Clone, Copy)]
pub enum When {
    Always,
    /// Never by the filter: data loaders make the call for every batch. It is seen while a thread steps.
    Stepping,
    HasBits(usize, u32),
    IsRawSocket,
    IsStandardDescriptor(usize),
    /// Anything but listing a directory.
    OpensFile(usize),
    IsOneOf(usize, &'static [u32]),
    /// A mapping that is code, locked or large.
    MapsMuch,
}

/// Where a call's path is: after a directory descriptor, or alone.
#[derive(Clone, Copy)]
pub enum PathAt {
    Plain(usize),
    Relative(usize),
}

#[derive(Clone, Copy)]
pub enum Operation {
    /// The flags follow the path.
    Open(PathAt),
    /// A pointer to the flags follows the path.
    OpenHow,
    OnPath(PathAt, Action),
    Map,
    Protect,
    Truncate,
    Allocate,
    /// Some runtimes ask whether there is room, and give up without a failed call.
    Measure,
    SystemV(Action),
    /// i386 sends all System V calls through one.
    SystemVMultiplexed,
    Close,
    CloseRange,
    Overwrite,
    NewDescriptor,
    /// Watched only for running out of descriptors: on a standard one, it is always meant as a redirection.
    Duplicate,
    Ptrace,
    /// A new process or thread. One that succeeds is reported by an event, so its result costs no stop.
    Spawn,
    Lock,
    LockAll,
    /// Buffers for io_uring, which count as locked.
    Pin,
    /// With the position of the resource. A pointer to the new limit follows it.
    SetLimit(usize),
    InstallFilter,
    Kill,
    /// Watched only so that the tracer keeps its own bindings out of its way.
    Affinity,
    Remove(PathAt),
    /// It needs a capability, or is refused in containers.
    Privileged,
    /// Seen only at the level `deep`.
    Unwatched,
}

const X_OK: u32 = libc::X_OK as u32;
pub const PROT_EXEC: u32 = libc::PROT_EXEC as u32;
pub const MAP_LOCKED: u32 = libc::MAP_LOCKED as u32;
const LIMITS: &[u32] = &[
    libc::RLIMIT_DATA as _,
    libc::RLIMIT_NPROC as _,
    libc::RLIMIT_NOFILE as _,
    libc::RLIMIT_MEMLOCK as _,
    libc::RLIMIT_AS as _,
];
/// The standard ones, and the last under each usual limit, which is given out only when all others are in use.
const TELLING_DESCRIPTORS: &[u32] = &[0, 1, 2, 255, 511, 1023, 2047, 4095, 8191, 16383, 65535];
/// `IORING_REGISTER_BUFFERS` and `IORING_REGISTER_BUFFERS2`.
const REGISTER_BUFFERS: &[u32] = &[0, 15];
pub const SEMGET: u32 = 2;
pub const MSGGET: u32 = 13;
pub const SHMGET: u32 = 23;

const fn call(name: &'static str, when: When, operation: Operation) -> Watched {
    Watched { name, when, operation }
}

pub static WATCHED: &[Watched] = {
    use Operation::*;
    use PathAt::*;
    use When::*;
    &[
        call("openat", OpensFile(2), Open(Relative(0))),
        call("open", OpensFile(1), Open(Plain(0))),
        call("openat2", Always, OpenHow),
        call("creat", Always, OnPath(Plain(0), Action::Create)),
        call("mkdir", Always, OnPath(Plain(0), Action::Create)),
        call("mkdirat", Always, OnPath(Relative(0), Action::Create)),
        call("link", Always, OnPath(Plain(1), Action::Create)),
        call("linkat", Always, OnPath(Relative(2), Action::Create)),
        call("unlink", Always, Remove(Plain(0))),
        call("unlinkat", Always, Remove(Relative(0))),
        call("execve", Always, OnPath(Plain(0), Action::Execute)),
        call("execveat", Always, OnPath(Relative(0), Action::Execute)),
        call("access", HasBits(1, X_OK), OnPath(Plain(0), Action::TestExecute)),
        call("faccessat", HasBits(2, X_OK), OnPath(Relative(0), Action::TestExecute)),
        call("faccessat2", HasBits(2, X_OK), OnPath(Relative(0), Action::TestExecute)),
        call("mmap", MapsMuch, Map),
        call("mmap2", MapsMuch, Map),
        call("mprotect", HasBits(2, PROT_EXEC), Protect),
        call("ftruncate", Stepping, Truncate),
        call("ftruncate64", Stepping, Truncate),
        call("fallocate", Always, Allocate),
        call("statfs", Always, Measure),
        call("statfs64", Always, Measure),
        call("shmget", Always, SystemV(Action::GetSegment)),
        call("semget", Always, SystemV(Action::GetSemaphores)),
        call("msgget", Always, SystemV(Action::GetQueue)),
        call("ipc", IsOneOf(0, &[SEMGET, MSGGET, SHMGET]), SystemVMultiplexed),
        call("close", IsOneOf(0, TELLING_DESCRIPTORS), Close),
        call("close_range", IsStandardDescriptor(0), CloseRange),
        call("dup2", IsStandardDescriptor(1), Overwrite),
        call("dup3", IsStandardDescriptor(1), Overwrite),
        call("socket", IsRawSocket, NewDescriptor),
        call("socketpair", Stepping, NewDescriptor),
        call("pipe", Stepping, NewDescriptor),
        call("pipe2", Stepping, NewDescriptor),
        call("eventfd2", Stepping, NewDescriptor),
        call("epoll_create", Stepping, NewDescriptor),
        call("epoll_create1", Stepping, NewDescriptor),
        call("memfd_create", Stepping, NewDescriptor),
        call("fcntl", Stepping, Duplicate),
        call("ptrace", Always, Ptrace),
        call("clone", Always, Spawn),
        call("clone3", Always, Spawn),
        call("fork", Always, Spawn),
        call("vfork", Always, Spawn),
        call("mlock", Always, Lock),
        call("mlock2", Always, Lock),
        call("mlockall", Always, LockAll),
        call("io_uring_register", IsOneOf(1, REGISTER_BUFFERS), Pin),
        call("setrlimit", IsOneOf(0, LIMITS), SetLimit(0)),
        call("prlimit64", IsOneOf(1, LIMITS), SetLimit(1)),
        call("seccomp", IsOneOf(0, &[libc::SECCOMP_SET_MODE_FILTER]), InstallFilter),
        call("prctl", IsOneOf(0, &[libc::PR_SET_SECCOMP as u32, libc::PR_SET_NO_NEW_PRIVS as u32]), InstallFilter),
        call("kill", IsOneOf(1, &[libc::SIGKILL as u32]), Kill),
        call("sched_getaffinity", Always, Affinity),
        call("sched_setaffinity", Always, Affinity),
        call("sched_setscheduler", Always, Privileged),
        call("sched_setattr", Always, Privileged),
        call("setpriority", Always, Privileged),
        call("perf_event_open", Always, Privileged),
        call("io_uring_setup", Always, Privileged),
        call("userfaultfd", Always, Privileged),
        call("unshare", Always, Privileged),
        call("setns", Always, Privileged),
        call("mount", Always, Privileged),
        call("chroot", Always, Privileged),
    ]
};

/// The calls that `abi` has, with their numbers.
pub fn of(abi: &Abi) -> impl Iterator<Item = (u32, &'static Watched)> {
    WATCHED.iter().filter_map(|call| Some(((abi.number_of)(call.name)?, call)))
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::process::{Command, Stdio};

    use super::*;
    use crate::abi::{AARCH64, I386, X86_64};

    /// What the kernel's own header defines `__NR_name` as.
    fn in_header(header: &str, name: &str) -> Option<u32> {
        let mut cpp = Command::new("cpp").arg("-P").stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        // What arm64 asks of the generic table.
        let wants = "#define __ARCH_WANT_SYS_CLONE3\n#define __ARCH_WANT_SET_GET_RLIMIT";
        writeln!(cpp.stdin.take().unwrap(), "{wants}\n#include <{header}>\n__NR_{name}").unwrap();
        let output = cpp.wait_with_output().unwrap();
        assert!(output.status.success());
        String::from_utf8(output.stdout).unwrap().trim().parse().ok()
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn numbers_agree_with_the_kernels_headers() {
        for (abi, header) in
            [(&X86_64, "asm/unistd_64.h"), (&I386, "asm/unistd_32.h"), (&AARCH64, "asm-generic/unistd.h")]
        {
            for call in WATCHED.iter().filter(|call| (abi.word, call.name) != (4, "mmap")) {
                assert_eq!((abi.number_of)(call.name), in_header(header, call.name), "{} in {header}", call.name);
            }
        }
    }
}
