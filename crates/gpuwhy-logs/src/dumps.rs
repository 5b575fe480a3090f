//! Reads what logs hold of each rank's state.
//!
//! `stacks` reads the dumps of py-spy, faulthandler and gdb. `watchdog` reads the counts in PyTorch's timeouts, and `ras`
//! those of NCCL's own report. `recorder` reads the files of PyTorch's Flight Recorder, with the help of `pickle`.

mod pickle;
mod ras;
pub mod recorder;
mod stacks;
mod watchdog;

use std::sync::LazyLock;

use gpuwhy_model::{Dumps, Line};
use regex::bytes::{Captures, Regex};

use crate::clean::Cleaned;
use crate::lines::excerpt;
use crate::pattern;
use crate::wrapping::Numbered;

#[derive(Default)]
pub struct Reader {
    dumps: Dumps,
    stacks: stacks::Reader,
    watchdog: watchdog::Reader,
    ras: ras::Reader,
}

impl Reader {
    pub fn read(&mut self, source: &str, lines: &[Numbered<Cleaned>]) {
        for (number, line) in lines {
            let quote = || Line { source: source.into(), number: *number, text: excerpt(&line.text, 0) };
            self.stacks.read(line, &quote, &mut self.dumps.stacks);
            self.watchdog.read(line, &quote, &mut self.dumps.stacks);
            self.ras.read(&line.text, &quote);
        }
    }

    /// Leaves out what earlier runs printed, before line `from`.
    pub fn finish(mut self, source: &str, from: u64) -> Dumps {
        self.stacks.finish(source, &mut self.dumps.stacks);
        self.dumps.progress =
            self.watchdog.finish().chain(self.ras.finish()).filter(|it| it.line.number >= from).collect();
        self.dumps.stacks.processes.retain(|process| process.line.as_ref().is_some_and(|line| line.number >= from));
        if self.dumps.is_empty() { Dumps::default() } else { self.dumps }
    }
}

/// As in `=== rank 3 ===`, `RANK=3` or `rank_3.txt`.
fn rank_named_in(text: &str) -> Option<u32> {
    static RANK: LazyLock<Regex> = LazyLock::new(|| pattern(r"(?i)rank[ _=:.-]{0,2}(\d{1,6})(?:\D|$)"));
    number(&RANK.captures_iter(text.as_bytes()).last()?, 1)
}

fn part<'a>(found: &Captures<'a>, group: usize) -> Option<&'a str> {
    str::from_utf8(found.get(group)?.as_bytes()).ok()
}

fn number<T: std::str::FromStr>(found: &Captures, group: usize) -> Option<T> {
    part(found, group)?.parse().ok()
}
