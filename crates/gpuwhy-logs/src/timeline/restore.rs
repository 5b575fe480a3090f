//! Gives a timeline to evidence that was saved without one.
//!
//! Such evidence holds the last lines of each stream and the first line of each symptom. What lay between those is
//! lost, and counts as ordinary output.

use std::collections::BTreeMap;

use gpuwhy_model::{Evidence, Output};

use super::{Exit, Rows};
use crate::clean::Cleaned;
use crate::wrapping::matches_across;

pub fn restore(evidence: &mut Evidence) {
    let output = &mut evidence.output;
    if output.timeline.is_some() || (output.tail.is_empty() && output.symptoms.is_empty()) {
        return;
    }
    let exit = evidence.run.as_ref().map_or(Exit::Unknown, Exit::of);
    let mut sources: Vec<&str> = Vec::new();
    for line in output.symptoms.iter().map(|symptom| &symptom.line).chain(&output.tail) {
        if !sources.contains(&&*line.source) {
            sources.push(&line.source);
        }
    }
    let tail = output.tail.clone();
    let restored = crate::merge(sources.into_iter().map(|source| of_source(output, source, exit)));
    *output = Output { tail, ..restored };
}

fn of_source(output: &Output, source: &str, exit: Exit) -> Output {
    let mut symptoms = Vec::from_iter(output.symptoms.iter().filter(|it| it.line.source == source).cloned());
    let tail = Vec::from_iter(output.tail.iter().filter(|line| line.source == source));
    let is_earlier = |number: u64| tail.first().is_none_or(|first| number < first.number);
    let earlier =
        BTreeMap::from_iter(symptoms.iter().map(|it| (it.line.number, &it.line)).filter(|it| is_earlier(it.0)));

    let (mut rows, mut last) = (Rows::default(), 0);
    for line in earlier.into_values().chain(tail.iter().copied()) {
        // A traceback between a message and the tail is no progress, so a lost line counts for less than a step.
        rows.add_work(line.number.saturating_sub(last + 1) / 10);
        let lines = vec![(line.number, Cleaned { text: line.text.clone(), ..Cleaned::default() })];
        if !line.text.is_empty() {
            rows.add(&matches_across(&lines), lines);
        }
        last = line.number;
    }
    // A message that came again is still there at the end.
    for symptom in symptoms.iter_mut().filter(|symptom| symptom.count > 1) {
        symptom.latest = tail.iter().rfind(|line| line.text == symptom.line.text).map(|line| (*line).clone());
    }
    let (timeline, ..) = super::build(source, rows, exit, &mut symptoms);
    Output { symptoms, timeline: Some(timeline), ..Output::default() }
}
