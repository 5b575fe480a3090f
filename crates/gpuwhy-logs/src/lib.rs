//! Bytes to lines to symptoms, and strace's text to the events that the tracer gives.
//!
//! Internal to gpuwhy: this crate offers no public API.
#![forbid(unsafe_code)]

mod archive;
mod clean;
mod holes;
mod input;
mod json;
mod lines;
mod literals;
mod matcher;
mod order;
mod origin;
mod scanner;
mod strace;
mod tally;
mod unpack;
mod wrapping;

pub use clean::plain_text;
pub use input::{Logs, Reading};
pub use json::read_evidence;
pub use lines::{LONGEST_LINE, LineBuffer};
pub use origin::Origin;
pub use scanner::Scanner;
pub use tally::merge;

/// A regular expression over bytes, which compiles faster than one over Unicode.
fn pattern(text: &str) -> regex::bytes::Regex {
    regex::bytes::RegexBuilder::new(text).unicode(false).build().expect("the pattern is a constant, and tested")
}
