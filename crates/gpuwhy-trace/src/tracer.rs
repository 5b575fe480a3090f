//! The process that holds ptrace.
//!
//! It is not the front, because a filtered process without a tracer gets ENOSYS from every watched call, and a daemon
//! can outlive the command. Its one duty is to resume every stop; recording is best effort, and may even panic.

mod book;
mod crash;
mod decode;
mod filters;
mod handover;
mod limits;
mod privilege;
mod recorder;
mod session;
mod stdio;
mod waiter;

use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::net::UnixStream;
use std::panic::catch_unwind;
use std::thread;
use std::time::{Duration, Instant};

use gpuwhy_model::{Level, Run, View, Witness};
use recorder::Recorder;
use serde::{Deserialize, Serialize};
use session::Session;

use crate::access::Requests;
use crate::output::Flush;
use crate::sys::{doorbell, process, ptrace};
use crate::threads::Hold;

/// The longest that the report waits for the rest of a job that was ended.
const LINGERING: Duration = Duration::from_millis(500);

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
        flush: Option<Flush>,
        requests: Option<Requests>,
        witness: impl Witness + 'static,
    ) -> io::Result<Tracer> {
        let (link, its_link) = UnixStream::pair()?;
        let pid = process::fork(|| {
            // All signals stay blocked too: were it to die with a job's SIGTERM, the kernel would kill the job at once.
            // It stays in the session, so that a program that it runs outside has the job's terminal.
            let _ = rustix::process::setpgid(None, None);
            let own =
                [handshake.as_raw_fd(), its_link.as_raw_fd()].into_iter().chain(flush.as_ref().map(Flush::as_raw_fd));
            process::keep_only(&Vec::from_iter(own.chain(requests.as_ref().map(|it| it.as_fd().as_raw_fd()))));
            if let Ok(root) = attach(level, &handshake) {
                let recorder = Recorder::new(level, keeps_stdio, root, flush, Box::new(witness));
                requests.iter().for_each(|requests| doorbell::install(requests.as_fd()));
                serve(root, its_link, requests, Session::new(level, keeps_stdio, recorder));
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

fn serve(root: i32, link: UnixStream, requests: Option<Requests>, mut session: Session) {
    let mut link = Some(link);
    let mut waiting_for_front = None;
    let mut waiter = waiter::Waiter::new();
    while let Ok(next) = waiter.next(session.thread_count(), session.is_handing_over()) {
        if let Some(requests) = requests.as_ref().filter(|_| doorbell::take()) {
            let _ = catch_unwind(|| requests.serve(Hold::Tracing));
        }
        let Some((tid, status)) = next else { continue };
        session.handle(tid, status);
        if tid != root || libc::WIFSTOPPED(status) {
            continue;
        }
        if libc::WIFSIGNALED(status) && libc::WTERMSIG(status) == libc::SIGTERM {
            see_the_others_end(&mut session);
        }
        if let Some((recorder, link)) = session.stop_recording().zip(link.take()) {
            let stays = handle_one(&mut session).is_ok();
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

/// Says whether a stop was waiting. An error means that no process is left.
fn handle_one(session: &mut Session) -> io::Result<bool> {
    let next = process::wait(-1, libc::__WALL | libc::WNOHANG)?;
    Ok(next.map(|(tid, status)| session.handle(tid, status)).is_some())
}

/// SIGTERM goes to a whole job, and where its other processes were waiting is known only as they end.
fn see_the_others_end(session: &mut Session) {
    let deadline = Instant::now() + LINGERING;
    while Instant::now() < deadline {
        match handle_one(session) {
            Ok(true) => {}
            Ok(false) => thread::sleep(Duration::from_millis(1)),
            Err(_) => return,
        }
    }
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
