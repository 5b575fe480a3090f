//! What `diff` and `fleet` say, as documents.

use gpuwhy_model::{Comparison, Fleet, NodeFailure, Outlier, hostlist};

use super::document::{Block, Entry, Marker, Tone};
use super::findings::{hazards, notes, unchecked};
use crate::destination::Reportable;

const MOST_OUTLIERS_DRAWN: usize = 30;
const MOST_UNCHECKED: usize = 5;

impl Reportable for Comparison {
    fn document(&self) -> Vec<Block> {
        let mut blocks = vec![Block::heading(&self.report.summary)];
        blocks.extend(hazards(&self.report));
        if !self.differences.is_empty() {
            let rows = self.differences.iter().map(|one| Outlier { difference: one.clone(), nodes: String::new() });
            let heading = Block::Details(vec![Block::heading("Differences")]);
            blocks.extend([heading, Block::Break, Block::Differences(rows.collect())]);
        }
        blocks.push(unchecked("not checked", &self.report.unchecked, usize::MAX));
        blocks
    }
}

impl Reportable for Fleet {
    fn document(&self) -> Vec<Block> {
        let failure =
            |failure: &NodeFailure| Entry::new(&state(failure), format!("{} ({})", failure.nodes, failure.why));
        let mut blocks = vec![
            Block::heading(&self.report.summary),
            grid(self),
            Block::list(Marker::None, self.failures.iter().map(failure)),
        ];
        blocks.extend(hazards(&self.report));
        if !self.outliers.is_empty() {
            let outliers = Block::Differences(self.outliers.clone());
            blocks.extend([Block::Break, Block::heading("The odd ones out"), Block::Break, outliers]);
        }
        blocks.extend([unchecked("not checked", &self.report.unchecked, MOST_UNCHECKED), notes(&self.report)]);
        blocks
    }
}

fn state(failure: &NodeFailure) -> String {
    format!("{:?}", failure.state).to_lowercase()
}

fn grid(fleet: &Fleet) -> Block {
    let lost = fleet.failures.iter().map(|failure| (state(failure), &failure.nodes, Tone::Critical));
    let hazards = fleet.report.hazards.iter().filter_map(|hazard| {
        Some((format!("{} {}", hazard.id, hazard.subject), hazard.nodes.as_ref()?, hazard.severity.into()))
    });
    let odd = fleet.outliers.iter().take(MOST_OUTLIERS_DRAWN).map(|Outlier { difference, nodes }| {
        (format!("another {}: {}", difference.kind, difference.name), nodes, Tone::Neutral)
    });
    let expand = |list: &str| hostlist::expand(list).unwrap_or_default();
    let rows = lost.chain(hazards).chain(odd).map(|(label, nodes, tone)| (label, expand(nodes), tone));
    let mut nodes = [expand(&fleet.nodes), expand(&fleet.unreachable)].concat();
    nodes.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));
    Block::Grid(nodes, rows.collect())
}
