//! A site's own rules, and its advice on ours.

use gpuwhy_knowledge::site::{self, Rule};
use gpuwhy_model::facts::{FileAt, Presence, TextOf};
use gpuwhy_model::{Report, Severity};

use crate::engine::hypotheses::Results;
use crate::engine::prelude::*;

struct SiteFault<'r> {
    rule: &'r Rule,
    file: &'r str,
    /// The rule's conditions, where they were seen to hold.
    conditions: Vec<String>,
}

impl Fault for SiteFault<'_> {
    fn describe(&self, _: &Case, _: Certainty) -> Description {
        let Rule { headline, remedy, command, avoid, severity, .. } = self.rule;
        let remedy = match command {
            Some(command) => Some(Remedy::new(remedy.as_deref().unwrap_or("run")).command(command)),
            None => remedy.as_ref().map(Remedy::new),
        };
        let description = Description::new(self.file, headline)
            .stating(self.conditions.iter().map(|says| Statement::new(says, self.file)))
            .remedy(remedy)
            .critical_if(*severity == Some(Severity::Critical));
        avoid.iter().fold(description, Description::avoid)
    }
}

pub fn rules(case: &Case) -> Results {
    let mut results = Results::default();
    for (rule, file, kind) in site::get().rules.iter().filter(|(rule, ..)| rule.has_wording) {
        let Some(found) = case.best_match(&[(*kind, Usual.raised_if(!rule.has_facts()))]) else { continue };
        let mut hypotheses = Hypotheses::new(case, &rule.id, None);
        hypotheses.propose(found, &SiteFault { rule, file, conditions: Vec::new() });
        if rule.has_facts() {
            hypotheses.consult(found, || look(case, case.who(), rule, file));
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
        hypotheses.survey(look(case, Who::Shell, rule, file));
        results.append(hypotheses.finish());
    }
    results
}

fn look<'r>(case: &Case, who: Who, rule: &'r Rule, file: &'r str) -> Machine<SiteFault<'r>> {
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
    Machine::Confirms(SiteFault { rule, file, conditions: conditions.into_iter().map(|(_, says)| says).collect() })
}

/// The site knows best what its users should do, so its advice comes first.
pub fn add_advice(report: &mut Report) {
    for finding in report.causes.iter_mut().chain(&mut report.hazards) {
        let advice = site::get().advice.iter().filter(|advice| advice.cause == finding.id);
        finding.remedies.splice(0..0, advice.map(site::Advice::remedy).collect::<Vec<_>>());
    }
}
