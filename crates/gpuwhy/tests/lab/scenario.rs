//! The comments that declare scenarios, and what they expect of the reports. The lab and its replay both use this.
#![allow(dead_code)]

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

pub const LAB: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../gpuwhy/tests/lab");
/// In the order that a scenario takes them. The first two are `check`'s, the others `run`'s.
pub const STEPS: [&str; 4] = ["sound", "unsound", "healthy", "broken"];

/// A JSON document for each step that was taken.
pub type Steps = BTreeMap<String, Value>;

/// One scenario at one level of observation.
pub struct Scenario {
    pub file: PathBuf,
    pub name: String,
    pub level: String,
    /// A cause's id, a verdict, `nothing confident`, `no hazard`, or `hazard ID` for a command that succeeds when
    /// observed.
    pub expect: String,
    /// Only a confident wrong answer fails it.
    pub may_be_missed: bool,
    /// Text that the finding must contain.
    pub names: String,
    pub needs: String,
    /// Further commands to try on it.
    pub also: String,
    /// Why it has no recording; empty if it must have one.
    pub not_recorded: String,
}

/// Sorted by name.
pub fn all() -> Vec<Scenario> {
    let mut scenarios = Vec::new();
    for file in fs::read_dir(Path::new(LAB).join("scenarios")).unwrap().map(|entry| entry.unwrap().path()) {
        let text = fs::read_to_string(&file).unwrap();
        for line in text.lines().filter_map(|line| line.strip_prefix("# scenario ")) {
            let field = |name: &str| {
                line.split("; ")
                    .find_map(|field| field.strip_prefix(name)?.strip_prefix(": "))
                    .unwrap_or_default()
                    .to_owned()
            };
            let (named, is_run) = (
                format!("calls {}", field("also at")),
                is_run(&text, line) && !field("at plain").starts_with("not played"),
            );
            let is_recorded = |level: &str| named.split_whitespace().any(|other| other == level);
            let untraced = ["plain", "script"].into_iter().filter(|level| is_run && !is_recorded(level));
            for level in named.split_whitespace().chain(untraced) {
                scenarios.push(Scenario {
                    file: file.clone(),
                    name: line.split(';').next().unwrap().into(),
                    level: level.into(),
                    expect: field("expect"),
                    may_be_missed: level == "script" || (level == "plain" && field("at plain") == "may be missed"),
                    names: if is_recorded(level) { field("names") } else { String::new() },
                    needs: field("needs"),
                    also: match level {
                        "calls" => field("also"),
                        _ if is_recorded(level) => String::new(),
                        _ => "unpasted".into(),
                    },
                    not_recorded: if is_recorded(level) { field("not recorded") } else { "it is only played".into() },
                });
            }
        }
    }
    scenarios.sort_by(|a, b| a.name.cmp(&b.name));
    scenarios
}

/// Whether the scenario under the comment `line` runs a command, and does not only check the machine.
fn is_run(file: &str, line: &str) -> bool {
    let body = file.split_once(line).and_then(|(_, rest)| rest.split("\n# scenario ").next()).unwrap_or_default();
    !body.contains("unsound") || body.contains("broken")
}

impl Scenario {
    /// An xz file of [`Steps`], each of them saved evidence.
    pub fn recording(&self) -> PathBuf {
        Path::new(LAB).join(format!("recordings/{}.{}.json.xz", self.name, self.level))
    }

    /// Says which expectation the reports do not meet.
    pub fn judge(&self, reports: &Steps) -> Result<(), String> {
        let Scenario { expect, names, level, .. } = self;
        let require = |holds: bool, step: &str| match holds {
            true => Ok(()),
            false => {
                Err(format!("the step `{step}` at level {level} is wrong for \"expect: {expect}; names: {names}\""))
            }
        };
        if let Some(unsound) = reports.get("unsound") {
            require(self.is_right_check(&reports["sound"], unsound), "unsound")?;
            if !reports.contains_key("broken") {
                return Ok(());
            }
        }
        require(reports.get("healthy").is_some_and(|report| report["verdict"] == "ok"), "healthy")?;
        require(reports.get("broken").is_some_and(|report| self.is_right_run(report)), "broken")
    }

    fn is_right_check(&self, before: &Value, after: &Value) -> bool {
        let [old, all] = [before, after].map(|report| report["hazards"].as_array().unwrap());
        let is_new = |hazard: &&Value| {
            old.iter().all(|old| (&old["id"], &old["subject"]) != (&hazard["id"], &hazard["subject"]))
        };
        let mut new = all.iter().filter(is_new);
        match self.expect.trim_start_matches("hazard ") {
            "no hazard" | "nothing confident" | "no-environment-cause" => new.next().is_none(),
            id => new.any(|hazard| self.is_it(hazard, id)),
        }
    }

    fn is_right_run(&self, report: &Value) -> bool {
        let verdict = &report["verdict"];
        match self.expect.strip_prefix("hazard ") {
            Some(id) => self.is_it(&report["hazards"][0], id),
            None if self.may_be_missed && (verdict == "candidates" || verdict == "undetermined") => true,
            None if self.expect == "nothing confident" => verdict != "cause-found",
            None => {
                *verdict == *self.expect || (verdict == "cause-found" && self.is_it(&report["causes"][0], &self.expect))
            }
        }
    }

    fn is_it(&self, finding: &Value, id: &str) -> bool {
        finding["id"] == id && finding.to_string().contains(&self.names)
    }
}
