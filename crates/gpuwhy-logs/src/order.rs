//! Puts any number of logs in the order of their errors, in bounded memory.
//!
//! Where each rank has a file of its own, the file is the speaker, and the times of the errors say who failed first.
//! The logs that come first are held apart until all have been read. One that is pushed out of those comes after every
//! one that stays, so it can be merged at once with the others that were pushed out.

use std::collections::BTreeMap;

use gpuwhy_model::Output;
use jiff::SignedDuration;

use crate::merge::{Claim, Merger};
use crate::scanner::Scanned;
use crate::time::Time;

const MOST_HELD: usize = 1024;
/// The clocks of two nodes differ by less, as does the moment at which ranks report one fault.
const SIMULTANEOUS: SignedDuration = SignedDuration::from_secs(1);

/// The time of a log's error, from that of the first log that had one. One without a time comes last.
type Moment = Result<SignedDuration, ()>;

#[derive(Default)]
pub struct Order {
    /// Equal moments keep the order in which the logs were given.
    first: BTreeMap<(Moment, usize), Output>,
    rest: Option<(Moment, Merger)>,
    origin: Option<Time>,
    count: usize,
}

impl Order {
    pub fn add(&mut self, Scanned { output, time }: Scanned) {
        let time =
            time.filter(|_| output.timeline.as_ref().is_some_and(|timeline| Claim::of(timeline) >= Claim::Error));
        let moment = time.map(|time| time.since(*self.origin.get_or_insert(time))).ok_or(());
        self.first.insert((moment, self.count), output);
        self.count += 1;
        if self.first.len() > MOST_HELD
            && let Some(((moment, _), last)) = self.first.pop_last()
        {
            let (earliest, rest) = self.rest.get_or_insert_with(|| (moment, Merger::default()));
            *earliest = moment.min(*earliest);
            rest.add(with_file_as_speaker(last), false);
        }
    }

    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    pub fn finish(self) -> Output {
        let earliest = self.first.keys().next().and_then(|(moment, _)| moment.ok());
        let is_later = |moment: Moment| moment.ok().zip(earliest).is_some_and(|(it, first)| it - first > SIMULTANEOUS);
        let mut merger = Merger::default();
        for ((moment, _), output) in self.first {
            merger.add(if self.count > 1 { with_file_as_speaker(output) } else { output }, is_later(moment));
        }
        if let Some((moment, rest)) = self.rest {
            merger.add(rest.finish(), is_later(moment));
        }
        merger.finish()
    }
}

fn with_file_as_speaker(mut output: Output) -> Output {
    for symptom in output.symptoms.iter_mut().filter(|symptom| symptom.speakers.is_empty()) {
        symptom.speakers.push(symptom.line.source.clone());
    }
    output
}
