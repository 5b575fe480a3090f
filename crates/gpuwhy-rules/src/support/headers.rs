//! The names that a build found undeclared, and what the headers on its search path say about them.

use gpuwhy_knowledge::{field, kind, release_of};
use gpuwhy_model::facts::{HeaderSearch, Headers};
use gpuwhy_model::{Process, Tool};

use crate::engine::prelude::*;

const MOST_NAMES: usize = 12;

pub struct Unknown<'a> {
    /// An identifier, or `tag.member`.
    pub name: String,
    pub symptom: &'a Symptom,
}

impl<'a> Unknown<'a> {
    /// That the build failed over it, where the headers were read. `is_traced` if it is known which the compiler took.
    pub fn hypothesis(&self, is_traced: bool) -> Hypothesis<'a> {
        Hypothesis::from(Match::new(self.symptom, NearlyAlways)).answer(if is_traced {
            Answer::Observed
        } else {
            Answer::Confirms
        })
    }
}

/// In the order that the compiler met them.
pub fn unknown_names<'a>(case: &Case<'a>) -> Vec<Unknown<'a>> {
    let declared_as = |variable: Option<&str>| {
        case.symptoms(kind::QUOTED_DECLARATION).find(|line| line.field(field::VARIABLE) == variable)?.field(field::NAME)
    };
    let unlinked = |name: &&str| case.symptoms(kind::UNDEFINED_REFERENCE).any(|s| s.field(field::SYMBOL) == Some(name));
    let name_in = |symptom: &'a Symptom| match (symptom.field(field::TAG), symptom.field(field::NAME)) {
        _ if kind::INCOMPLETE_VARIABLE.matches(symptom) => {
            declared_as(symptom.field(field::VARIABLE)).map(str::to_owned)
        }
        (_, name) if kind::IMPLICIT_DECLARATION.matches(symptom) => {
            name.filter(|name| unlinked(name) || case.has(kind::INCOMPLETE_VARIABLE)).map(str::to_owned)
        }
        _ if !kind::UNDECLARED.matches(symptom) => None,
        (Some(tag), Some(member)) => Some(format!("{tag}.{member}")),
        (_, name) => name.map(str::to_owned),
    };
    let mut found: Vec<Unknown> = Vec::new();
    for symptom in case.all_symptoms() {
        if let Some(name) = name_in(symptom).filter(|name| found.iter().all(|earlier| earlier.name != *name)) {
            found.push(Unknown { name, symptom });
        }
    }
    found.truncate(MOST_NAMES);
    found
}

/// Asks about all unknown names at once, from the side of the compiler that printed `unknown`.
pub fn search<'a>(case: &Case<'a>, unknown: &Unknown) -> Option<(Who, &'a Headers)> {
    let names: Vec<String> = unknown_names(case).into_iter().map(|unknown| unknown.name).collect();
    let mut include: Vec<String> = names.iter().filter_map(|name| Some(release_of(name)?.header.into())).collect();
    include.sort();
    include.dedup();

    // configure and `make -j` leave many failed compilers. The right one read the file that the error is in.
    let file = unknown.symptom.field(field::FILE).map(Text::from);
    let read_it = |process: &&Process| {
        let mut read = process.arguments.iter().chain(&process.headers);
        file.as_ref().is_some_and(|file| read.any(|path| path.path().ends_with(file.tidy())))
    };
    let compilers = || failed_tools(case, Tool::reads_headers);
    let compiler = compilers().find(read_it).or(compilers().find(|_| file.is_none()));
    let who = compiler.or(failed_tools(case, |tool| tool == Tool::Linker).next()).map_or(Who::Shell, Process::who);
    Some((who, case.ask(HeaderSearch { who, names, include })?))
}

/// Latest first.
pub fn failed_tools<'a>(case: &Case<'a>, wanted: fn(Tool) -> bool) -> impl Iterator<Item = &'a Process> + use<'a> {
    case.processes()
        .iter()
        .rev()
        .filter(move |process| process.failed() && Tool::of(&process.program).is_some_and(wanted))
}

/// `tag.member` as people say it.
pub fn spoken(name: &str) -> String {
    name.split_once('.').map_or_else(|| name.to_owned(), |(tag, member)| format!("member {member} of {tag}"))
}

/// Warns against the compiler's suggestion, where it made one.
pub fn against_suggestion(description: Description, symptom: &Symptom) -> Description {
    let suggestion = symptom.line.text.split_once("did you mean '").and_then(|(_, rest)| rest.split_once('\''));
    match suggestion {
        Some((name, _)) => description.avoid(format!(
            "the compiler's suggestion, {name}, is only a similar name: it can compile and do something else"
        )),
        None => description.avoid("defining the name by hand leaves the header and the library in disagreement"),
    }
}
