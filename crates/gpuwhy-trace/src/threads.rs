//! The registers and stacks of a process's threads, taken so that the process cannot tell.
//!
//! A stop interrupts the call that a thread sleeps in. The kernel makes most calls again, but a `write` may return
//! short, and a driver's `ioctl` may fail. So a thread is stopped only if it runs or sleeps in one of [`RESTARTED`].
//! Of any other, `/proc` gives the stack pointer and the program counter.
//!
//! Nothing here waits for a stop or detaches. A thread of its own seizes the tracees and then ends, at which the kernel
//! resumes them with any signal that they had stopped for. That is also what happens if gpuwhy is killed.

use std::path::Path;
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use gpuwhy_model::{Stack, ThreadState};

use crate::abi::{self, Registers};
use crate::status::Status;
use crate::sys::ptrace;

const MOST_THREADS: usize = 64;
/// The frames beyond are read later, from the running process.
const COPIED: usize = 16 << 10;
/// A thread on a busy machine stops when it next gets a processor.
const TIME_TO_STOP: Duration = Duration::from_millis(500);
const RESTARTED: [&str; 14] = [
    "futex",
    "nanosleep",
    "clock_nanosleep",
    "restart_syscall",
    "pause",
    "rt_sigsuspend",
    "poll",
    "ppoll",
    "select",
    "pselect6",
    "wait4",
    "waitid",
    "flock",
    "sched_yield",
];

/// Whether this thread traces the process already.
#[derive(Clone, Copy, PartialEq)]
pub enum Hold {
    None,
    /// Its loop resumes what is stopped here.
    Tracing,
}

/// The main thread comes first.
pub fn states(pid: i32, stop: &[i32], hold: Hold) -> io::Result<Vec<ThreadState>> {
    let entries = fs::read_dir(format!("/proc/{pid}/task"))?.flatten();
    let ids = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).take(MOST_THREADS);
    let mut states = Vec::from_iter(ids.filter_map(|tid| without_a_stop(pid, tid)));
    let chosen = states.iter_mut().filter(|(state, may_stop)| *may_stop && stop.contains(&state.id));
    let chosen = Vec::from_iter(chosen.map(|(state, _)| state));
    if hold == Hold::Tracing {
        take_registers(chosen);
    } else if !chosen.is_empty() {
        let holder = thread::scope(|scope| {
            let work = || {
                take_registers(chosen.into_iter().filter(|state| ptrace::seize(state.id, 0).is_ok()).collect());
                rustix::thread::gettid().as_raw_nonzero()
            };
            thread::Builder::new().spawn_scoped(scope, work)?.join().map_err(|_| io::Error::other("it crashed"))
        })?;
        // `join` returns just before the kernel lets go of the tracees. The command's parent must not see their stops.
        while Path::new(&format!("/proc/self/task/{holder}")).exists() {
            thread::sleep(Duration::from_micros(50));
        }
    }
    Ok(states.into_iter().map(|(state, _)| state).collect())
}

/// With whether it may be stopped.
fn without_a_stop(pid: i32, tid: i32) -> Option<(ThreadState, bool)> {
    let status = Status::of(format!("{pid}/task/{tid}"));
    let state = status.field("State:")?.chars().next().filter(|state| !"ZX".contains(*state))?;
    // `NUMBER ARGUMENTS… SP PC`, or `running`. Asking of a thread that runs would only make the kernel wait for it.
    let line = if state == 'R' {
        String::new()
    } else {
        fs::read_to_string(format!("/proc/{pid}/task/{tid}/syscall")).ok()?
    };
    let words = Vec::from_iter(line.split_whitespace());
    let address = |word: &str| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok();
    let abi = abi::native()[0];
    let stack = match words[..] {
        [_, .., sp, pc] => address(sp).zip(address(pc)).map(|(sp, pc)| with_memory(abi.stack_at(sp, pc), tid)),
        _ => None,
    };
    let call = words.first().and_then(|number| (abi.name_of)(number.parse().ok()?));
    let may_stop =
        stack.is_none() || "Tt".contains(state) || (state == 'S' && call.is_some_and(|it| RESTARTED.contains(&it)));
    let count = |name| status.field(name).and_then(|count| count.parse().ok()).unwrap_or(0u64);
    let state = ThreadState {
        id: tid,
        own_id: status.own_id().unwrap_or(tid),
        switches: count("voluntary_ctxt_switches:") + count("nonvoluntary_ctxt_switches:"),
        stack,
        has_registers: false,
    };
    Some((state, may_stop))
}

fn with_memory(stack: Stack, tid: i32) -> Stack {
    Stack { memory: ptrace::memory(tid, stack.registers[stack.sp], COPIED), ..stack }
}

/// Only a stopped tracee's registers can be read, so asking for them also tells whether it has stopped.
fn take_registers(mut waiting: Vec<&mut ThreadState>) {
    waiting.retain(|state| Registers::of(state.id).is_some() || ptrace::interrupt(state.id));
    let deadline = Instant::now() + TIME_TO_STOP;
    while !waiting.is_empty() && Instant::now() < deadline {
        thread::sleep(Duration::from_micros(100));
        waiting.retain_mut(|state| {
            let Some(registers) = Registers::of(state.id) else { return true };
            (state.stack, state.has_registers) = (Some(with_memory(registers.bare_stack(), state.id)), true);
            // It ran when it was chosen, and has since entered a call such as `epoll_wait`.
            if registers.is_interrupted() && ptrace::is_interrupted_by_us(state.id) {
                registers.restart(state.id);
            }
            false
        });
    }
}
