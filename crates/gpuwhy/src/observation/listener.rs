//! Takes one stream of the command's output, for its symptoms and for `--fails-if`.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gpuwhy_logs::{Exit, LineBuffer, Scanner, plain_text};
use gpuwhy_model::Output;
use gpuwhy_trace::Sink;
use regex::bytes::Regex;

use super::watcher::Tap;

/// Writes that are closer together count as one. Buffers and relays reorder two streams within less than this.
const PAUSE: Duration = Duration::from_millis(200);

/// Counts the writes to all of a command's streams, so that an error on stderr is known to be outlived by steps on
/// stdout.
#[derive(Clone, Default)]
pub struct Writes(Arc<AtomicU64>);

pub struct Listener {
    scanner: Scanner,
    writes: Writes,
    /// How many of `writes` the scanner knows of, and when this stream last added one.
    known_writes: u64,
    last_counted: Option<Instant>,
    /// Dropped at the first match.
    fails_if: Option<(Regex, LineBuffer)>,
    matched: bool,
    tap: Option<Tap>,
}

impl Listener {
    pub fn new(name: &str, writes: Writes, fails_if: Option<Regex>, tap: Option<Tap>) -> Listener {
        Listener {
            scanner: Scanner::new(name),
            writes,
            known_writes: 0,
            last_counted: None,
            fails_if: fails_if.map(|regex| (regex, LineBuffer::new(1))),
            matched: false,
            tap,
        }
    }

    pub fn has_matched(&self) -> bool {
        self.matched || self.fails_if.as_ref().is_some_and(|(regex, lines)| matches(regex, lines.pending()))
    }

    pub fn finish(mut self, exit: Exit) -> Output {
        self.note_other_writes();
        self.scanner.finish_after(exit)
    }

    fn note_other_writes(&mut self) {
        let writes = self.writes.0.load(Ordering::Relaxed);
        if self.last_counted.is_some() && writes > self.known_writes {
            self.scanner.note_work_elsewhere(writes - self.known_writes);
        }
        self.known_writes = writes;
    }
}

impl Sink for Listener {
    fn feed(&mut self, bytes: &[u8]) {
        self.note_other_writes();
        if self.last_counted.is_none_or(|last| last.elapsed() >= PAUSE) {
            self.writes.0.fetch_add(1, Ordering::Relaxed);
            (self.known_writes, self.last_counted) = (self.known_writes + 1, Some(Instant::now()));
        }
        self.read_back(bytes);
    }

    fn read_back(&mut self, bytes: &[u8]) {
        if let Some((regex, lines)) = &mut self.fails_if {
            lines.feed(bytes, |block| self.matched = self.matched || matches(regex, block));
        }
        self.fails_if.take_if(|_| self.matched);
        self.tap.iter().for_each(|tap| tap.feed(bytes));
        self.scanner.feed(bytes);
    }
}

/// Against lines as the user sees them, without colours.
pub fn matches(regex: &Regex, block: &[u8]) -> bool {
    plain_text(block).lines().any(|line| regex.is_match(line.as_bytes()))
}
