//! The loop between the rules and this machine: diagnose, answer what was asked, diagnose again.

use std::time::Duration;

use anyhow::{Context, Result};
use gpuwhy_host::Host;
use gpuwhy_model::{Evidence, Private, Report, Verdict};
use gpuwhy_rules::diagnose;
use gpuwhy_trace::apart;

/// Beyond the deadlines of its single questions. Only a fault in gpuwhy gets this far.
pub const ANALYSIS_LIMIT: Duration = Duration::from_secs(180);
/// An answer can raise new questions, but no rule's chain of them is longer than this.
const MOST_ROUNDS: usize = 32;

/// `evidence` must have been taken here, just now. It ends up holding all that the report rests on.
pub fn inquire(evidence: &mut Evidence) -> Report {
    let mut diagnosis = diagnose(evidence);
    let mut host = None;
    for _ in 0..MOST_ROUNDS {
        if diagnosis.questions.is_empty() {
            break;
        }
        let host = host.get_or_insert_with(|| Host::new(evidence));
        // A survey touches many places, so it finds out first which to go round.
        if evidence.survey.is_some() {
            host.dead_mounts();
        }
        evidence.facts.append(host.answer(diagnosis.questions));
        evidence.dead_mounts = host.dead_mounts_met().into();
        diagnosis = diagnose(evidence);
    }
    with_site_faults(Report { private: Private::of(evidence), ..diagnosis.report })
}

/// From the evidence alone, with no look at this machine.
pub fn report_on(evidence: &Evidence) -> Report {
    Report { private: Private::of(evidence), ..diagnose(evidence).report }
}

/// The same in a process of its own, which a dead mount may keep from ever ending.
pub fn inquire_apart(mut evidence: Evidence) -> Result<(Evidence, Report)> {
    let work = || {
        let report = inquire(&mut evidence);
        (evidence, report)
    };
    apart(ANALYSIS_LIMIT, work).context("looking at this machine did not finish")
}

pub fn with_site_faults(mut report: Report) -> Report {
    if report.verdict != Verdict::Ok || report.run.is_none() {
        report.unchecked.splice(0..0, gpuwhy_knowledge::site::get().broken.iter().cloned());
    }
    report
}
