//! What `py-spy dump` prints. The names in it can read as errors, and its frames as steps of work, and are neither.

use super::{Block, Parser};
use crate::timeline::row::Row;

pub struct PySpy;

impl Parser for PySpy {
    fn may_start(&self, row: &Row) -> bool {
        row.text().strip_prefix("Process ").is_some_and(|rest| rest.starts_with(|c: char| c.is_ascii_digit()))
    }

    fn parse<'a>(&self, rows: &[&'a Row], _: Option<&Row>) -> Option<Block<'a>> {
        rows.get(1).filter(|row| row.text().starts_with("Python v"))?;
        let is_part = |row: &&&Row| {
            row.line.indent > rows[0].line.indent
                || ["Thread ", "Parent Process "].iter().any(|it| row.text().starts_with(it))
        };
        Some(Block::quiet(2 + rows[2..].iter().take_while(is_part).count()))
    }
}
