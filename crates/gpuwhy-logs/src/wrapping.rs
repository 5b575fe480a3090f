//! Puts back together the lines that a terminal, a mailer or an editor broke.

use std::borrow::Cow;
use std::ops::RangeInclusive;

use crate::clean::Cleaned;
use crate::matcher::{Match, matches};

const TERMINAL_WIDTHS: [usize; 5] = [80, 100, 120, 132, 160];
/// The widths at which mailers and editors wrap.
const WRAP_WIDTHS: RangeInclusive<usize> = 56..=132;
const MOST_JOINED: usize = 8;

/// A line with its number.
pub type Numbered<T> = (u64, T);
/// A match, with its line and that line's number.
pub type Found = (u64, Cleaned, Match);

/// A terminal breaks anywhere, so many lines have exactly its width, few are just short of it, and none is longer.
pub fn uncut(lines: Vec<Numbered<&[u8]>>) -> Vec<Numbered<Cow<'_, [u8]>>> {
    let bare = |line: &[u8]| line.len() - usize::from(line.ends_with(b"\r"));
    let width = |line: &[u8]| line[..bare(line)].iter().filter(|byte| **byte & 0xc0 != 0x80).count();
    // Boxes and rules are drawn to the terminal's width, and end there. A question ends at its mark.
    let is_drawn = |line: &[u8]| match &line[..bare(line)] {
        [.., 0xe2, 0x94 | 0x95, _] | [.., b'?'] => true,
        text => text.iter().all(|byte| *byte == text[0]),
    };
    let count = |widths: RangeInclusive<usize>| {
        lines.iter().filter(|(_, line)| widths.contains(&width(line)) && !is_drawn(line)).count()
    };
    let widest = lines.iter().map(|(_, line)| width(line)).max().unwrap_or(0);
    let is_cut = TERMINAL_WIDTHS.contains(&widest)
        && count(widest..=widest) > count(widest - 8..=widest - 1).max(usize::from(widest > 80));
    let join =
        |run: &[Numbered<&'_ [u8]>]| run.iter().flat_map(|(_, line)| &line[..bare(line)]).copied().collect::<Vec<u8>>();
    let runs = lines.chunk_by(|(_, line), _| is_cut && width(line) == widest && !is_drawn(line));
    runs.map(|run| (run[0].0, if let [(_, only)] = run { Cow::Borrowed(*only) } else { Cow::Owned(join(run)) }))
        .collect()
}

/// The matches in `lines`, in order. Lines that may have been one are matched both singly and joined.
pub fn matches_across(lines: &[Numbered<Cleaned>]) -> Vec<Found> {
    let runs = lines.chunk_by(|(_, line), (_, next)| may_continue(line, next));
    runs.flat_map(|run| run.chunks(MOST_JOINED)).flat_map(in_paragraph).collect()
}

fn in_paragraph(lines: &[Numbered<Cleaned>]) -> Vec<Found> {
    let mut found: Vec<Found> = Vec::new();
    for (index, (number, line)) in lines.iter().enumerate().rev() {
        let later = found.len();
        found.extend(matches(&line.text).into_iter().map(|one| (*number, line.clone(), one)));
        let Some((_, next)) = lines.get(index + 1) else { continue };

        let texts: Vec<&str> = lines[index..].iter().map(|(_, line)| &*line.text).collect();
        let joined = Cleaned { text: texts.join(" "), ..line.clone() };
        for whole in matches(&joined.text) {
            let starts_here = whole.at < line.text.len();
            let (earlier, own) = found.split_at_mut(later);
            match if starts_here { own } else { earlier }.iter_mut().rfind(|(_, _, part)| part.kind.id == whole.kind.id)
            {
                Some(part) if part.2.fields.len() < whole.fields.len() => *part = (*number, joined.clone(), whole),
                // The sentence goes on, and rules read it for what no pattern captures.
                Some(part) if starts_here && part.2.fields == whole.fields && goes_on(next) => part.1 = joined.clone(),
                Some(_) => {}
                None => found.push((*number, joined.clone(), whole)),
            }
        }
    }
    found.sort_by_key(|(number, ..)| *number);
    found
}

/// Whether the first word of `next` would not have fitted on `line`, at some usual width.
fn may_continue(line: &Cleaned, next: &Cleaned) -> bool {
    let fits_a_width = line.text.len() <= *WRAP_WIDTHS.end() || !line.text.contains(' ');
    fits_a_width && line.speaker == next.speaker && line.text.len() + 1 + first_word(next).len() > *WRAP_WIDTHS.start()
}

/// Whether a line reads like the rest of a sentence, and not like `file.c:12:` or `tool: message`.
fn goes_on(line: &Cleaned) -> bool {
    line.text.starts_with(|c: char| c.is_lowercase() || "('".contains(c)) && !first_word(line).contains(':')
}

fn first_word(line: &Cleaned) -> &str {
    line.text.split(' ').next().unwrap_or_default()
}
