//! How the ranks stand to each other, by the collectives that they have launched.
//!
//! Every member of a group launches its collectives in the same order, and numbers them alike. So two that differ in
//! one number disagree, and one whose count is lower has not arrived.

use std::collections::{BTreeMap, BTreeSet};

use gpuwhy_knowledge::kind;
use gpuwhy_model::{Collective, Frame, Progress, Statement, counted};

use super::MOST_RANKS;
use super::call::plain_name;
use super::classes::ranks_named;
use super::position::own_frame;
use crate::engine::case::Case;
use crate::engine::hypothesis::{Answer, Hypothesis, Likelihood};

/// Every rank must give these the same amount.
const EVEN: [&str; 5] = ["allreduce", "reduce", "broadcast", "allgatherbase", "reducescatterbase"];

/// Ranks that did the same.
pub struct Side<'a> {
    pub members: Vec<&'a Progress>,
    pub collective: Option<&'a Collective>,
}

pub enum Standing<'a> {
    /// They launched different things under one number. The smallest side is first.
    Disagree(Vec<Side<'a>>),
    /// Each side waits, in another group, for a collective that the others have not launched.
    Crossed(Vec<Side<'a>>),
    Behind {
        behind: Side<'a>,
        waiting: Side<'a>,
    },
    /// These have said nothing, while the rest wait.
    Silent {
        silent: Vec<u32>,
        waiting: Side<'a>,
    },
}

pub fn standing<'a>(case: &Case<'a>) -> Option<Standing<'a>> {
    let all = &case.evidence.output.dumps.progress;
    let mut groups: BTreeMap<&Option<String>, Vec<&Progress>> = BTreeMap::new();
    all.iter().for_each(|progress| groups.entry(&progress.group).or_default().push(progress));
    if let Some(sides) = groups.values().find_map(|group| disagreement(group)) {
        return Some(Standing::Disagree(sides));
    }
    // A rank that waits in one group is behind in the next, through no fault of its own.
    let lags = Vec::from_iter(groups.values().filter_map(|group| lag(group)));
    let ahead = lags.iter().flat_map(|(_, waiting)| waiting.members.iter().copied());
    let waits = BTreeSet::from_iter(all.iter().filter(|it| it.awaited.is_some()).chain(ahead).map(identity));
    let mut crossed = Vec::new();
    for (mut behind, waiting) in lags {
        behind.members.retain(|it| it.awaited.is_some() || !waits.contains(&identity(it)));
        if !behind.members.is_empty() {
            return Some(Standing::Behind { behind, waiting });
        }
        crossed.push(waiting);
    }
    let spoke = BTreeSet::from_iter(all.iter().filter_map(|it| it.rank));
    let size = all.iter().filter_map(|it| it.world_size.max(it.rank)).max().unwrap_or(0).min(MOST_RANKS);
    let is_numbered = all.iter().all(|it| it.rank.is_some());
    let silent = Vec::from_iter((0..size).filter(|rank| is_numbered && !spoke.contains(rank)));
    if silent.is_empty() && crossed.len() > 1 {
        return Some(Standing::Crossed(crossed));
    }
    let members = groups
        .values()
        .map(|group| Vec::from_iter(group.iter().copied().filter(|it| it.awaited.is_some() || it.may_be_unfinished)));
    let waiting = Side::at_its_last(members.max_by_key(Vec::len).filter(|members| !members.is_empty())?);
    // Where most are silent, the log is an excerpt, or the job was ended at the first timeout.
    (!silent.is_empty() && silent.len() <= spoke.len()).then_some(Standing::Silent { silent, waiting })
}

fn identity(progress: &Progress) -> Result<u32, &str> {
    progress.rank.ok_or(&*progress.line.source)
}

/// At the lowest number where there is one.
fn disagreement<'a>(group: &[&'a Progress]) -> Option<Vec<Side<'a>>> {
    let mut by_number: BTreeMap<u64, BTreeMap<(String, Option<u64>), Side>> = BTreeMap::new();
    for (progress, collective) in group.iter().flat_map(|it| it.collectives.iter().map(move |one| (*it, one))) {
        let name = plain_name(&collective.name);
        let size = collective.size.filter(|_| EVEN.contains(&&*name));
        let side = by_number.entry(collective.number).or_default().entry((name, size));
        side.or_insert(Side { members: Vec::new(), collective: Some(collective) }).members.push(progress);
    }
    let mut sides = Vec::from_iter(by_number.into_values().find(|sides| sides.len() > 1)?.into_values());
    sides.sort_by_key(|side| side.members.len());
    Some(sides)
}

/// Those that have not got to the collective that the foremost wait in, and the foremost.
fn lag<'a>(group: &[&'a Progress]) -> Option<(Side<'a>, Side<'a>)> {
    let reached = |it: &Progress| it.awaited.or(it.launched);
    let foremost = group.iter().filter_map(|it| it.awaited.or(it.launched.filter(|_| it.may_be_unfinished))).max()?;
    let those = |wanted: &dyn Fn(u64) -> bool| {
        Vec::from_iter(group.iter().copied().filter(|it| reached(it).is_some_and(wanted)))
    };
    let behind = those(&|number| number < foremost);
    let waiting = those(&|number| number >= foremost);
    (!behind.is_empty()).then(|| (Side::at_its_last(behind), Side::at_its_last(waiting)))
}

/// It rests on the timeout where the log has one, and else on the dumps alone.
pub fn hypothesis<'a>(case: &Case<'a>, likelihood: Likelihood) -> Hypothesis<'a> {
    let timeout = case.best_match(&[(kind::COLLECTIVE_TIMED_OUT, likelihood)]);
    timeout.map_or_else(|| Hypothesis::dumped(Answer::Silent).likelihood(likelihood), Hypothesis::from)
}

impl<'a> Side<'a> {
    fn at_its_last(members: Vec<&'a Progress>) -> Side<'a> {
        Side { collective: members.iter().find_map(|member| member.collectives.last()), members }
    }

    pub fn count(&self) -> usize {
        self.members.iter().map(|member| member.unnamed.max(1) as usize).sum()
    }

    /// Whether the lines say which group they are about. Two groups count apart.
    pub fn has_a_group(&self) -> bool {
        self.members[0].group.is_some()
    }

    /// Whether the counts are those at which the job stuck.
    pub fn is_final(&self) -> bool {
        self.members.iter().all(|member| !member.is_snapshot)
    }

    pub fn who(&self) -> String {
        match self.members.iter().map(|member| member.rank).collect::<Option<Vec<_>>>() {
            Some(ranks) => ranks_named(ranks),
            None if self.count() == 1 => format!("the rank of {}", self.members[0].line.source),
            None => counted(self.count() as u64, "rank"),
        }
    }

    pub fn verb(&self, one: &'static str, several: &'static str) -> &'static str {
        if self.count() > 1 { several } else { one }
    }

    fn frame(&self, case: &Case<'a>) -> Option<&'a Frame> {
        let frames = case.evidence.output.dumps.stacks.frames(&self.collective?.frames);
        Some(frames[own_frame(&frames, 0)?])
    }

    /// `all_reduce (collective 7) at train.py:12`.
    pub fn what(&self, case: &Case<'a>, with_size: bool) -> String {
        let Some(Collective { name, number, size, .. }) = self.collective else {
            return format!("collective {}", self.members[0].awaited.or(self.members[0].launched).unwrap_or(0));
        };
        let size = size.filter(|_| with_size).map(|size| format!(" of {}", counted(size, "element")));
        let place = self.frame(case).map(|frame| format!(" at {}", frame.place()));
        format!("{name}{} (collective {number}){}", size.unwrap_or_default(), place.unwrap_or_default())
    }

    pub fn cite(&self, says: String) -> Statement {
        let line = &self.members[0].line;
        if line.number == 0 { Statement::new(says, &line.source) } else { Statement::quoting(says, line) }
    }
}
