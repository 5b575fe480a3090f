//! One harness for every cause: its page, the logs that must fire it, and the look-alikes that must not.

#[path = "../../gpuwhy/tests/lab/scenario.rs"]
mod scenario;

use std::fs;
use std::path::{Path, PathBuf};

use gpuwhy_model::{Confidence, Evidence, Report, Verdict};
use gpuwhy_rules::{Cause, all_causes, diagnose};

fn entries(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()).collect()
}

fn folders() -> Vec<PathBuf> {
    let sections = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/causes"));
    sections.iter().flat_map(|section| entries(section)).filter(|path| path.is_dir()).collect()
}

fn explain(log: &Path) -> Report {
    let mut scanner = gpuwhy_logs::Scanner::new("log");
    scanner.feed(&fs::read(log).unwrap());
    diagnose(&Evidence { output: scanner.finish(), ..Evidence::default() }).report
}

fn logs(dir: &Path, prefix: &str) -> Vec<PathBuf> {
    entries(dir).into_iter().filter(|path| path.file_name().unwrap().to_str().unwrap().starts_with(prefix)).collect()
}

/// Runs `check` on each of every cause's logs of one sort, and fails with all that it complains of.
fn for_each_log(prefix: &str, required: bool, check: impl Fn(&Cause, &Report) -> bool) {
    let mut complaints = Vec::new();
    for cause in all_causes() {
        let folder = folders()
            .into_iter()
            .find(|folder| folder.ends_with(cause.id.as_str().replace('-', "_")))
            .unwrap_or_else(|| panic!("{}", cause.id.as_str()));
        let logs = logs(&folder, prefix);
        assert!(!required || !logs.is_empty(), "{} has no {prefix}*.log", cause.id.as_str());
        for log in logs {
            let report = explain(&log);
            if !check(cause, &report) {
                let found: Vec<_> = report.causes.iter().map(|found| (&found.id, found.confidence)).collect();
                complaints.push(format!("{}: {found:?}", log.display()));
            }
        }
    }
    assert!(complaints.is_empty(), "{complaints:#?}");
}

#[test]
fn a_log_that_fires_a_cause_ranks_it_first_with_evidence_and_a_remedy() {
    for_each_log("fires", true, |cause, report| {
        report.causes.first().is_some_and(|found| {
            let settled = found.confidence > Confidence::Possible;
            found.id == cause.id.as_str()
                && !found.evidence.is_empty()
                && !found.remedies.is_empty()
                && settled != found.settle.is_some()
        })
    });
}

#[test]
fn an_ambiguous_log_lists_the_cause_and_is_sure_of_none() {
    for_each_log("ambiguous", false, |cause, report| {
        report.verdict == Verdict::Candidates && report.causes.iter().any(|found| found.id == cause.id.as_str())
    });
}

#[test]
fn a_look_alike_does_not_fire_it() {
    for_each_log("silent", true, |cause, report| report.causes.iter().all(|found| found.id != cause.id.as_str()));
}

#[test]
fn every_folder_is_a_cause_with_a_whole_page() {
    assert_eq!(folders().len(), all_causes().count());
    for cause in all_causes() {
        let headings: Vec<&str> = cause.id.page().lines().filter(|line| line.starts_with("## ")).collect();
        assert_eq!(
            headings,
            ["## What happens", "## How gpuwhy tells", "## Remedy", "## Avoid", "## Tested on"],
            "{}",
            cause.id
        );
        let tested = cause.id.page().split("## Tested on").last().unwrap().trim();
        let grades = ["Real hardware", "Real software", "A fixture", "Logs only"];
        assert!(grades.iter().any(|grade| tested.starts_with(grade)), "{}", cause.id.as_str());
        assert!(cause.id.page().starts_with("# ") && cause.title().len() <= 72, "{}", cause.id.as_str());
    }
}

/// `GPUWHY_BLESS=1 cargo test` rewrites it.
#[test]
fn the_catalogue_in_the_manual_is_current() {
    let mut text = "# The causes\n\nThis page is generated from the causes' own pages, which `gpuwhy causes ID` shows \
                    too. A tick means that `check`\ncan find the cause before a job fails. The column `plain` counts the lab's scenarios of a cause that\n\
                    `run --observe plain` names with confidence. The others need a trace, mostly since the program\n\
                    keeps the error to itself; see [the levels](observing.md).\n"
        .to_owned();
    let scenarios = scenario::all();
    let at_plain = |id: &str| {
        let played = Vec::from_iter(scenarios.iter().filter(|one| one.level == "plain" && one.expect == id));
        let named = played.iter().filter(|one| !one.may_be_missed).count();
        if played.is_empty() { String::new() } else { format!("{named} of {}", played.len()) }
    };
    let top = Path::new(env!("CARGO_MANIFEST_DIR"));
    for section in gpuwhy_rules::SECTIONS {
        text += &format!(
            "\n## {}\n\n| Id | Cause | `check` | `plain` | Tested on |\n|---|---|---|---|---|\n",
            section.title
        );
        for cause in section.causes {
            let folder =
                folders().into_iter().find(|folder| folder.ends_with(cause.id.as_str().replace('-', "_"))).unwrap();
            let page = format!("../crates/gpuwhy-rules/{}/page.md", folder.strip_prefix(top).unwrap().display());
            let tested =
                Vec::from_iter(cause.id.page().split("## Tested on").last().unwrap().split_whitespace()).join(" ");
            text += &format!(
                "| [{}]({page}) | {} | {} | {} | {tested} |\n",
                cause.id,
                cause.title(),
                if cause.is_checked() { "✓" } else { "" },
                at_plain(cause.id.as_str())
            );
        }
    }
    let path = top.join("../../docs/causes.md");
    if std::env::var_os("GPUWHY_BLESS").is_some() {
        fs::write(&path, &text).unwrap();
    }
    assert!(fs::read_to_string(path).unwrap() == text, "docs/causes.md is stale");
}
