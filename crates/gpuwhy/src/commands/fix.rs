//! `gpuwhy fix`.

use std::time::Duration;

use anyhow::{Context, Result};
use gpuwhy_model::{Change, Confidence, Finding, Level, Report, Showing, Text, Verdict};
use gpuwhy_remedy::proof::prove;
use gpuwhy_remedy::repair::{Orphans, Places, Plan};
use gpuwhy_remedy::{Budget, Halt, Lab, Runner, Setup, Stdin};
use gpuwhy_trace::Inherited;

use crate::consent::{self, Action, Dialogue};
use crate::observation::level_for;
use crate::{cli, redact, reruns};

const WRAPPER: &str = "gpuwhy-run.sh";

pub fn run(options: cli::Fix, inherited: &Inherited) -> Result<i32> {
    let mut dialogue = Dialogue::new(&options.report)?;
    let command: Vec<Text> = options.command.iter().map(Text::new).collect();
    let mut lab = reruns::lab(&command, &options.watching, &options.reruns, false, inherited, Stdin::find(inherited));
    lab.store = options.allow_install.then(reruns::store);
    reruns::announce(&lab);
    // The last run checks the repair.
    lab.budget.runs -= 1;
    let diagnosed = diagnose(&mut lab, level_for(&command, &options.watching));
    reruns::clear_progress();
    let (mut report, level) = match diagnosed {
        Ok(Some(found)) => found,
        Ok(None) => return dialogue.end(Action::not_done("the command passes as it is"), None),
        Err(halt) => return dialogue.end(Action::not_done(format!("it could not be diagnosed: {halt}")), None),
    };
    reruns::finish(&lab, &mut report);
    options.verbosity.apply(&mut report);
    dialogue.show(&report)?;
    let action = match choose(&report, &options) {
        _ if lab.interrupted.is_some() => Action::not_done("it was interrupted"),
        Ok(changes) => repair(&report, &changes, level, &mut lab, &mut dialogue, &options)?,
        Err(why) => Action::not_done(why),
    };
    dialogue.end(action, Some(&report))
}

/// The report, and the level at which the command fails. `None` if it passes.
fn diagnose(lab: &mut Lab, observed: Level) -> Result<Option<(Report, Level)>, Halt> {
    for level in [observed, Level::Plain].into_iter().take(if observed == Level::Plain { 1 } else { 2 }) {
        let outcome = lab.run(&Setup { level, diagnose: true, is_for_real: true, ..Setup::default() })?;
        if !outcome.passed {
            let mut report = outcome.report.ok_or(Halt::Cannot("the analysis did not finish".into()))?;
            if level != observed {
                report = reruns::only_when_unobserved(report, &Report::default());
            }
            prove(lab, &mut report, level, can_last);
            return Ok(Some((report, level)));
        }
    }
    Ok(None)
}

/// A mount or a namespace is never made permanent. An empty `/dev/shm` stands for clearing its orphans.
fn can_last(change: &Change) -> bool {
    !change.needs_namespace() || *change == Change::FreshShm { roomy: false }
}

fn choose(report: &Report, options: &cli::Fix) -> Result<Vec<Change>, &'static str> {
    let best = report.causes.first().ok_or("there is no cause to fix")?;
    if report.verdict != Verdict::CauseFound {
        return Err("no cause is settled");
    }
    let remedy = |cause: &Finding, wanted: fn(&Change) -> bool| {
        cause.remedies.iter().map(|remedy| &remedy.changes).find(|changes| changes.iter().any(wanted)).cloned()
    };
    let in_place = remedy(best, Change::edits_a_file);
    match best.experiment.as_ref().map(|shown| shown.outcome) {
        _ if options.in_place => in_place.ok_or("this cause has no repair in place"),
        _ if best.confidence == Confidence::Proven => Ok(report
            .causes
            .iter()
            .flat_map(|cause| &cause.experiment)
            .flat_map(|shown| shown.changes.clone())
            .collect()),
        // These cannot always be tried beforehand. The run that checks the repair is then the experiment.
        None | Some(Showing::Untried) => remedy(best, |change| change.needs_namespace() && can_last(change))
            .or(in_place)
            .ok_or("gpuwhy has no proven repair that it may make; the remedies above are for you to apply"),
        Some(_) => Err("the cause is not proven"),
    }
}

fn repair(
    report: &Report,
    changes: &[Change],
    level: Level,
    lab: &mut Lab,
    dialogue: &mut Dialogue,
    options: &cli::Fix,
) -> Result<Action> {
    let title =
        report.causes.iter().map(|cause| format!("[{}] {}", cause.id, cause.headline)).collect::<Vec<_>>().join("; ");
    // It goes into a comment in the files that are made, and into the history.
    let title = redact::without_secrets(&title, &report.private);
    let env_file = Text::new(std::path::absolute(&options.env_file).context("--env-file")?);
    let gpuwhy = Text::new(std::env::current_exe().context("cannot find gpuwhy's own file")?);
    let places =
        Places { wrapper: env_file.dir().join(WRAPPER), env_file, gpuwhy, is_unsafe_allowed: options.is_unsafe };
    let journal = consent::journal(!options.consent.dry_run);
    let plan =
        match Plan::of(&title, changes, &places, &Orphans::older_than(Duration::from_secs(options.age.older_than))) {
            Ok(plan) => plan,
            Err(error) => return Ok(Action::not_done(format!("{error:#}"))),
        };
    let usage = usage(&plan);
    if plan.is_empty() {
        return Ok(Action {
            usage,
            ..Action::not_done("this repair has been made already, and only needs to be used")
        });
    }
    if let Some(why) = dialogue.propose("The repair:", plan.shown.clone(), &options.consent)? {
        return Ok(Action::not_done(why));
    }
    journal.expire();
    let mut record = match journal.make(&title, &plan)? {
        Ok(made) => made.record,
        Err(why) => return Ok(Action::not_done(why)),
    };

    // The run may take hours, and may itself need the journal, as a script that cleans /dev/shm does.
    drop(journal);
    lab.budget = Budget { runs: lab.runs + 1, time: lab.budget.time.map(|time| time + lab.spent) };
    // The wrapper observes the command itself.
    let level = if plan.wrapper.is_some() { Level::Plain } else { level };
    let checked = lab.run(&Setup { launcher: launcher(&plan), level, is_for_real: true, ..Setup::default() });
    reruns::clear_progress();
    let journal = consent::journal(true);
    if journal.records().iter().flatten().any(|now| now.id == record.id && now.state != record.state) {
        return Ok(Action::not_done("the repair was undone while it was being checked"));
    }
    let why = match checked {
        Ok(outcome) if outcome.passed => match journal.keep(&mut record) {
            Ok(()) => {
                let says = format!("the command passes with the repair; gpuwhy undo {} takes it back", record.id);
                return Ok(Action { usage, ..Action::done(Some(record.id), says) });
            }
            Err(error) => format!("the journal cannot be updated ({error:#})"),
        },
        Ok(_) => "the command still failed".into(),
        Err(halt) => format!("the repair could not be checked ({halt})"),
    };
    journal
        .undo(&mut record)
        .with_context(|| format!("{why}, and rolling back failed; run gpuwhy undo {}", record.id))?;
    Ok(Action::not_done(format!("{why}, so the repair was rolled back")))
}

/// Runs the command as a job script would, so that what is checked is the files as they were written.
fn launcher(plan: &Plan) -> Vec<Text> {
    let sourcing = plan
        .env_file
        .iter()
        .flat_map(|file| [gpuwhy_remedy::shell().into(), "-c".into(), r#". "$0" && exec "$@""#.into(), file.clone()]);
    sourcing.chain(plan.wrapper.iter().flat_map(|file| ["/bin/sh".into(), file.clone()])).collect()
}

fn usage(plan: &Plan) -> Option<String> {
    let parts = [
        plan.env_file.as_ref().map(|file| format!(". {}", file.quoted())),
        plan.wrapper.as_ref().map(|file| format!("{} COMMAND", file.quoted())),
    ];
    parts.into_iter().flatten().reduce(|first, second| format!("{first}; {second}"))
}
