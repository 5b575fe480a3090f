//! Bytes to lines, lines to symptoms and a timeline, and strace's text to the events that the tracer gives.
//!
//! `input` peels files down to text. A `scanner` reads one text in bounded memory: `clean` takes prefixes and colours
//! off its lines, `matcher` finds the known wordings, and `tally` folds them. Meanwhile `kept` holds on to the parts
//! that `timeline` needs at the end, to say how the job ended, and `dumps` reads the ranks' stacks and counts. `merge` joins the results for several texts.
//!
//! Internal to gpuwhy: this crate offers no public API.
#![forbid(unsafe_code)]

mod archive;
mod build_log;
mod clean;
mod dumps;
mod holes;
mod input;
mod json;
mod kept;
mod lines;
mod literals;
mod matcher;
mod merge;
mod order;
mod origin;
mod scanner;
mod strace;
mod tally;
mod time;
mod timeline;
mod unpack;
mod wrapping;

pub use build_log::BuildLog;
pub use clean::plain_text;
pub use input::{Logs, Reading};
pub use json::read_evidence;
pub use lines::{LONGEST_LINE, LineBuffer};
pub use merge::merge;
pub use origin::Origin;
pub use scanner::Scanner;
pub use timeline::Exit;

/// A regular expression over bytes, which compiles faster than one over Unicode.
fn pattern(text: &str) -> regex::bytes::Regex {
    regex::bytes::RegexBuilder::new(text).unicode(false).build().expect("the pattern is a constant, and tested")
}
