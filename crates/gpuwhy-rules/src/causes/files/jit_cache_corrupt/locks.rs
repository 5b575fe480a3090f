//! A lock that is taken by creating a file, and that no process owns.

use gpuwhy_model::facts::{Listing, LockAt};
use gpuwhy_model::{Action, Errno, FailedCall, JobOutcome, age};

use super::Corrupt;
use crate::causes::files::calls::seen;
use crate::causes::files::place::{Place, is_shared};
use crate::causes::files::relocation::Target;
use crate::engine::prelude::*;

/// No build takes longer, in seconds. It decides where the owner may be on another node.
const LONGEST_BUILD: u64 = 3600;

pub struct Orphan {
    place: Place,
    path: Text,
    modified: u64,
    seconds: u64,
    /// What shows that nobody on this node owns it.
    nobody: Option<String>,
    is_sure: bool,
    /// The call that could not take it.
    seen: Option<Statement>,
}

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let was_stopped = case.ending.is_timed_out || case.ending.outcome == JobOutcome::Cancelled;
    for process in case.failing() {
        let who = process.who();
        let is_taken = |call: &&FailedCall| call.action == Action::Create && call.errno == Errno::EEXIST;
        let calls = process
            .failed_calls
            .iter()
            .rev()
            .filter(is_taken)
            .filter_map(|call| Some((call.path.clone()?, Some(call))));
        let lines = case.evidence.output.tail.iter().rev().take(6);
        let words = lines.flat_map(|line| line.text.split([' ', '\'', '"', ':', '(', ')', ',', ';']));
        let named = words.filter(|word| word.contains('/')).map(|word| Text::from(word.trim_end_matches('.')));
        let waiting = case.symptom(kind::CACHE_LOCK_WAIT).and_then(|wait| Place::told_of(case, who, wait));
        let batons = waiting.iter().flat_map(|place| batons(case, place));
        let is_lock =
            |(path, _): &(Text, _)| ["lock", "baton"].iter().any(|word| path.name().to_lowercase().contains(word));
        for (path, call) in calls.chain(named.chain(batons).map(|path| (path, None))).filter(is_lock).take(4) {
            let Some(place) = Place::holding(case, who, &path) else { continue };
            let Some(orphan) = orphan(case, &place, &path) else { continue };
            let went_on = call.is_none_or(|call| process.steps > call.step + 4);
            let hypothesis = match was_stopped {
                true => Hypothesis::waited_on(Answer::Confirms),
                false => Hypothesis::at_step(process, call.map(|call| call.step))
                    .named_by([&path])
                    .leading_to(&[kind::CACHE_LOCK_WAIT])
                    .need(if went_on { Need::Probed } else { Need::Required }),
            };
            return match orphan {
                Ok(orphan) => {
                    let hypothesis =
                        hypothesis.answer(if orphan.is_sure { Answer::Confirms } else { Answer::Suggests });
                    hypotheses.propose(
                        hypothesis,
                        &Corrupt::Locked(Orphan { seen: call.map(|call| seen(process, call, "take it")), ..orphan }),
                    );
                }
                Err(why) => hypotheses.refute(hypothesis, why),
            };
        }
    }
}

/// For `check`.
pub fn left_in(case: &Case, place: &Place) -> Option<Orphan> {
    let orphans = batons(case, place).into_iter().filter_map(|path| orphan(case, place, &path)?.ok());
    orphans.into_iter().find(|orphan| orphan.is_sure)
}

/// PyTorch's are `NAME/lock`, by default below a directory for the versions of Python and CUDA.
fn batons(case: &Case, place: &Place) -> Vec<Text> {
    let below = |path: &Text| case.ask(Listing { who: place.who, path: path.clone() }).into_iter().flatten().take(32);
    if place.cache.runtime != "PyTorch" {
        return Vec::new();
    }
    let is_version = |path: &Text| path.name().starts_with("py3");
    let builds = below(&place.root).flat_map(|path| if is_version(path) { below(path).collect() } else { vec![path] });
    builds.map(|build| build.join("lock")).filter(|lock| case.file(place.who, lock).is_some()).take(8).collect()
}

/// The error says why the lock is no orphan.
fn orphan(case: &Case, place: &Place, path: &Text) -> Option<Result<Orphan, String>> {
    let lock = case.ask(LockAt { who: place.who, path: path.clone() })?.as_ref()?;
    let seconds = case.evidence.machine.as_ref()?.time.saturating_sub(lock.modified);
    let nobody = match (lock.open, lock.owner) {
        (Some(true), _) => return Some(Err(format!("a running process holds {path}"))),
        (_, Some((pid, true))) => return Some(Err(format!("{path} names process {pid}, which is running"))),
        (_, Some((pid, false))) => Some(format!("names process {pid}, which is gone")),
        (Some(false), None) => Some("no process has it open".into()),
        (None, None) => None,
    };
    let is_sure = seconds >= LONGEST_BUILD || (nobody.is_some() && !place.mount(case).is_some_and(is_shared));
    Some(Ok(Orphan {
        place: place.clone(),
        path: path.clone(),
        modified: lock.modified,
        seconds,
        nobody,
        is_sure,
        seen: None,
    }))
}

pub fn describe(case: &Case, Orphan { place, path, modified, seconds, nobody, seen, .. }: &Orphan) -> Description {
    let nobody = nobody.as_ref().map(|says| format!(", and {says}")).unwrap_or_default();
    let headline = format!("an interrupted build left its lock in {}, and later ones wait for it", place.cache.name());
    let description = Description::new(path, headline)
        .because(format!("{path} is {} old{nobody}", age(*seconds)), "file system")
        .stating(seen.clone())
        .remedy(Remedy::new("move the lock aside").command(format!("mv {0} {0}.stale", path.quoted())));
    let description = place.moved(case, description, "or start from an empty cache", Target::Fresh(*modified));
    description.verify_command(format!("fuser -v {}  # on each node", path.quoted()))
}
