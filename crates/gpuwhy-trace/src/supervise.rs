//! The front's loop while the command runs: signals, job control and the time limit.

use std::os::fd::AsFd;
use std::time::{Duration, Instant};

use gpuwhy_model::{End, Failure};
use rustix::event::{PollFd, PollFlags, poll};

use crate::Job;
use crate::output::{Relays, Sink};
use crate::sampler::Sampler;
use crate::sentinel::Sentinel;
use crate::sys::process;
use crate::sys::signal::{self, Received, Signals};
use crate::threads::Hold;
use crate::tree::Tree;
use crate::watch::Watch;

/// Between SIGTERM and SIGKILL, at the time limit.
const GRACE: Duration = Duration::from_secs(3);
/// How long the watcher may take for its last look.
const LAST_LOOK: Duration = Duration::from_secs(60);

pub struct Ending {
    pub end: End,
    pub failure: Option<Failure>,
}

/// It returns with the command still a zombie.
pub fn supervise<S: Sink>(
    pid: i32,
    job: &Job,
    signals: &Signals,
    sentinel: &mut Sentinel,
    relays: &mut Relays<S>,
    mut sampler: Option<&mut Sampler>,
) -> Ending {
    let mut deadline = job.timeout.and_then(|timeout| Instant::now().checked_add(timeout));
    // Only an untraced command has a sampler. A tracer answers requests itself.
    let requests = job.watch.filter(|_| sampler.is_some()).map(|watch| &watch.requests);
    let mut looking: Option<&Watch> = None;
    let (mut timed_out, mut interrupted, mut asked_to_stop) = (false, false, false);
    let status = 'running: loop {
        while let Some(Received { signal, sender }) = signals.next() {
            interrupted |=
                [libc::SIGINT, libc::SIGTERM, libc::SIGHUP, libc::SIGQUIT].contains(&signal) && sender != pid;
            asked_to_stop |= [libc::SIGTSTP, libc::SIGTTIN, libc::SIGTTOU].contains(&signal);
            match signal {
                libc::SIGCHLD => {}
                // It may have asked for the size before the pty had it.
                libc::SIGWINCH if relays.resize() => signal::send(pid, signal),
                // What the command sends its parent must not come back to it.
                _ if sender == pid => drop(sentinel.also_received(signal)),
                _ => sentinel.forward(pid, signal),
            }
        }
        // Any child, since as process 1 we inherit orphans.
        while let Some((child, status)) = process::peek() {
            if child == pid && !libc::WIFSTOPPED(status) {
                break 'running status;
            }
            let _ = process::wait(child, libc::WNOHANG | libc::WUNTRACED);
            // Whoever stopped only the command, as a debugger does, will continue only the command.
            if child == pid && (libc::WSTOPSIG(status) != libc::SIGSTOP || asked_to_stop) {
                asked_to_stop = false;
                relays.flush();
                signal::raise(libc::WSTOPSIG(status));
            }
        }

        let left = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
        if left == Some(Duration::ZERO) || looking.is_some_and(Watch::has_looked) {
            looking = job.watch.filter(|watch| !timed_out && watch.tell_time_is_up());
            (timed_out, deadline) = (true, looking.map(|_| Instant::now() + LAST_LOOK));
            if looking.is_none() {
                Tree::of(pid).end(GRACE);
            }
            continue;
        }
        let left = left.into_iter().chain(sampler.as_mut().map(|sampler| sampler.attend())).min();
        let mut waiting: Vec<PollFd> = [Some(signals.as_fd()), sentinel.descriptor()]
            .into_iter()
            .chain([requests.map(AsFd::as_fd), looking.map(|watch| watch.link.as_fd())])
            .flatten()
            .chain(relays.unattended())
            .map(|fd| PollFd::from_borrowed_fd(fd, PollFlags::IN))
            .collect();
        let _ = poll(&mut waiting, left.and_then(|left| left.try_into().ok()).as_ref());
        sentinel.listen(Duration::ZERO);
        relays.attend();
        requests.iter().for_each(|requests| requests.serve(Hold::None));
    };

    let end = End::from_wait_status(status);
    let failure = if timed_out {
        Some(Failure::TimedOut)
    } else if !end.is_failure() {
        None
    } else if interrupted {
        Some(Failure::Interrupted)
    } else {
        Some(Failure::Status)
    };
    Ending { end, failure }
}
