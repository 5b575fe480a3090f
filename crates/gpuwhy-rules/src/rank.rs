//! Decides which leads explain the failure. At most one cause is named with confidence.

use std::cmp::Reverse;

use gpuwhy_model::{Confidence, Finding, Level, Note, Role, RuledOut, Statement, Symptom, Text, is_library_name};

use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::support::tie::bug_after;

const MOST_CAUSES: usize = 3;
const MOST_HAZARDS: usize = 8;
const MOST_SURVEYED: usize = 64;

#[derive(Default)]
pub struct Ranked {
    pub causes: Vec<Finding>,
    pub hazards: Vec<Finding>,
    pub harmless: Vec<Statement>,
    pub ruled_out: Vec<RuledOut>,
    pub own_bug: Vec<Statement>,
}

type Entry<'a> = (&'static Cause, Lead<'a>);

pub fn rank<'a>(case: &Case<'a>, all: Vec<Leads<'a>>) -> Ranked {
    let mut ranked = Ranked::default();
    let mut entries: Vec<Entry> = Vec::new();
    let disturbed = case.evidence.run.iter().flat_map(|run| &run.notes).any(Note::is_disturbance);
    for found in all {
        let weighed = |lead| if found.is_of_a_wait { Some(lead) } else { weigh(case, lead, disturbed) };
        entries.extend(found.leads.into_iter().filter_map(weighed).map(|lead| (found.cause, lead)));
        ranked.harmless.extend(found.harmless);
        ranked.ruled_out.extend(found.ruled_out);
        ranked.own_bug.extend(found.own_bug);
    }
    drop_beaten(&mut entries, case.evidence.survey.is_some());
    entries.sort_by_key(|(_, lead)| order(case, lead));

    let mut seen = Vec::new();
    for (_, lead) in entries {
        let key = (lead.finding.id.clone(), lead.finding.subject.clone());
        if !seen.contains(&key) {
            seen.push(key);
            place(case, lead, &mut ranked);
        }
    }
    ranked.hazards.truncate(if case.evidence.survey.is_some() { MOST_SURVEYED } else { MOST_HAZARDS });
    ranked
}

/// Lowers or drops a lead for what the rest of the evidence says.
fn weigh<'a>(case: &Case, mut lead: Lead<'a>, disturbed: bool) -> Option<Lead<'a>> {
    if !case.failed() {
        return Some(lead.hazard());
    }
    if let Some(clue) = lead.clue {
        let symptom = clue.symptom;
        // That a change cures the command would not show which of a message's causes it was.
        if clue.fit < Fit::Settles {
            lead.finding.remedies.iter_mut().for_each(|remedy| remedy.changes.clear());
        }
        if bug_before(case, symptom) && clue.fit < Fit::Usual {
            return None;
        }
        // The program went on after this message, and failed later over something of its own.
        let outlived = |bug: &Symptom| symptom.soft || case.is_live() || lines_between(symptom, bug) > 200;
        if bug_after(case, Some(&symptom.line)).is_some_and(outlived) {
            return (clue.fit == Fit::Settles).then(|| lead.hazard());
        }
    }
    if disturbed {
        lead.finding.confidence = Confidence::Possible;
    }
    Some(lead)
}

fn bug_before(case: &Case, symptom: &Symptom) -> bool {
    let earlier = case.evidence.output.symptoms.iter().take(case.position(symptom) + 1);
    earlier.into_iter().any(|bug| bug.role == Role::Bug && !bug.soft && lines_between(bug, symptom) <= 200)
}

fn lines_between(first: &Symptom, second: &Symptom) -> u64 {
    if first.line.source == second.line.source { first.line.number.abs_diff(second.line.number) } else { u64::MAX }
}

/// A more specific cause takes the place of a general one that is no better supported. A survey finds many
/// unrelated things, so there a finding about one library gives way only to one that names it.
fn drop_beaten(entries: &mut Vec<Entry>, is_survey: bool) {
    let strength = |lead: &Lead| (lead.finding.severity.is_none(), lead.finding.confidence > Confidence::Possible);
    let beaten: Vec<bool> = entries
        .iter()
        .map(|(general, weaker)| {
            entries.iter().any(|(specific, lead)| {
                let undecided = strength(lead) == (true, false);
                let library = Text::new(&weaker.finding.subject).name().into_owned();
                let is_apart = is_survey && is_library_name(&library) && !lead.finding.mentions(&library);
                !is_apart && specific.beats.contains(&general.id) && strength(lead) >= strength(weaker) && !undecided
            })
        })
        .collect();
    let mut beaten = beaten.into_iter();
    entries.retain(|_| beaten.next() == Some(false));
}

/// Facts before messages. Among messages that settle a cause, the first real error before its echoes.
fn order(case: &Case, lead: &Lead) -> impl Ord + use<> {
    let by_message = lead.clue.map(|clue| {
        let second_hand = (clue.symptom.soft, clue.symptom.role == Role::Echo);
        let settles = clue.fit == Fit::Settles;
        (
            Reverse(clue.fit),
            second_hand,
            if settles { (case.position(clue.symptom), 0) } else { (0, case.position(clue.symptom)) },
        )
    });
    let by_fact = (lead.clue.is_some(), lead.fit.map(Reverse));
    let severity = lead.finding.severity.map(Reverse);
    (severity, Reverse(lead.finding.confidence), by_fact, by_message)
}

fn place(case: &Case, mut lead: Lead, ranked: &mut Ranked) {
    let confident = |finding: &Finding| finding.confidence > Confidence::Possible;
    let best = ranked.causes.first().filter(|best| confident(best));
    let rival = best.is_some_and(|best| best.id != lead.finding.id || !confident(&lead.finding));
    if lead.finding.severity.is_some() || (rival && lead.clue.is_none() && confident(&lead.finding)) {
        ranked.hazards.push(lead.hazard().finding);
    } else if !rival && ranked.causes.len() < MOST_CAUSES {
        let settle = lead.finding.settle.take().or_else(|| closer_look(case, &lead.finding));
        lead.finding.settle = settle.filter(|_| !confident(&lead.finding));
        ranked.causes.push(lead.finding);
    }
}

/// The command that would show more than this evidence does.
fn closer_look(case: &Case, finding: &Finding) -> Option<String> {
    let can_be_tried = finding.remedies.iter().any(|remedy| !remedy.changes.is_empty());
    let option = match () {
        _ if !case.is_live() || case.level() < Level::Calls => "",
        _ if can_be_tried => " --prove",
        _ => return None,
    };
    Some(format!("gpuwhy run{option} -- {}", case.command()))
}
