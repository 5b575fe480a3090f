//! Reads output of any length into its symptoms, its last lines and its timeline.
//!
//! Output is taken in blocks. Most are only skimmed for the wordings' literals, which is as fast as grep. The last
//! block and the first few with a new kind of error are read closely, line by line. The timeline is built once, at the
//! end, from the few parts that were `kept`.

use gpuwhy_knowledge::{WORDINGS, kind, may_fit};
use gpuwhy_model::{Line, Output, Role, Symptom};

use crate::clean::{Cleaned, clean, is_soft, is_tidy, without_colours};
use crate::dumps;
use crate::kept::Kept;
use crate::lines::{LineBuffer, count_lines, excerpt};
use crate::literals;
use crate::matcher::{Match, matches};
use crate::strace::{self, Trace};
use crate::tally::Tally;
use crate::time::Time;
use crate::timeline::{self, Exit, Rows};
use crate::wrapping::{Found, Numbered, matches_across, uncut};

/// Output shorter than this is not looked at until `finish`, which a command that succeeds never needs.
const BLOCK: usize = 256 << 10;
const TAIL_LINES: usize = 40;
/// A fact that a log states more often than this matters only beside an error.
const ROUTINE: u64 = 100;
/// Reading a block closely takes twenty times as long as skimming it.
const MOST_READ_CLOSELY: usize = 32;

pub struct Scanner {
    buffer: LineBuffer,
    reader: Reader,
}

pub struct Scanned {
    pub output: Output,
    /// Of the error that ended it.
    pub time: Option<Time>,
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
    kept: Kept,
    dumps: dumps::Reader,
    /// The last block had a dump, which may go on in the next.
    was_in_a_dump: bool,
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
            kept: Kept::default(),
            dumps: dumps::Reader::default(),
            was_in_a_dump: false,
            trace: None,
        };
        Scanner { buffer: LineBuffer::new(BLOCK), reader }
    }

    /// For a part of a file.
    pub(crate) fn starting_at(source: &str, line: u64) -> Scanner {
        let mut scanner = Scanner::new(source);
        scanner.reader.line = line;
        scanner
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

    /// Notes that the job's other stream was written to so many times since the last call to `feed`.
    pub fn note_work_elsewhere(&mut self, steps: u64) {
        self.reader.kept.note_work_elsewhere(self.reader.line + count_lines(self.buffer.pending()), steps);
    }

    pub fn finish(self) -> Output {
        self.finish_after(Exit::Unknown)
    }

    pub fn finish_after(self, exit: Exit) -> Output {
        self.finish_with_trace(exit).0.output
    }

    pub(crate) fn finish_with_trace(self, exit: Exit) -> (Scanned, Option<Trace>) {
        let Scanner { buffer, mut reader } = self;
        let mut rows = Rows::default();
        for part in reader.kept.parts() {
            let lines = cleaned(part.first_line, &part.raw);
            rows.add_work(part.calm_lines_before);
            rows.add(&matches_across(&lines), lines);
        }
        let (found, lines) = reader.read_closely(buffer.pending());
        rows.add(&found, lines);
        for (number, line) in reader.trace.as_mut().map(Trace::last_failures).unwrap_or_default() {
            reader.read_line(number, &line);
        }
        let tail = rows.last_lines(TAIL_LINES, &reader.source);
        reader.kept.work_elsewhere().for_each(|(number, steps)| rows.add_steps_before(number, steps));

        let mut symptoms = reader.tally.finish();
        symptoms.sort_by_key(|symptom| symptom.line.number);
        let (timeline, time, start) = timeline::build(&reader.source, rows, exit, &mut symptoms);
        let dumps = reader.dumps.finish(&reader.source, start);
        (Scanned { output: Output { tail, symptoms, timeline: Some(timeline), dumps }, time }, reader.trace)
    }
}

impl Reader {
    /// Cleans only the lines that contain a literal, unless the block seems to hold what the log was sent for.
    fn skim(&mut self, raw: &[u8]) {
        let block = &*without_colours(raw);
        let (mut hits, has_trouble) = literals::find_in_block(block);
        let mut is_news = false;
        let has_dump =
            self.was_in_a_dump || hits.iter().any(|(_, index)| WORDINGS[*index].kind.id == kind::RANK_STATE_DUMPED.id);
        self.hits.resize(WORDINGS.len(), 0);
        hits.retain(|(_, index)| {
            self.hits[*index] += 1;
            let role = WORDINGS[*index].kind.role;
            is_news |= self.hits[*index] == 1 && matches!(role, Role::Error | Role::Bug);
            role != Role::Fact || self.hits[*index] <= ROUTINE
        });
        self.blocks_with_news += usize::from(is_news);
        let is_trace = self.trace.is_some() && strace::fills(raw);
        let first_line = self.line;
        if is_trace || has_dump || (is_news && self.blocks_with_news <= MOST_READ_CLOSELY) {
            self.read_closely(raw);
        } else {
            self.read_hits(block, hits);
        }
        if !is_trace {
            self.kept.add(first_line..self.line, block, has_trouble);
        }
    }

    fn read_hits(&mut self, block: &[u8], mut hits: Vec<(usize, usize)>) {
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
    }

    /// Also rejoins wrapped lines, and reads strace's. Returns the matches, and the lines that the program printed.
    fn read_closely(&mut self, block: &[u8]) -> (Vec<Found>, Vec<Numbered<Cleaned>>) {
        let lines = cleaned(self.line, block);
        let lines = match &mut self.trace {
            Some(trace) => trace.take_from(lines),
            None => lines,
        };
        self.line += count_lines(block);
        let found = matches_across(&lines);
        found.iter().for_each(|(number, line, found)| self.record(*number, line, found));
        let has_dump = found.iter().any(|(.., found)| found.kind.id == kind::RANK_STATE_DUMPED.id);
        if std::mem::replace(&mut self.was_in_a_dump, has_dump) || has_dump {
            self.dumps.read(&self.source, &lines);
        }
        (found, lines)
    }

    fn read_line(&mut self, number: u64, line: &Cleaned) {
        matches(&line.text).iter().for_each(|found| self.record(number, line, found));
    }

    fn record(&mut self, number: u64, line: &Cleaned, found: &Match) {
        self.tally.add(Symptom {
            latest: None,
            place: Default::default(),
            kind: found.kind.id.to_owned(),
            role: found.kind.role,
            fields: found.fields.iter().map(|(name, value)| (name.clone(), excerpt(value, 0))).collect(),
            line: Line { source: self.source.clone(), number, text: excerpt(&line.text, found.at) },
            count: 1,
            soft: is_soft(&line.text),
            time: if found.kind.role == Role::Fact { None } else { line.time().map(Time::digits) },
            speakers: if line.speaker.is_known() { vec![line.speaker.to_string()] } else { Vec::new() },
        });
    }
}

fn cleaned(first: u64, block: &[u8]) -> Vec<Numbered<Cleaned>> {
    let lines = uncut((first..).zip(block.split(|&byte| byte == b'\n')).collect());
    lines.into_iter().flat_map(|(number, raw)| clean(&raw).into_iter().map(move |line| (number, line))).collect()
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
