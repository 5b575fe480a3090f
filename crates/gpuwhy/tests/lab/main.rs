//! Live faults on real software, each in private namespaces. `steps.bash` says what a scenario is.
//!
//! `GPUWHY_RECORD=1 cargo test -p gpuwhy --test lab [NAME]` judges nothing, and saves each scenario's evidence in
//! `recordings/` instead. The rules crate's test `snapshots` replays it.

mod record;
mod scenario;
#[path = "../support/mod.rs"]
mod support;

use std::process::ExitCode;

use scenario::{LAB, STEPS, Scenario, Steps};
use support::{Sandbox, Test};

fn main() -> ExitCode {
    let is_recording = std::env::var_os("GPUWHY_RECORD").is_some();
    let scenarios = scenario::all().into_iter().filter(|scenario| !is_recording || scenario.not_recorded.is_empty());
    support::run_tests(scenarios.map(|scenario| Test {
        name: format!("{}::{}", scenario.name, scenario.level),
        needs: format!("namespaces {}", scenario.needs),
        body: Box::new(move || if is_recording { record::record(&scenario) } else { check(&scenario) }),
    }))
}

/// Plays the scenario under `launcher`, which follows `unshare`'s usual options. Returns what to show if it is wrong.
fn play(sandbox: &Sandbox, scenario: &Scenario, launcher: &str, also: &str) -> String {
    let Scenario { file, name, level, .. } = scenario;
    let unshare = support::unshare().join(" ");
    let outcome =
        sandbox.sh(&format!("{unshare} {launcher} bash {LAB}/steps.bash {} {name} {level} '{also}'", file.display()));
    let context = format!("{outcome:#?}\n{}", sandbox.read(".results/broken.out"));
    assert_eq!(outcome.status, 0, "{context}\n{}", sandbox.read(".results/broken.json"));
    context
}

/// The files `.results/STEP.extension` that the scenario left.
fn results(sandbox: &Sandbox, extension: &str) -> Steps {
    let files = STEPS.into_iter().map(|step| (step, format!(".results/{step}.{extension}")));
    files
        .filter(|(_, file)| sandbox.path(file).exists())
        .map(|(step, file)| (step.into(), sandbox.json(&file)))
        .collect()
}

fn check(scenario: &Scenario) {
    let sandbox = Sandbox::new();
    let Scenario { expect, also, .. } = scenario;
    let context = play(&sandbox, scenario, "", also);
    let reports = results(&sandbox, "json");
    if let Err(why) = scenario.judge(&reports) {
        panic!("{why}\n{context}\n{}", serde_json::to_string_pretty(&reports).unwrap());
    }
    let Some(report) = reports.get("broken") else { return };

    if also.contains("prove") || also.contains("fix") {
        let proof = sandbox.json(".results/proof.json");
        let best = &proof["causes"][0];
        assert!(best["id"] == expect.trim_start_matches("hazard ") && best["confidence"] == "proven", "{proof:#}");
    }
    sandbox.sh("gpuwhy explain --format json -o again.json .results/broken.saved");
    assert_eq!(&sandbox.json("again.json"), report, "the saved run gives another report");
    if expect.starts_with("hazard ") {
        assert_eq!(sandbox.read(".results/quiet.out").matches("gpuwhy: hazard[").count(), 1, "{context}");
    }
}
