//! The parts of a long log that its timeline is built from.
//!
//! How a job ended is nearly always in its last lines. The exception is an error with megabytes behind it that are not
//! progress: a thousand ranks that each report a lost peer, or the rest of a parallel build. So the start of the last
//! few stretches of trouble is kept too, and the log's opening, by which a second run in the same file is told.

use std::collections::VecDeque;
use std::ops::Range;

use crate::lines::count_lines;

const OPENING: usize = 4 << 10;
/// Of the block before the last, which may be short.
const END: usize = 96 << 10;
/// Of a stretch of blocks with trouble. Two, since its first error may straddle them.
const KEPT_OF_A_STRETCH: usize = 2;
const MOST_BLOCKS: usize = 6;
const MOST_ELSEWHERE: usize = 1024;

#[derive(Default)]
pub struct Kept {
    opening: Option<Part>,
    troubled: VecDeque<Part>,
    /// The end of the latest block, unless that is kept whole.
    end: Option<Part>,
    /// How many blocks in a row have had trouble.
    stretch: usize,
    /// The lines so far in blocks without trouble.
    calm_lines: u64,
    /// Line numbers, each with the steps that the job's other stream showed just before it.
    elsewhere: VecDeque<(u64, u64)>,
}

#[derive(Clone)]
pub struct Part {
    pub first_line: u64,
    pub raw: Vec<u8>,
    /// The lines without trouble that were skipped before it.
    pub calm_lines_before: u64,
}

impl Kept {
    pub fn add(&mut self, lines: Range<u64>, block: &[u8], has_trouble: bool) {
        let part =
            |first_line, raw: &[u8], calm_lines_before| Part { first_line, raw: raw.to_vec(), calm_lines_before };
        if self.opening.is_none() {
            let end = memchr::memrchr(b'\n', &block[..OPENING.min(block.len())]).unwrap_or(0);
            self.opening = Some(part(lines.start, &block[..end], 0));
        }
        self.stretch = if has_trouble { self.stretch + 1 } else { 0 };
        if (1..=KEPT_OF_A_STRETCH).contains(&self.stretch) {
            self.troubled.push_back(part(lines.start, block, self.calm_lines));
            self.troubled.drain(..self.troubled.len().saturating_sub(MOST_BLOCKS));
            self.end = None;
            return;
        }
        let cut = block.len().saturating_sub(END);
        let start = memchr::memrchr2(b'\n', b'\r', &block[..cut]).map_or(cut, |at| at + 1);
        if !has_trouble {
            // A progress bar is one line, however long it runs.
            self.calm_lines += (lines.end - lines.start).max(block.len() as u64 / 200);
        }
        self.end = Some(part(lines.end - count_lines(&block[start..]), &block[start..], self.calm_lines));
    }

    /// In order, each with the calm lines between it and the one before.
    pub fn parts(&mut self) -> Vec<Part> {
        let mut parts = Vec::from_iter(self.troubled.drain(..).chain(self.end.take()));
        if let Some(opening) = self.opening.take().filter(|it| parts.iter().all(|part| part.first_line > it.first_line))
        {
            parts.insert(0, opening);
        }
        let mut counted = 0;
        for part in &mut parts {
            (counted, part.calm_lines_before) = (part.calm_lines_before, part.calm_lines_before - counted);
        }
        parts
    }

    pub fn note_work_elsewhere(&mut self, line: u64, steps: u64) {
        self.elsewhere.push_back((line, steps));
        self.elsewhere.drain(..self.elsewhere.len().saturating_sub(MOST_ELSEWHERE));
    }

    pub fn work_elsewhere(&self) -> impl Iterator<Item = (u64, u64)> {
        self.elsewhere.iter().copied()
    }
}
