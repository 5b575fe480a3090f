//! What was recognised in a program's output.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{Dumps, Place, Timeline};

/// What remains of some output, however long it was.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Output {
    /// Earliest first.
    pub symptoms: Vec<Symptom>,
    /// The last lines that were not blank.
    pub tail: Vec<Line>,
    /// Absent in evidence that gpuwhy 0.1 saved.
    pub timeline: Option<Timeline>,
    #[serde(skip_serializing_if = "Dumps::is_empty")]
    pub dumps: Dumps,
}

/// One line, without colours and prefixes.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Line {
    /// A file's name, or `stdout`, `stderr` or `output`.
    pub source: String,
    pub number: u64,
    pub text: String,
}

impl Line {
    pub fn place(&self) -> String {
        format!("{}:{}", self.source, self.number)
    }
}

/// A line that matched a known wording.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Symptom {
    /// A kind from the knowledge base, such as `map-segment-failed`.
    pub kind: String,
    pub role: Role,
    /// What the wording captured, such as `library` or `errno`.
    #[serde(default)]
    pub fields: BTreeMap<String, String>,
    /// Where it first appeared.
    pub line: Line,
    /// Its appearance closest to the ending, where that is not the first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest: Option<Line>,
    /// Where that appearance stands.
    #[serde(default)]
    pub place: Place,
    /// How often it appeared with these fields.
    pub count: u64,
    /// The program itself called the line a warning or a notice.
    #[serde(default)]
    pub soft: bool,
    /// The time on that line, as digits from the month on, which sort.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub time: Option<String>,
    /// The ranks or hosts that printed it, in the order that they did.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub speakers: Vec<String>,
}

impl Symptom {
    /// The appearance to quote: the one that `place` is about.
    pub fn quoted(&self) -> &Line {
        self.latest.as_ref().unwrap_or(&self.line)
    }

    /// Those of its speakers that are hosts. See how [`crate::Speaker`] is shown.
    pub fn hosts(&self) -> impl Iterator<Item = &str> {
        let names =
            self.speakers.iter().map(|speaker| speaker.split_once(" pid ").map_or(&**speaker, |(host, _)| host));
        // A file stands for its speaker where the lines name none.
        names.filter(|name| !name.contains([' ', '/']) && *name != self.line.source)
    }

    pub fn field(&self, field: Field) -> Option<&str> {
        self.fields.get(field.0).map(String::as_str)
    }

    pub fn number(&self, field: Field) -> Option<u64> {
        self.field(field)?.parse().ok()
    }
}

/// The name of something that a wording captures. The knowledge crate has a constant for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Field(pub &'static str);

/// How a kind of symptom bears on a failure.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Role {
    /// Something failed, and the environment may be why.
    Error,
    /// It mostly follows from an earlier failure, here or on another rank.
    Echo,
    /// The program or its input is at fault.
    Bug,
    /// It looks alarming and breaks nothing.
    Harmless,
    /// No complaint at all: a version, a setting, a line of a tool's output.
    Fact,
}
