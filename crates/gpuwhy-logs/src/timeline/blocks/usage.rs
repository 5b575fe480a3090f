//! A program's refusal of its command line, as argparse and click print it: the usage, and then the error.

use gpuwhy_model::{Form, Weight};

use super::{Block, Parser};
use crate::timeline::row::Row;

/// A training script's usage can list hundreds of options.
const LONGEST: usize = 400;

pub struct Usage;

impl Parser for Usage {
    fn may_start(&self, row: &Row) -> bool {
        row.text().starts_with("usage: ") || row.text().starts_with("Usage: ")
    }

    fn parse<'a>(&self, rows: &[&'a Row], _: Option<&Row>) -> Option<Block<'a>> {
        let is_option = |row: &&&Row| {
            row.line.indent > rows[0].line.indent
                || row.text().starts_with(['[', '-'])
                || row.text().starts_with("Try '")
        };
        let length = 1 + rows[1..].iter().take(LONGEST).take_while(is_option).count();
        let error =
            rows.get(length).filter(|row| row.text().contains(": error: ") || row.text().starts_with("Error: "));
        Some(match error {
            Some(error) => Block::new(Form::Usage, Weight::Fatal, vec![error], length + 1),
            // With nothing else to go by, that it printed its usage is why a program failed.
            None => Block::new(Form::Usage, Weight::Hint, vec![rows[0]], length),
        })
    }
}
