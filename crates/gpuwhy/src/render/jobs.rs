//! Many jobs, grouped by how they ended.

use gpuwhy_model::{JobGroup, JobOutcome, Remedy, Report, counted};

use super::document::{Below, Block, Entry, Marker, Tone};

const MOST_GROUPS: usize = 12;
const LONGEST_LIST: usize = 100;
const OUTCOMES: [(JobOutcome, &str); 5] = [
    (JobOutcome::Failed, "failed"),
    (JobOutcome::Cancelled, "cancelled"),
    (JobOutcome::Running, "not ended"),
    (JobOutcome::Succeeded, "succeeded"),
    (JobOutcome::Unknown, "with no sign of failure"),
];

pub fn jobs(report: &Report) -> Vec<Block> {
    if report.jobs.is_empty() {
        return Vec::new();
    }
    let count = |outcome| report.jobs.iter().filter(|it| it.outcome == outcome).map(|it| it.count).sum::<u64>();
    let counts =
        OUTCOMES.iter().filter(|it| count(it.0) > 0).map(|(outcome, word)| format!("{} {word}", count(*outcome)));
    let total = counted(report.jobs.iter().map(|group| group.count).sum(), "job");
    let tone = if count(JobOutcome::Failed) > 0 { Tone::Critical } else { Tone::Neutral };
    let mut blocks = vec![Block::Heading(tone, total, Vec::from_iter(counts).join(", "))];
    blocks.extend(report.jobs.iter().take(MOST_GROUPS).flat_map(group));
    if let Some(rest) = report.jobs.get(MOST_GROUPS..).filter(|rest| !rest.is_empty()) {
        let more = format!("{}, which the other formats list", counted(rest.len() as u64, "smaller group"));
        blocks.extend([Block::Break, Block::list(Marker::None, [Entry::new("and", more)])]);
        blocks.push(Block::Details(rest.iter().flat_map(group).collect()));
    }
    let again = report.resubmit.iter().map(|remedy| remedy_entry("again", remedy));
    blocks.extend([Block::Break, Block::list(Marker::Aligned, again), Block::Break]);
    blocks
}

fn group(group: &JobGroup) -> [Block; 3] {
    let word = OUTCOMES.iter().find(|(outcome, _)| *outcome == group.outcome).map_or("", |(_, word)| word);
    let members = match group.members.match_indices(',').find(|(at, _)| *at > LONGEST_LIST) {
        Some((at, _)) => format!("{},…", &group.members[..at]),
        None => group.members.clone(),
    };
    let mut entries = Vec::new();
    if group.cause.is_some() || !matches!(group.outcome, JobOutcome::Succeeded | JobOutcome::Unknown) {
        let id = group.cause.as_ref().map(|id| format!("[{id}] ")).unwrap_or_default();
        let error =
            group.error.as_ref().map(|it| Below::Quote(format!("{}:{}", it.source, it.number), it.text.clone()));
        entries.push(Entry::new("why", id + &group.summary).above(error));
    }
    entries.extend(group.remedy.iter().map(|remedy| remedy_entry("fix", remedy)));
    let title = Entry::new("", format!("{} {word}: {members}", group.count));
    [Block::Break, Block::list(Marker::None, [title]), Block::list(Marker::Aligned, entries)]
}

fn remedy_entry(label: &str, remedy: &Remedy) -> Entry {
    Entry::new(label, &remedy.title).above(remedy.command.clone().map(Below::Command))
}
