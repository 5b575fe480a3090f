//! What re-running a command showed. Part of the report's JSON.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{Change, Level};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Experiment {
    pub outcome: Showing,
    pub changes: Vec<Change>,
    /// The level at which every run was observed.
    pub observer: Level,
    pub without: Count,
    pub changed: Count,
    /// Runs in the namespace that the change needs, without the change.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub control: Option<Count>,
    /// Why it could not be tried, or what the other failure was.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

/// Most telling first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Showing {
    Proven,
    Flaky,
    /// The change removes this failure, and another follows.
    OtherFailure,
    Untried,
    NoEffect,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Count {
    pub runs: u32,
    pub failed: u32,
}

impl Experiment {
    pub fn new(outcome: Showing, changes: &[Change], observer: Level) -> Experiment {
        let (without, changed) = Default::default();
        Experiment { outcome, changes: changes.into(), observer, without, changed, control: None, why: None }
    }
}

impl fmt::Display for Experiment {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let change = self.changes.iter().map(Change::to_string).collect::<Vec<_>>().join(" and ");
        let Experiment { without, changed, .. } = self;
        let control =
            self.control.map(|runs| format!("; in the namespace alone it fails {} of {}", runs.failed, runs.runs));
        let counts = format!(
            "fails {} of {} times as it is, passes {} of {} with {change}{}",
            without.failed,
            without.runs,
            changed.runs - changed.failed,
            changed.runs,
            control.unwrap_or_default()
        );
        let why = self.why.as_deref().unwrap_or("it ends differently");
        match self.outcome {
            Showing::Proven => write!(f, "proven: {counts}"),
            Showing::Flaky => write!(f, "not proven, since it is flaky or keeps state between runs: {counts}"),
            Showing::OtherFailure => write!(f, "with {change} this failure goes away, and another follows: {why}"),
            Showing::Untried if change.is_empty() => write!(f, "not tried: {why}"),
            Showing::Untried => write!(f, "could not be tried with {change}: {why}"),
            Showing::NoEffect => write!(f, "{change} had no effect"),
        }
    }
}

/// One thing that is not the same in a working setup and a failing one. A side is null where it has no such thing.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Difference {
    pub kind: String,
    pub name: String,
    pub good: Option<String>,
    pub bad: Option<String>,
    /// Why it can matter.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub why: Option<String>,
}

impl Difference {
    pub fn new(kind: &str, name: &str, good: Option<String>, bad: Option<String>) -> Difference {
        Difference { kind: kind.into(), name: name.into(), good, bad, why: None }
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Difference { kind, name, good, bad, .. } = self;
        let or_unset =
            |value: &Option<String>| value.as_ref().map_or("unset".to_owned(), |value| format!("\"{value}\""));
        match (kind.as_str(), good, bad) {
            ("path-entry", None, Some(entry)) => write!(f, "{name} has {entry}, which the good one has not"),
            ("path-entry", Some(entry), _) => write!(f, "{name} lacks {entry}"),
            ("module", Some(good), Some(bad)) => write!(f, "the module {bad} is loaded, and not {good}"),
            ("module", Some(good), None) => write!(f, "the module {good} is not loaded"),
            ("module", None, Some(bad)) => write!(f, "the module {bad} is loaded, which the good one has not"),
            ("path-order", Some(good), _) => write!(f, "{name} is in another order than {good}"),
            ("limit", Some(good), Some(bad)) => write!(f, "the soft limit {name} is {bad}, and not {good}"),
            ("variable", None, Some(_)) => write!(f, "{name} is set, to {}", or_unset(bad)),
            ("variable", ..) => write!(f, "{name} is {}, and not {}", or_unset(bad), or_unset(good)),
            _ => write!(
                f,
                "{name} is {}, and not {}",
                bad.as_deref().unwrap_or("absent"),
                good.as_deref().unwrap_or("absent")
            ),
        }
    }
}
