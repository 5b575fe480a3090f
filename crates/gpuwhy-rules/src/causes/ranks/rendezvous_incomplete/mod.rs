use std::collections::BTreeSet;

use crate::engine::prelude::*;
use crate::support::ranks::MOST_RANKS;
use crate::support::ranks::classes::{cited, headline, ranks_named};
use crate::support::ranks::hang::{Hang, Shape};

pub const CAUSE: Cause =
    Cause::new(CauseId::RendezvousIncomplete, rule).inspected_by(from_stacks).beats(super::ENDS_OF_A_HANG);

#[derive(Default)]
struct Incomplete {
    /// How many joined, and how many were expected.
    counts: Option<(u64, u64)>,
    /// How many the launcher started, where that is fewer than the program expects.
    started: Option<u32>,
    positions: Option<String>,
    evidence: Vec<Statement>,
    verify_command: Option<String>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if case.evidence.inspection.is_none() {
        from_stacks(case, hypotheses);
    }
    let counts =
        |it: &Symptom| it.number(field::JOINED).zip(it.number(field::SIZE)).filter(|(joined, size)| joined < size);
    let grade = |symptom| Some(Usual.raised_if(counts(symptom).is_some()));
    if let Some(found) = case.best_graded(kind::RENDEZVOUS_TIMED_OUT, grade) {
        hypotheses.propose(found, &Incomplete { counts: counts(found.symptom), ..Incomplete::default() });
    }
}

fn from_stacks<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(hang) = Hang::of(case).filter(|hang| hang.shape == Shape::Joining) else { return };
    let started = hang.waiters().filter_map(|it| it.task?.world_size).max();
    let expected = hang.waiters().filter_map(|it| it.number("world_size")).max().or(started);
    let joined = BTreeSet::from_iter(hang.waiters().filter_map(|it| it.number("rank").or(it.rank)));
    let absent = Vec::from_iter((0..expected.unwrap_or(0).min(MOST_RANKS)).filter(|rank| !joined.contains(rank)));
    if expected.is_some() && absent.is_empty() {
        // All are here, and either slow to start or unable to connect.
        return;
    }
    let too_few = started.filter(|started| Some(*started) < expected);
    let is_on_other_nodes = hang.waiters().any(|it| it.task.is_some_and(|task| task.local_size.is_some()));
    let is_settled = too_few.is_some()
        || (!absent.is_empty() && hang.unseen.is_empty())
        || (hang.is_overdue(case) && !is_on_other_nodes && (joined.contains(&0) || joined.is_empty()));

    let mut evidence = cited(&hang.waiting);
    let sizes = too_few.zip(expected).map(|(started, expected)| {
        format!("the launcher started {started} ranks, and the program asks for a world size of {expected}")
    });
    evidence.extend(sizes.map(|says| Statement::new(says, "the stacks")));
    if !absent.is_empty() {
        evidence.push(Statement::new(format!("no process here joins as {}", ranks_named(absent)), "the stacks"));
    }
    let fault = Incomplete {
        counts: expected.map(|expected| (joined.len() as u64, u64::from(expected))),
        started: too_few,
        positions: Some(headline(&hang.waiting)),
        evidence,
        verify_command: Some(hang.verify_command(case)),
    };
    hypotheses.propose(hang.hypothesis(case, is_settled), &fault);
}

impl Fault for Incomplete {
    fn describe(&self, _: &Case, certainty: Certainty) -> Description {
        let verdict = match self.counts {
            Some((joined, size)) => {
                format!("{}only {joined} of {size} ranks joined", certainty.pick("", "it may be that "))
            }
            None => certainty.pick("not all ranks joined", "some ranks may never have joined").into(),
        };
        let headline = self.positions.as_ref().map_or(verdict.clone(), |positions| format!("{verdict}: {positions}"));
        let remedy = match self.started.zip(self.counts) {
            Some((started, (_, size))) => {
                format!("start {size} ranks, or have the program take its world size ({started}) from WORLD_SIZE")
            }
            None => {
                "start as many ranks as the world size says, on as many nodes as --nnodes says, each with a rank of \
                     its own"
                    .into()
            }
        };
        let elsewhere =
            "if they were started, read their output, and check that they have the same master address and port";
        Description::new("rendezvous", headline)
            .stating(self.evidence.clone())
            .remedy(Remedy::new(remedy))
            .remedy(self.started.is_none().then(|| Remedy::new(elsewhere)))
            .avoid("a longer timeout helps only if the absent ranks are merely late")
            .verify_command(self.verify_command.as_deref().unwrap_or(super::WATCH_AGAIN))
    }
}
