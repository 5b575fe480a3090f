use gpuwhy_knowledge::{field, kind, release_of};
use gpuwhy_model::facts::{Contender, Contest, Origin};

use super::reorder::prefer_header;
use super::vendor_names::other_release;
use crate::engine::prelude::*;
use crate::support::headers::{Unknown, against_suggestion, search, spoken, unknown_names};
use crate::support::picks;
use crate::support::search_path::owned;

pub const CAUSE: Cause = Cause::new(CauseId::HeaderShadowed, rule)
    .checked_by(check)
    .beats(&[CauseId::HeaderTooOld, CauseId::HeaderLibraryMismatch]);

enum Shadowed<'f, 'a> {
    /// The first of `copies` hides `better`. `why` says what it lacks.
    Copies {
        who: Who,
        name: &'a str,
        copies: &'a [Contender],
        better: &'a Contender,
        why: String,
        unknown: Option<&'f Unknown<'a>>,
    },
    /// With the line that shows a header of another installation including the one that failed.
    Suspected {
        unknown: &'f Unknown<'a>,
        includer: Option<&'a Symptom>,
    },
    Mixed,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let unknowns = unknown_names(case);
    for unknown in &unknowns {
        let Some((who, headers)) = search(case, unknown).filter(|(_, found)| !found.declared.contains(&unknown.name))
        else {
            continue;
        };
        // Of the headers that lead to the name, the one with the shortest path is what programs include.
        let mut contests: Vec<&Contest> = headers.headers.iter().collect();
        contests.sort_by_key(|contest| {
            (release_of(&unknown.name).is_none_or(|known| known.header != contest.name), contest.name.len())
        });
        if let Some(fault) = contests.into_iter().find_map(|contest| from_contest(who, unknown, contest)) {
            return hypotheses.propose(unknown.hypothesis(headers.traced), &fault);
        }
    }
    if !case.is_live() {
        from_message(case, &unknowns, hypotheses);
    }
}

/// An older installation that is taken whole, header and library, was presumably chosen.
fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for (name, found) in picks::all(case) {
        let winner = &found.headers[0];
        let is_whole = !found.is_foreign
            && found.libraries.first().is_some_and(|library| library.directory.origin != Origin::NotSearched);
        let newer = found.headers[1..].iter().find_map(|other| Some((other, picks::is_behind(winner, other)?)));
        let Some((better, why)) = newer.filter(|_| !is_whole || picks::is_legacy(winner)) else { continue };
        hypotheses.survey(Some(Shadowed::Copies {
            who: Who::Shell,
            name,
            copies: &found.headers,
            better,
            why,
            unknown: None,
        }));
    }
}

fn from_contest<'f, 'a>(who: Who, unknown: &'f Unknown<'a>, contest: &'a Contest) -> Option<Shadowed<'f, 'a>> {
    let (winner, losers) = contest.copies.split_first()?;
    let better =
        losers.iter().find(|copy| copy.has.contains(&unknown.name)).filter(|_| !winner.has.contains(&unknown.name))?;
    let why = format!("lacks {}", spoken(&unknown.name));
    Some(Shadowed::Copies { who, name: &contest.name, copies: &contest.copies, better, why, unknown: Some(unknown) })
}

fn from_message<'a>(case: &Case<'a>, unknowns: &[Unknown<'a>], hypotheses: &mut Hypotheses<'_, 'a>) {
    // One installation's header has included a part of itself from another installation.
    let split =
        |path: &'a str| path.rsplit_once("/include/").map(|(prefix, rest)| (prefix, rest.split(['/', '.']).next()));
    let mixed = |unknown: &Unknown<'a>| {
        let (prefix, family) = split(unknown.symptom.field(field::FILE)?)?;
        let other = |file: &'a str| split(file).is_some_and(|(other, same)| other != prefix && same == family);
        case.symptoms(kind::INCLUDED_FROM).find(|line| line.field(field::FILE).is_some_and(other))
    };
    let best = unknowns.iter().find_map(|unknown| Some((unknown, Some(mixed(unknown)?), NearlyAlways)));
    let known = || unknowns.iter().find(|unknown| release_of(&unknown.name).is_some()).map(|u| (u, None, Sometimes));
    let Some((unknown, includer, likelihood)) = best.or_else(known) else {
        let said = case.best_match(&[(kind::HEADERS_DISAGREE, Usual), (kind::DECLARED_TWICE, Sometimes)]);
        if let Some(found) = said.or(other_release(case, unknowns).map(|found| found.with(Rare))) {
            hypotheses.propose(found, &Shadowed::Mixed);
        }
        return;
    };
    hypotheses.propose(Match::new(unknown.symptom, likelihood), &Shadowed::Suspected { unknown, includer });
}

impl Fault for Shadowed<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let by_hand =
            Remedy::new("take the stray copy's directory out of CPATH and the -I options, or put the right one first");
        let (description, unknown) = match *self {
            Shadowed::Mixed => (
                Description::new("include path", "headers of two installations seem to be mixed on the include path")
                    .remedy(by_hand),
                None,
            ),
            Shadowed::Suspected { unknown, includer } => {
                let known_header = release_of(&unknown.name).map(|release| release.header);
                let header = includer.and(unknown.symptom.field(field::FILE)).or(known_header).unwrap_or_default();
                let headline = match includer {
                    Some(_) => format!("{header} is from another installation than the header that includes it"),
                    None => format!("an old <{header}> may hide one that declares {}", spoken(&unknown.name)),
                };
                let list = format!("echo | cc -M -include {} -x c -", Text::from(header).quoted());
                (
                    Description::new(header, headline).citing(includer).remedy(by_hand).verify_command(list),
                    Some(unknown),
                )
            }
            Shadowed::Copies { who, name, copies, better, ref why, unknown } => {
                let (winner, path) = (&copies[0], &copies[0].path);
                let headline = match unknown {
                    Some(unknown) => format!("{path} hides the <{name}> that declares {}", spoken(&unknown.name)),
                    None => format!("{path} hides a newer <{name}>"),
                };
                let takes = format!(
                    "the compiler takes {}, through {}; it {why}",
                    owned(case, who, path),
                    winner.directory.origin
                );
                let later = format!(
                    "{} would do, but comes later ({})",
                    owned(case, who, &better.path),
                    better.directory.origin
                );
                let description = Description::new(path, headline)
                    .because(takes, "include search order")
                    .because(later, &better.path);
                (prefer_header(case, who, description, name, copies, better), unknown)
            }
        };
        unknown.into_iter().fold(description, |description, unknown| against_suggestion(description, unknown.symptom))
    }
}
