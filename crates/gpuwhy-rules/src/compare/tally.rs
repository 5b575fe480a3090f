//! Many machines at once. It keeps each distinct value once and a number for each node, and no snapshot.

use std::collections::{BTreeMap, BTreeSet};

use gpuwhy_model::{
    Difference, Evidence, Finding, Fleet, NodeFailure, NodeState, Outlier, Report, SCHEMA, Situation, Unchecked,
    counted, hostlist,
};

use super::{Profile, explained, weight};
use crate::engine::case::Case;

/// What has more values than this is different everywhere, and singles out nobody.
const MOST_VALUES: usize = 32;
const MOST_KEYS: usize = 4096;

type Nodes = Vec<u32>;

#[derive(Default)]
pub struct Tally {
    names: Vec<String>,
    hazards: BTreeMap<(String, String), (Finding, Nodes)>,
    /// `None` once it has too many values.
    traits: BTreeMap<(&'static str, String), Option<BTreeMap<String, Nodes>>>,
    unknown: BTreeMap<&'static str, BTreeSet<u32>>,
    unchecked: BTreeMap<String, Nodes>,
    failures: BTreeMap<NodeState, (String, Vec<String>)>,
}

impl Tally {
    /// `report` is the snapshot's own.
    pub fn add(&mut self, name: String, snapshot: &Evidence, report: Report) {
        let node = self.names.len() as u32;
        self.names.push(name);
        for hazard in report.hazards {
            let key = (hazard.id.clone(), hazard.subject.clone());
            // Beyond that many, the subjects are left out of the grouping.
            let key = if self.hazards.len() < MOST_KEYS { key } else { (key.0, String::new()) };
            let (worst, nodes) = self.hazards.entry(key).or_insert_with(|| (hazard.clone(), Vec::new()));
            nodes.push(node);
            if hazard.severity > worst.severity {
                *worst = hazard;
            }
        }
        for item in report.unchecked.into_iter().take(MOST_KEYS.saturating_sub(self.unchecked.len()).max(1)) {
            self.unchecked.entry(item.what).or_default().push(node);
        }
        let profile = Profile::of(&Case::new(snapshot));
        profile.unknown.iter().for_each(|kind| _ = self.unknown.entry(kind).or_default().insert(node));
        for (key, value) in profile.traits.into_iter().filter(|((kind, _), _)| !profile.unknown.contains(kind)) {
            if self.traits.len() < MOST_KEYS || self.traits.contains_key(&key) {
                let values = self.traits.entry(key).or_insert(Some(BTreeMap::new()));
                values.iter_mut().for_each(|values| values.entry(value.clone()).or_default().push(node));
                values.take_if(|values| values.len() > MOST_VALUES);
            }
        }
    }

    pub fn fail(&mut self, name: String, state: NodeState, why: &str) {
        self.failures.entry(state).or_insert_with(|| (format!("{name}: {why}"), Vec::new())).1.push(name);
    }

    fn fold(&self, nodes: &[u32]) -> String {
        hostlist::fold(nodes.iter().map(|node| &*self.names[*node as usize]))
    }

    fn outliers(&self) -> Vec<Outlier> {
        let mut found = Vec::new();
        for ((kind, name), values) in self.traits.iter().filter_map(|(key, values)| Some((key, values.as_ref()?))) {
            let mut lacks = vec![true; self.names.len()];
            values
                .values()
                .flatten()
                .chain(self.unknown.get(kind).into_iter().flatten())
                .for_each(|node| lacks[*node as usize] = false);
            let without: Nodes = (0..).zip(lacks).filter_map(|(node, lacks)| lacks.then_some(node)).collect();
            let mut groups: Vec<(Option<&String>, &Nodes)> =
                values.iter().map(|(value, nodes)| (Some(value), nodes)).collect();
            groups.extend((!without.is_empty()).then_some((None, &without)));
            groups.sort_by_key(|(_, nodes)| (std::cmp::Reverse(nodes.len()), nodes[0]));
            let Some(((usual, most), others)) = groups.split_first() else { continue };
            // Where no two agree, nothing is usual.
            for (value, nodes) in others.iter().filter(|_| most.len() > 1 || self.names.len() == 2) {
                let difference = explained(Difference::new(kind, name, usual.cloned(), value.cloned()));
                found.push((nodes.len(), Outlier { difference, nodes: self.fold(nodes) }));
            }
        }
        found.sort_by_key(|(count, outlier)| (weight(&outlier.difference), *count));
        found.into_iter().map(|(_, outlier)| outlier).collect()
    }

    pub fn finish(self) -> Fleet {
        let with_nodes =
            |(finding, nodes): &(Finding, Nodes)| Finding { nodes: Some(self.fold(nodes)), ..finding.clone() };
        let mut hazards: Vec<Finding> = self.hazards.values().map(with_nodes).collect();
        hazards.sort_by_key(|hazard| std::cmp::Reverse(hazard.severity));
        let (outliers, lost) = (
            self.outliers(),
            Vec::from_iter(self.failures.values().flat_map(|(_, names)| names.iter().map(String::as_str))),
        );
        let troubled: BTreeSet<&u32> = self.hazards.values().flat_map(|(_, nodes)| nodes).collect();
        let summary = format!(
            "{} answered and {} did not; {} with hazards, and {} from the usual",
            counted(self.names.len() as u64, "node"),
            lost.len(),
            troubled.len(),
            counted(outliers.len() as u64, "difference")
        );
        let situation = if !hazards.is_empty() || !outliers.is_empty() {
            Situation::Differences
        } else if lost.is_empty() {
            Situation::NothingFailed
        } else {
            Situation::Unexplained
        };
        let unchecked = self
            .unchecked
            .iter()
            .map(|(what, nodes)| Unchecked { what: what.clone(), why: format!("on {}", self.fold(nodes)) });
        let failure = |(state, (why, names)): (&NodeState, &(String, Vec<String>))| NodeFailure {
            state: *state,
            why: why.clone(),
            nodes: hostlist::fold(names.iter().map(String::as_str)),
        };
        let mut report = Report { schema: SCHEMA, hazards, unchecked: unchecked.collect(), ..Report::default() };
        report.conclude_saying(situation, summary);
        Fleet {
            report,
            nodes: hostlist::fold(self.names.iter().map(String::as_str)),
            unreachable: hostlist::fold(lost),
            failures: self.failures.iter().map(failure).collect(),
            outliers,
        }
    }
}
