//! The process that holds ptrace.
//!
//! It is not the front, because a filtered process without a tracer gets ENOSYS from every watched call, and a daemon
//! can outlive the command. Its one duty is to resume every stop; recording is best effort, and may even panic.

mod book;
mod decode;
mod filters;
mod limits;
mod recorder;
mod stdio;
mod waiter;

use std::collections::HashMap;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::AsRawFd;
use std::os::unix::net::UnixStream;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};
use std::{fs, thread};

use gpuwhy_model::{Level, Run, View, Witness};
use libc::{
    PTRACE_EVENT_CLONE, PTRACE_EVENT_EXEC, PTRACE_EVENT_EXIT, PTRACE_EVENT_FORK, PTRACE_EVENT_SECCOMP,
    PTRACE_EVENT_STOP, PTRACE_EVENT_VFORK,
};
use recorder::Recorder;
use serde::{Deserialize, Serialize};

use crate::abi::Registers;
use crate::sys::{process, ptrace};

/// The longest that the report waits for the rest of a job that was ended.
const LINGERING: Duration = Duration::from_millis(500);

const CALL_STOP: i32 = libc::SIGTRAP | 0x80;

#[derive(Default, Serialize, Deserialize)]
pub struct Observation {
    pub run: Run,
    pub views: Vec<View>,
    /// Some process outlives the command, so the tracer stays.
    stays: bool,
}

/// The front's hold on the tracer.
pub struct Tracer {
    pub(crate) pid: i32,
    link: UnixStream,
    will_exit: bool,
}

impl Tracer {
    /// It attaches to the process that writes its pid to `handshake`, and answers with an errno.
    pub(crate) fn start(
        level: Level,
        keeps_stdio: bool,
        handshake: UnixStream,
        witness: impl Witness + 'static,
    ) -> io::Result<Tracer> {
        let (link, its_link) = UnixStream::pair()?;
        let pid = process::fork(|| {
            // All signals stay blocked too: were it to die with a job's SIGTERM, the kernel would kill the job at once.
            let _ = rustix::process::setsid();
            process::keep_only(&[handshake.as_raw_fd(), its_link.as_raw_fd()]);
            if let Ok(root) = attach(level, &handshake) {
                serve(level, keeps_stdio, root, its_link, Recorder::new(level, root, Box::new(witness)));
            }
            0
        })?;
        Ok(Tracer { pid, link, will_exit: false })
    }

    /// For one whose handshake was closed unused. It must be gone before its place can be taken.
    pub(crate) fn abandon(mut self) {
        self.will_exit = true;
    }

    /// Call once the command has ended. `None` if the tracer was killed.
    pub(crate) fn collect(&mut self) -> Option<Observation> {
        self.link.set_read_timeout(Some(Duration::from_secs(20))).ok()?;
        let mut json = Vec::new();
        self.link.read_to_end(&mut json).ok()?;
        let observation: Observation = serde_json::from_slice(&json).ok()?;
        self.will_exit = !observation.stays;
        Some(observation)
    }
}

impl Drop for Tracer {
    fn drop(&mut self) {
        let _ = self.link.shutdown(Shutdown::Both);
        if self.will_exit {
            let _ = process::wait(self.pid, 0);
        }
    }
}

fn attach(level: Level, mut handshake: &UnixStream) -> io::Result<i32> {
    let mut pid = [0; 4];
    handshake.read_exact(&mut pid)?;
    let pid = i32::from_ne_bytes(pid);
    let mut options = libc::PTRACE_O_TRACESYSGOOD
        | libc::PTRACE_O_TRACEFORK
        | libc::PTRACE_O_TRACEVFORK
        | libc::PTRACE_O_TRACECLONE
        | libc::PTRACE_O_TRACEEXEC
        | libc::PTRACE_O_TRACEEXIT;
    if level == Level::Calls {
        // Better dead than running on with every `open` failing.
        options |= libc::PTRACE_O_TRACESECCOMP | libc::PTRACE_O_EXITKILL;
    }
    let seized = ptrace::seize(pid, options);
    if seized.is_ok() && level == Level::Deep {
        ptrace::interrupt(pid);
    }
    handshake.write_all(&[seized.as_ref().err().and_then(io::Error::raw_os_error).unwrap_or(0) as u8])?;
    seized.map(|()| pid)
}

fn serve(level: Level, keeps_stdio: bool, root: i32, link: UnixStream, recorder: Recorder) {
    let mut session =
        Session { level, recorder: Some(recorder), in_call: HashMap::new(), diverted: keeps_stdio.then(HashMap::new) };
    let mut link = Some(link);
    let mut waiting_for_front = None;
    let mut waiter = waiter::Waiter::new();
    while let Ok(Some((tid, status))) = waiter.next() {
        if libc::WIFSTOPPED(status) {
            session.stopped(tid, status);
            continue;
        }
        session.ended(tid, status);
        if tid == root && libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGTERM {
            session.see_the_others_end();
        }
        if tid == root
            && let Some((recorder, link)) = session.recorder.take().zip(link.take())
        {
            let stays =
                process::wait(-1, libc::__WALL | libc::WNOHANG).inspect(|next| session.handle_straggler(*next)).is_ok();
            let work = move || hand_over(recorder, stays, link);
            if !stays {
                return work();
            }
            // Without a thread the front gets no observation, and the daemon goes on undisturbed.
            waiting_for_front = thread::Builder::new().spawn(work).ok();
        }
    }
    waiting_for_front.map(thread::JoinHandle::join);
}

/// Sends the observation, and keeps the views' roots reachable until the front is done with them.
fn hand_over(mut recorder: Recorder, stays: bool, mut link: UnixStream) {
    let (run, views) = recorder.finish();
    let has_views = !views.is_empty();
    let _ = link.write_all(&serde_json::to_vec(&Observation { run, views, stays }).unwrap_or_default());
    let _ = link.shutdown(Shutdown::Write);
    if has_views {
        let _ = link.read(&mut [0]);
    }
}

struct Session {
    level: Level,
    /// `None` once the command has ended.
    recorder: Option<Recorder>,
    /// Threads whose next call stop is an exit, with their registers at the entry.
    in_call: HashMap<i32, Option<Registers>>,
    /// With `keep-stdio`: threads that are opening `/dev/null`, and the call that each then makes again.
    diverted: Option<HashMap<i32, Registers>>,
}

impl Session {
    /// SIGTERM goes to a whole job, and where its other processes were waiting is known only as they end.
    fn see_the_others_end(&mut self) {
        let deadline = Instant::now() + LINGERING;
        while Instant::now() < deadline {
            match process::wait(-1, libc::__WALL | libc::WNOHANG) {
                Ok(None) => thread::sleep(Duration::from_millis(1)),
                Ok(next) => self.handle_straggler(next),
                Err(_) => return,
            }
        }
    }

    fn handle_straggler(&mut self, next: Option<(i32, i32)>) {
        match next {
            Some((tid, status)) if libc::WIFSTOPPED(status) => self.stopped(tid, status),
            Some((tid, status)) => self.ended(tid, status),
            None => {}
        }
    }

    fn ended(&mut self, tid: i32, status: i32) {
        self.in_call.remove(&tid);
        self.diverted.as_mut().map(|all| all.remove(&tid));
        self.record(|recorder| recorder.ended(tid, status));
    }

    fn stopped(&mut self, tid: i32, status: i32) {
        let (event, signal) = (status >> 16, libc::WSTOPSIG(status));
        let message = || ptrace::event_message(tid).unwrap_or(0) as i32;
        let mut deliver = 0;
        self.record(|recorder| recorder.stopped(tid));
        match (event, signal) {
            (0, CALL_STOP) if let Some(entry) = self.diverted.as_mut().and_then(|all| all.remove(&tid)) => {
                let result = Registers::of(tid).map_or(-1, |exit| exit.result());
                self.record(|recorder| recorder.stop(tid).map(|stop| stop.live.standard.plugged(result)));
                self.in_call.remove(&tid);
                entry.repeat(tid);
            }
            (0, CALL_STOP) if self.in_call.contains_key(&tid) => {
                if let Some((entry, exit)) = self.in_call.remove(&tid).flatten().zip(Registers::of(tid)) {
                    self.record(|recorder| recorder.returned(tid, &entry, exit.result()));
                }
            }
            // If the call is a watched one, the filter's stop follows.
            (0, CALL_STOP) if self.level == Level::Calls => {
                Registers::of(tid).map(|entry| self.record(|recorder| recorder.screen(tid, &entry)));
                self.await_exit_if_stepping(tid);
            }
            (0, CALL_STOP) | (PTRACE_EVENT_SECCOMP, _) if self.divert(tid).is_some() => {}
            (0, CALL_STOP) | (PTRACE_EVENT_SECCOMP, _) => {
                let registers = Registers::of(tid);
                if let Some(entry) = registers.as_ref().filter(|_| self.level == Level::Deep) {
                    self.record(|recorder| recorder.screen(tid, entry));
                }
                let wanted = registers.as_ref().and_then(|entry| self.record(|recorder| recorder.entering(tid, entry)));
                if wanted == Some(true) || self.level == Level::Deep || self.steps(tid) {
                    self.in_call.insert(tid, registers.filter(|_| wanted == Some(true)));
                }
            }
            (PTRACE_EVENT_FORK | PTRACE_EVENT_VFORK | PTRACE_EVENT_CLONE, _) => {
                self.record(|recorder| recorder.adopt(message()));
                self.in_call.remove(&tid);
                self.await_exit_if_stepping(tid);
            }
            (PTRACE_EVENT_EXEC, _) => {
                // The thread that called `exec` has taken over the leader's id.
                let former = message();
                self.in_call.retain(|thread, _| ![former, tid].contains(thread));
                self.await_exit_if_stepping(tid);
                self.record(|recorder| recorder.executed(tid, former));
            }
            (PTRACE_EVENT_EXIT, _) => {
                self.record(|recorder| recorder.exiting(tid, message()));
            }
            (PTRACE_EVENT_STOP, libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => {
                return ptrace::listen(tid);
            }
            (0, _) => {
                deliver = signal;
                self.record(|recorder| recorder.signalled(tid, signal));
                undo_interruption(tid, signal);
            }
            _ => {}
        }
        let at_call = self.in_call.contains_key(&tid) || self.steps(tid);
        ptrace::resume(tid, at_call, deliver);
    }

    /// Turns a call that would wrongly take a standard descriptor into one that opens `/dev/null` there.
    fn divert(&mut self, tid: i32) -> Option<()> {
        let entry = self.diverted.as_ref().and_then(|_| Registers::of(tid))?;
        self.record(|recorder| recorder.would_take_stdio(tid, &entry)).filter(|would| *would)?;
        entry.clone().open_null_instead(tid)?;
        self.in_call.insert(tid, None);
        self.diverted.as_mut()?.insert(tid, entry);
        Some(())
    }

    /// Whether the thread stops at every call.
    fn steps(&mut self, tid: i32) -> bool {
        self.recorder.as_mut().is_some_and(|recorder| self.level == Level::Deep || recorder.screens(tid))
    }

    fn await_exit_if_stepping(&mut self, tid: i32) {
        if self.steps(tid) {
            self.in_call.insert(tid, None);
        }
    }

    fn record<T>(&mut self, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        let recorder = self.recorder.as_mut()?;
        catch_unwind(AssertUnwindSafe(|| work(recorder))).ok()
    }
}

/// The kernel drops an ignored signal, unless the process is traced. Then it wakes `epoll_wait` and its like with
/// EINTR.
fn undo_interruption(tid: i32, signal: i32) {
    let Some(registers) = Registers::of(tid).filter(Registers::is_interrupted) else { return };
    let status = fs::read(format!("/proc/{tid}/status")).unwrap_or_default();
    let is_in = |set| {
        status_field(&status, set)
            .and_then(|mask| u64::from_str_radix(mask, 16).ok())
            .is_some_and(|mask| mask >> (signal - 1) & 1 == 1)
    };
    let ignored_by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH].contains(&signal);
    if is_in("SigIgn:") || (ignored_by_default && !is_in("SigCgt:")) {
        registers.restart(tid);
    }
}

/// One value of a `/proc` file that has a name on each line.
fn status_field<'a>(status: &'a [u8], name: &str) -> Option<&'a str> {
    let value = status.split(|&byte| byte == b'\n').find_map(|line| line.strip_prefix(name.as_bytes()))?;
    Some(str::from_utf8(value).ok()?.trim())
}
