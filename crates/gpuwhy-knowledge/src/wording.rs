//! Matching one line against one wording.

use std::collections::BTreeMap;
use std::sync::{LazyLock, OnceLock};

use gpuwhy_model::{Role, Symptom};
use regex::bytes::{Regex, RegexBuilder};

/// A kind of symptom, which many wordings can share.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Kind {
    pub id: &'static str,
    pub role: Role,
    /// What such a line says, as a clause that can stand in a report.
    pub means: &'static str,
}

impl Kind {
    pub fn of(symptom: &Symptom) -> Option<Kind> {
        crate::kind::ALL.iter().copied().find(|kind| kind.matches(symptom))
    }

    pub fn matches(self, symptom: &Symptom) -> bool {
        self.id == symptom.kind
    }
}

pub struct Wording {
    pub kind: Kind,
    /// Text that the line must contain, in either case. Only then is a pattern compiled and tried.
    pub literal: &'static str,
    pattern: Option<&'static str>,
    is_anchored: bool,
    unless: Option<&'static str>,
    fields: &'static [(&'static str, &'static str)],
    #[cfg(test)]
    example: &'static str,
}

static BUILT_IN: &[Wording] = include!(concat!(env!("OUT_DIR"), "/wordings.rs"));

/// The built-in ones, and then the site's. The first use reads the site's files.
pub static WORDINGS: LazyLock<Vec<&Wording>> =
    LazyLock::new(|| BUILT_IN.iter().chain(&crate::site::get().wordings).collect());

impl Wording {
    /// From a site's file, which lives as long as the process. The texts have been checked.
    pub(crate) fn new(
        kind: Kind,
        literal: String,
        patterns: [Option<String>; 2],
        fields: BTreeMap<String, String>,
    ) -> Wording {
        let keep = |text: String| &*text.leak();
        let [pattern, unless] = patterns.map(|pattern| pattern.map(keep));
        Wording {
            kind,
            literal: keep(literal),
            is_anchored: pattern.is_some_and(|text| text.contains('^')),
            pattern,
            unless,
            fields: Vec::from_iter(fields.into_iter().map(|(name, value)| (keep(name), keep(value)))).leak(),
            #[cfg(test)]
            example: "",
        }
    }
}

/// The fields of `line`, which contains the literal of `WORDINGS[index]`, if the rest of that wording fits too.
pub fn recognise(index: usize, line: &str) -> Option<BTreeMap<String, String>> {
    let wording = &WORDINGS[index];
    let mut fields = BTreeMap::new();
    if let Some(pattern) = wording.pattern {
        let regex = compiled(index, 0, pattern);
        let found = regex.captures(line.as_bytes())?;
        for name in regex.capture_names().flatten() {
            if let Some(value) = found.name(name) {
                fields.insert(name.to_owned(), String::from_utf8_lossy(value.as_bytes()).into_owned());
            }
        }
    }
    if wording.unless.is_some_and(|unless| compiled(index, 1, unless).is_match(line.as_bytes())) {
        return None;
    }
    fields.extend(wording.fields.iter().map(|&(name, value)| (name.to_owned(), value.to_owned())));
    Some(fields)
}

/// A quicker test, for a line that may still have a prefix. A pattern that looks for the line's start cannot tell.
pub fn may_fit(index: usize, line: &[u8]) -> bool {
    let wording = &WORDINGS[index];
    wording.is_anchored || wording.pattern.is_none_or(|pattern| compiled(index, 0, pattern).is_match(line))
}

fn compiled(index: usize, slot: usize, pattern: &str) -> &'static Regex {
    type Compiled = [OnceLock<Regex>; 2];
    static COMPILED: LazyLock<Vec<Compiled>> = LazyLock::new(|| WORDINGS.iter().map(|_| Compiled::default()).collect());
    // Without Unicode classes a pattern compiles several times faster, and `\S` still passes over any byte.
    COMPILED[index][slot]
        .get_or_init(|| RegexBuilder::new(pattern).unicode(false).build().expect("build.rs has parsed it"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_wording_recognises_its_example() {
        let fits = |(index, wording): &(usize, &&Wording)| {
            wording.example.to_lowercase().contains(&wording.literal.to_lowercase())
                && recognise(*index, wording.example).is_some()
        };
        let misfits: Vec<_> = WORDINGS.iter().enumerate().filter(|w| !fits(w)).map(|(_, w)| w.example).collect();
        assert!(misfits.is_empty(), "{misfits:#?}");
    }
}
