//! Replays the lab: diagnoses each scenario's recorded evidence, with no namespaces and no real software.
//!
//! The scenario's own expectation is checked apart from the snapshot, so that accepting a snapshot cannot lose a cause.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use libtest_mimic::{Failed, Trial};
use regex::Regex;
use serde_json::Value;

use crate::outline::outline;
use crate::scenario::{self, LAB, STEPS, Scenario, Steps};

const SNAPSHOTS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/snapshots/lab");

pub fn tests() -> Vec<Trial> {
    let mut by_name: BTreeMap<String, Vec<Scenario>> = BTreeMap::new();
    for scenario in recorded() {
        by_name.entry(scenario.name.clone()).or_default().push(scenario);
    }
    let test = |(name, levels): (String, Vec<Scenario>)| Trial::test(format!("lab::{name}"), move || replay(&levels));
    by_name.into_iter().map(test).chain([Trial::test("lab::no_file_outlives_its_scenario", no_stale_files)]).collect()
}

fn recorded() -> impl Iterator<Item = Scenario> {
    scenario::all().into_iter().filter(|scenario| scenario.not_recorded.is_empty())
}

/// `levels` are one scenario at each of its levels.
fn replay(levels: &[Scenario]) -> Result<(), Failed> {
    let mut sections: Vec<(String, String)> = Vec::new();
    for scenario in levels {
        let evidence = read(scenario)?;
        let reports: Steps = evidence.iter().map(|(step, evidence)| (step.clone(), diagnose(evidence))).collect();
        for step in STEPS.into_iter().filter(|step| reports.contains_key(*step)) {
            let heading = format!("{step} at {}", scenario.level);
            let body = steady(&outline(&reports[step]));
            match sections.iter_mut().find(|(_, earlier)| *earlier == body) {
                Some((headings, _)) => *headings += &format!(", {heading}"),
                None => sections.push((heading, body)),
            }
        }
        scenario.judge(&reports).map_err(|why| format!("{why}\n{}", join(&sections)))?;
    }
    crate::assert_snapshot(Path::new(SNAPSHOTS), &levels[0].name, &join(&sections));
    Ok(())
}

fn join(sections: &[(String, String)]) -> String {
    sections.iter().map(|(heading, body)| format!("== {heading}\n{body}\n")).collect()
}

/// Blanks out what differs from one recording to the next, so that recording again changes few snapshots.
fn steady(text: &str) -> String {
    static CHANGING: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"\d+( GiB free)").unwrap());
    CHANGING.replace_all(text, "#$1").into_owned()
}

fn read(scenario: &Scenario) -> Result<Steps, Failed> {
    let Scenario { name, level, .. } = scenario;
    let missing = |_| format!("no recording: run GPUWHY_RECORD=1 cargo test -p gpuwhy --test lab {name}::{level}");
    let file = File::open(scenario.recording()).map_err(missing)?;
    let mut text = String::new();
    lzma_rust2::XzReader::new(BufReader::new(file), false).read_to_string(&mut text)?;
    crate::privacy::check(&text)?;
    Ok(serde_json::from_str(&text)?)
}

fn diagnose(evidence: &Value) -> Value {
    let evidence = gpuwhy_logs::read_evidence(evidence.to_string().as_bytes()).unwrap();
    serde_json::to_value(gpuwhy_rules::diagnose(&evidence).report).unwrap()
}

fn no_stale_files() -> Result<(), Failed> {
    let snapshots = Path::new(SNAPSHOTS);
    let files = |scenario: Scenario| [scenario.recording(), snapshots.join(scenario.name + ".snap")];
    let expected: Vec<PathBuf> = recorded().flat_map(files).collect();
    for entry in fs::read_dir(Path::new(LAB).join("recordings"))?.chain(fs::read_dir(snapshots)?) {
        let path = entry?.path();
        let is_pending = path.extension().is_some_and(|extension| extension == "new");
        assert!(is_pending || expected.contains(&path), "{} belongs to no scenario", path.display());
    }
    Ok(())
}
