//! The evidence as a rule sees it.
//!
//! Rules are pure. One that needs a fact asks for it, and goes without if the evidence does not hold it; the caller
//! then collects the answers and diagnoses again. Messages of earlier attempts are hidden from rules, and those that
//! the job survived come last, so that a rule which takes the first of a kind gets the one that matters.

use std::cell::RefCell;
use std::cmp::Reverse;
use std::ffi::OsStr;

use gpuwhy_knowledge::Kind;
use gpuwhy_model::facts::{Fact, Facts, File, FileAt, Holds, Question, TextOf, Who};
use gpuwhy_model::{Evidence, Level, Place, Process, Symptom, Text, Unchecked};

use super::ending::Ending;
use super::hypothesis::{Likelihood, Match};

/// How far apart the frames of a traceback and its exception may lie.
const NEAR: u64 = 30;

pub struct Case<'a> {
    pub evidence: &'a Evidence,
    pub ending: Ending<'a>,
    symptoms: Vec<&'a Symptom>,
    questions: RefCell<Facts>,
    unchecked: RefCell<Vec<Unchecked>>,
}

impl<'a> Case<'a> {
    pub fn new(evidence: &'a Evidence) -> Case<'a> {
        let mut symptoms =
            Vec::from_iter(evidence.output.symptoms.iter().filter(|it| it.place != Place::EarlierAttempt));
        symptoms.sort_by_key(|symptom| was_passed(symptom));
        Case {
            evidence,
            ending: Ending::of(evidence),
            symptoms,
            questions: RefCell::default(),
            unchecked: RefCell::new(evidence.unchecked.clone()),
        }
    }

    /// The answer, if the evidence has it. If not, the rules run again once it does.
    pub fn ask<Q: Question>(&self, question: Q) -> Option<&'a Q::Answer>
    where
        Facts: Holds<Q>,
    {
        if !self.is_live() {
            return None;
        }
        let entry = self.evidence.facts.entries().iter().find(|entry| entry.question == question);
        match entry.and_then(|entry| entry.answer.as_ref()) {
            Some(Fact::Known(answer)) => return Some(answer),
            Some(Fact::Unreadable(why)) => self.note_unchecked(question.topic(), why),
            None => {
                self.note_unchecked(question.topic(), "it is not in the evidence");
                self.questions.borrow_mut().pose(question);
            }
        }
        None
    }

    /// Whether the evidence was taken on the machine in question, and is not just its logs.
    pub fn is_live(&self) -> bool {
        self.evidence.machine.is_some()
    }

    pub fn level(&self) -> Level {
        self.evidence.run.as_ref().map_or(Level::Plain, |run| run.level)
    }

    pub fn processes(&self) -> &'a [Process] {
        self.evidence.processes()
    }

    /// Whose side of the machine matters: the culprit's, or the shell's where nothing ran.
    pub fn who(&self) -> Who {
        self.culprit().map_or(Who::Shell, Process::who)
    }

    /// The file at a path. `None` also where that is not known; ask `FileAt` to tell the two apart.
    pub fn file(&self, who: Who, path: impl AsRef<OsStr>) -> Option<&'a File> {
        self.ask(FileAt { who, path: Text::new(path) })?.file()
    }

    /// A small file below `/proc`, `/sys` or `/etc`. `None` also where that is not known.
    pub fn text(&self, who: Who, path: impl AsRef<OsStr>) -> Option<&'a str> {
        self.ask(TextOf { who, path: Text::new(path) })?.as_deref()
    }

    pub fn variable(&self, who: Who, name: &str) -> Option<&'a Text> {
        self.evidence.variable(who, name)
    }

    /// The command as a shell line.
    pub fn command(&self) -> String {
        let words = self.evidence.run.iter().flat_map(|run| &run.command).map(Text::quoted).collect::<Vec<_>>();
        if words.is_empty() { "COMMAND".into() } else { words.join(" ") }
    }

    pub fn all_symptoms(&self) -> impl DoubleEndedIterator<Item = &'a Symptom> + use<'a, '_> {
        self.symptoms.iter().copied()
    }

    pub fn symptoms(&self, kind: Kind) -> impl Iterator<Item = &'a Symptom> + use<'a> {
        Vec::from_iter(self.all_symptoms().filter(|symptom| kind.matches(symptom))).into_iter()
    }

    pub fn symptom(&self, kind: Kind) -> Option<&'a Symptom> {
        self.all_symptoms().find(|symptom| kind.matches(symptom))
    }

    pub fn has(&self, kind: Kind) -> bool {
        self.symptom(kind).is_some()
    }

    pub fn has_any(&self, kinds: &[Kind]) -> bool {
        kinds.iter().any(|kind| self.has(*kind))
    }

    /// The messages of these kinds, each with how often its kind means the cause.
    pub fn matches(&self, table: &[(Kind, Likelihood)]) -> Vec<Match<'a>> {
        table.iter().flat_map(|&(kind, likelihood)| self.graded(kind, |_| Some(likelihood))).collect()
    }

    /// The messages of a kind whose likelihood depends on what they say. Those that `grade` gives none are left out.
    pub fn graded(&self, kind: Kind, grade: impl Fn(&'a Symptom) -> Option<Likelihood>) -> Vec<Match<'a>> {
        self.symptoms(kind).filter_map(|symptom| Some(Match::new(symptom, grade(symptom)?))).collect()
    }

    /// The message that speaks best for a cause. Of equals it is the one in the ending, and otherwise the first.
    pub fn best(&self, matches: impl IntoIterator<Item = Match<'a>>) -> Option<Match<'a>> {
        matches.into_iter().min_by_key(|Match { symptom, likelihood, need }| {
            (
                was_passed(symptom),
                *need,
                Reverse(*likelihood),
                symptom.soft,
                symptom.place != Place::Ending,
                self.position(symptom),
            )
        })
    }

    pub fn best_of(&self, matches: impl IntoIterator<Item = Option<Match<'a>>>) -> Option<Match<'a>> {
        self.best(matches.into_iter().flatten())
    }

    pub fn best_graded(&self, kind: Kind, grade: impl Fn(&'a Symptom) -> Option<Likelihood>) -> Option<Match<'a>> {
        self.best(self.graded(kind, grade))
    }

    pub fn best_match(&self, table: &[(Kind, Likelihood)]) -> Option<Match<'a>> {
        self.best(self.matches(table))
    }

    /// The symptoms of a kind within a traceback's length of `symptom`.
    pub fn near(&self, kind: Kind, symptom: &'a Symptom) -> impl Iterator<Item = &'a Symptom> + use<'a> {
        self.symptoms(kind).filter(|other| distance(symptom, other).is_some_and(|lines| lines <= NEAR))
    }

    /// Whether the line of `symptom` is also of this kind.
    pub fn is_also(&self, kind: Kind, symptom: &Symptom) -> bool {
        self.symptoms(kind).any(|other| distance(symptom, other) == Some(0))
    }

    /// The place of a symptom in the order of appearance.
    pub fn position(&self, symptom: &Symptom) -> usize {
        self.evidence.output.symptoms.iter().position(|other| std::ptr::eq(other, symptom)).unwrap_or(usize::MAX)
    }

    pub fn note_unchecked(&self, what: impl Into<String>, why: impl Into<String>) {
        let note = Unchecked { what: what.into(), why: why.into() };
        let mut unchecked = self.unchecked.borrow_mut();
        if !unchecked.contains(&note) {
            unchecked.push(note);
        }
    }

    pub fn unchecked(&self) -> Vec<Unchecked> {
        self.unchecked.borrow().clone()
    }

    pub fn into_questions(self) -> Facts {
        self.questions.into_inner()
    }
}

/// Whether the job went on from it.
fn was_passed(symptom: &Symptom) -> bool {
    matches!(symptom.place, Place::Handled | Place::Survived)
}

/// In lines, between their first or their latest appearances.
fn distance(one: &Symptom, other: &Symptom) -> Option<u64> {
    let pairs = [(&one.line, &other.line), (one.quoted(), other.quoted())];
    pairs.into_iter().filter(|(a, b)| a.source == b.source).map(|(a, b)| a.number.abs_diff(b.number)).min()
}
