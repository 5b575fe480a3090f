//! Which file a process tried to lock. The calls are not watched, since databases make them all the time, and the
//! errors seldom name the file.

use std::cmp::Reverse;

use gpuwhy_model::{Input, Process};

use crate::engine::prelude::*;

/// A traceback opens a few files after the one that failed, and SQLite has three for one database.
const MOST_OPENED: usize = 6;
const MOST_ARGUMENTS: usize = 8;

/// The last files that it opened, the latest first.
pub fn last_opened(process: &Process) -> Vec<&Input> {
    let mut files = Vec::from_iter(process.inputs.iter().chain(&process.outputs));
    files.sort_by_key(|file| Reverse(file.step));
    files.truncate(MOST_OPENED);
    files
}

/// The files that a message about a lock may mean, the likeliest first.
pub fn files_behind(case: &Case, message: &Symptom) -> Vec<(Who, Text)> {
    if let Some(path) = message.field(field::PATH) {
        return vec![(case.who(), path.into())];
    }
    let failing = case.failing();
    let opened = failing.iter().flat_map(|it| last_opened(it).into_iter().map(|file| (it.who(), file.path.clone())));
    let given = failing.iter().take(1).flat_map(|process| {
        let value = |word: &Text| word.lossy().rsplit('=').next().map(Text::from);
        let is_file = |word: &Text| word.name().contains('.') && !word.lossy().contains([' ', '\n']);
        let words = process.arguments.iter().skip(1).filter_map(value).filter(is_file);
        words.take(MOST_ARGUMENTS).map(|word| (process.who(), word))
    });
    opened.chain(given).collect()
}

/// The library that a message about a lock is from.
pub fn library(message: &Symptom) -> Option<&str> {
    let is_hdf5s =
        ["unable to lock file", "file locking disabled"].iter().any(|words| message.line.text.contains(words));
    message.field(field::LIBRARY).or(is_hdf5s.then_some("HDF5"))
}
