//! Replaces secrets in a text.
//!
//! Quoting and wrapping add and change punctuation, so a credential is looked for by its letters and digits alone. A
//! long run of those is enough, and beside a cut a short one.

use std::collections::{HashMap, HashSet};
use std::ops::Range;
use std::sync::LazyLock;

use regex::bytes::Regex;

use super::{Credential, Given, Secrets, in_argument, in_variable, shapes};

const MASK: &str = "<masked>";
/// So many letters and digits of a credential in a row are masked anywhere.
const RUN: usize = 12;
/// A credential with fewer is looked for only as it is.
const SHORTEST_WHOLE: usize = 6;
const SHORTEST_AT_A_CUT: usize = 4;
const CUT: &str = "…";

#[derive(Clone, Copy, PartialEq)]
pub enum Placeholders {
    Alike,
    /// `<masked>[1]`: one for each credential, so that saved evidence still tells two paths apart.
    Numbered,
}

pub struct Masker {
    credentials: Vec<Credential>,
    /// The letters and digits of each.
    letters: Vec<Vec<u8>>,
    /// By their length: each run of `RUN`, and each shorter credential whole.
    runs: HashMap<usize, HashSet<Vec<u8>>>,
}

/// What to replace, and the credential that is exactly there.
type Span = (Range<usize>, Option<usize>);

/// Whether all or part of it stands for a secret.
pub fn is_masked(text: &[u8]) -> bool {
    occurrences(text, MASK.as_bytes()).next().is_some()
}

static NUMBERED: LazyLock<Regex> = LazyLock::new(|| shapes::pattern(r"<masked>\[\d+\]"));

pub(super) fn is_numbered(text: &[u8]) -> bool {
    NUMBERED.find(text).is_some_and(|found| found.len() == text.len())
}

fn occurrences<'a>(text: &'a [u8], part: &'a [u8]) -> impl Iterator<Item = Range<usize>> {
    memchr::memmem::find_iter(text, part).map(|at| at..at + part.len())
}

/// Each with its place. `%40` is the byte that it stands for.
fn letters(text: &[u8]) -> (Vec<u8>, Vec<Range<usize>>) {
    let (mut found, mut at) = ((Vec::new(), Vec::new()), 0);
    while at < text.len() {
        let hex = text.get(at + 1..at + 3).filter(|_| text[at] == b'%');
        let escaped = hex.and_then(|hex| u8::from_str_radix(str::from_utf8(hex).ok()?, 16).ok());
        let (byte, length) = escaped.map_or((text[at], 1), |byte| (byte, 3));
        if byte.is_ascii_alphanumeric() {
            found.extend([(byte, at..at + length)]);
        }
        at += length;
    }
    found
}

impl Masker {
    pub fn new(secrets: &Secrets) -> Masker {
        let of = |known: &Credential| {
            if is_masked(known.value.bytes()) { Vec::new() } else { letters(known.value.bytes()).0 }
        };
        let (letters, mut runs) = (Vec::from_iter(secrets.0.iter().map(of)), HashMap::<_, HashSet<_>>::new());
        // What a wording captures of a line ends at a quote, a space or the like, also within a secret.
        let pieces = secrets.0.iter().filter(|known| !is_masked(known.value.bytes())).flat_map(|known| {
            known.value.bytes().split(|byte| !byte.is_ascii_alphanumeric() && !b"_.-".contains(byte))
        });
        let pieces = Vec::from_iter(pieces.map(|piece| self::letters(piece).0));
        for one in letters.iter().chain(&pieces).filter(|one| one.len() >= SHORTEST_WHOLE) {
            let length = one.len().min(RUN);
            // Without its punctuation, `ubuntu!` is an ordinary word.
            if one.len() >= RUN || super::could_be_credential(one) {
                runs.entry(length).or_default().extend(one.windows(length).map(<[u8]>::to_vec));
            }
        }
        Masker { credentials: secrets.0.clone(), letters, runs }
    }

    pub fn text(&self, text: &[u8], placeholders: Placeholders) -> Vec<u8> {
        self.replace(text, None, placeholders)
    }

    /// The value of the variable `name`.
    pub fn variable(&self, name: &[u8], value: &[u8], placeholders: Placeholders) -> Vec<u8> {
        self.replace(value, in_variable(name, value), placeholders)
    }

    /// One of a list of arguments, after the one `before`.
    pub fn argument(&self, before: &[u8], argument: &[u8], placeholders: Placeholders) -> Vec<u8> {
        self.replace(argument, in_argument(before, argument), placeholders)
    }

    /// A shell line that does the same, by referring to the variables that hold its secrets. `None` if there is none.
    pub fn command(&self, line: &str) -> Option<String> {
        let (mut made, mut from) = (String::new(), 0);
        for (place, credential) in self.spans(line.as_bytes(), None) {
            let variable = self.credentials[credential?].variable.as_ref()?;
            made += line.get(from..place.start)?;
            made += &match open_quote(&line[..place.start]) {
                "" => format!("\"${{{variable}}}\""),
                "\"" => format!("${{{variable}}}"),
                opening => format!("'\"${{{variable}}}\"{opening}"),
            };
            from = place.end;
        }
        Some(made + line.get(from..)?).filter(|made| !is_masked(made.as_bytes()))
    }

    fn replace(&self, text: &[u8], given: Option<Given>, placeholders: Placeholders) -> Vec<u8> {
        let (mut made, mut from) = (Vec::with_capacity(text.len()), 0);
        for (place, credential) in self.spans(text, given) {
            made.extend(&text[from..place.start]);
            match credential.filter(|_| placeholders == Placeholders::Numbered) {
                Some(_) if is_numbered(&text[place.clone()]) => made.extend(&text[place.clone()]),
                Some(index) => made.extend(format!("{MASK}[{}]", index + 1).bytes()),
                None => made.extend(MASK.bytes()),
            }
            from = place.end;
        }
        made.extend(&text[from..]);
        if placeholders == Placeholders::Alike && is_masked(&made) {
            NUMBERED.replace_all(&made, MASK.as_bytes()).into()
        } else {
            made
        }
    }

    /// In order, and apart from each other.
    fn spans(&self, text: &[u8], given: Option<Given>) -> Vec<Span> {
        let mut places = Vec::from_iter(given.into_iter().chain(shapes::find(text)).map(|given| given.place));
        places.extend(self.credentials.iter().flat_map(|known| occurrences(text, known.value.bytes())));
        if !self.credentials.is_empty() {
            places.extend(self.parts(text));
        }
        places.sort_by_key(|place| place.start);
        let mut merged: Vec<Range<usize>> = Vec::new();
        for place in places {
            match merged.last_mut().filter(|last| place.start < last.end) {
                Some(last) => last.end = last.end.max(place.end),
                None => merged.push(place),
            }
        }
        let credential = |place: &Range<usize>| {
            self.credentials.iter().position(|known| *known.value.bytes() == text[place.clone()])
        };
        merged.into_iter().map(|place| (place.clone(), credential(&place))).collect()
    }

    fn parts(&self, text: &[u8]) -> Vec<Range<usize>> {
        let (letters, places) = letters(text);
        let place = |run: Range<usize>| places[run.start].start..places[run.end - 1].end;
        let mut found = Vec::new();
        for (length, runs) in &self.runs {
            let starts = letters.windows(*length).enumerate().filter(|(_, run)| runs.contains(*run));
            found.extend(starts.map(|(start, _)| place(start..start + length)));
        }
        for cut in occurrences(text, CUT.as_bytes()) {
            let at = places.partition_point(|place| place.start < cut.start);
            let (before, after) = letters.split_at(at);
            for (known, length) in self
                .letters
                .iter()
                .flat_map(|known| (SHORTEST_AT_A_CUT..known.len().min(RUN)).map(move |length| (known, length)))
            {
                if before.ends_with(&known[..length]) {
                    found.push(place(at - length..at));
                }
                if after.starts_with(&known[known.len() - length..]) {
                    found.push(place(at..at + length));
                }
            }
        }
        found
    }
}

/// How the quotation began that a shell is in after reading `line`, or nothing.
fn open_quote(line: &str) -> &'static str {
    let (mut open, mut rest) = ("", line.as_bytes());
    while !rest.is_empty() {
        let length;
        (open, length) = match (open, rest) {
            ("" | "\"" | "$'", [b'\\', _, ..]) => (open, 2),
            ("", [b'$', b'\'', ..]) => ("$'", 2),
            ("", [b'\'', ..]) => ("'", 1),
            ("", [b'"', ..]) => ("\"", 1),
            ("'" | "$'", [b'\'', ..]) | ("\"", [b'"', ..]) => ("", 1),
            _ => (open, 1),
        };
        rest = &rest[length..];
    }
    open
}
