//! The counts in the report of NCCL's RAS, which `ncclras` prints.
//!
//! It gives how many ranks have launched how many operations of one kind, and lists the ranks only of small sets.

use std::sync::LazyLock;

use gpuwhy_model::{Collective, Dumps, Line, Progress};
use regex::bytes::Regex;

use super::{number, part};
use crate::lines::excerpt;
use crate::pattern;

#[derive(Default)]
pub struct Reader {
    communicator: String,
    operation: String,
    sets: Vec<Progress>,
    /// The set whose ranks the next lines may list.
    open: Option<usize>,
}

impl Reader {
    pub fn read(&mut self, text: &str, quote: &dyn Fn() -> Line) {
        static LINE: LazyLock<Regex> = LazyLock::new(|| {
            let forms = [
                r"#\d+-\d+ \(([0-9a-f]+)\) [A-Z]",
                r"Communicator ranks have different (\w+) operation counts",
                r"(?:(\d+) ranks have|Rank (\d+) has) (?:launched up to operation (\d+)|not launched any)",
                r"Rank (\d+) -- GPU ",
            ];
            pattern(&format!("^(?:{})", forms.join("|")))
        });
        let open = self.open.take();
        let Some(found) = LINE.captures(text.as_bytes()).filter(|_| self.sets.len() < Dumps::MOST) else { return };
        if let Some(communicator) = part(&found, 1) {
            self.communicator = excerpt(communicator, 0);
        } else if let Some(operation) = part(&found, 2) {
            self.operation = excerpt(operation, 0);
            // A later report of the same replaces an earlier one.
            let group = self.group();
            self.sets.retain(|set| set.group != group);
        } else if let Some(rank) = number(&found, 6) {
            let Some(set) = open.map(|at| &mut self.sets[at]) else { return };
            set.unnamed = set.unnamed.saturating_sub(1);
            let named = Progress { rank: Some(rank), unnamed: 0, ..set.clone() };
            self.sets.push(named);
            self.open = open;
        } else {
            let launched = number(&found, 5).unwrap_or(0);
            self.open = Some(self.sets.len());
            self.sets.push(Progress {
                rank: number(&found, 4),
                unnamed: number(&found, 3).unwrap_or(0),
                group: self.group(),
                launched: Some(launched),
                collectives: vec![Collective {
                    number: launched,
                    name: self.operation.clone(),
                    ..Collective::default()
                }],
                is_snapshot: true,
                line: quote(),
                ..Progress::default()
            });
        }
    }

    fn group(&self) -> Option<String> {
        Some(format!("{} of {}", self.operation, self.communicator))
    }

    /// A collective that not all have launched cannot have finished.
    pub fn finish(mut self) -> impl Iterator<Item = Progress> {
        self.sets.retain(|set| set.rank.is_some() || set.unnamed > 0);
        for group in self.sets.chunk_by_mut(|a, b| a.group == b.group) {
            let least = group.iter().filter_map(|set| set.launched).min();
            group.iter_mut().for_each(|set| set.awaited = set.launched.filter(|_| set.launched > least));
        }
        self.sets.into_iter()
    }
}
