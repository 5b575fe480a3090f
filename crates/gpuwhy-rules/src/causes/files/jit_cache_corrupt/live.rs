//! A damaged file in a cache, and whether this run met it.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Damage, DamageIn, Flaw, LastRead, Who};
use gpuwhy_model::{Confidence, End, Process, Statement, Text, Tool, signal, size};

use super::{AVOID, locks};
use crate::case::Case;
use crate::causes::files::caches::{RUNTIMES, Use};
use crate::causes::files::place::{Place, is_loaded};
use crate::causes::files::refuge::Refuge;
use crate::causes::files::signs::{RUNTIME_FAILED, complaint_of, failed_in_pocl, failing};
use crate::causes::files::survey::places;
use crate::causes::loader::clues::later_failure;
use crate::lead::{Clue, Lead, Leads, cite};
use crate::support::tie::{Mishap, Strength, Tie, bug_after, tie};

pub fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Option<Clue<'a>>) -> bool {
    // A parser's exception reads like a bug of the program's own.
    let unreadable = case.symptoms(kind::DATA_UNREADABLE).filter(|symptom| !symptom.soft).last();
    let is_own_bug = bug_after(case, None).is_some_and(|bug| unreadable.is_none_or(|parser| parser.line != bug.line));
    let mut found: Vec<(Tie, Lead)> = Vec::new();
    for process in failing(case).into_iter().filter(|_| !is_own_bug) {
        let (who, pocl) = (process.who(), failed_in_pocl(case, process));
        for path in suspects(case, process, clue, pocl.as_ref()) {
            for damage in case.ask(DamageIn { who, path }).into_iter().flatten() {
                let Some(place) = Place::holding(case, who, &damage.path) else { continue };
                let in_pocl = pocl.is_some() && place.cache.runtime == "PoCL";
                let mut tie = tie_of(case, process, damage, &place, in_pocl);
                if let Some(parser) =
                    unreadable.filter(|parser| tie.said.is_none() && !later_failure(case, parser, &[]))
                {
                    let told = Place::told_of(case, who, parser).is_some_and(|told| damage.path.is_under(&told.root));
                    if damage.read == LastRead::InThisRun || (told && damage.read == LastRead::Unknown) {
                        tie = Tie { strength: Strength::Close, said: Some(cite(parser)) };
                    }
                }
                if tie.strength > Strength::None {
                    found.push((tie, finding(case, &place, damage)));
                }
            }
        }
    }
    let Some((tie, lead)) = found.into_iter().min_by_key(|(tie, _)| std::cmp::Reverse(tie.strength)) else {
        return false;
    };
    leads.add(tie.apply(lead));
    tie.strength >= Strength::Close
}

/// The files that the failure points at, and the caches to look through.
fn suspects<'a>(case: &Case<'a>, process: &Process, clue: Option<Clue<'a>>, pocl: Option<&Place>) -> Vec<Text> {
    let who = process.who();
    let lines = case.evidence.output.tail.iter().rev().take(6).map(|line| &line.text);
    let words = lines.flat_map(|line| line.split([' ', '\'', '"', ':', '(', ')', ',']));
    let is_file = |word: &&str| word.contains('/') && Text::from(*word).name().contains('.') && !word.ends_with(".py");
    let named = clue.and_then(|clue| clue.symptom.field(field::PATH)).into_iter().chain(words.filter(is_file).take(6));
    let touched = process.fault.iter().flat_map(|fault| &fault.touched).map(|(file, _)| file.clone());
    let files = named.map(Text::from).chain(touched).filter(|file| Place::holding(case, who, file).is_some());

    let told = clue.and_then(|clue| Place::told_of(case, who, clue.symptom));
    let is_compiler = Tool::of(&process.program).is_some();
    let defaults = RUNTIMES.into_iter().filter_map(|cache| Place::of(case, who, cache));
    let mut places: Vec<Place> =
        pocl.cloned().into_iter().chain(told).chain(Place::in_use(case, who)).chain(defaults).collect();
    places.retain(|place| !is_compiler && !place.cache.is_temporary() && place.cache.usage != Use::Downloads);
    let mut paths: Vec<Text> = files.collect();
    for place in places {
        if !paths.contains(&place.root) && case.file(who, &place.root).is_some() {
            paths.push(place.root);
        }
    }
    paths
}

fn tie_of(case: &Case, process: &Process, damage: &Damage, place: &Place, in_pocl: bool) -> Tie {
    let touched = process.fault.as_ref().and_then(|fault| fault.touched.as_ref());
    let faulted = touched.is_some_and(|(file, _)| *file == damage.path);
    let within = Text::new(&*damage.path.dir().name()).join(&*damage.path.name());
    let named = tie(case, Mishap { process, step: None, words: &[within.to_string()], kinds: &[] });
    let failed_build = case.processes().iter().any(|other| other.failed() && Tool::of(&other.program).is_some());
    match damage.read {
        // It is then the trace of a failure, and not its cause.
        _ if damage.fresh && (failed_build || (place.cache.is_temporary() && !faulted)) => {
            named.at_most(Strength::None)
        }
        _ if faulted && matches!(process.end, Some(End::Signal(signal::BUS | signal::SEGV))) => {
            let says = format!("{} {} on touching it", process.name(), process.end.unwrap_or(End::Signal(signal::BUS)));
            Tie { strength: Strength::Firm, said: Some(Statement::new(says, "trace")) }
        }
        _ if named.said.is_some() => named,
        LastRead::InThisRun | LastRead::Unknown if in_pocl => {
            let aborted = matches!(process.end, Some(End::Signal(_)));
            let most = if aborted || damage.read == LastRead::InThisRun { Strength::Close } else { Strength::Loose };
            tie(case, Mishap { process, step: None, words: &[], kinds: &RUNTIME_FAILED }).at_most(most)
        }
        LastRead::InThisRun => named.at_most(if damage.fresh { Strength::Loose } else { Strength::Close }),
        LastRead::Unknown if !damage.fresh => {
            let Some(line) = complaint_of(case, &["cache", "image", "module", "binary"]) else {
                return named.at_most(Strength::None);
            };
            let is_its_own = is_loaded(case, place.who, &place.cache)
                || place.set_by.as_ref().is_some_and(|by| !by.ends_with("HOME"));
            let said = Some(Statement::quoting("the program reported it like this", line));
            Tie {
                said,
                ..named.at_most(if is_its_own && line.text.contains("cache") {
                    Strength::Close
                } else {
                    Strength::Loose
                })
            }
        }
        _ => named.at_most(Strength::None),
    }
}

fn finding<'a>(case: &Case, place: &Place, damage: &Damage) -> Lead<'a> {
    let Damage { path, flaw, .. } = damage;
    let headline = format!("{} in {} {flaw}", path.name(), place.cache.name());
    let amount = if *flaw == Flaw::Empty { String::new() } else { format!(" ({})", size(damage.size)) };
    let read = if damage.read == LastRead::InThisRun { ", and was read during the run" } else { "" };
    let lead = Lead::new(Confidence::Observed, path, headline)
        .because(format!("{path}{amount} {flaw}{read}"), "file system")
        .stating([place.origin()])
        .fix("move that entry aside, once no job uses it", format!("mv {0} {0}.bad", path.quoted()));
    let lead = place.moved(case, lead, "or start from an empty cache", Refuge::Fresh(damage.modified));
    lead.avoid(AVOID).settle(format!("mv {0} {0}.bad && {1}", path.quoted(), case.command()))
}

pub fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let places = places(case);
    // Where any program keeps files, an empty or cut one says nothing of a runtime.
    let is_compiled = |place: &Place| {
        place.cache.usage != Use::Downloads
            && !places.iter().any(|other| other.root == place.root && other.cache.is_common())
    };
    for place in places.iter().filter(|place| is_compiled(place) && case.file(Who::Shell, &place.root).is_some()) {
        let damaged = case.ask(DamageIn { who: Who::Shell, path: place.root.clone() }).and_then(|found| found.first());
        let is_being_built = |damage: &&Damage| case.file(Who::Shell, damage.path.dir().join("lock")).is_some();
        let damaged = damaged.filter(|damage| !is_being_built(damage)).map(|damage| finding(case, place, damage));
        damaged.or_else(|| locks::left_in(case, place)).into_iter().for_each(|lead| leads.add(lead));
    }
}
