//! The messages about a file that was to be written. Most errors read the same for an input.

use crate::causes::files::hints::{in_home, is_cache, is_hidden, is_system};
use crate::engine::prelude::*;

pub struct Told<'a> {
    pub found: Match<'a>,
    pub path: Text,
    /// The directory that has to be there.
    pub directory: Text,
    pub reason: &'a str,
    /// The line of a traceback that shows it being written.
    pub frame: Option<&'a Symptom>,
    /// Only its name says that it is an output.
    pub is_guess: bool,
}

pub fn best<'a>(case: &Case<'a>) -> Option<Told<'a>> {
    let kinds = [kind::OUTPUT_REFUSED, kind::OPEN_FAILED, kind::READ_ONLY_PATH];
    let all = Vec::from_iter(kinds.into_iter().flat_map(|kind| case.symptoms(kind)).filter_map(|it| told(case, it)));
    let best = case.best(all.iter().map(|told| told.found))?;
    all.into_iter().find(|told| std::ptr::eq(told.found.symptom, best.symptom))
}

fn told<'a>(case: &Case<'a>, message: &'a Symptom) -> Option<Told<'a>> {
    let given = message.field(field::PATH).or(message.field(field::DIRECTORY))?;
    let is_hidden_in_home = given.starts_with("/.") || given.contains("/.") && in_home(given).is_some_and(is_hidden);
    if is_system(given) || is_cache(given) || is_hidden_in_home {
        return None;
    }
    let is_just_above = |frame: &&Symptom| {
        let (line, error) = (frame.quoted(), message.quoted());
        let reach = line.number..=line.number + frame.number(field::ABOVE).unwrap_or(0);
        line.source == error.source && reach.contains(&error.number)
    };
    let frame = case.symptoms(kind::PYTHON_WRITING).find(is_just_above);
    let reason = match message.field(field::REASON) {
        Some("Not a directory") if given.ends_with('/') => "No such file",
        reason => reason.unwrap_or("Read-only file"),
    };
    let is_sure = !kind::OPEN_FAILED.matches(message)
        || reason == "Read-only file"
        || frame.is_some()
        || is_redirection(case, given);
    // Python shows its frames, so there is nothing to guess. But netCDF says this of any file that it cannot create.
    let may_be = match message.line.text.contains("[Errno ") {
        true => case.is_also(kind::LOCK_SUSPECTED, message),
        false => is_named_like_an_output(given),
    };
    if !is_sure && !may_be {
        return None;
    }
    let path = Text::from(given);
    let is_directory = message.field(field::DIRECTORY).is_some() || given.ends_with('/');
    let directory = if is_directory { path.clone() } else { path.dir() };
    // A name with no directory is refused so where the working directory has been removed.
    if reason == "No such file" && !is_directory && !given.contains('/') {
        return None;
    }
    let found = Match::new(message, Sometimes.raised_if(is_sure));
    Some(Told { found, path, directory, reason, frame, is_guess: !is_sure })
}

fn is_redirection(case: &Case, path: &str) -> bool {
    case.command().split('>').skip(1).any(|rest| rest.trim_start().starts_with(path))
}

/// By one of its last three parts. The earlier ones name the project.
fn is_named_like_an_output(path: &str) -> bool {
    has_word(path, &["out", "output", "outputs", "result", "results", "log", "logs"])
}

pub fn is_named_like_an_input(path: &str) -> bool {
    has_word(path, &["in", "inp", "input", "inputs", "nml", "namelist"])
}

fn has_word(path: &str, words: &[&str]) -> bool {
    let parts = path.rsplit('/').take(3).flat_map(|part| part.split(|c: char| !c.is_ascii_alphabetic()));
    parts.map(str::to_lowercase).any(|part| words.contains(&&*part))
}
