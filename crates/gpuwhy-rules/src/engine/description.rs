//! What a report says of a fault.
//!
//! A rule's fault is a type, with what is known of it in its fields: little from a log, much from the machine. Its one
//! [`Fault::describe`] serves both. The engine calls it once the confidence is known, so that a headline hedges exactly
//! when the report does.

use gpuwhy_knowledge::Kind;
use gpuwhy_model::{Remedy, Statement, Symptom};

use super::case::Case;

pub trait Fault {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description;
}

/// Whether the report will stand by the fault, or only list it as a candidate.
#[derive(Clone, Copy, PartialEq)]
pub enum Certainty {
    Sure,
    Unsure,
}

impl Certainty {
    pub fn pick<T>(self, sure: T, unsure: T) -> T {
        if self == Certainty::Sure { sure } else { unsure }
    }
}

#[derive(Clone, Default)]
pub struct Description {
    pub subject: String,
    pub headline: String,
    /// The engine adds the line of output that the hypothesis rests on.
    pub evidence: Vec<Statement>,
    pub remedies: Vec<Remedy>,
    pub avoid: Vec<String>,
    pub verify_command: Option<String>,
    pub is_critical: bool,
}

impl Description {
    pub fn new(subject: impl ToString, headline: impl Into<String>) -> Description {
        Description { subject: subject.to_string(), headline: headline.into(), ..Description::default() }
    }

    pub fn because(self, says: impl Into<String>, source: impl ToString) -> Self {
        self.stating([Statement::new(says, source.to_string())])
    }

    /// Quotes lines with what their kinds mean.
    pub fn citing<'s>(self, symptoms: impl IntoIterator<Item = &'s Symptom>) -> Self {
        self.stating(symptoms.into_iter().map(cite))
    }

    pub fn stating(mut self, statements: impl IntoIterator<Item = Statement>) -> Self {
        self.evidence.extend(statements);
        self
    }

    /// Add the narrowest first. In a command, quote what came from a log or a path with `Text::quoted`.
    pub fn remedy(mut self, remedy: impl Into<Option<Remedy>>) -> Self {
        self.remedies.extend(remedy.into());
        self
    }

    pub fn avoid(mut self, advice: impl Into<String>) -> Self {
        self.avoid.push(advice.into());
        self
    }

    /// The command that tells whether this is the cause. It is shown where the cause is only `possible`.
    pub fn verify_command(self, command: impl Into<String>) -> Self {
        Description { verify_command: Some(command.into()), ..self }
    }

    /// For `check`: jobs that use this will fail. Anything less is a warning.
    pub fn critical_if(self, is_critical: bool) -> Self {
        Description { is_critical, ..self }
    }
}

/// A symptom as evidence.
pub fn cite(symptom: &Symptom) -> Statement {
    let means = Kind::of(symptom).map_or("the output says", |kind| kind.means);
    let speaker = symptom.speakers.first().map(|first| format!(" ({first})")).unwrap_or_default();
    Statement::quoting(format!("{means}{speaker}"), symptom.quoted())
}
