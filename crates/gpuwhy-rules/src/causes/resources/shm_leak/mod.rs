mod description;
mod hazards;

use gpuwhy_model::facts::{Family, Hold, ShmCensus};
use gpuwhy_model::{Action, Errno, Process};

use super::logged::semaphore_error;
use crate::engine::prelude::*;
use crate::support::shm::{SHM, Shortage, shortage};
use crate::support::system_v::{Exhaustion, exhaustion};

pub const CAUSE: Cause = Cause::new(CauseId::ShmLeak, rule).checked_by(hazards::check);

pub enum Leak<'f, 'a> {
    NoRoom(&'f Shortage<'a>, Vec<&'a Family>),
    NoSlot(&'f Exhaustion<'a>, Hold),
    /// With the call that failed, where that was seen.
    NameTaken(&'a Process, Option<&'a str>, &'a Text),
    Files(hazards::Files<'a>),
    Objects(hazards::Objects),
    /// With a listing that shows them.
    SuspectedFiles(Option<&'a Symptom>),
    SuspectedObjects,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if let Some(shortage) = shortage(case) {
        let hold = [Hold::Unheld, Hold::Unknown]
            .into_iter()
            .find(|hold| shortage.is_down_to(shortage.amount(shortage.leftovers(*hold))));
        let mut families = Vec::from_iter(hold.into_iter().flat_map(|hold| shortage.leftovers(hold)));
        families.sort_by_key(|family| std::cmp::Reverse(shortage.amount(std::iter::once(*family))));
        let hypothesis = shortage.hypothesis.clone();
        match families
            .first()
            .map(|main| answer(main.hold).min(if main.maker.is_some() { Answer::Observed } else { Answer::Confirms }))
        {
            Some(answer) => hypotheses.propose(hypothesis.answer_at_most(answer), &Leak::NoRoom(&shortage, families)),
            None => hypotheses.refute(hypothesis, "clearing the files that nobody holds would not make enough room"),
        }
    }
    if let Some(exhaustion) = exhaustion(case)
        && let Some(hold) = [Hold::Unheld, Hold::Unknown].into_iter().find(|hold| exhaustion.is_down_to(*hold))
    {
        hypotheses
            .propose(exhaustion.hypothesis.clone().answer_at_most(answer(hold)), &Leak::NoSlot(&exhaustion, hold));
    }
    for (hypothesis, fault) in case.processes().iter().filter_map(|process| name_taken(case, process)) {
        hypotheses.propose(hypothesis, &fault);
    }
    if case.level() < gpuwhy_model::Level::Calls {
        name_reported(case, hypotheses);
    }
    if !case.is_live() {
        from_message(case, hypotheses);
    }
}

fn answer(hold: Hold) -> Answer {
    if hold == Hold::Unheld { Answer::Observed } else { Answer::Suggests }
}

/// The program must create a name that an orphan has.
fn name_taken<'a>(case: &Case<'a>, process: &'a Process) -> Option<(Hypothesis<'a>, Leak<'a, 'a>)> {
    let call = process.failed_calls.iter().rfind(|call| {
        call.errno == Errno::EEXIST
            && call.action == Action::Create
            && call.path.as_ref().is_some_and(|path| path.dir() == SHM)
    })?;
    let path = call.path.as_ref()?;
    let name = path.name();
    let words = [name.trim_start_matches("sem.").to_owned(), "File exists".to_owned()];
    // Creating exclusively and then opening what exists is an idiom.
    let need = if process.steps > call.step { Need::Optional } else { Need::Required };
    let census = case.ask(ShmCensus { who: process.who(), singled_out: vec![path.clone()] })?;
    census.singled_out.iter().find(|(_, hold)| *hold == Hold::Unheld)?;
    Some((
        Hypothesis::at_step(process, call.step).named_by(words).need(need).only_as_cause(),
        Leak::NameTaken(process, Some(&call.call), path),
    ))
}

/// The same where only a message gives the name.
fn name_reported<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) -> Option<()> {
    let (found, process) = (case.best_match(&[(kind::SHM_NAME_TAKEN, NearlyAlways)])?, case.culprit()?);
    let words = found.symptom.line.text.split([' ', '\'', '"', ':', '(', ')', ',']);
    let name = Text::from(found.symptom.field(field::PATH).or(words.into_iter().find(|word| word.starts_with('/')))?);
    let singled_out = ["", "sem."].map(|start| Text::from(SHM).join(format!("{start}{}", name.name()))).into();
    let census = case.ask(ShmCensus { who: process.who(), singled_out })?;
    let (path, _) = census.singled_out.iter().find(|(_, hold)| *hold == Hold::Unheld)?;
    hypotheses.propose(
        Hypothesis::from(found).answer(Answer::Confirms).only_as_cause(),
        &Leak::NameTaken(process, None, path),
    );
    Some(())
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let table = [
        (kind::SYSTEM_V_FULL, Usual),
        (kind::CUDA_MAP_FAILED, if case.has(kind::CUDA_EVENT_CALL) { Usual } else { Sometimes }),
        (kind::SHM_NAME_TAKEN, Usual),
        (kind::SHM_SETUP_FAILED, if case.has(kind::PERMISSION_DENIED) { Usual } else { Rare }),
        (kind::SYSTEM_V_REFUSED, Sometimes),
        (kind::SHM_FULL, Sometimes),
        (kind::BUS_ERROR, Sometimes),
    ];
    let semaphore = semaphore_error(case).map(|symptom| Match::new(symptom, Usual));
    let Some(mut found) = semaphore.or(case.best_match(&table)) else { return };
    let listing = case.symptoms(kind::SHM_LEFTOVER).find(|listing| listing.count >= 8);
    if listing.is_some() {
        found = found.with(NearlyAlways);
    }
    let is_system_v = found.is(kind::SYSTEM_V_FULL) || found.is(kind::SYSTEM_V_REFUSED);
    hypotheses.propose(found, &if is_system_v { Leak::SuspectedObjects } else { Leak::SuspectedFiles(listing) });
}
