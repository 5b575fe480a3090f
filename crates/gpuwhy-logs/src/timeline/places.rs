//! Gives each symptom its place in the timeline.
//!
//! A symptom knows its first line and its last. Of the two, the one closer to the ending counts. A launcher often
//! repeats the ending's message later, so the ending's own lines are searched as well.

use gpuwhy_knowledge::Says;
use gpuwhy_model::{Event, Form, JobOutcome, Line, Place, Symptom, Weight};

use super::ending::{Ending, OUTLIVES_A_LINE, went_on_to};
use super::entry::{Entry, Log};

pub fn assign(log: &Log, attempt: &[Entry], ending: &Ending, symptoms: &mut [Symptom]) {
    let places = Places::new(log, attempt, ending);
    for symptom in symptoms {
        let mut best = (places.of(symptom.line.number), None);
        if let Some(last) = symptom.latest.take() {
            let between = places.in_ending(symptom, &last).map(|line| (Place::Ending, Some(line)));
            let others = between.into_iter().chain([(places.of(last.number), Some(last))]);
            // Of equal places, an earlier run's last line says no more than its first, but the later is nearer the end.
            best = others.fold(
                best,
                |best, it| if it.0 < best.0 || it.0 == best.0 && it.0 == Place::Before { it } else { best },
            );
        }
        (symptom.place, symptom.latest) = best;
    }
}

struct Places<'a> {
    log: &'a Log<'a>,
    attempt: &'a [Entry],
    ending: &'a Ending<'a>,
    /// The line on which the attempt starts, if another is before it.
    first_line: u64,
    /// The last line that says that a program had done its work, before the ending.
    finished: u64,
}

impl<'a> Places<'a> {
    fn new(log: &'a Log, attempt: &'a [Entry], ending: &'a Ending) -> Places<'a> {
        let number = |entry: &Entry| log.first_row(entry).number;
        let is_only = attempt.len() == log.entries.len();
        let end = ending.error.as_ref().map_or(usize::MAX, |error| error.entry.rows.start);
        let finished = attempt.iter().rfind(|entry| entry.says == Some(Says::Finished) && entry.rows.start < end);
        let first_line = attempt.iter().map(number).min().filter(|_| !is_only).unwrap_or(0);
        Places { log, attempt, ending, first_line, finished: finished.map_or(0, number) }
    }

    fn spans(&self, entry: &Entry, number: u64) -> bool {
        (self.log.first_row(entry).number..=self.log.rows[entry.rows.end - 1].number).contains(&number)
    }

    fn of(&self, number: u64) -> Place {
        if number < self.first_line {
            return Place::EarlierAttempt;
        }
        if self.ending.outcome == JobOutcome::Succeeded || number < self.finished {
            return Place::Survived;
        }
        let entry = self
            .attempt
            .iter()
            .filter(|entry| self.spans(entry, number))
            .max_by_key(|it| (it.failure.is_some(), it.rows.start));
        if entry.is_some_and(|entry| super::blocks::is_report(self.log.first_row(entry)) && !quotes(entry, number)) {
            return Place::Survived;
        }
        let mut until = self.log.end;
        if let Some(error) = &self.ending.error {
            let is_same = |entry: &Entry| {
                entry
                    .failure
                    .as_ref()
                    .is_some_and(|it| it.chain == error.event.chain && it.text() == error.event.text())
            };
            let is_gathered = |entry: &Entry| self.ending.gathered.iter().any(|it| std::ptr::eq(*it, entry));
            let is_quoted = error.event.lines.iter().any(|line| line.number == number);
            let is_inside = self.spans(error.entry, number)
                && entry.is_none_or(|it| it.rows.len() == 1 && it.failure.is_none() || std::ptr::eq(it, error.entry));
            if is_quoted || is_inside || entry.is_some_and(|entry| is_same(entry) && is_gathered(entry)) {
                return if error.entry.says == Some(Says::Probe) { Place::Handled } else { Place::Ending };
            }
            if number > self.log.first_row(error.entry).number {
                return Place::After;
            }
            if let Some(entry) = entry.filter(|entry| is_gathered(entry)) {
                return if is_handled(entry) || went_on_to(entry, error.entry) {
                    Place::Handled
                } else {
                    Place::Before
                };
            }
            until = error.entry.clock.start;
        }
        // A line that was skipped in a long log stands where the rows before it end.
        let before = self.attempt.iter().filter(|entry| self.log.first_row(entry).number <= number);
        let clock =
            entry.map_or_else(|| before.map(|entry| entry.clock.end).max().unwrap_or(0), |entry| entry.clock.end);
        if until.saturating_sub(clock) >= OUTLIVES_A_LINE {
            Place::Survived
        } else if entry.is_some_and(is_handled) {
            Place::Handled
        } else {
            Place::Before
        }
    }

    /// A line of the ending with this kind of symptom, between its first line and its last.
    fn in_ending(&self, symptom: &Symptom, last: &Line) -> Option<Line> {
        let rows = &self.log.rows[self.ending.error.as_ref()?.entry.rows.clone()];
        let has_fields =
            |text: &str| symptom.fields.values().all(|value| text.contains(value) || !last.text.contains(value));
        let mut between = rows.iter().filter(|row| (symptom.line.number..last.number).contains(&row.number));
        between
            .find(|row| row.kinds.contains(&&*symptom.kind) && has_fields(row.text()))
            .map(|row| row.to_line(self.log.source))
    }
}

fn quotes(entry: &Entry, number: u64) -> bool {
    entry.failure.iter().flat_map(|event| &event.lines).any(|line| line.number == number)
}

fn is_handled(entry: &Entry) -> bool {
    let is_caught = |it: &Event| it.form == Form::Python && matches!(it.weight, Weight::Exception | Weight::Aside);
    entry.says == Some(Says::Probe) || entry.failure.as_ref().is_some_and(is_caught)
}
