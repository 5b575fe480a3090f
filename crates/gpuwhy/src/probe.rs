//! `check --probe`: starts each installed runtime in an observed child, and diagnoses its failure as `run` would.

use gpuwhy_model::Situation;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;
use std::time::Duration;

use anyhow::{Context, Result};
use gpuwhy_host::Host;
use gpuwhy_model::facts::{Api, Fact, Facts, LoadOf, Who};
use gpuwhy_model::{Confidence, End, Evidence, Layer, Level, Report, Statement, Text, Unchecked, Verdict};
use gpuwhy_remedy::{Budget, Halt, Lab, Outcome, Runner, Setup, Stdin};
use gpuwhy_trace::Inherited;

use crate::cli::Watching;
use crate::observation::observe;
use crate::reruns;

/// A static program cannot load a library, so this dynamic one does.
const PROBE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe"));
const NO_DEVICE: End = End::Exit(3);
/// For the diagnosis, and for a child that a wedged driver keeps from ending.
const BEYOND_THE_TIMEOUT: Duration = Duration::from_secs(45);

const RUNTIMES: [(&str, &[&str]); 7] = [
    ("CUDA", &["libcuda.so.1"]),
    ("NVML", &["libnvidia-ml.so.1"]),
    ("HIP", &["libamdhip64.so.7", "libamdhip64.so.6", "libamdhip64.so.5"]),
    ("HSA", &["libhsa-runtime64.so.1"]),
    ("Level Zero", &["libze_loader.so.1"]),
    ("OpenCL", &["libOpenCL.so.1"]),
    ("verbs", &["libibverbs.so.1"]),
];

/// Each runtime that the loader would find, with its library.
pub fn installed(evidence: &Evidence) -> Vec<(String, String)> {
    let host = Host::new(evidence);
    let is_found = |library: &&&str| {
        let mut question = Facts::default();
        question.pose(LoadOf { who: Who::Shell, program: None, library: Some(Text::from(**library)), symbol: None });
        let answer = host.answer(question).loading.loads.pop().and_then(|entry| entry.answer);
        matches!(answer, Some(Fact::Known(load)) if load.objects.first().is_some_and(|first| first.chosen.is_some()))
    };
    // Other packages bring OpenCL's loader along.
    let mut registered = evidence.facts.drivers.drivers.iter().flat_map(|entry| &entry.answer);
    let has_opencl =
        registered.any(|fact| matches!(fact, Fact::Known(all) if all.iter().any(|driver| driver.api == Api::OpenCl)));
    let wanted = RUNTIMES.iter().filter(|(name, _)| *name != "OpenCL" || has_opencl);
    wanted
        .filter_map(|(name, libraries)| Some(((*name).to_owned(), (*libraries.iter().find(is_found)?).to_owned())))
        .collect()
}

pub fn start(
    runtimes: &[(String, String)],
    timeout: Duration,
    inherited: &Inherited,
    report: &mut Report,
) -> Result<()> {
    let mut file = File::from(
        rustix::fs::memfd_create("probe", rustix::fs::MemfdFlags::empty()).context("cannot hold the probe")?,
    );
    file.write_all(PROBE)?;
    let program = Text::new(format!("/proc/self/fd/{}", file.as_raw_fd()));
    if runtimes.is_empty() {
        report.notes.push("there is no runtime to probe".into());
    }
    for (name, library) in runtimes {
        let once = |_: &Setup| {
            let (command, watching) = (
                vec![program.clone(), Text::new(name), Text::new(library)],
                Watching { timeout: Some(timeout), ..Watching::default() },
            );
            let mut observation =
                observe(command, &watching, false, inherited, None).map_err(|error| format!("{error:#}"))?;
            observation.run.command = vec!["COMMAND".into()];
            // It is no file that the rules could look at.
            let processes = observation.run.processes.iter_mut();
            processes
                .filter(|process| process.id == 0 || process.program.is_under("/memfd:probe (deleted)"))
                .for_each(|process| process.program = Text::default());
            Ok(reruns::outcome(observation, true))
        };
        let mut lab =
            Lab::new(once, *inherited, Stdin::AsItIs, Budget { runs: 1, time: Some(timeout + BEYOND_THE_TIMEOUT) });
        let says = match lab.run(&Setup { level: Level::Calls, ..Setup::default() }) {
            Ok(outcome) => take_in(report, name, outcome),
            Err(Halt::OutOfTime) => take_in(
                report,
                name,
                Outcome { last_words: "it hung, and could not be ended".into(), ..Outcome::default() },
            ),
            Err(Halt::Interrupted(signal)) => gpuwhy_trace::die_by(signal),
            Err(halt) => {
                report.unchecked.push(Unchecked { what: format!("the {name} runtime"), why: halt.to_string() });
                continue;
            }
        };
        report.stack.push(Layer::new("probe", format!("{name}: {says}")));
    }
    Ok(())
}

/// Adds a probe's diagnosis to the report, and returns how it went.
fn take_in(report: &mut Report, name: &str, outcome: Outcome) -> String {
    let last_line = outcome.last_words.lines().rfind(|line| !line.trim().is_empty()).map(str::trim);
    let mut found = outcome.report.unwrap_or_default();
    let timed_out = found.run.as_ref().is_some_and(|run| run.failure == Some(gpuwhy_model::Failure::TimedOut));
    let said = match (last_line, outcome.end) {
        _ if timed_out => "it did not finish in time".to_owned(),
        (Some(line), None | Some(End::Exit(_))) => line.to_owned(),
        (_, end) => end.map_or("it failed".into(), |end| format!("it {end}")),
    };
    if outcome.passed {
        return said;
    }
    // A node without that kind of device can have the library all the same.
    if outcome.end == Some(NO_DEVICE) && found.verdict != Verdict::CauseFound {
        return "there is no device".into();
    }
    found.causes.retain(|cause| report.causes.iter().all(|known| known.id != cause.id));
    report.causes.extend(found.causes);
    report.causes.sort_by_key(|cause| std::cmp::Reverse(cause.confidence));
    let is_sure = report.causes.first().is_some_and(|cause| cause.confidence > Confidence::Possible);
    report.causes.retain(|cause| !is_sure || cause.confidence > Confidence::Possible);
    report.causes.truncate(3);
    let causes = &report.causes;
    report.hazards.retain(|hazard| {
        !is_sure || causes.iter().all(|cause| (&cause.id, &cause.subject) != (&hazard.id, &hazard.subject))
    });
    if report.causes.is_empty() {
        report.evidence.push(Statement::new(format!("{name}: {said}"), "probe"));
    }
    report.conclude_saying(
        Situation::Unexplained,
        format!(
            "{name} does not start, and the evidence does not {} why",
            if report.causes.is_empty() { "say" } else { "settle" }
        ),
    );
    format!("failed: {said}")
}
