//! A damaged file in a cache, and whether this run met it.

use gpuwhy_model::facts::{Damage, DamageIn, Flaw, LastRead};
use gpuwhy_model::{End, Process, Tool, signal, size};

use super::{Corrupt, locks};
use crate::causes::files::caches::{RUNTIMES, Use};
use crate::causes::files::calls::{RUNTIME_FAILED, failed_in_pocl};
use crate::causes::files::place::{Place, is_loaded};
use crate::causes::files::relocation::Target;
use crate::causes::files::survey::places;
use crate::engine::prelude::*;

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, found: Option<Match<'a>>) {
    for process in case.failing() {
        let (who, pocl) = (process.who(), failed_in_pocl(case, process));
        for path in suspects(case, process, found, pocl.as_ref()) {
            for damage in case.ask(DamageIn { who, path }).into_iter().flatten() {
                let Some(place) = Place::holding(case, who, &damage.path) else { continue };
                let in_pocl = pocl.is_some() && place.cache.runtime == "PoCL";
                if let Some(hypothesis) = hypothesis(case, process, damage, &place, in_pocl) {
                    hypotheses.propose(hypothesis.only_as_cause(), &Corrupt::Damaged(place, damage));
                }
            }
        }
    }
}

/// The files that the failure points at, and the caches to look through.
fn suspects<'a>(case: &Case<'a>, process: &Process, found: Option<Match<'a>>, pocl: Option<&Place>) -> Vec<Text> {
    let who = process.who();
    let lines = case.evidence.output.tail.iter().rev().take(6).map(|line| &line.text);
    let words = lines.flat_map(|line| line.split([' ', '\'', '"', ':', '(', ')', ',']));
    let is_file = |word: &&str| word.contains('/') && Text::from(*word).name().contains('.') && !word.ends_with(".py");
    let named =
        found.and_then(|found| found.symptom.field(field::PATH)).into_iter().chain(words.filter(is_file).take(6));
    let touched = process.fault.iter().flat_map(|fault| &fault.touched).map(|(file, _)| file.clone());
    let files = named.map(Text::from).chain(touched).filter(|file| Place::holding(case, who, file).is_some());

    let told = found.and_then(|found| Place::told_of(case, who, found.symptom));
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

fn hypothesis<'a>(
    case: &Case<'a>,
    process: &'a Process,
    damage: &Damage,
    place: &Place,
    in_pocl: bool,
) -> Option<Hypothesis<'a>> {
    let faulted =
        process.fault.as_ref().and_then(|fault| fault.touched.as_ref()).is_some_and(|(file, _)| *file == damage.path);
    let failed_build = case.processes().iter().any(|other| other.failed() && Tool::of(&other.program).is_some());
    // It is then the trace of a failure, and not its cause.
    if damage.fresh && (failed_build || (place.cache.is_temporary() && !faulted)) {
        return None;
    }
    if faulted && matches!(process.end, Some(End::Signal(signal::BUS | signal::SEGV))) {
        return Some(Hypothesis::fatal_to(process));
    }
    let within = Text::new(&*damage.path.dir().name()).join(&*damage.path.name());
    let hypothesis = Hypothesis::at_step(process, None).named_by([within]);
    let is_parsed_there =
        |parser| Place::told_of(case, place.who, parser).is_some_and(|told| damage.path.is_under(&told.root));
    let is_its_own =
        is_loaded(case, place.who, &place.cache) || place.set_by.as_ref().is_some_and(|by| !by.ends_with("HOME"));
    let (unreadable, about_a_cache) = ([kind::DATA_UNREADABLE], Topic::new(&["cache*"]));
    Some(match damage.read {
        LastRead::InThisRun | LastRead::Unknown if in_pocl => {
            let is_sure = matches!(process.end, Some(End::Signal(_))) || damage.read == LastRead::InThisRun;
            hypothesis.leading_to(&RUNTIME_FAILED).answer(if is_sure { Answer::Confirms } else { Answer::Suggests })
        }
        LastRead::InThisRun => {
            hypothesis.leading_to(&unreadable).need(if damage.fresh { Need::Optional } else { Need::Required })
        }
        LastRead::Unknown if case.symptoms(kind::DATA_UNREADABLE).any(is_parsed_there) => {
            hypothesis.leading_to(&unreadable).answer(Answer::Confirms)
        }
        LastRead::Unknown if !damage.fresh && is_its_own => {
            hypothesis.about(about_a_cache).need(Need::Probed).likelihood(Sometimes)
        }
        LastRead::Unknown if !damage.fresh => {
            hypothesis.about(Topic::new(&["cache*", "image", "module", "binary"])).need(Need::Optional)
        }
        _ => hypothesis.need(Need::Optional),
    })
}

pub fn describe(case: &Case, place: &Place, damage: &Damage) -> Description {
    let Damage { path, flaw, .. } = damage;
    let headline = format!("{} in {} {flaw}", path.name(), place.cache.name());
    let amount = if *flaw == Flaw::Empty { String::new() } else { format!(" ({})", size(damage.size)) };
    let read = if damage.read == LastRead::InThisRun { ", and was read during the run" } else { "" };
    let description = Description::new(path, headline)
        .because(format!("{path}{amount} {flaw}{read}"), "file system")
        .stating([place.origin()])
        .remedy(
            Remedy::new("move that entry aside, once no job uses it").command(format!("mv {0} {0}.bad", path.quoted())),
        );
    let description = place.moved(case, description, "or start from an empty cache", Target::Fresh(damage.modified));
    description.verify_command(format!("mv {0} {0}.bad && {1}", path.quoted(), case.command()))
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let places = places(case);
    // Where any program keeps files, an empty or cut one says nothing of a runtime.
    let is_compiled = |place: &Place| {
        place.cache.usage != Use::Downloads
            && !places.iter().any(|other| other.root == place.root && other.cache.is_common())
    };
    for place in places.iter().filter(|place| is_compiled(place) && case.file(Who::Shell, &place.root).is_some()) {
        let damaged = case.ask(DamageIn { who: Who::Shell, path: place.root.clone() }).and_then(|found| found.first());
        let is_being_built = |damage: &&Damage| case.file(Who::Shell, damage.path.dir().join("lock")).is_some();
        let damaged =
            damaged.filter(|damage| !is_being_built(damage)).map(|damage| Corrupt::Damaged(place.clone(), damage));
        hypotheses.survey(damaged.or_else(|| locks::left_in(case, place).map(Corrupt::Locked)));
    }
}
