//! An error of a compiler, an assembler or a linker.

use std::sync::LazyLock;

use gpuwhy_knowledge::Says;
use gpuwhy_model::{Form, Weight};
use regex::bytes::Regex;

use super::{Block, Parser};
use crate::pattern;
use crate::timeline::row::Row;
use crate::timeline::tone::Tone;

/// The quoted source, the notes and the candidates that follow an error.
const LONGEST: usize = 30;

static ERROR: LazyLock<Regex> = LazyLock::new(|| {
    let forms = [
        r"\.\w[\w+]*(?::\d+(?::\d+)?|\(\d+\)) ?: (?:fatal |catastrophic |internal compiler )?[Ee]rror\b",
        r"(?:^|/)(?:[\w-]+-)?(?:cc1\w*|f951|gcc|g\+\+|c\+\+|cc|gfortran|clang\+*|i[cf]p?[cx]|ifort|as)(?:-\d+)?: (?:fatal )?[Ee]rror\b",
        r"(?:^|/)(?:[\w-]+-)?ld(?:\.\w+)?: (?:cannot |error: |.*: (?:error adding|relocation|multiple definition))",
        r"undefined reference to|^(?:nvcc|ptxas|nvlink)\b.* (?:fatal|error) +:|^error\[E\d+\]|^(?:PG|NV)\w+-[SF]-\d+",
    ];
    pattern(&forms.join("|"))
});
/// gfortran gives the place, then the source, and only then the message.
static PLACE: LazyLock<Regex> = LazyLock::new(|| pattern(r"^\S+\.[fF]\w*:\d+[:.][\d-]+:$"));

pub struct Diagnostic;

impl Parser for Diagnostic {
    fn may_start(&self, row: &Row) -> bool {
        let text = row.text().as_bytes();
        let is_error = || ERROR.is_match(text) && !row.text().contains(": warning: relocation");
        row.says.is_none_or(|says| says > Says::Echo) && (is_error() || PLACE.is_match(text))
    }

    fn parse<'a>(&self, rows: &[&'a Row], _: Option<&Row>) -> Option<Block<'a>> {
        let (mut quoted, mut length) = (vec![rows[0]], 1);
        if PLACE.is_match(rows[0].text().as_bytes()) {
            let is_message =
                |row: &&Row| ["Error:", "Fatal Error:", "Warning:"].iter().any(|it| row.text().starts_with(it));
            let message = rows.iter().take(12).position(is_message)?;
            if rows[message].tone == Tone::Warning {
                return Some(Block::quiet(message + 1));
            }
            quoted.push(rows[message]);
            length = message + 1;
        }
        let belongs = |row: &&&Row| {
            !self.may_start(row) && row.says.is_none() && (row.tone == Tone::Filler || row.text().contains(": note: "))
        };
        length += rows[length..].iter().take(LONGEST).take_while(belongs).count();
        Some(Block::new(Form::Diagnostic, Weight::Fatal, quoted, length))
    }
}
