//! Runs a command under the observer, and turns what was seen into evidence. `run`, re-runs and probes all do this.

mod client;
mod level;
mod listener;
mod untraced;
mod watcher;

use std::io;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Context, Result};
use gpuwhy_host::{ProcWitness, describe_machine, find_program};
use gpuwhy_logs::{Exit, Scanner};
use gpuwhy_model::{Errno, Evidence, Failure, Level, Note, Output, Process, Run, Text, Unchecked, View};
use gpuwhy_trace::{Captured, Inherited, Job, Observed, Tracer};
pub use listener::matches;
use listener::{Listener, Writes};
pub use watcher::{Duties, Watcher};

use crate::cli::Watching;
use crate::complain;

pub struct Observation {
    pub run: Run,
    sampled: Vec<Process>,
    views: Vec<View>,
    outputs: Outputs,
    /// What it was doing when its time was up, or when it fell silent for good.
    last_seen: Option<Evidence>,
    /// Keep it until all questions are answered.
    pub tracer: Option<Tracer>,
}

/// The level that `watching` asks for, or else one that will not break the command.
pub fn level_for(command: &[Text], watching: &Watching) -> Level {
    level::choose(watching.observe, command, find_program(&command[0]).as_ref()).0
}

/// It leaves signals blocked, but for those that ask gpuwhy to end.
pub fn observe(
    command: Vec<Text>,
    watching: &Watching,
    keeps_stdio: bool,
    inherited: &Inherited,
    watcher: Option<Watcher>,
) -> Result<Observation> {
    let program = find_program(&command[0]);
    let (level, lowered) = level::choose(watching.observe, &command, program.as_ref());
    let watch = watcher.as_ref().map(Watcher::watch);
    let job = Job { command, program, level, timeout: watching.timeout, keeps_stdio, watch };
    let writes = Writes::default();
    let listener =
        |name: &str| Listener::new(name, writes.clone(), watching.fails_if.clone(), watcher.as_ref().map(Watcher::tap));
    let observed =
        gpuwhy_trace::observe(&job, inherited, ProcWitness::default(), listener).context("cannot start the command")?;
    let Observed { mut run, sampled, views, outputs, not_started, tracer } = observed;
    run.notes.extend(lowered);
    if let Some(errno) = not_started {
        complain(format!("cannot run {}: {}", job.command[0], why_not_started(errno, &job)));
    }
    let last_seen = watcher.and_then(Watcher::dismiss);

    let mut outputs = Outputs::Unread(outputs);
    if watching.fails_if.is_some() && run.failure.is_none() {
        let listeners = outputs.read();
        run.failure = listeners.iter().flatten().any(Listener::has_matched).then_some(Failure::Matched);
        outputs = Outputs::Read(listeners);
    }
    if watching.expect_gpu && run.failure.is_none() && run.level >= Level::Calls && !may_have_opened_a_gpu(&run) {
        run.failure = Some(Failure::NoGpu);
    }
    Ok(Observation { run, sampled, views, outputs, last_seen, tracer })
}

/// NVIDIA's library opens its control node before it finds that it may use no GPU.
fn may_have_opened_a_gpu(run: &Run) -> bool {
    let is_refused = |process: &Process| {
        let variables = process.context.iter().flat_map(|context| &context.environment.0);
        let hides_all =
            |(name, value): &(Text, Text)| *name == "CUDA_VISIBLE_DEVICES" && ["", "-1"].contains(&&*value.lossy());
        let mut failed = process.failed_calls.iter().filter_map(|call| call.path.as_ref());
        variables.into_iter().any(hides_all)
            || failed.any(|path| path.lossy().starts_with("/dev/nvidia") && !path.is_under("/dev/nvidia-caps"))
    };
    let is_control =
        |node: &Text| ["/dev/nvidiactl", "/dev/nvidia-uvm", "/dev/nvidia-uvm-tools"].contains(&&*node.lossy());
    let refused = run.processes.iter().any(is_refused);
    let is_unseen = |note: &Note| matches!(note, Note::RanOutside { program } if program.name() != "nvidia-modprobe");
    run.devices.iter().any(|node| !(refused && is_control(node))) || run.notes.iter().any(is_unseen)
}

enum Outputs {
    Unread(Vec<Captured<Listener>>),
    Read(Vec<io::Result<Listener>>),
}

impl Outputs {
    fn read(self) -> Vec<io::Result<Listener>> {
        let read = |one: Captured<Listener>| {
            catch_unwind(AssertUnwindSafe(|| one.complete()))
                .unwrap_or_else(|_| Err(io::Error::other("reading it crashed")))
        };
        match self {
            Outputs::Unread(captured) => captured.into_iter().map(read).collect(),
            Outputs::Read(listeners) => listeners,
        }
    }
}

impl Observation {
    pub fn into_evidence(self) -> Evidence {
        let Observation { mut run, sampled, views, outputs, last_seen, .. } = self;
        let mut evidence = describe_machine();
        let failed = run.failure.is_some();
        evidence.views.extend(views);
        let variables = evidence.machine.as_ref().map(|machine| machine.shell.environment.clone()).unwrap_or_default();
        run.rank = variables.rank();
        if let Some(id) = variables.get("SLURM_JOB_ID").filter(|_| run.failure == Some(Failure::Interrupted)) {
            evidence.job = gpuwhy_host::slurm::current_job(&id.lossy()).filter(|record| record.state != "RUNNING");
        }
        // A command that fails by itself has got past what it waited on.
        let was_ended = matches!(run.failure, Some(Failure::TimedOut | Failure::Interrupted));
        if let Some(seen) = last_seen.filter(|_| was_ended) {
            (evidence.inspection, evidence.dead_mounts) = (seen.inspection, seen.dead_mounts);
            evidence.unchecked.extend(seen.unchecked);
        }
        if failed {
            run.output_files = gpuwhy_host::output_files();
        }
        let (exit, level) = (Exit::of(&run), run.level);
        evidence.run = Some(run);
        if failed {
            let mut scanned = Vec::new();
            for listener in outputs.read() {
                match listener {
                    Ok(listener) => scanned.push(listener.finish(exit)),
                    Err(error) => evidence
                        .unchecked
                        .push(Unchecked { what: "the command's output".into(), why: error.to_string() }),
                }
            }
            // Of two endings that say as much, that on stderr is the error.
            scanned.sort_by_key(|output| output.tail.first().is_some_and(|line| line.source == "stdout"));
            scanned.extend(evidence.run.iter().flat_map(side_logs));
            evidence.output = gpuwhy_logs::merge(scanned);
            gpuwhy_host::read_build_logs(&mut evidence);
            if level == Level::Plain {
                untraced::complete(&mut evidence, sampled);
            }
        }

        if let Some(run) = evidence.run.as_mut().filter(|_| failed) {
            run.notes.extend(client::note(run));
        }
        evidence
    }
}

/// Scripts often send a step's errors to a file, and say only "see build.log".
fn side_logs(run: &Run) -> Vec<Output> {
    let last_to_fail = run
        .processes
        .iter()
        .filter(|process| run.failed_up_to_the_top(process, false) && run.ended_soon_after(process));
    let mut files: Vec<&Text> = last_to_fail.filter_map(|process| process.error_log.as_ref()).collect();
    files.sort();
    files.dedup();
    let scan = |file: &Text| {
        let mut scanner = Scanner::new(file.name());
        scanner.feed(&gpuwhy_host::end_of_log(file)?);
        Some(scanner.finish_after(Exit::Failed))
    };
    files.into_iter().take(4).filter_map(scan).collect()
}

fn why_not_started(errno: Errno, job: &Job) -> String {
    let Some(program) = job.program.as_ref().filter(|_| errno == Errno::ENOENT) else {
        return if errno == Errno::ENOENT { "no such command".into() } else { errno.description().to_lowercase() };
    };
    let root = gpuwhy_loader::Root::default();
    let loader = || gpuwhy_loader::elf::Elf::open(&root, program).ok()?.interpreter;
    match gpuwhy_host::interpreter_of(&root, program).or_else(loader) {
        Some(interpreter) => format!("it exists, but its interpreter {interpreter} does not"),
        None => errno.description().to_lowercase(),
    }
}
