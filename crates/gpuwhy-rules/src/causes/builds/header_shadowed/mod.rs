use gpuwhy_knowledge::{field, kind, release_of};
use gpuwhy_model::facts::{Contest, Origin, Who};
use gpuwhy_model::{Confidence, Text};

use super::picks;
use super::reorder::prefer_header;
use super::vendor_names::other_release;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::headers::{Unknown, against_suggestion, search, spoken, unknown_names};
use crate::support::search_path::owned;

pub const CAUSE: Cause = Cause::new("header-shadowed", include_str!("page.md"), rule)
    .checked_by(check)
    .beats(&["header-too-old", "header-library-mismatch"]);

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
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
        if let Some(lead) =
            contests.into_iter().find_map(|contest| from_contest(case, who, unknown, contest, headers.traced))
        {
            return leads.add(lead);
        }
    }
    if !case.is_live() {
        from_message(case, &unknowns, leads);
    }
}

/// An older installation that is taken whole, header and library, was presumably chosen.
fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for (name, found) in picks::all(case) {
        let winner = &found.headers[0];
        let is_whole = !found.is_foreign
            && found.libraries.first().is_some_and(|library| library.directory.origin != Origin::NotSearched);
        let newer = found.headers[1..].iter().find_map(|other| Some((other, picks::is_behind(winner, other)?)));
        let Some((better, why)) = newer.filter(|_| !is_whole || picks::is_legacy(winner)) else { continue };
        let lead = Lead::new(Confidence::Likely, &winner.path, format!("{} hides a newer <{name}>", winner.path))
            .because(
                format!("the compiler would take it, through {}; it {why}", winner.directory.origin),
                "include search order",
            )
            .because(format!("{} comes later ({})", better.path, better.directory.origin), &better.path);
        leads.add(prefer_header(case, Who::Shell, lead, name, &found.headers, better));
    }
}

fn from_contest<'a>(case: &Case, who: Who, unknown: &Unknown, contest: &Contest, traced: bool) -> Option<Lead<'a>> {
    let (winner, losers) = contest.copies.split_first()?;
    let better =
        losers.iter().find(|copy| copy.has.contains(&unknown.name)).filter(|_| !winner.has.contains(&unknown.name))?;
    let name = spoken(&unknown.name);
    let confidence = if traced { Confidence::Observed } else { Confidence::Likely };
    let lead = Lead::new(
        confidence,
        &winner.path,
        format!("{} hides the <{}> that declares {name}", winner.path, contest.name),
    )
    .citing(unknown.symptom)
    .because(
        format!(
            "the compiler takes {}, through {}; it lacks {name}",
            owned(case, who, &winner.path),
            winner.directory.origin
        ),
        "include search order",
    )
    .because(
        format!("{} declares it, but comes later ({})", owned(case, who, &better.path), better.directory.origin),
        &better.path,
    );
    let lead = prefer_header(case, who, lead, &contest.name, &contest.copies, better);
    Some(against_suggestion(lead, unknown.symptom))
}

fn from_message<'a>(case: &Case<'a>, unknowns: &[Unknown<'a>], leads: &mut Leads<'a>) {
    // One installation's header has included a part of itself from another installation.
    let split =
        |path: &'a str| path.rsplit_once("/include/").map(|(prefix, rest)| (prefix, rest.split(['/', '.']).next()));
    let mixed = |unknown: &Unknown<'a>| {
        let (prefix, family) = split(unknown.symptom.field(field::FILE)?)?;
        let other = |file: &'a str| split(file).is_some_and(|(other, same)| other != prefix && same == family);
        case.symptoms(kind::INCLUDED_FROM).find(|line| line.field(field::FILE).is_some_and(other))
    };
    let best = unknowns.iter().find_map(|unknown| Some((unknown, Some(mixed(unknown)?), Fit::Settles)));
    let known =
        || unknowns.iter().find(|unknown| release_of(&unknown.name).is_some()).map(|u| (u, None, Fit::Sometimes));
    let Some((unknown, includer, fit)) = best.or_else(known) else {
        let said = case.clue(&[(kind::HEADERS_DISAGREE, Fit::Usual), (kind::DECLARED_TWICE, Fit::Sometimes)]);
        if let Some(clue) = said.or(other_release(case, unknowns).map(|clue| clue.with(Fit::Rare))) {
            let lead = Lead::from_clue(
                clue,
                "include path",
                "headers of two installations seem to be mixed on the include path",
            );
            leads.add(
                lead.advise(
                    "take the stray copy's directory out of CPATH and the -I options, or put the right one first",
                ),
            );
        }
        return;
    };
    let known_header = release_of(&unknown.name).map(|release| release.header);
    let header = includer.and(unknown.symptom.field(field::FILE)).or(known_header).unwrap_or_default();
    let headline = match includer {
        Some(_) => format!("{header} is from another installation than the header that includes it"),
        None => format!("an old <{header}> may hide one that declares {}", spoken(&unknown.name)),
    };
    let lead = Lead::from_clue(Clue { symptom: unknown.symptom, fit }, header, headline)
        .citing(includer)
        .advise("take the stray copy's directory out of CPATH and the -I options, or put the right one first")
        .settle(format!("echo | cc -M -include {} -x c -", Text::from(header).quoted()));
    leads.add(against_suggestion(lead, unknown.symptom));
}
