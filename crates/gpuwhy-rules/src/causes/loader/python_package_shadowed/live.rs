//! The rule where both copies of the package can be looked at.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{HiddenPackage, HiddenPackages, PackageCopy, PackageMentions, Who};
use gpuwhy_model::{Change, Confidence, Content, Line, Process, Statement, Text, Usage};

use super::AVOID;
use crate::case::Case;
use crate::lead::{Lead, Leads};
use crate::support::changes::directory;
use crate::support::loading::{failed_loads, suspects};
use crate::support::tie::{Strength, failure_reached_the_top, superseded};

/// How Python says that a name is not there. The name follows in quotes.
const LACKING: [&str; 4] = ["has no attribute", "cannot import name", "unexpected keyword argument", "No module named"];
/// The last lines of the output, among which the error that ended it is.
const LAST: usize = 4;

pub fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let is_python =
        |p: &&Process| p.name().starts_with("python") && failure_reached_the_top(case, p) && !superseded(case, p);
    for process in suspects(case).into_iter().filter(is_python).take(2) {
        let (who, python) = (process.who(), process.arguments.first().unwrap_or(&process.program).clone());
        let packages = case.ask(HiddenPackages { who, python }).map_or(&[][..], Vec::as_slice);
        let in_output = |package: &&HiddenPackage| {
            case.evidence.output.tail.iter().any(|line| names(&line.text, &package.name))
                || process.libraries.iter().any(|library| library.path.is_under(&package.winner.path))
        };
        let (mut named, others): (Vec<_>, Vec<_>) = packages.iter().partition(in_output);
        // An error about a method or an argument names no package.
        named.extend(if others.len() <= 4 { others } else { Vec::new() });
        for package in named.into_iter().take(8) {
            if let Some((confidence, why)) = blame(case, process, package) {
                let mut lead = finding(case, who, package).stating(why);
                lead.finding.confidence = confidence;
                leads.add(lead);
            }
        }
    }
}

pub fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let named = case.evidence.survey.as_ref().and_then(|survey| survey.python.clone());
    let active = ["VIRTUAL_ENV", "CONDA_PREFIX"].into_iter().find_map(|name| case.variable(Who::Shell, name));
    let is_chosen = named.is_some();
    let python = named.or(active.map(|prefix| prefix.join("bin/python"))).unwrap_or("python3".into());
    let mut places: Vec<Text> = Vec::new();
    for package in case.ask(HiddenPackages { who: Who::Shell, python }).into_iter().flatten() {
        let HiddenPackage { winner, hidden, entry, .. } = package;
        // The user's directory is meant to override the system's packages with newer ones.
        let numbers = |version: &Option<String>| -> Option<Vec<u64>> {
            Some(version.as_ref()?.split('.').map_while(|part| part.parse().ok()).collect())
        };
        let is_older =
            numbers(&winner.version).zip(numbers(&hidden.version)).is_some_and(|(winner, hidden)| winner < hidden);
        let is_meant = !is_older && entry.is_none() && hidden.path.is_under("/usr") && !is_chosen;
        let differs = winner.version != hidden.version || winner.version.is_none();
        if differs && !is_meant && !places.contains(&winner.path.dir()) {
            places.push(winner.path.dir());
            leads.add(finding(case, Who::Shell, package));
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

fn blame(case: &Case, process: &Process, package: &HiddenPackage) -> Option<(Confidence, Vec<Statement>)> {
    let HiddenPackage { name, winner, hidden, .. } = package;
    let tail = &case.evidence.output.tail;
    let last = || tail.iter().rev().take(LAST).filter(|line| !line.text.trim_start().starts_with("File "));
    let quote = |line| Statement::quoting("the program reported it like this", line);
    let is_in_winner = |line: &Line| line.text.contains(&*winner.path.lossy());
    let frame = tail.iter().rfind(|line| line.text.trim_start().starts_with("File "));
    let failed_there = frame.is_some_and(is_in_winner);
    let fails_at_import = failed_there && frame.is_some_and(|line| line.text.ends_with("<module>"));

    let is_winners = |path: Option<&Text>| path.is_some_and(|path| path.is_under(&winner.path));
    let mut loads = failed_loads(case).into_iter().filter(|failed| failed.tie.strength >= Strength::Close);
    if let Some(failed) = loads.find(|failed| is_winners(failed.attempt.load.objects.first().and_then(|o| o.path()))) {
        let says = format!("its {} does not load, for want of {}", failed.needer(), failed.problem.lack);
        return Some((Confidence::Likely, vec![Statement::new(says, "loader simulation")]));
    }
    if let Some((line, word)) = last().find_map(|line| Some((line, lacking(line)?))) {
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
                Some((Confidence::Observed, vec![only, quote(line)]))
            }
            _ if fails_at_import => Some((Confidence::Likely, vec![quote(line)])),
            (Some(true) | None, _) if is_about_it => Some((Confidence::Possible, vec![quote(line)])),
            _ => None,
        };
    }
    let is_of_versions = |line: &&Line| {
        let has_version = winner.version.as_ref().is_some_and(|version| line.text.contains(version));
        let words = ["version", "requires", "required", "needs", "old"];
        (names(&line.text, name) || has_version && winner.version.as_ref().is_some_and(|v| v.contains('.')))
            && winner.version != hidden.version
            && words.iter().any(|word| names(&line.text, word))
    };
    let other_build =
        case.symptoms(kind::BUILT_FOR_OTHER_VERSION).find(|said| said.field(field::HOST) == Some(name) || failed_there);
    match last().find(is_of_versions).or(other_build.map(|said| &said.line)) {
        Some(line) => Some((Confidence::Likely, vec![quote(line)])),
        None if fails_at_import => Some((Confidence::Likely, Vec::from_iter(tail.last().map(quote)))),
        None if failed_there || last().any(|line| names(&line.text, name)) => {
            Some((Confidence::Possible, Vec::from_iter(tail.last().map(quote))))
        }
        None => None,
    }
}

fn finding<'a>(case: &Case<'a>, who: Who, package: &HiddenPackage) -> Lead<'a> {
    let HiddenPackage { name, entry, winner, hidden } = package;
    let label = |copy: &PackageCopy| copy.version.as_ref().map_or(name.clone(), |version| format!("{name} {version}"));
    let headline =
        format!("{} from {} hides the environment's own {}", label(winner), winner.path.dir(), label(hidden));
    let (why, title, change) = match entry {
        Some(entry) => ("it is on PYTHONPATH", "take it off PYTHONPATH", Change::remove("PYTHONPATH", entry)),
        None => ("it is the user's own directory", "ignore that directory", Change::set("PYTHONNOUSERSITE", "1")),
    };
    let link = Content::Link { name: Text::new(&*hidden.path.name()), target: hidden.path.clone() };
    let only_it = directory(case, who, "python", vec![link], "PYTHONPATH", Usage::First(String::new()));
    Lead::new(Confidence::Observed, winner.path.dir(), headline)
        .because(format!("Python finds {} first, since {why}", winner.path), &winner.path)
        .because(format!("the environment has {}", hidden.path), &hidden.path)
        .cure(case, who, title, [change])
        .cure(case, who, format!("or put only the environment's {name} first"), only_it)
        .avoid(AVOID)
        .settle(format!("gpuwhy run --prove -- {}", case.command()))
}
