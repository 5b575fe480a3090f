//! Groups the reports of independent jobs by outcome and cause. One report of each group is kept.
//!
//! Jobs that fail with no known cause are told apart by their errors, without the numbers, paths and quoted names
//! that vary from one input to the next.

use std::cmp::Reverse;
use std::collections::{BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use gpuwhy_model::{
    Evidence, Finding, JobGroup, JobOutcome, Private, Remedy, Report, Submission, Text, Verdict, Weight, hostlist,
};

use super::inputs::Job;

/// Further kinds of error share one group.
const MOST_GROUPS: usize = 200;

#[derive(Default)]
pub struct Groups {
    /// The first member's report, and the places of all.
    groups: Vec<(Report, Vec<usize>)>,
    places: HashMap<(u8, Option<String>, String), usize>,
    lost_peers: usize,
    /// The ranks that the errors name, and how many errors name one.
    ranks: (BTreeSet<u32>, usize),
}

pub fn lost_a_peer(evidence: &Evidence) -> bool {
    evidence.output.timeline.iter().flat_map(|timeline| &timeline.ending).any(|ending| ending.weight == Weight::Echo)
}

fn cause(report: &Report) -> Option<&Finding> {
    report.causes.first().filter(|cause| cause.is_confident())
}

fn kind_of_error(report: &Report) -> String {
    let lines = report.error.iter().flat_map(|error| error.text.lines().map(str::trim));
    let unquoted = lines.flat_map(|line| line.split(['\'', '"']).step_by(2));
    let words = unquoted.flat_map(str::split_whitespace);
    words.filter(|word| !word.contains(|c: char| c.is_ascii_digit() || c == '/')).collect()
}

impl Groups {
    pub fn add(&mut self, index: usize, mut report: Report, lost_a_peer: bool) {
        self.lost_peers += usize::from(lost_a_peer);
        if let Some(rank) = report.error.as_ref().and_then(|error| error.rank) {
            self.ranks.0.insert(rank);
            self.ranks.1 += 1;
        }
        let (outcome, id) = (report.outcome.unwrap_or_default(), cause(&report).map(|cause| cause.id.clone()));
        let error = if id.is_none() && outcome == JobOutcome::Failed { kind_of_error(&report) } else { String::new() };
        // Waiting and running have one outcome.
        let kind = if id.is_none() && outcome == JobOutcome::Running { report.summary.clone() } else { error };
        let mut key = (outcome as u8, id, kind);
        if !key.2.is_empty() && self.groups.len() >= MOST_GROUPS && !self.places.contains_key(&key) {
            (key.2, report.summary) = ("/".into(), "these failed in many other ways".into());
        }
        let at = *self.places.entry(key).or_insert_with(|| {
            self.groups.push((report, Vec::new()));
            self.groups.len() - 1
        });
        self.groups[at].1.push(index);
    }

    /// The ranks of one job fail together: they lose each other, or each speaks as another rank.
    pub fn look_independent(&self, are_numbered: bool) -> bool {
        let count = |outcome| self.groups.iter().filter(|it| it.0.outcome == Some(outcome)).map(|it| it.1.len()).sum();
        let [succeeded, failed]: [usize; 2] = [JobOutcome::Succeeded, JobOutcome::Failed].map(count);
        let are_ranks = self.lost_peers > 0 || (self.ranks.1 > 1 && self.ranks.0.len() == self.ranks.1);
        let are_saved = self.groups.iter().any(|(report, _)| report.run.is_some());
        if are_numbered { succeeded > 0 || !are_ranks } else { succeeded > 1 && failed > 0 && !are_ranks && !are_saved }
    }

    /// The report of the largest group that failed, with all the groups. `again` may give a better report on a job.
    pub fn finish(
        mut self,
        jobs: &[Job],
        script: Option<&Path>,
        mut again: impl FnMut(&Job) -> Result<Option<Report>>,
    ) -> Result<Option<Report>> {
        const MOST_ASKED_AGAIN: usize = 8;
        self.groups.sort_by_key(|(report, members)| (Reverse(members.len()), cause(report).is_none(), members[0]));
        let has_failed = |report: &Report| report.outcome == Some(JobOutcome::Failed);
        for (report, members) in self.groups.iter_mut().filter(|it| has_failed(&it.0)).take(MOST_ASKED_AGAIN) {
            if let Some(better) = again(&jobs[members[0]])? {
                *report = better;
            }
        }
        let group = |(report, members): &(Report, Vec<usize>)| JobGroup {
            outcome: report.outcome.unwrap_or_default(),
            cause: cause(report).map(|cause| cause.id.clone()),
            error: report.error.clone(),
            count: members.len() as u64,
            members: hostlist::fold(members.iter().map(|at| &*jobs[*at].name)),
            summary: report.summary.clone(),
            remedy: cause(report).and_then(|cause| cause.remedies.first().cloned()),
        };
        let all = Vec::from_iter(self.groups.iter().map(group));
        let failed = self.groups.iter().filter(|it| has_failed(&it.0)).flat_map(|it| &it.1).map(|at| &jobs[*at]);
        let resubmit = resubmit(&Vec::from_iter(failed), script);
        let mut private = Private::default();
        self.groups.iter_mut().for_each(|(report, _)| private.merge(std::mem::take(&mut report.private)));

        let order = |(report, _): &(Report, _)| match (report.outcome.unwrap_or_default(), report.verdict) {
            (JobOutcome::Failed, _) => 0,
            (_, Verdict::CauseFound | Verdict::Candidates) => 1,
            (JobOutcome::Cancelled | JobOutcome::Running, _) => 2,
            (JobOutcome::Unknown, _) => 3,
            (JobOutcome::Succeeded, _) => 4,
        };
        Ok(self.groups.into_iter().min_by_key(order).map(|(mut report, members)| {
            report.notes.insert(0, format!("the diagnosis is that of {}", jobs[members[0]].name));
            Report { jobs: all, resubmit, private, ..report }
        }))
    }
}

/// Only for the tasks of one array.
fn resubmit(failed: &[&Job], script: Option<&Path>) -> Option<Remedy> {
    let (array, _) = failed.first()?.name.split_once('_')?;
    let task =
        |job: &&Job| job.name.strip_prefix(array)?.strip_prefix('_').filter(|_| job.is_task)?.parse::<u32>().ok();
    let tasks = Vec::from_iter(failed.iter().map(task).collect::<Option<BTreeSet<_>>>()?);
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    let list = Vec::from_iter(tasks.chunk_by(|a, b| a + 1 == *b).map(range)).join(",");
    let record = failed[0].record.as_ref();
    let script = script.map(Text::new).or(record.and_then(|record| record.script.clone()));
    let is_whole = record.is_some_and(|record| record.scheduler() == "LSF" || !record.submission.command.is_empty());
    let how = if is_whole { "" } else { ", with any options and arguments that they had" };
    let line = match record.map(|record| record.scheduler()) {
        Some("LSF") => format!("brequeue -e {}", Text::new(format!("{array}[{list}]")).quoted()),
        // It takes a range of two or more, and no list.
        Some("PBS") => {
            let tasks = Vec::from_iter(tasks.iter().map(u32::to_string)).join(" ");
            format!("for i in {tasks}; do qsub -J \"$i-$((i + 1)):2\" SCRIPT; done")
        }
        _ => {
            let limit = record.and_then(|it| it.submission.get("array")?.split_once('%')).map(|(_, most)| most);
            let list = list + &limit.map(|most| format!("%{most}")).unwrap_or_default();
            let unknown = Submission::of(vec!["sbatch".into(), script.unwrap_or("SCRIPT".into())]);
            match record.and_then(|it| Some((it.submission.with("array", &list)?, &it.directory))) {
                Some((line, Some(directory))) => format!("cd {} && {line}", directory.quoted()),
                Some((line, None)) => line,
                None => unknown.with("array", &list)?,
            }
        }
    };
    Some(Remedy::new(format!("after the fixes, run the failed tasks again{how}")).command(line))
}
