//! CMake's errors and warnings: a heading, the message indented below it, and a call stack.

use gpuwhy_model::{Form, Weight};

use super::{Block, Parser};
use crate::timeline::row::Row;

const LONGEST: usize = 60;

pub struct CMake;

impl Parser for CMake {
    fn may_start(&self, row: &Row) -> bool {
        ["CMake Error", "CMake Warning", "CMake Deprecation"].iter().any(|heading| row.text().starts_with(heading))
    }

    fn parse<'a>(&self, rows: &[&'a Row], _: Option<&Row>) -> Option<Block<'a>> {
        let heading = rows[0];
        let is_stack = |row: &Row| row.text().starts_with("Call Stack");
        let is_unindented_rest = |row: &Row| row.text().starts_with("Does not match the ");
        let belongs = |row: &&&Row| row.line.indent > heading.line.indent || is_stack(row) || is_unindented_rest(row);
        let length = 1 + rows[1..].iter().take(LONGEST).take_while(belongs).count();
        if !heading.text().starts_with("CMake Error") {
            return Some(Block::quiet(length));
        }
        let quoted = rows[..length].iter().copied().take_while(|row| !is_stack(row)).collect();
        Some(Block::new(Form::CMake, Weight::Fatal, quoted, length))
    }
}
