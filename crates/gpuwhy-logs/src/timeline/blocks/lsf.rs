//! LSF's report on a job. It repeats the job's script, whose lines must not be read as output.

use super::{Block, Parser};
use crate::timeline::entry::{Entry, weigh};
use crate::timeline::row::Row;

const LONGEST: usize = 2000;

pub struct Lsf;

impl Parser for Lsf {
    fn may_start(&self, row: &Row) -> bool {
        is_report(row)
    }

    fn parse<'a>(&self, rows: &[&'a Row], _: Option<&Row>) -> Option<Block<'a>> {
        let last = rows.iter().take(LONGEST).position(|row| row.text().starts_with("The output (if any)"))?;
        // The verdict stands between the script and the resource usage.
        let script_end = rows[..last].iter().rposition(|row| row.text().starts_with("------")).unwrap_or(0);
        let verdict = rows[script_end..last].iter().filter(|row| row.says.is_some()).min_by_key(|row| row.says)?;
        let block = match weigh(verdict) {
            Some((form, weight)) => Block::new(form, weight, vec![verdict], last + 1),
            None => Block::quiet(last + 1),
        };
        Some(Block { says: verdict.says, ..block })
    }
}

pub fn is_report(row: &Row) -> bool {
    row.text().starts_with("Sender: LSF System")
}

/// A report stands either after the job's output or before it. This moves the latter to where the job ended.
pub fn put_reports_last(entries: &mut [Entry], rows: &[Row]) {
    let starts = Vec::from_iter((0..entries.len()).filter(|index| is_report(&rows[entries[*index].rows.start])));
    for (start, end) in starts.iter().zip(starts.iter().copied().skip(1).chain([entries.len()])) {
        if rows[entries[*start].rows.end - 1].text().ends_with("follows:") {
            let clock = entries[end - 1].clock.end;
            entries[*start].clock = clock..clock;
            entries[*start..end].rotate_left(1);
        }
    }
}
