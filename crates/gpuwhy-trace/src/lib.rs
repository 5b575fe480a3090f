//! Starts a command and observes it, as if gpuwhy were not there.
//!
//! Three processes of ours take part. The *front* is the command's parent: it relays output and signals, and returns
//! when the command does. The *tracer* holds ptrace, in a process group of its own, until the last descendant has gone.
//! The *sentinel* sits in the command's process group, to tell which signals were sent to all of it.
//!
//! Internal to gpuwhy: this crate offers no public API.

mod abi;
mod access;
mod apart;
mod calls;
mod filter;
mod launch;
mod output;
mod outside;
mod room;
mod sampler;
mod sentinel;
mod status;
mod supervise;
mod sys;
mod threads;
mod tracer;
mod tree;
mod watch;

use std::io;
use std::time::Duration;

pub use access::{Borrowed, Direct, Requests, lend};
pub use apart::{Mailbox, apart, only_apart};
use gpuwhy_model::{Action, End, Errno, FailedCall, Failure, Level, Note, Process, Run, Text, View, Witness};
pub use output::{Captured, Sink};
pub use outside::act_as_proxy_if_asked;
pub use sys::leave::{leave_on_request, stay_on_request};
pub use sys::process::{Inherited, die_by, fork, wait};
pub use sys::signal::{Signals, send};
pub use tracer::Tracer;
pub use tree::Tree;
pub use watch::Watch;

pub struct Job<'a> {
    pub command: Vec<Text>,
    /// The file that the command's name stands for, if it is known.
    pub program: Option<Text>,
    pub level: Level,
    pub timeout: Option<Duration>,
    /// Whether to reopen a closed standard descriptor before a library takes it. It needs the level `calls`.
    pub keeps_stdio: bool,
    pub watch: Option<&'a Watch>,
}

pub struct Observed<S> {
    pub run: Run,
    /// At `plain`, after a failure: the processes below the command when it was last sampled.
    pub sampled: Vec<Process>,
    pub views: Vec<View>,
    pub outputs: Vec<Captured<S>>,
    /// Why the command could not be executed.
    pub not_started: Option<Errno>,
    /// While this lives, the roots of `views` can be reached.
    pub tracer: Option<Tracer>,
}

/// Runs `job` to its end. The caller must not have started any thread, and has none when this returns.
/// From then on SIGTERM and its like end the process within a second, and all other signals are blocked.
pub fn observe<S: Sink, W: Witness + Default + 'static>(
    job: &Job,
    inherited: &Inherited,
    mut witness: W,
    sink: impl Fn(&str) -> S,
) -> io::Result<Observed<S>> {
    let now = || std::time::UNIX_EPOCH.elapsed().map_or(0, |time| time.as_nanos() as u64);
    let started = now();
    let shared_before = witness.shared(std::process::id() as i32, false);
    let room = room::Room::make();
    let signals = sys::signal::Signals::take_over()?;
    let (mut launched, mut sentinel, channels) = room.start(job, inherited, &signals, W::default())?;
    let mut relays = output::Relays::start(channels, sink);
    let oom_kills_before = oom_kills();
    job.watch.iter().for_each(|watch| watch.tell_started(launched.pid));
    let mut sampler = (launched.level == Level::Plain).then(|| sampler::Sampler::new(&mut witness, launched.pid));
    let ending = supervise::supervise(launched.pid, job, &signals, &mut sentinel, &mut relays, sampler.as_mut());
    let ended = now();
    leave_on_request(ending.end);
    sentinel.dismiss();
    let program = launched.program.or(job.program.clone()).unwrap_or_default();
    let mut untraced = Process {
        pid: launched.pid,
        program,
        arguments: job.command.clone(),
        end: Some(ending.end),
        ..Process::default()
    };
    let is_wanted = ending.failure.is_some() && launched.not_started.is_none();
    let had_children = sampler.as_mut().filter(|_| is_wanted).and_then(|sampler| sampler.complete(&mut untraced));
    let _ = wait(launched.pid, 0);
    let outputs = relays.finish();

    let mut observation = launched.tracer.as_mut().and_then(Tracer::collect).unwrap_or_else(|| {
        let killed_command = launched.level == Level::Calls && ending.end == End::Signal(libc::SIGKILL);
        let mut untraced = tracer::Observation::default();
        untraced.run.notes.extend(launched.tracer.is_some().then_some(Note::ObserverLost { killed_command }));
        untraced
    });
    let run = &mut observation.run;
    if run.processes.iter().all(|process| process.id != 0) {
        run.processes.push(untraced);
        run.started_processes = u32::from(had_children == Some(false));
    }
    let root = run.processes.iter_mut().find(|process| process.id == 0);
    if let (Some(root), Some(errno)) = (root, launched.not_started) {
        (root.program, root.arguments) = (Text::default(), job.command.clone());
        let (call, path) = ("execve".into(), job.program.clone());
        root.record_failure(FailedCall {
            step: root.steps,
            call,
            action: Action::Execute,
            errno,
            path,
            size: None,
            key: None,
            space: None,
        });
    }
    run.notes.splice(0..0, launched.lowered);
    let run = Run {
        command: job.command.clone(),
        level: launched.level,
        started,
        ended,
        end: Some(ending.end),
        cgroups_before: ending.failure.and(shared_before).unwrap_or_default().cgroups,
        oom_kills: ending.failure.and_then(|_| oom_kills()?.checked_sub(oom_kills_before?)),
        failure: if launched.not_started.is_some() { Some(Failure::NotStarted) } else { ending.failure },
        ..observation.run
    };
    let sampled = sampler.filter(|_| had_children == Some(true)).map(|sampler| sampler.processes).unwrap_or_default();
    Ok(Observed {
        run,
        sampled,
        views: observation.views,
        outputs,
        not_started: launched.not_started,
        tracer: launched.tracer,
    })
}

/// Since the machine started. Linux counts them from 4.13 on.
fn oom_kills() -> Option<u64> {
    std::fs::read_to_string("/proc/vmstat").ok()?.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok())
}
