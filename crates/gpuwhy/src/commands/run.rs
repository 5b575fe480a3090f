//! `gpuwhy run`.

mod file_name;

use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, bail};
use gpuwhy_model::{Change, End, Evidence, Failure, Level, Machine, Report, Run, Text};
use gpuwhy_remedy::proof::{has_candidates, prove};
use gpuwhy_remedy::{Lab, Runner, Setup, Stdin};
use gpuwhy_rules::diagnose;
use gpuwhy_trace::{Inherited, Signals, apart, die_by, leave_on_request, stay_on_request};

use crate::cli::{self, Format};
use crate::destination::Destination;
use crate::inquiry::{ANALYSIS_LIMIT, inquire};
use crate::observation::{Duties, Watcher, level_for, observe};
use crate::{complain, redact, reruns};

const UNFINISHED: &str = "the analysis did not finish; the status is the command's own";
/// The cause that says only what the user who pressed Ctrl-C knows.
const CANCELLED: &str = "job-cancelled";
const SIGINT: i32 = 2;
const SIGPIPE: i32 = 13;

pub fn run(mut options: cli::Run, inherited: &Inherited) -> Result<i32> {
    for path in options.save.iter_mut().chain(&mut options.report.output) {
        *path = file_name::fill_in(path)?;
    }
    let report_to = Destination::stderr_or(&options.report)?;
    if options.report.output.is_some()
        && options.save.as_deref().is_some_and(|save| report_to.is(save) && save.is_file())
    {
        bail!("--output and --save name the same file");
    }
    let save_to =
        options.save.as_deref().map(|path| Destination::private(Some(path), options.report.anonymize)).transpose()?;

    let command: Vec<Text> = options.command.iter().map(Text::new).collect();
    let keeps_stdio = options.with.contains(&Change::KeepStdio);
    let needs_calls = [(keeps_stdio, "keep-stdio"), (options.watching.expect_gpu, "--expect-gpu")]
        .into_iter()
        .find(|(asked, _)| *asked);
    if let Some((_, what)) = needs_calls.filter(|_| level_for(&command, &options.watching) < Level::Calls) {
        bail!("{what} needs --observe calls");
    }
    if !options.prove && (options.reruns.passes_if.is_some() || options.reruns.passes_after.is_some()) {
        bail!("--passes-if and --passes-after are about re-runs, so they need --prove");
    }
    gpuwhy_remedy::apply(&options.with)?;
    // Re-runs start with the signal mask and the stdin that the first run had.
    let pristine = options.prove.then(Signals::take_over).transpose()?.inspect(Signals::restore);
    let stdin = options.prove.then(|| Stdin::find(inherited));

    let (stall, anonymize) = (options.stall, options.report.anonymize);
    let duties = Duties {
        command: &command,
        save_to: save_to.as_ref().filter(|file| file.can_be_rewritten()),
        stall,
        stacks: options.stacks,
        anonymize,
    };
    let has_duties = duties.save_to.is_some() || stall.is_some() || options.watching.timeout.is_some();
    let watcher = has_duties.then(|| Watcher::start(&duties).ok()).flatten();

    let mut observation = observe(command.clone(), &options.watching, keeps_stdio, inherited, watcher)?;
    let (end, failure, level) = (observation.run.end, observation.run.failure, observation.run.level);
    if let Some((_, what)) = needs_calls.filter(|_| level < Level::Calls) {
        complain(format!("{what} had no effect, since calls cannot be observed here"));
    }
    let is_kept = options.report.output.is_some() || save_to.is_some() || options.prove;
    if failure.is_none() && !is_kept && (level == Level::Plain || has_nothing_to_look_at(&observation.run)) {
        return Ok(0);
    }

    // In a process of its own, no crash, abort or hang of the analysis can change the command's status.
    let tracer = observation.tracer.take();
    let report = apart(ANALYSIS_LIMIT, || {
        let mut evidence = observation.into_evidence();
        let report = inquire(&mut evidence);
        save_to
            .iter()
            .filter_map(|file| file.evidence(evidence.clone(), false).err())
            .for_each(|error| complain(format!("{error:#}")));
        report
    });
    drop(tracer);
    let finish = |mut report: Report| {
        // Re-runs take signals in their own way, and someone who has asked gpuwhy to end wants none.
        if let Some((pristine, stdin)) = pristine.as_ref().zip(stdin).filter(|_| stay_on_request()) {
            pristine.restore();
            let mut lab = reruns::lab(&command, &options.watching, &options.reruns, keeps_stdio, inherited, stdin);
            lab.store = options.allow_install.then(reruns::store);
            experiment(&mut lab, &mut report, level);
            reruns::finish(&lab, &mut report);
            Signals::take_over()?;
            end.into_iter().for_each(leave_on_request);
        }
        options.verbosity.apply(&mut report);
        // Writing can block too.
        let write = || deliver(&report, &options.report, &report_to).map_err(|error| format!("{error:#}"));
        apart(ANALYSIS_LIMIT, write).unwrap_or(Err(UNFINISHED.into())).map_err(anyhow::Error::msg)
    };
    match report.and_then(|report| catch_unwind(AssertUnwindSafe(|| finish(report))).ok()) {
        Some(delivered) => delivered.unwrap_or_else(|error| complain(format!("{error:#}"))),
        None => complain(UNFINISHED),
    }
    match (failure, end) {
        (Some(Failure::TimedOut), _) => Ok(124),
        (Some(Failure::Matched | Failure::NoGpu), _) => Ok(1),
        (_, Some(End::Signal(signal))) => die_by(signal),
        (_, Some(End::Exit(status))) => Ok(status),
        (_, None) => bail!("the command's status was lost"),
    }
}

fn experiment(lab: &mut Lab, report: &mut Report, level: Level) {
    match report.run.as_ref().and_then(|run| run.failure) {
        Some(Failure::Interrupted) => report.notes.push("nothing was re-run, since the command was interrupted".into()),
        Some(_) => {
            if has_candidates(report) {
                reruns::announce(lab);
            }
            prove(lab, report, level, |_| true);
        }
        None if level == Level::Plain => {}
        None => {
            reruns::announce(lab);
            let unobserved = lab.run(&Setup { level: Level::Plain, diagnose: true, ..Setup::default() });
            if let Some(failed) = unobserved.ok().and_then(|outcome| outcome.report) {
                *report = reruns::only_when_unobserved(failed, report);
                prove(lab, report, Level::Plain, |_| true);
            }
        }
    }
}

/// Whether no rule wants to know anything about a run that succeeded. This reads no file, so it needs no process of its
/// own.
fn has_nothing_to_look_at(run: &Run) -> bool {
    let evidence = Evidence { machine: Some(Machine::default()), run: Some(run.clone()), ..Evidence::default() };
    catch_unwind(|| diagnose(&evidence).questions.is_empty()).unwrap_or(false)
}

fn deliver(report: &Report, options: &cli::Reporting, to: &Destination) -> Result<()> {
    let run = report.run.as_ref();
    let failure = run.and_then(|run| run.failure);
    if options.output.is_none() && failure.is_none() {
        // The failure may have been hidden by the observer, so a conflict that is known to cause one gets a line.
        for hazard in report.hazards.iter().take(1) {
            let headline = redact::without_secrets(&hazard.headline, &report.private);
            complain(format!("hazard[{}]: {headline}; it may fail when not observed", hazard.id));
        }
        return Ok(());
    }
    // Ctrl-C, `| head` and a mistyped command need no diagnosis.
    let is_expected = failure == Some(Failure::NotStarted)
        || matches!(run.and_then(|run| run.end), Some(End::Signal(SIGINT | SIGPIPE)));
    let has_news = report.causes.iter().any(|cause| cause.is_confident() && cause.id != CANCELLED);
    if options.output.is_none() && options.format == Format::Text && is_expected && !has_news {
        return Ok(());
    }
    if options.output.is_none() && options.format == Format::Text {
        to.text(|_| "\n".into())?;
    }
    to.report(report)
}
