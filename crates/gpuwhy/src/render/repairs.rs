//! Repairs as text: what one will do, what became of it, and the history.

use gpuwhy_model::{Unchecked, age};
use gpuwhy_remedy::repair::{Record, State};

use super::document::{Below, Block, Entry, Marker, Tone};
use super::{BOLD, GREEN, PLAIN, paint, paragraph};
use crate::consent::Action;

pub fn steps(heading: &str, steps: &[(String, String)], width: usize) -> String {
    let mut text = paragraph((PLAIN, ""), (BOLD, heading), 2, width);
    for (line, written) in steps {
        text += &paragraph((PLAIN, "  - "), (PLAIN, line), 4, width);
        text.extend(written.lines().map(|line| format!("      {}\n", paint(GREEN, line))));
    }
    text
}

pub fn action(action: &Action) -> Vec<Block> {
    let (tone, label) = if action.done { (Tone::Good, "done") } else { (Tone::Warning, "not done") };
    let usage =
        |line: &String| Entry::new("use", "in your shell or job script").above(Some(Below::Command(line.clone())));
    // Text has shown the steps already, before it asked.
    let steps = Block::list(Marker::Bullets, action.steps.iter().map(|step| Entry::new("", step)));
    vec![
        Block::Heading(tone, label.into(), action.says.clone()),
        Block::Details(vec![steps]),
        Block::list(Marker::Aligned, action.usage.iter().map(usage)),
    ]
}

pub fn history(records: &[Result<Record, Unchecked>], width: usize) -> String {
    let line = |entry: &Result<Record, Unchecked>| {
        let (id, state, says) = match entry {
            Ok(record) => {
                let state = match record.state {
                    State::Done => "in force",
                    State::Begun | State::Undoing => "unfinished",
                    State::Undone => "undone",
                    State::Expired => "expired",
                };
                (
                    record.id.to_string(),
                    state,
                    format!("{} ago on {}: {}", age(record.age().as_secs()), record.hostname, record.title),
                )
            }
            Err(damaged) => (damaged.what.clone(), "damaged", damaged.why.clone()),
        };
        paragraph((BOLD, &format!("{id:>3}  {state:<11}")), (PLAIN, &says), 16, width)
    };
    if records.is_empty() { "no repair has been made\n".into() } else { records.iter().map(line).collect() }
}
