use gpuwhy_model::{Finding, Line, RealError, Situation, Statement};

use super::*;
use crate::render::{html, markdown};

fn line(number: u64, text: &str) -> Line {
    Line { source: "job.out".into(), number, text: text.into() }
}

fn failed(causes: Vec<Finding>) -> Report {
    let text = "a.c:3: error: no such thing\n      ^ here".into();
    let error = RealError { text, source: "job.out".into(), number: 7, rank: Some(5) };
    let mut report = Report { outcome: Some(JobOutcome::Failed), error: Some(error), causes, ..Report::default() };
    report.conclude(Situation::Unexplained);
    report
}

fn cause() -> Finding {
    let evidence = vec![
        Statement::quoting("a header was skipped", &line(2, "skipping thing.h")),
        Statement::quoting("the name is unknown", &line(7, "a.c:3: error: no such thing")),
    ];
    Finding {
        id: "an-id".into(),
        headline: "a header is old".into(),
        confidence: Confidence::Likely,
        evidence,
        ..Finding::default()
    }
}

fn forms(report: &Report) -> [String; 3] {
    [
        without_colours(&crate::render::text(&report.document(), 100)),
        markdown(&report.document()),
        html(&report.document()),
    ]
}

#[test]
fn the_error_follows_the_answer() {
    let expected = "\
cause[an-id]: a header is old
  likely: it fits far better than any other cause

  rank 5 failed with:
       job.out:7 | a.c:3: error: no such thing
                 |       ^ here

  1. a header was skipped
       job.out:2 | skipping thing.h
  2. the name is unknown (job.out:7)
";
    assert_eq!(forms(&failed(vec![cause()]))[0], expected);
}

#[test]
fn every_form_quotes_the_error_once_with_or_without_a_cause() {
    let unexplained = Report { evidence: cause().evidence, ..failed(Vec::new()) };
    let candidates = failed(vec![Finding { confidence: Confidence::Possible, ..cause() }; 2]);
    for form in [failed(vec![cause()]), unexplained, candidates].iter().flat_map(forms) {
        assert_eq!(form.matches("error: no such thing").count(), 1, "{form}");
        let places = ["rank 5", "job.out:7", "^ here", "skipping thing.h"].map(|part| form.find(part).expect(&form));
        assert!(places.is_sorted(), "{form}");
    }
}

#[test]
fn every_form_says_the_outcome_and_the_hypotheses() {
    let assessment = Assessment {
        id: "an-id".into(),
        headline: "a disk was full".into(),
        attribution: Attribution::Survived,
        reason: "training went on".into(),
        confidence: None,
    };
    for (outcome, sentence) in [
        (JobOutcome::Succeeded, "the job succeeded"),
        (JobOutcome::Cancelled, "the job was cancelled"),
        (JobOutcome::Running, "has not ended"),
        (JobOutcome::Unknown, "nothing says how"),
    ] {
        let mut report = Report { outcome: Some(outcome), hypotheses: vec![assessment.clone()], ..Report::default() };
        report.causes.push(Finding::default());
        report.conclude(Situation::Unexplained);
        for form in forms(&report) {
            assert!(form.contains(sentence) && form.contains("not the cause; survived: training went on"), "{form}");
        }
    }
}
