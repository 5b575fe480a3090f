//! Among many ranks, the one that failed first and those that only failed because it did.

use gpuwhy_model::{Place, Role, Statement, Symptom, counted};

use crate::engine::case::Case;

/// `grounds` is the evidence for the verdict. The first line that it quotes is the real error.
pub fn first_and_victims(case: &Case, grounds: &[Statement]) -> Option<Statement> {
    let symptoms = Vec::from_iter(case.all_symptoms().filter(|symptom| symptom.place < Place::Survived));
    let quoted = grounds.iter().find_map(|statement| statement.excerpt.as_ref())?;
    let error = symptoms
        .iter()
        .find(|symptom| symptom.quoted() == quoted && ![Role::Echo, Role::Fact].contains(&symptom.role))?;
    let first = error.speakers.first()?;

    // One process can be named as a rank on one line and by its pid on the next, so only like is compared with like.
    let is_alike = |other: &&String| {
        other.starts_with("rank ") == first.starts_with("rank ") && other.contains(" pid ") == first.contains(" pid ")
    };
    let speakers = |wanted: &dyn Fn(&Symptom) -> bool| {
        let mut all: Vec<&String> =
            symptoms.iter().filter(|symptom| wanted(symptom)).flat_map(|s| &s.speakers).filter(is_alike).collect();
        all.sort();
        all.dedup();
        all
    };
    let alike = speakers(&|symptom| symptom.kind == error.kind);
    let victims = speakers(&|symptom| matches!(symptom.role, Role::Echo | Role::Error) && !symptom.soft);
    let victims = victims.iter().filter(|victim| alike.binary_search(victim).is_err()).count() as u64;
    let mut says = format!("{first} failed first");
    if alike.len() > 1 {
        says += &format!(", and {} failed the same way", counted(alike.len() as u64 - 1, "other rank"));
    }
    if victims > 0 {
        says += &format!("; the errors of {} only follow from it", counted(victims, "other rank"));
    }
    (alike.len() > 1 || victims > 0).then(|| Statement::new(says, quoted.place()))
}
