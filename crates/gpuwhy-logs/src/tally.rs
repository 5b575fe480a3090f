//! Folds matches into a bounded list of symptoms.

use std::collections::BTreeMap;

use gpuwhy_model::{Symptom, push_keeping_ends};

/// Distinct symptoms kept of each kind.
const MOST_OF_A_KIND: usize = 48;
const MOST_SPEAKERS: usize = 4096;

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
        // Within one text nothing has a place yet, and the later line is kept. Between texts, the closer to the ending.
        let (line, known) = (symptom.latest.unwrap_or(symptom.line), old.quoted());
        let is_later = line.source == known.source && line.number > known.number;
        if symptom.place < old.place || (symptom.place == old.place && is_later) {
            (old.place, old.latest) = (symptom.place, Some(line));
        }
        for speaker in symptom.speakers {
            if old.speakers.len() < MOST_SPEAKERS && !old.speakers.contains(&speaker) {
                old.speakers.push(speaker);
            }
        }
    }

    pub fn symptoms_mut(&mut self) -> impl Iterator<Item = &mut Symptom> {
        self.symptoms.values_mut().flatten().map(|(_, symptom)| symptom)
    }

    pub fn finish(self) -> Vec<Symptom> {
        let mut symptoms: Vec<(u64, Symptom)> = self.symptoms.into_values().flatten().collect();
        symptoms.sort_by_key(|(order, _)| *order);
        symptoms.into_iter().map(|(_, symptom)| symptom).collect()
    }
}
