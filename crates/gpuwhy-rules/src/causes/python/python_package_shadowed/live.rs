//! The rule where both copies of the package can be looked at.

use std::cmp::Ordering;

use gpuwhy_model::facts::{HiddenPackage, HiddenPackages, PackageCopy, PackageMentions, RealPath, Site, module_name};
use gpuwhy_model::python::compare_versions;
use gpuwhy_model::{Line, Process};

use super::Shadowed;
use crate::engine::prelude::*;
use crate::engine::topic::Words;
use crate::support::loading::{FailedLoad, failed_loads, suspects};
use crate::support::python;
use crate::support::python::failure::Failure;

/// How Python says that a name is not there. The name follows in quotes.
const LACKING: [&str; 4] = ["has no attribute", "cannot import name", "unexpected keyword argument", "No module named"];

const VERSIONS: Topic = Topic::new(&["version", "requires", "required", "needs", "old"]);

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let is_python = |p: &&Process| p.name().starts_with("python") && case.ended_the_command(p);
    for process in suspects(case).into_iter().filter(is_python).take(2) {
        let (who, python) = (process.who(), process.arguments.first().unwrap_or(&process.program).clone());
        let packages = case.ask(HiddenPackages { who, python }).map_or(&[][..], Vec::as_slice);
        let failure = Failure::of(case);
        let added = failure.as_ref().and_then(|failure| added_by_the_program(case, failure, packages));
        let unmet = |package: &HiddenPackage| unmet_by_the_winner(failure.as_ref()?, package);
        let in_output = |package: &&HiddenPackage| {
            case.evidence.output.tail.iter().any(|line| names(&line.text, &package.name))
                || case.ending.frames().any(|frame| Text::new(&frame.file).is_under(&package.winner.path))
                || unmet(package).is_some()
                || process.libraries.iter().any(|library| library.path.is_under(&package.winner.path))
        };
        let (mut named, others): (Vec<_>, Vec<_>) = packages.iter().chain(&added).partition(in_output);
        // An error about a method or an argument names no package.
        named.extend(if others.len() <= 4 { others } else { Vec::new() });
        // A script may be named like any module, as long as nothing imports that.
        let is_only_run = |package: &&HiddenPackage| {
            let frames = case
                .ending
                .error
                .into_iter()
                .flat_map(|error| &error.chain)
                .flat_map(|raised| raised.frames.iter().skip(1));
            let is_imported = frames
                .into_iter()
                .any(|it| it.function == "<module>" && Text::new(&it.file).is_under(&package.winner.path));
            let is_named = case
                .ending
                .symptoms
                .iter()
                .filter_map(|it| it.field(field::MODULE))
                .any(|it| it.split('.').next() == Some(&package.name));
            package.site == Some(Site::Script) && !is_imported && !is_named
        };
        for package in named.into_iter().filter(|package| !is_only_run(package)).take(8) {
            if let Some((hypothesis, why)) = hypothesis(case, process, package, unmet(package)) {
                hypotheses.propose(hypothesis, &Shadowed::Seen { who, package, why });
            }
        }
    }
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let (python, is_chosen) = (python::chosen(case), python::is_named(case));
    let mut places: Vec<Text> = Vec::new();
    for package in case.ask(HiddenPackages { who: Who::Shell, python }).into_iter().flatten() {
        let HiddenPackage { winner, hidden, entry, .. } = package;
        // The user's directory is meant to override the system's packages with newer ones.
        let versions = winner.version.as_ref().zip(hidden.version.as_ref());
        let is_older =
            versions.and_then(|(winner, hidden)| compare_versions(winner, hidden)).is_some_and(Ordering::is_lt);
        let is_meant = !is_older && entry.is_none() && hidden.path.is_under("/usr") && !is_chosen;
        let differs = winner.version != hidden.version || winner.version.is_none();
        if differs && !is_meant && !places.contains(&winner.path.dir()) {
            places.push(winner.path.dir());
            hypotheses.warn(Answer::Observed, &Shadowed::Seen { who: Who::Shell, package, why: None });
        }
    }
}

fn names(text: &str, word: &str) -> bool {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').any(|other| other == word)
}

/// The name that a line says is missing.
fn lacking(line: &Line) -> Option<&str> {
    let rest = LACKING.iter().find_map(|phrase| Some(line.text.split_once(phrase)?.1))?;
    rest.split(['\'', '"']).nth(1)?.rsplit('.').next().filter(|name| !name.is_empty())
}

/// The error says that a package came from another place than the one where `sys.path` leads at the start.
fn added_by_the_program(case: &Case, failure: &Failure, known: &[HiddenPackage]) -> Option<HiddenPackage> {
    let Failure { python, lack: Some((lack, symptom)), .. } = failure else { return None };
    let name = lack.module()?.split('.').next().filter(|name| known.iter().all(|it| it.name != *name))?;
    let file = Text::from(symptom.field(field::PATH)?);
    let is_top = |path: &Text| module_name(&path.name()) == Some(name);
    let path =
        file.path().ancestors().map(Text::new).find(is_top).filter(|it| python.environment.owner_of(it).is_none())?;
    let own = python.module(case, name)?.filter(|own| own.site == Site::Installation && !own.is_namespace)?;
    let real = |path: &Text| case.ask(RealPath { who: python.who, path: path.clone() });
    let version = python.environment.owner_of(&own.path).map(|one| one.version.clone());
    let (winner, hidden) = (PackageCopy { path, version: None }, PackageCopy { path: own.path.clone(), version });
    (real(&winner.path)? != real(&hidden.path)?).then(|| HiddenPackage {
        name: name.into(),
        entry: None,
        site: Some(Site::Program),
        winner,
        hidden,
    })
}

/// A package that the error passed through asks for the hidden version, and not for the one that it got.
fn unmet_by_the_winner(failure: &Failure, package: &HiddenPackage) -> Option<Statement> {
    let winner = failure.python.environment.owner_of(&package.winner.path)?;
    let hidden = failure.python.hidden_by(winner).filter(|_| failure.is_at_import() || failure.lack.is_some())?;
    failure.distributions().into_iter().find_map(|(_, by)| {
        let wanted = by.requirements_on(winner).find(|it| !it.allows(&winner.version) && it.allows(&hidden.version))?;
        Some(Statement::new(
            format!("{by} needs {wanted}, which only the environment's copy is"),
            by.metadata.to_string(),
        ))
    })
}

/// With a fact that ties the error to the package.
fn hypothesis<'a>(
    case: &Case<'a>,
    process: &'a Process,
    package: &HiddenPackage,
    unmet: Option<Statement>,
) -> Option<(Hypothesis<'a>, Option<Statement>)> {
    let HiddenPackage { name, winner, hidden, .. } = package;
    let is_winners = |failed: &FailedLoad| {
        failed.attempt.load.objects.first().and_then(|it| it.path()).is_some_and(|path| path.is_under(&winner.path))
    };
    if let Some(failed) = failed_loads(case).into_iter().find(is_winners) {
        let says = format!("its {} does not load: it lacks {}", failed.needer(), failed.problem.lack);
        return Some((
            failed.hypothesis().answer_at_most(Answer::Confirms),
            Some(Statement::new(says, "loader simulation")),
        ));
    }
    // All else goes by the exception that ended the process: where it was raised, and what it says.
    let error = case.ending.error?;
    let frames = error.chain.iter().filter_map(|raised| raised.frames.last());
    let frame = frames.rev().find(|frame| Text::new(&frame.file).is_under(&winner.path));
    let fails_at_import = frame.is_some_and(|frame| frame.function == "<module>");
    let ends_over = |line: &Line, answer| Hypothesis::in_process(process).answer(answer).named_by([&line.text]);
    if let Some(why) = unmet {
        return Some((ends_over(error.lines.last()?, Answer::Confirms), Some(why)));
    }
    let lines = || error.lines.iter().rev();
    if let Some((line, word)) = lines().find_map(|line| Some((line, lacking(line)?))) {
        let has = |copy: &PackageCopy| {
            case.ask(PackageMentions { who: process.who(), path: copy.path.clone(), word: word.into() }).copied()
        };
        let is_about_it = names(&line.text, name);
        // Any package may happen to contain a short word.
        let is_telling =
            is_about_it || (word.len() > 3 && !line.text.contains("module") && !line.text.contains("NoneType"));
        return match (has(hidden), has(winner)) {
            (Some(true), Some(false)) if is_telling => {
                let only = Statement::new(format!("only the environment's copy has {word}"), hidden.path.to_string());
                Some((ends_over(line, Answer::Observed), Some(only)))
            }
            // A script that imports its own namesake has the name in that very line.
            (Some(true), _) if is_about_it && package.site == Some(Site::Script) => {
                Some((ends_over(line, Answer::Confirms), None))
            }
            _ if fails_at_import => Some((ends_over(line, Answer::Confirms), None)),
            (Some(true) | None, _) if is_about_it => Some((ends_over(line, Answer::Suggests), None)),
            _ => None,
        };
    }
    let is_of_versions = |line: &&Line| {
        let has_version =
            winner.version.as_ref().is_some_and(|version| version.contains('.') && line.text.contains(version));
        (names(&line.text, name) || has_version)
            && winner.version != hidden.version
            && VERSIONS.is_in(&Words::of(&line.text))
    };
    let other_build = case
        .symptoms(kind::BUILT_FOR_OTHER_VERSION)
        .find(|said| said.field(field::HOST) == Some(name) || frame.is_some());
    let hypothesis = match lines().find(is_of_versions).or(other_build.map(Symptom::quoted)) {
        Some(line) => ends_over(line, Answer::Confirms),
        None if fails_at_import => ends_over(error.lines.last()?, Answer::Confirms),
        None if frame.is_some() || lines().any(|line| names(&line.text, name)) => {
            ends_over(error.lines.last()?, Answer::Suggests)
        }
        None => return None,
    };
    Some((hypothesis, None))
}
