//! Folds matches into a bounded list of symptoms.

use std::collections::BTreeMap;

use gpuwhy_model::{Line, Output, Symptom, push_keeping_ends};

/// Distinct symptoms kept of each kind.
const MOST_OF_A_KIND: usize = 48;
const MOST_SPEAKERS: usize = 4096;
const MOST_TAILS: usize = 64;
pub const TAIL_LINES: usize = 40;

#[derive(Default)]
pub struct Tally {
    /// By kind; each with its place in the order of appearance.
    symptoms: BTreeMap<String, Vec<(u64, Symptom)>>,
    added: u64,
}

impl Tally {
    pub fn add(&mut self, symptom: Symptom) {
        self.added += 1;
        let of_kind = self.symptoms.entry(symptom.kind.clone()).or_default();
        let same = |old: &Symptom| old.fields == symptom.fields && old.soft == symptom.soft;
        let Some((_, old)) = of_kind.iter_mut().find(|(_, old)| same(old)) else {
            push_keeping_ends(of_kind, (self.added, symptom), MOST_OF_A_KIND);
            return;
        };
        old.count += symptom.count;
        for speaker in symptom.speakers {
            if old.speakers.len() < MOST_SPEAKERS && !old.speakers.contains(&speaker) {
                old.speakers.push(speaker);
            }
        }
    }

    pub fn finish(self) -> Vec<Symptom> {
        let mut symptoms: Vec<(u64, Symptom)> = self.symptoms.into_values().flatten().collect();
        symptoms.sort_by_key(|(order, _)| *order);
        symptoms.into_iter().map(|(_, symptom)| symptom).collect()
    }
}

/// Several outputs as one, in the order given.
pub fn merge(outputs: impl IntoIterator<Item = Output>) -> Output {
    let mut merger = Merger::default();
    outputs.into_iter().for_each(|output| merger.add(output));
    merger.finish()
}

#[derive(Default)]
pub struct Merger {
    tally: Tally,
    tails: Vec<Vec<Line>>,
}

impl Merger {
    pub fn add(&mut self, output: Output) {
        output.symptoms.into_iter().for_each(|symptom| self.tally.add(symptom));
        push_keeping_ends(&mut self.tails, output.tail, MOST_TAILS);
    }

    pub fn finish(self) -> Output {
        Output { symptoms: self.tally.finish(), tail: self.tails.concat(), timeline: None }
    }
}
