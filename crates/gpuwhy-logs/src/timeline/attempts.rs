//! Tells the runs apart in a file that several were appended to.
//!
//! Slurm appends when it requeues a job, LSF always does, and so does `>>`. A run starts again where one of the file's
//! opening lines comes back right after an ending, or where a scheduler's report divides the file.

use gpuwhy_knowledge::Says;
use gpuwhy_model::Weight;

use super::entry::{Entry, Log};
use super::row::{OPENING_LINES, STEP};
use super::tone::Tone;

/// A shorter line could recur by chance.
const SHORTEST_OPENING: usize = 8;
/// The most work between a run's ending and the next one's opening: that of a footer.
const FOOTER: u64 = 4 * STEP;

pub fn split<'a>(log: &'a Log) -> Vec<&'a [Entry]> {
    let entries = &log.entries[..];
    let is_report = |entry: &Entry| super::blocks::is_report(log.first_row(entry));
    let mut starts = vec![0];
    if entries.iter().any(is_report) {
        let ends = (1..entries.len()).filter(|index| is_report(&entries[index - 1]));
        starts.extend(ends.filter(|start| entries[*start..].iter().any(is_report) || is_a_run(&entries[*start..])));
    } else {
        starts.extend(reopenings(log));
    }
    starts.push(entries.len());
    starts.windows(2).map(|pair| &entries[pair[0]..pair[1]]).filter(|run| !run.is_empty()).collect()
}

fn reopenings(log: &Log) -> Vec<usize> {
    let entries = &log.entries[..];
    let may_open = |entry: &&Entry| {
        let row = log.first_row(entry);
        let letters = row.text().bytes().filter(u8::is_ascii_alphabetic).count();
        entry.failure.is_none() && letters >= SHORTEST_OPENING && !row.is_kernel && row.tone != Tone::Filler
    };
    let key = |entry: &Entry| (log.first_row(entry).shape, log.first_row(entry).line.speaker.rank);
    let first = entries.iter().take(2 * OPENING_LINES).take_while(|entry| !is_an_ending(entry));
    let opening = Vec::from_iter(first.filter(may_open).take(OPENING_LINES).map(key));

    // The ending so far, and whether the run has shown its opening again without one: then that is only a refrain.
    let (mut starts, mut ended, mut refrains) = (Vec::new(), None::<&Entry>, Vec::new());
    let mut opened = 0;
    for (index, entry) in entries.iter().enumerate() {
        if is_an_ending(entry) {
            ended = Some(entry);
        } else if entry.failure.is_none() && opening.contains(&key(entry)) && !refrains.contains(&key(entry)) {
            if ended.take().is_some_and(|ending| ending.work_until(entry.clock.start) <= FOOTER) {
                starts.push(index);
                opened = index;
            } else if log.first_row(entry).is_step && entries[opened..index].iter().any(|it| key(it) == key(entry)) {
                refrains.push(key(entry));
            }
        }
    }
    while starts.last().is_some_and(|start| !is_a_run(&entries[*start..])) {
        starts.pop();
    }
    starts
}

fn is_an_ending(entry: &Entry) -> bool {
    match entry.says {
        Some(Says::Finished | Says::ExitSuccess | Says::Done) => true,
        // Each rank may say so in turn.
        Some(Says::Wrapper) => false,
        _ => matches!(entry.weight(), Some(Weight::Fatal | Weight::Wrapper)),
    }
}

/// A slow rank, or output that was held in a buffer, can repeat the opening after another's error. That is no new run.
fn is_a_run(entries: &[Entry]) -> bool {
    let (Some(first), Some(last)) = (entries.first(), entries.last()) else { return false };
    let has_own_ending = |entry: &Entry| {
        is_an_ending(entry) && entry.weight() != Some(Weight::Wrapper) || entry.weight() >= Some(Weight::Error)
    };
    entries.iter().any(has_own_ending) || last.clock.end - first.clock.start >= 30 * STEP
}
