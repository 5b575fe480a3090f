//! Puts any number of logs in the order of their errors, in bounded memory.
//!
//! Where each rank has a file of its own, the file is the speaker, and the times of the errors say who failed first.
//! The logs that come first are held apart until all have been read. One that is pushed out of those comes after every
//! one that stays, so it can be merged at once with the others that were pushed out.

use std::collections::BTreeMap;

use gpuwhy_model::{Output, Role};

use crate::tally::Merger;

const MOST_HELD: usize = 1024;

/// Lower comes first: whether it has no timed error, that time, and its place among the logs given.
type Position = (bool, String, usize);

#[derive(Default)]
pub struct Order {
    first: BTreeMap<Position, Output>,
    rest: Option<Merger>,
    count: usize,
}

impl Order {
    pub fn add(&mut self, output: Output) {
        let time = error_time(&output);
        self.first.insert((time.is_none(), time.unwrap_or_default(), self.count), output);
        self.count += 1;
        if self.first.len() > MOST_HELD
            && let Some((_, last)) = self.first.pop_last()
        {
            self.rest.get_or_insert_default().add(with_file_as_speaker(last));
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn finish(self) -> Output {
        let mut merger = Merger::default();
        for output in self.first.into_values() {
            merger.add(if self.count > 1 { with_file_as_speaker(output) } else { output });
        }
        if let Some(rest) = self.rest {
            merger.add(rest.finish());
        }
        merger.finish()
    }
}

fn error_time(output: &Output) -> Option<String> {
    output
        .symptoms
        .iter()
        .find(|symptom| matches!(symptom.role, Role::Error | Role::Bug) && !symptom.soft)?
        .time
        .clone()
}

fn with_file_as_speaker(mut output: Output) -> Output {
    for symptom in output.symptoms.iter_mut().filter(|symptom| symptom.speakers.is_empty()) {
        symptom.speakers.push(symptom.line.source.clone());
    }
    output
}
