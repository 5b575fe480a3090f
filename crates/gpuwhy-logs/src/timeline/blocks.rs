//! Errors that take several lines. A new kind of block is one more `Parser` in `PARSERS`.
//!
//! A parser sees the rows of one speaker. It returns what it could read: logs are cut, and unlabelled ranks print into
//! each other's blocks. None relies on the left margin, so a block is found as well in the output that pip, conda or a
//! CI system nests and indents. pip's own lines around it are marks.

mod abort;
mod banner;
mod cmake;
mod diagnostic;
mod lsf;
mod py_spy;
mod pytest;
mod python;
mod usage;

use gpuwhy_knowledge::Says;
use gpuwhy_model::{Exception, Form, Weight};
pub use lsf::{is_report, put_reports_last};

use super::row::Row;

const PARSERS: [&dyn Parser; 9] = [
    &lsf::Lsf,
    &python::Python,
    &pytest::Pytest,
    &py_spy::PySpy,
    &abort::Abort,
    &diagnostic::Diagnostic,
    &cmake::CMake,
    &usage::Usage,
    &banner::Banner,
];

trait Parser: Sync {
    /// A quick test of whether a block of this kind could start at `row`.
    fn may_start(&self, row: &Row) -> bool;

    /// The block that starts at `rows[0]`. `previous` is the row before that.
    fn parse<'a>(&self, rows: &[&'a Row], previous: Option<&Row>) -> Option<Block<'a>>;
}

pub struct Block<'a> {
    /// How many rows it takes.
    pub length: usize,
    pub form: Form,
    pub weight: Weight,
    pub says: Option<Says>,
    /// The rows that say what went wrong. None do in a block that is no failure.
    pub quoted: Vec<&'a Row>,
    pub chain: Vec<Exception>,
}

impl<'a> Block<'a> {
    pub fn new(form: Form, weight: Weight, quoted: Vec<&'a Row>, length: usize) -> Block<'a> {
        Block { length, form, weight, says: None, quoted, chain: Vec::new() }
    }

    /// Rows that are neither a failure nor work.
    fn quiet(length: usize) -> Block<'a> {
        Block::new(Form::Line, Weight::Aside, Vec::new(), length)
    }

    /// Takes on what the mark of `row` says, if that is that the block only reports another's failure or a signal.
    fn marked_by(mut self, row: &Row) -> Block<'a> {
        let marked = row.says.filter(|says| *says <= Says::Echo).and_then(super::entry::weigh_mark);
        if let Some((form, weight)) = marked {
            (self.weight, self.says) = (weight, row.says);
            self.form = if form == Form::Line { self.form } else { form };
        }
        self
    }
}

pub fn parse<'a>(rows: &[&'a Row], start: usize) -> Option<Block<'a>> {
    let previous = start.checked_sub(1).map(|before| rows[before]);
    PARSERS.iter().filter(|parser| parser.may_start(rows[start])).find_map(|it| it.parse(&rows[start..], previous))
}

/// Whether a row belongs to a block of its own rather than to the message above it.
pub fn starts_one(row: &Row) -> bool {
    PARSERS.iter().any(|parser| parser.may_start(row))
}
