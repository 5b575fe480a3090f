//! Reads output of any length into its symptoms and last lines.

use std::collections::VecDeque;

use gpuwhy_knowledge::{WORDINGS, may_fit};
use gpuwhy_model::{Line, Output, Role, Symptom};

use crate::clean::{Cleaned, clean, is_soft, is_tidy, time_in, without_colours};
use crate::lines::LineBuffer;
use crate::literals;
use crate::matcher::{Match, matches};
use crate::strace::{self, Trace};
use crate::tally::{TAIL_LINES, Tally};
use crate::wrapping::{Numbered, matches_across, uncut};

/// Output shorter than this is not looked at until `finish`, which a command that succeeds never needs.
const BLOCK: usize = 256 << 10;
/// How much of a line the evidence keeps.
const KEPT_OF_A_LINE: usize = 600;
/// A fact that a log states more often than this matters only beside an error.
const ROUTINE: u64 = 100;
/// Reading a block closely takes twenty times as long as skimming it.
const MOST_READ_CLOSELY: usize = 32;

pub struct Scanner {
    buffer: LineBuffer,
    reader: Reader,
}

struct Reader {
    source: String,
    /// The number of the line that the next block starts in.
    line: u64,
    tally: Tally,
    /// How often each wording's literal has been met.
    hits: Vec<u64>,
    /// Blocks that had an error's literal for the first time.
    blocks_with_news: usize,
    tail: VecDeque<(u64, String)>,
    /// The last lines of the block that was skimmed last, still raw, and the first one's number.
    skimmed_end: (u64, Vec<u8>),
    /// Only for logs. The output of a live run has the real trace beside it.
    trace: Option<Trace>,
}

impl Scanner {
    pub fn new(source: impl Into<String>) -> Scanner {
        let reader = Reader {
            source: source.into(),
            line: 1,
            tally: Tally::default(),
            blocks_with_news: 0,
            hits: Vec::new(),
            tail: VecDeque::new(),
            skimmed_end: (0, Vec::new()),
            trace: None,
        };
        Scanner { buffer: LineBuffer::new(BLOCK), reader }
    }

    /// Also reads strace's lines, into `trace`.
    pub(crate) fn with_trace(source: &str, mut trace: Trace) -> Scanner {
        trace.begin_file(source);
        let mut scanner = Scanner::new(source);
        scanner.reader.trace = Some(trace);
        scanner
    }

    pub fn feed(&mut self, bytes: &[u8]) {
        self.buffer.feed(bytes, |block| self.reader.skim(block));
    }

    pub fn finish(self) -> Output {
        self.finish_with_trace().0
    }

    pub(crate) fn finish_with_trace(self) -> (Output, Option<Trace>) {
        let Scanner { buffer, mut reader } = self;
        reader.read_closely(buffer.pending());
        for (number, line) in reader.trace.as_mut().map(Trace::last_failures).unwrap_or_default() {
            reader.read_line(number, &line);
        }
        let line =
            |(number, text): (u64, String)| Line { source: reader.source.clone(), number, text: excerpt(&text, 0) };
        let mut symptoms = reader.tally.finish();
        symptoms.sort_by_key(|symptom| symptom.line.number);
        (Output { tail: reader.tail.into_iter().map(line).collect(), symptoms, timeline: None }, reader.trace)
    }
}

impl Reader {
    /// Cleans only the lines that contain a literal, unless the block seems to hold what the log was sent for.
    fn skim(&mut self, raw: &[u8]) {
        let block = &*without_colours(raw);
        let mut hits = literals::find_in_block(block);
        let mut is_news = false;
        self.hits.resize(WORDINGS.len(), 0);
        hits.retain(|(_, index)| {
            self.hits[*index] += 1;
            let role = WORDINGS[*index].kind.role;
            is_news |= self.hits[*index] == 1 && matches!(role, Role::Error | Role::Bug);
            role != Role::Fact || self.hits[*index] <= ROUTINE
        });
        self.blocks_with_news += usize::from(is_news);
        if (is_news && self.blocks_with_news <= MOST_READ_CLOSELY) || (self.trace.is_some() && strace::fills(raw)) {
            return self.read_closely(raw);
        }

        hits.sort();
        let (mut counted, mut read_to) = (0, 0);
        for (at, index) in hits {
            if at < read_to {
                continue;
            }
            let start = memchr::memrchr(b'\n', &block[..at]).map_or(0, |before| before + 1);
            let end = memchr::memchr(b'\n', &block[at..]).map_or(block.len(), |after| at + after);
            let line = &block[start..end];
            // Where cleaning would only take off a prefix, a pattern that fails now would fail then.
            if !is_tidy(line) || may_fit(index, line.trim_ascii_end()) {
                self.line += count_lines(&block[counted..start]);
                (counted, read_to) = (start, end);
                clean(line).iter().for_each(|line| self.read_line(self.line, line));
            }
        }
        self.line += count_lines(&block[counted..]);
        let start = memchr::memrchr_iter(b'\n', block).nth(TAIL_LINES).map_or(0, |at| at + 1);
        self.skimmed_end = (self.line - count_lines(&block[start..]), block[start..].to_vec());
    }

    /// Also rejoins wrapped lines, and reads strace's.
    fn read_closely(&mut self, block: &[u8]) {
        let (first, skimmed) = std::mem::take(&mut self.skimmed_end);
        cleaned(first, &skimmed).into_iter().for_each(|(number, line)| self.remember(number, line.text));

        let lines = cleaned(self.line, block);
        let lines = match &mut self.trace {
            Some(trace) => trace.take_from(lines),
            None => lines,
        };
        self.line += count_lines(block);
        matches_across(&lines).into_iter().for_each(|(number, line, found)| self.record(number, &line, found));
        lines.into_iter().for_each(|(number, line)| self.remember(number, line.text));
    }

    fn read_line(&mut self, number: u64, line: &Cleaned) {
        matches(&line.text).into_iter().for_each(|found| self.record(number, line, found));
    }

    fn record(&mut self, number: u64, line: &Cleaned, mut found: Match) {
        found.fields.values_mut().for_each(|value| *value = excerpt(value, 0));
        self.tally.add(Symptom {
            latest: None,
            place: Default::default(),
            kind: found.kind.id.to_owned(),
            role: found.kind.role,
            fields: found.fields,
            line: Line { source: self.source.clone(), number, text: excerpt(&line.text, found.at) },
            count: 1,
            soft: is_soft(&line.text),
            time: line.time.clone().or_else(|| time_in(&line.text)).filter(|_| found.kind.role != Role::Fact),
            speakers: line.speaker.iter().cloned().collect(),
        });
    }

    fn remember(&mut self, number: u64, text: String) {
        if self.tail.len() == TAIL_LINES {
            self.tail.pop_front();
        }
        self.tail.push_back((number, text));
    }
}

fn cleaned(first: u64, block: &[u8]) -> Vec<Numbered<Cleaned>> {
    let lines = uncut((first..).zip(block.split(|&byte| byte == b'\n')).collect());
    lines.into_iter().flat_map(|(number, raw)| clean(&raw).into_iter().map(move |line| (number, line))).collect()
}

/// The part of a long line around `at`.
fn excerpt(text: &str, at: usize) -> String {
    if text.len() <= KEPT_OF_A_LINE {
        return text.to_owned();
    }
    let start = text.floor_char_boundary(at.saturating_sub(KEPT_OF_A_LINE / 2));
    let end = text.floor_char_boundary(start + KEPT_OF_A_LINE);
    format!("{}{}{}", if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" })
}

fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

#[cfg(test)]
mod tests {
    use gpuwhy_knowledge::kind;

    use super::*;

    fn scan(bytes: &[u8]) -> Output {
        let mut scanner = Scanner::new("log");
        bytes.chunks(7001).for_each(|chunk| scanner.feed(chunk));
        scanner.finish()
    }

    #[test]
    fn finds_an_error_in_the_middle_of_long_output() {
        let filler = "compiling something\n".repeat(40_000);
        let output = scan(format!("{filler}x: libz.so.9: cannot open shared object file\n{filler}done").as_bytes());
        let symptom = output.symptoms.iter().find(|symptom| kind::LIBRARY_NOT_FOUND.matches(symptom)).unwrap();
        assert_eq!((symptom.line.number, symptom.field(gpuwhy_knowledge::field::LIBRARY)), (40_001, Some("libz.so.9")));
        let last = output.tail.last().unwrap();
        assert_eq!((output.tail.len(), last.number, &*last.text), (TAIL_LINES, 80_002, "done"));
    }

    #[test]
    fn joins_what_a_mailer_wrapped() {
        let output = scan(b"> hello\n> ImportError: /home/someone/project/build/lib/op.so: failed to map\n>\n> segment from shared object\n");
        let symptom = output.symptoms.iter().find(|symptom| kind::MAP_SEGMENT_FAILED.matches(symptom)).unwrap();
        assert_eq!(
            (symptom.line.number, symptom.field(gpuwhy_knowledge::field::PATH)),
            (2, Some("/home/someone/project/build/lib/op.so"))
        );
    }

    #[test]
    fn counts_repeats_and_their_speakers() {
        let output = scan(b"1: KeyError: 'a'\n0: KeyError: 'a'\n1: KeyError: 'a'\n");
        assert_eq!((output.symptoms[0].count, output.symptoms[0].speakers.join(",")), (3, "rank 1,rank 0".into()));
    }
}
