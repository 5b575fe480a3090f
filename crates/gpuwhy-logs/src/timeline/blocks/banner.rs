//! A message between two rules of dashes, stars or the like, as Open MPI, MPICH, GROMACS and Quantum ESPRESSO print it.

use gpuwhy_knowledge::Says;
use gpuwhy_model::{Form, Weight};

use super::{Block, Parser};
use crate::timeline::entry::weigh;
use crate::timeline::row::Row;
use crate::timeline::tone::Tone;

const SHORTEST_RULE: usize = 30;
const LONGEST: usize = 45;
/// A banner says what it is about in its first lines. Advice follows, with all manner of alarming words.
const HEAD: usize = 6;

pub struct Banner;

/// The character that a rule is drawn with.
fn rule(row: &Row) -> Option<u8> {
    let bytes = row.text().as_bytes();
    let first = bytes[0];
    (bytes.len() >= SHORTEST_RULE && b"-=*%#!".contains(&first) && bytes.iter().all(|it| *it == first)).then_some(first)
}

impl Parser for Banner {
    fn may_start(&self, row: &Row) -> bool {
        rule(row).is_some()
    }

    fn parse<'a>(&self, rows: &[&'a Row], _: Option<&Row>) -> Option<Block<'a>> {
        let end = 1 + rows[1..].iter().take(LONGEST).position(|row| rule(row) == rule(rows[0]))?;
        let body = &rows[1..end];
        // The rule that closes a table and the one that opens the next are no frame.
        if body.iter().any(|row| super::starts_one(row) && rule(row).is_none() && row.tone != Tone::Error) {
            return None;
        }
        let head = &body[..HEAD.min(body.len())];
        if head.first()?.tone == Tone::Warning && head[0].text().to_lowercase().contains("warning") {
            return Some(Block::quiet(end + 1));
        }
        let marked =
            body.iter().filter(|row| row.says.is_some_and(|says| says <= Says::Echo)).min_by_key(|row| row.says);
        if let Some(marked) = marked {
            return Some(Block::new(Form::Banner, Weight::Wrapper, vec![marked], end + 1).marked_by(marked));
        }
        let weight = |row: &&Row| weigh(row).map(|(_, weight)| weight);
        let known = body.iter().filter(|row| row.is_known_error());
        let heaviest = head.iter().chain(known).filter_map(weight).max().filter(|weight| *weight > Weight::Aside)?;
        let is_fatal = head.iter().any(|row| row.text().to_lowercase().contains("fatal error"));
        // GROMACS gives its version and the place in its source first.
        let label = head.iter().position(|row| row.tone == Tone::Error && row.text().ends_with(':')).unwrap_or(0);
        let mut quoted = vec![body[label]];
        for row in &body[label + 1..] {
            if row.follows_blank && quoted.len() > 1 && quoted.iter().any(|row| weight(row) == Some(heaviest)) {
                break;
            }
            quoted.push(row);
        }
        let weight = if is_fatal { Weight::Fatal } else { heaviest };
        Some(Block::new(Form::Banner, weight, quoted, end + 1))
    }
}
