//! `gpuwhy check`.

use anyhow::{Context, Result, anyhow};
use gpuwhy_host::{ProcWitness, describe_from, describe_machine, find_program};
use gpuwhy_model::Situation;
use gpuwhy_model::{Confidence, Evidence, Finding, Report, Severity, Survey, Text, Verdict};
use gpuwhy_trace::{Inherited, apart};

use crate::cli::{self, FailOn, Format};
use crate::destination::Destination;
use crate::inquiry::{ANALYSIS_LIMIT, inquire};
use crate::{complain, probe, render};

pub fn run(options: cli::Check, inherited: &Inherited) -> Result<i32> {
    let destination = Destination::for_monitoring(&options.report)?;
    // In a process of its own, which a dead mount may keep from ever ending.
    let look = || -> Result<_, String> {
        let mut witness = ProcWitness::default();
        let mut evidence = starting_point(&options, &mut witness)?;

        let report = inquire(&mut evidence);
        let runtimes = if options.probe { probe::installed(&evidence) } else { Vec::new() };
        Ok((report, ignored(&options.judging.ignore), runtimes))
    };
    let looked = apart(ANALYSIS_LIMIT, look).context("looking at this machine did not finish")?;
    let (mut report, ignored, runtimes) = looked.map_err(|why| anyhow!(why))?;
    if options.probe {
        probe::start(&runtimes, options.timeout, inherited, &mut report)?;
    }
    leave_out(&mut report, &ignored);
    options.verbosity.apply(&mut report);
    let status = status(&report, options.judging.fail_on);
    destination.learn(report.private.clone());
    match destination.format {
        Format::Nagios => destination.text(|_| render::nagios(&report, None, status)),
        Format::Prometheus => destination.text(|_| render::prometheus(&report, None)),
        _ => destination.report(&report),
    }?;
    Ok(status)
}

fn starting_point(options: &cli::Check, witness: &mut ProcWitness) -> Result<Evidence, String> {
    if let Some(pid) = options.pid {
        return describe_from(pid, witness);
    }
    let python = options.python.as_ref().map(Text::new);
    let program =
        python.as_ref().map(|name| find_program(name).ok_or(format!("there is no interpreter {name}"))).transpose()?;
    Ok(Evidence { survey: Some(Survey { program, python, ..Survey::default() }), ..describe_machine() })
}

/// Those that were given, and the site's.
pub fn ignored(given: &[String]) -> Vec<String> {
    let site = gpuwhy_knowledge::site::get();
    let all = [given, &site.ignored].concat();
    let ids = || {
        gpuwhy_rules::all_causes().map(|cause| cause.id.as_str()).chain(site.rules.iter().map(|(rule, ..)| &*rule.id))
    };
    let unknown = all.iter().filter(|entry| ids().all(|id| entry.split(':').next() != Some(id)));
    unknown
        .for_each(|entry| complain(format!("{entry} is to be ignored, but no cause has that id; see gpuwhy causes")));
    all
}

pub fn leave_out(report: &mut Report, ignored: &[String]) {
    let is_ignored = |found: &mut Finding| {
        ignored.iter().any(|entry| *entry == found.id || *entry == format!("{}:{}", found.id, found.subject))
    };
    let mut ids: Vec<String> = report.hazards.extract_if(.., is_ignored).map(|hazard| hazard.id).collect();
    ids.dedup();
    if !ids.is_empty() {
        report.notes.push(format!("ignored: {}", ids.join(", ")));
    }
    if report.verdict == Verdict::HazardsFound && report.hazards.is_empty() {
        report.conclude(Situation::NothingFailed);
    }
}

/// As Nagios has it.
pub fn status(report: &Report, fail_on: FailOn) -> i32 {
    let is_grave =
        |found: &Finding| found.severity.map_or(found.confidence > Confidence::Possible, |it| it == Severity::Critical);
    let is_amiss = !report.causes.is_empty() || !report.hazards.is_empty() || report.verdict == Verdict::Undetermined;
    match report.causes.iter().chain(&report.hazards).any(is_grave) {
        true => 2,
        false => i32::from(is_amiss && fail_on == FailOn::Warning),
    }
}
