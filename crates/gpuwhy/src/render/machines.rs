//! `diff` and `fleet`.

use gpuwhy_model::{Comparison, Difference, Fleet, NodeFailure, Severity, counted, hostlist};

use super::document::{self, Block};
use super::report::Page;
use super::{BOLD, PLAIN, paint, paragraph};
use crate::destination::Reportable;

/// The JSON has them all.
const MOST_SHOWN: usize = 30;

fn differences<'a>(page: &mut Page, all: impl ExactSizeIterator<Item = (&'a Difference, String)>) {
    let (more, mut reason) = (all.len().saturating_sub(MOST_SHOWN), None);
    for (difference, nodes) in all.take(MOST_SHOWN) {
        if reason.replace(&difference.why) != Some(&difference.why) {
            let why = difference.why.as_deref().unwrap_or_default();
            page.text += &format!(
                "\n{}",
                paragraph((BOLD, &format!("{}: ", difference.kind)), (super::DIM, why), 2, page.width)
            );
        }
        page.item("- ", &format!("{nodes}{difference}"));
    }
    if more > 0 {
        page.item("", &format!("{} in --format json", counted(more as u64, "more difference")));
    }
}

fn row(difference: &Difference) -> Vec<String> {
    let side = |value: &Option<String>| value.clone().unwrap_or("(none)".into());
    vec![difference.kind.clone(), difference.name.clone(), side(&difference.good), side(&difference.bad)]
}

fn state(failure: &NodeFailure) -> String {
    format!("{:?}", failure.state).to_lowercase()
}

impl Reportable for Comparison {
    fn text(&self, width: usize) -> String {
        let mut page = Page { text: paragraph((PLAIN, ""), (BOLD, &self.report.summary), 2, width), width };
        self.report.hazards.iter().for_each(|hazard| page.hazard(hazard));
        differences(&mut page, self.differences.iter().map(|difference| (difference, String::new())));
        self.report
            .unchecked
            .iter()
            .for_each(|item| page.item("not checked: ", &format!("{}: {}", item.what, item.why)));
        page.text
    }

    fn blocks(&self) -> Vec<Block> {
        let rows = self.differences.iter().map(|one| [row(one), vec![one.why.clone().unwrap_or_default()]].concat());
        let table = Block::Table(vec!["kind", "name", "good", "bad", "why it matters"], rows.collect());
        [document::of(&self.report), vec![Block::Heading("Differences".into(), None), table]].concat()
    }
}

impl Reportable for Fleet {
    fn text(&self, width: usize) -> String {
        let mut page = Page { text: paragraph((PLAIN, ""), (BOLD, &self.report.summary), 2, width), width };
        self.failures.iter().for_each(|failure| {
            page.item(&format!("{}: ", state(failure)), &format!("{} ({})", failure.nodes, failure.why))
        });
        self.report.hazards.iter().for_each(|hazard| page.hazard(hazard));
        if !self.outliers.is_empty() {
            page.text += &format!("\n{}\n", paint(BOLD, "The odd ones out"));
        }
        differences(
            &mut page,
            self.outliers.iter().map(|outlier| (&outlier.difference, format!("{}: ", outlier.nodes))),
        );
        self.report
            .unchecked
            .iter()
            .take(5)
            .for_each(|item| page.item("not checked: ", &format!("{} {}", item.what, item.why)));
        self.report.notes.iter().for_each(|note| page.item("note: ", note));
        page.text
    }

    fn blocks(&self) -> Vec<Block> {
        let lost = self.failures.iter().map(|failure| (state(failure), &failure.nodes, Some(Severity::Critical)));
        let hazards = self
            .report
            .hazards
            .iter()
            .filter_map(|one| Some((format!("{} {}", one.id, one.subject), one.nodes.as_ref()?, one.severity)));
        let odd = self
            .outliers
            .iter()
            .take(MOST_SHOWN)
            .map(|one| (format!("another {}: {}", one.difference.kind, one.difference.name), &one.nodes, None));
        let expand = |list: &str| hostlist::expand(list).unwrap_or_default();
        let rows = lost.chain(hazards).chain(odd).map(|(label, nodes, severity)| (label, expand(nodes), severity));
        let mut nodes = [expand(&self.nodes), expand(&self.unreachable)].concat();
        nodes.sort_by(|a, b| (a.len(), a).cmp(&(b.len(), b)));

        let mut blocks = document::of(&self.report);
        blocks.insert(1, Block::Grid(nodes, rows.collect()));
        let failures =
            self.failures.iter().map(|failure| vec![failure.nodes.clone(), state(failure), failure.why.clone()]);
        let outliers =
            self.outliers.iter().map(|outlier| [vec![outlier.nodes.clone()], row(&outlier.difference)].concat());
        blocks.extend(document::table(
            "Nodes that gave no snapshot",
            vec!["nodes", "state", "for example"],
            failures.collect(),
        ));
        blocks.extend(document::table(
            "The odd ones out",
            vec!["nodes", "kind", "name", "usual", "theirs"],
            outliers.collect(),
        ));
        blocks
    }
}
