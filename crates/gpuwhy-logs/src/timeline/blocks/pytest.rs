//! A failure as pytest draws it: below a heading of underscores, with the frames as `file:line:` and the exception
//! behind `E`. In the long form a frame's place follows its source, and the last one follows the exception.

use gpuwhy_model::{Exception, Form, Frame, Timeline, Weight, push_keeping_ends};

use super::python::{MOST_FRAMES, MOST_LINKS, is_planned, syntax};
use super::{Block, Parser};
use crate::lines::excerpt;
use crate::timeline::row::Row;

/// The long form quotes whole functions.
const MOST_ROWS: usize = 2000;

pub struct Pytest;

impl Parser for Pytest {
    fn may_start(&self, row: &Row) -> bool {
        is_heading(row, "__")
    }

    fn parse<'a>(&self, rows: &[&'a Row], _: Option<&Row>) -> Option<Block<'a>> {
        let is_inside = |row: &&&Row| !["__", "==", "--"].iter().any(|rule| is_heading(row, rule));
        let length = 1 + rows[1..].iter().take(MOST_ROWS).take_while(is_inside).count();
        let links = rows[1..length].split(|row| syntax::link(row.text()).is_some());
        let (chain, quoted): (Vec<_>, Vec<_>) = links.filter_map(raised).take(MOST_LINKS).unzip();
        let quoted = Vec::from_iter(quoted.into_iter().flatten().take(Timeline::MOST_QUOTED));
        (!chain.is_empty()).then(|| Block { chain, ..Block::new(Form::Python, Weight::Exception, quoted, length) })
    }
}

/// A title between two rules.
fn is_heading(row: &Row, rule: &str) -> bool {
    let title = row.text().trim_matches(|c| rule.contains(c));
    row.line.indent == 0 && row.text().starts_with(rule) && title.starts_with(' ') && title.ends_with(' ')
}

/// One exception of a chain, and the rows of its message.
fn raised<'a>(rows: &[&'a Row]) -> Option<(Exception, Vec<&'a Row>)> {
    let (mut frames, mut said) = (Vec::new(), Vec::new());
    let (mut function, mut source) = (None, &rows[..0]);
    for (at, row) in rows.iter().enumerate() {
        let text = row.text();
        if let Some(frame) = frame(row, function) {
            push_keeping_ends(&mut frames, frame, MOST_FRAMES);
            function = None;
        } else if let Some(words) = text.strip_prefix("E  ").filter(|_| row.line.indent == 0) {
            if said.is_empty() {
                source = &rows[..at];
            }
            said.push((*row, words.trim_start()));
        } else if let Some(definition) = text.trim_start_matches("async ").strip_prefix("def ") {
            function = function.or(definition.split('(').next());
        }
    }
    // A syntax error quotes its source first.
    let named = said.iter().enumerate().find_map(|(at, (_, words))| Some((at, syntax::exception(words, at == 0)?)));
    let (first, (name, message)) =
        named.or_else(|| Some((0, ("AssertionError", said.first()?.1))).filter(|it| it.1.1.starts_with("assert ")))?;
    let is_unplanned = last_statement(source).is_some_and(|start| !is_planned(start));
    let exception = Exception { name: excerpt(name, 0), message: excerpt(message, 0), frames, is_unplanned };
    Some((exception, said[first..].iter().map(|(row, _)| *row).take(Timeline::MOST_QUOTED / 2).collect()))
}

/// The first line of the statement that failed, with which the quoted source ends.
fn last_statement<'a>(source: &[&'a Row]) -> Option<&'a str> {
    let mut open = 0;
    let start = source.iter().rev().find(|row| {
        open += row.text().matches(')').count() as isize - row.text().matches('(').count() as isize;
        open <= 0 && row.text().contains(char::is_alphanumeric)
    });
    start.filter(|row| frame(row, None).is_none()).map(|row| row.text())
}

/// `file:line: in function`, or the long form's `file:line:` for the function that was quoted above it.
fn frame(row: &Row, quoted: Option<&str>) -> Option<Frame> {
    let mut parts = row.text().splitn(3, ':');
    let (file, line, rest) = (parts.next()?, parts.next()?.parse().ok()?, parts.next()?);
    let function = rest.strip_prefix(" in ").or(quoted).unwrap_or("<module>");
    let is_a_file = row.line.indent == 0 && (!file.contains(' ') || file.starts_with('<'));
    is_a_file.then(|| Frame::python(excerpt(function, 0), excerpt(file, 0), Some(line)))
}
