//! A site's own rules, and its advice on ours.

use gpuwhy_knowledge::site::{self, Rule};
use gpuwhy_model::facts::{FileAt, Presence, TextOf};
use gpuwhy_model::{Report, Severity};

use crate::engine::hypotheses::Results;
use crate::engine::prelude::*;

struct SiteFault<'r> {
    rule: &'r Rule,
    file: &'r str,
    message: Option<&'r Symptom>,
    /// The rule's conditions, where they were seen to hold.
    conditions: Vec<String>,
}

impl SiteFault<'_> {
    /// `check` has no message, so there a capture's name stands in for it.
    fn fill(&self, text: &str, write: fn(&Text) -> String) -> String {
        let value = |name: &str| match self.message {
            Some(message) => write(&Text::new(message.fields.get(name).map_or("", String::as_str))),
            None => name.to_uppercase(),
        };
        if self.rule.captures { site::fill(text, value) } else { text.to_owned() }
    }
}

impl Fault for SiteFault<'_> {
    fn describe(&self, _: &Case, _: Certainty) -> Description {
        let Rule { headline, remedy, command, avoid, severity, .. } = self.rule;
        let prose = |text: &String| self.fill(text, Text::to_string);
        let title = remedy.as_ref().map(prose);
        let remedy = match command {
            Some(command) => Some(Remedy::new(title.unwrap_or("run".into())).command(self.fill(command, Text::quoted))),
            None => title.map(Remedy::new),
        };
        let description = Description::new(self.file, prose(headline))
            .stating(self.conditions.iter().map(|says| Statement::new(says, self.file)))
            .remedy(remedy)
            .critical_if(*severity == Some(Severity::Critical));
        avoid.iter().map(prose).fold(description, Description::avoid)
    }
}

pub fn rules(case: &Case) -> Results {
    let mut results = Results::default();
    for (rule, file, kind) in site::get().rules.iter().filter(|(rule, ..)| rule.has_wording) {
        let Some(found) = case.best_match(&[(*kind, Usual.raised_if(!rule.has_facts()))]) else { continue };
        let mut hypotheses = Hypotheses::new(case, &rule.id, None);
        let message = Some(found.symptom);
        hypotheses.propose(found, &SiteFault { rule, file, message, conditions: Vec::new() });
        if rule.has_facts() {
            hypotheses.consult(found, || look(case, case.who(), rule, file, message));
        }
        results.append(hypotheses.finish());
    }
    results
}

/// A rule with a wording is a hazard only if it has a severity too.
pub fn check(case: &Case) -> Results {
    let is_hazard = |rule: &Rule| rule.has_facts() && (rule.severity.is_some() || !rule.has_wording);
    let mut results = Results::default();
    for (rule, file, _) in site::get().rules.iter().filter(|(rule, ..)| is_hazard(rule)) {
        let mut hypotheses = Hypotheses::new(case, &rule.id, None);
        hypotheses.survey(look(case, Who::Shell, rule, file, None));
        results.append(hypotheses.finish());
    }
    results
}

fn look<'r>(
    case: &Case,
    who: Who,
    rule: &'r Rule,
    file: &'r str,
    message: Option<&'r Symptom>,
) -> Machine<SiteFault<'r>> {
    let is_there = |path: &String| match case.ask(FileAt { who, path: Text::new(path) })? {
        Presence::Hidden { .. } => None,
        presence => Some(presence.file().is_some()),
    };
    // Whether each holds, where that is known, and what it says if it does.
    let mut conditions: Vec<(Option<bool>, String)> = Vec::new();
    for (name, pattern) in &rule.variables {
        let value = case.variable(who, name).filter(|value| pattern.0.is_match(value.bytes()));
        conditions.push((Some(value.is_some()), format!("{name} is {}", value.cloned().unwrap_or_default())));
    }
    for (path, pattern) in &rule.contents {
        let text = case.ask(TextOf { who, path: Text::new(path) });
        let matches = text.map(|text| text.as_ref().is_some_and(|text| pattern.0.is_match(text.as_bytes())));
        conditions.push((matches, format!("{path} matches {}", pattern.0)));
    }
    conditions
        .extend(rule.unset.iter().map(|name| (Some(case.variable(who, name).is_none()), format!("{name} is not set"))));
    conditions.extend(rule.exists.iter().map(|path| (is_there(path), format!("{path} exists"))));
    conditions
        .extend(rule.absent.iter().map(|path| (is_there(path).map(|there| !there), format!("{path} does not exist"))));
    if conditions.iter().any(|(holds, _)| *holds == Some(false)) {
        return Machine::Refutes(format!("a condition of the rule in {file} does not hold"));
    }
    if conditions.iter().any(|(holds, _)| holds.is_none()) {
        return Machine::Silent;
    }
    Machine::Confirms(SiteFault {
        rule,
        file,
        message,
        conditions: conditions.into_iter().map(|(_, says)| says).collect(),
    })
}

/// The site knows best what its users should do, so its advice comes first.
pub fn add_advice(report: &mut Report) {
    for finding in report.causes.iter_mut().chain(&mut report.hazards) {
        let advice = site::get().advice.iter().filter(|advice| advice.cause == finding.id);
        finding.remedies.splice(0..0, advice.map(site::Advice::remedy).collect::<Vec<_>>());
    }
}
