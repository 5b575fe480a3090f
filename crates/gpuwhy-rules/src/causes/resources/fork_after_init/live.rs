use gpuwhy_model::Process;

use super::super::limits::is_seen;
use super::UsedAfterFork;
use crate::engine::prelude::*;
use crate::support::frameworks::GPU;

/// How a library's name starts, the runtime, and how the nodes start that it opens once it is in use.
const RUNTIMES: [(&str, &str, Option<&str>); 6] = [
    ("libcuda.so", "CUDA", Some("/dev/nvidia")),
    ("libhsa-runtime", "ROCm", Some("/dev/kfd")),
    ("libze_intel_gpu", "Level Zero", Some("/dev/dri")),
    ("libnvidia-opencl", "OpenCL", Some("/dev/nvidia")),
    ("libpocl", "PoCL", None),
    ("libgomp", "GNU OpenMP", None),
];

/// A runtime that came to a forked child from its parent.
struct Inherited<'a> {
    child: &'a Process,
    library: &'a Text,
    runtime: &'static str,
    is_gpu: bool,
    /// What shows that the parent had not only loaded it, but started it.
    started: Option<String>,
}

fn inherited<'a>(case: &Case<'a>) -> impl Iterator<Item = Inherited<'a>> + use<'a> {
    case.processes().iter().flat_map(|child| {
        RUNTIMES.into_iter().filter_map(move |(stem, runtime, node)| {
            let fork = child.forked.as_ref()?;
            let is_inherited = |file: &&Text| child.libraries.iter().all(|own| own.file != **file);
            let library =
                child.mapped_at_end.iter().flatten().filter(is_inherited).find(|file| file.name().starts_with(stem))?;
            let started = match node {
                Some(node) => fork
                    .devices
                    .iter()
                    .find(|device| device.lossy().starts_with(node))
                    .map(|device| format!("opened {device}")),
                None => (fork.threads > 1).then(|| format!("{} threads, of which a child gets only one", fork.threads)),
            };
            Some(Inherited { child, library, runtime, is_gpu: node.is_some(), started })
        })
    })
}

impl<'a> Inherited<'a> {
    fn fault(&self) -> UsedAfterFork<'a> {
        let says =
            format!("process {} was forked without exec, with its parent's {}", self.child.pid, self.library.name());
        let started = self.started.as_ref().map(|how| format!("before the fork, the parent had {how}"));
        let evidence = [says].into_iter().chain(started).map(|says| Statement::new(says, "trace")).collect();
        UsedAfterFork { runtime: self.runtime, parent: self.child.name(), evidence }
    }
}

/// For a message that a GPU runtime gives after a fork.
pub fn look<'a>(case: &Case<'a>) -> Machine<UsedAfterFork<'a>> {
    let used =
        inherited(case).filter(|runtime| runtime.is_gpu && (runtime.started.is_some() || runtime.child.failed()));
    let is_alone = case.evidence.run.as_ref().is_some_and(|run| run.started_processes == 1);
    // A parent that has merely loaded the library leaves its child to open the device, or to fail at that.
    let tried_itself = |runtime: &Inherited| {
        runtime.child.failed_calls.iter().flat_map(|call| &call.path).any(|path| path.is_under("/dev"))
    };
    match used
        .filter(|runtime| runtime.started.is_some() || !tried_itself(runtime))
        .min_by_key(|runtime| runtime.started.is_none())
    {
        Some(runtime) => Machine::Confirms(runtime.fault()),
        None if is_alone && is_seen(case) => Machine::Refutes("the program never forked".into()),
        None => Machine::Silent,
    }
}

/// Without a known message: the child crashed or hung inside the runtime, or failed with words about it.
pub fn from_trace<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let timed_out = case.ending.is_timed_out;
    for runtime in inherited(case).filter(|runtime| runtime.started.is_some() && (runtime.is_gpu || timed_out)) {
        let (child, mut fault) = (runtime.child, runtime.fault());
        let crashed_in = child.fault.as_ref().and_then(|fault| fault.running.as_ref());
        let hypothesis = Hypothesis::in_process(child).only_as_cause();
        if crashed_in.or(child.ended_by.as_ref()).is_some_and(|file| is_part_of(file, runtime.library)) {
            let verb = if timed_out { "was waiting" } else { "died" };
            fault.evidence.push(Statement::new(format!("the child {verb} inside {}", runtime.library.name()), "trace"));
            hypotheses.propose(hypothesis, &fault);
        } else if child.failed() && runtime.is_gpu {
            hypotheses.propose(hypothesis.need(Need::Probed).about(GPU), &fault);
        } else if child.failed() {
            hypotheses.propose(hypothesis.answer(Answer::Suggests), &fault);
        }
    }
}

/// PoCL's devices are libraries of their own.
fn is_part_of(file: &Text, library: &Text) -> bool {
    library.name().split(['.', '-']).next().is_some_and(|stem| file.name().starts_with(stem))
}
