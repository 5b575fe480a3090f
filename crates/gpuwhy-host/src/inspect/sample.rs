//! One look at one process.

use std::fs;
use std::time::Instant;

use super::tables::{LockWait, Locks};

const MOST_THREADS: usize = 256;

pub struct Sample {
    at: Instant,
    pub name: String,
    pub parent: i32,
    pub is_forked: bool,
    /// Ticks since boot.
    pub started: u64,
    /// Of all its threads: ticks in user space and in the kernel, page faults, and bytes read and written.
    user: u64,
    system: u64,
    faults: u64,
    bytes: u64,
    /// How often its first thread has gone to sleep.
    sleeps: u64,
    /// The first comes first.
    pub threads: Vec<Thread>,
    pub lock: Option<LockWait>,
}

pub struct Thread {
    pub id: i32,
    pub state: char,
    /// Where in the kernel it sleeps.
    pub function: String,
    /// The call that it sleeps in, and its arguments. Yama may hide them.
    pub call: Option<(&'static str, Vec<u64>)>,
}

fn read(path: String) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into_owned()
}

/// Its name, and the fields of `stat` from the state on.
fn stat(directory: &str) -> Option<(String, Vec<String>)> {
    let text = read(format!("{directory}/stat"));
    let (name, rest) = text.split_once('(')?.1.rsplit_once(") ")?;
    Some((name.to_owned(), rest.split(' ').map(str::to_owned).collect()))
}

pub fn parent_of(pid: i32) -> Option<i32> {
    stat(&format!("/proc/{pid}"))?.1.get(1)?.parse().ok()
}

impl Sample {
    pub fn take(pid: i32, locks: &Locks) -> Option<Sample> {
        let (name, fields) = stat(&format!("/proc/{pid}")).filter(|(_, fields)| fields[0] != "Z")?;
        let field = |index: usize| fields.get(index).and_then(|value| value.parse().ok()).unwrap_or(0u64);
        let sum = |file: &str, names: &[&str]| -> u64 {
            let text = read(format!("/proc/{pid}/{file}"));
            let values = text.lines().filter_map(|line| line.split_once(':')).filter(|(name, _)| names.contains(name));
            values.filter_map(|(_, value)| value.trim().parse::<u64>().ok()).sum()
        };
        let ids = fs::read_dir(format!("/proc/{pid}/task"))
            .ok()?
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        Some(Sample {
            at: Instant::now(),
            name,
            parent: field(1) as i32,
            is_forked: field(6) & libc::PF_FORKNOEXEC as u64 != 0,
            started: field(19),
            user: field(11),
            system: field(12),
            faults: field(7) + field(9),
            bytes: sum("io", &["rchar", "wchar"]),
            sleeps: sum("status", &["voluntary_ctxt_switches"]),
            threads: ids.take(MOST_THREADS).filter_map(|id| Thread::take(pid, id)).collect(),
            lock: locks.awaited_by(pid),
        })
    }

    pub fn may_wait_on_a_mount(&self) -> bool {
        self.threads.iter().any(Thread::may_wait_on_a_mount)
    }
}

impl Thread {
    fn take(pid: i32, id: i32) -> Option<Thread> {
        let directory = format!("/proc/{pid}/task/{id}");
        let state = stat(&directory)?.1[0].chars().next()?;
        // Reading these of a thread that runs would only make the kernel wait for it.
        let asleep = |file: &str| if state == 'R' { String::new() } else { read(format!("{directory}/{file}")) };
        let line = asleep("syscall");
        let mut words = line.split_whitespace();
        let name = words.next().and_then(|number| syscalls::Sysno::new(number.parse().ok()?)).map(|call| call.name());
        let arguments =
            words.filter_map(|word| u64::from_str_radix(word.strip_prefix("0x")?, 16).ok()).take(6).collect();
        Some(Thread { id, state, function: asleep("wchan"), call: name.map(|name| (name, arguments)) })
    }

    /// Whether it waits, with no time limit, on a futex that is private to its process.
    pub fn awaits_own_thread(&self) -> bool {
        let Some(("futex", arguments)) = &self.call else { return false };
        matches!(arguments[..], [_, operation, _, 0, ..] if operation & libc::FUTEX_PRIVATE_FLAG as u64 != 0)
    }

    pub fn may_wait_on_a_mount(&self) -> bool {
        let clients = ["fuse", "request_wait_answer", "rpc_wait", "nfs", "ptlrpc", "cifs", "ceph", "p9_"];
        self.state == 'D'
            || (clients.iter().any(|client| self.function.contains(client)) && !self.function.contains("fuse_dev"))
    }
}

fn ends(samples: &[Sample]) -> (&Sample, &Sample) {
    (&samples[0], &samples[samples.len() - 1])
}

/// Per cent of one processor.
pub fn processor_share(samples: &[Sample]) -> u32 {
    let (first, last) = ends(samples);
    let ticks = (last.user + last.system).saturating_sub(first.user + first.system);
    (ticks as f64 * 100.0 / rustix::param::clock_ticks_per_second() as f64 / (last.at - first.at).as_secs_f64()) as u32
}

pub fn bytes_moved(samples: &[Sample]) -> u64 {
    let (first, last) = ends(samples);
    last.bytes.saturating_sub(first.bytes)
}

pub fn moves_data(samples: &[Sample]) -> bool {
    bytes_moved(samples) > 0
}

/// Computing makes no calls. A loop that yields or polls spends its time in the kernel, and gets nothing done there.
pub fn only_spins(samples: &[Sample]) -> bool {
    let (first, last) = ends(samples);
    let (user, system) = (last.user.saturating_sub(first.user), last.system.saturating_sub(first.system));
    system * 3 > user && last.faults == first.faults && !moves_data(samples)
}

/// It sleeps in short naps, by itself or through `sleep`.
pub fn keeps_waking(pid: i32, samples: &[Sample]) -> bool {
    let (first, last) = ends(samples);
    let children = read(format!("/proc/{pid}/task/{pid}/children"));
    let is_sleep = |child: &str| read(format!("/proc/{child}/comm")) == "sleep\n";
    match last.threads.first().is_some_and(|thread| thread.function == "do_wait") {
        true => children.split_whitespace().all(is_sleep),
        false => last.sleeps > first.sleeps && !moves_data(samples),
    }
}
