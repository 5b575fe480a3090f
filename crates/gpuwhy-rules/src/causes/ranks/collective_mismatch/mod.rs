use crate::engine::prelude::*;
use crate::support::ranks::call::Purpose;
use crate::support::ranks::classes::{cited, headline};
use crate::support::ranks::counts::{self, Side, Standing};
use crate::support::ranks::hang::{Hang, Shape};

pub const CAUSE: Cause =
    Cause::new(CauseId::CollectiveMismatch, rule).inspected_by(from_stacks).beats(super::ENDS_OF_A_HANG);

struct Mismatch {
    /// Who is where.
    sides: Option<String>,
    subject: String,
    evidence: Vec<Statement>,
    verify_command: Option<String>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if case.evidence.inspection.is_none() {
        from_stacks(case, hypotheses);
    }
    let bare = || Mismatch { sides: None, subject: "collectives".into(), evidence: Vec::new(), verify_command: None };
    match counts::standing(case) {
        Some(Standing::Disagree(sides)) => {
            let likelihood = Usual.raised_if(sides[0].has_a_group());
            return hypotheses.propose(counts::hypothesis(case, likelihood), &of_sides(case, &sides));
        }
        Some(Standing::Crossed(sides)) => {
            return hypotheses.propose(counts::hypothesis(case, Usual), &of_sides(case, &sides));
        }
        // A few that have launched more than the rest have probably made a call that the rest do not.
        Some(Standing::Behind { behind, waiting }) if waiting.count() < behind.count() => {
            let sides = format!("only {} launched {}", waiting.who(), waiting.what(case, false));
            let evidence = vec![behind.cite(format!("{} never launched it", behind.who()))];
            return hypotheses
                .propose(counts::hypothesis(case, Usual), &Mismatch { sides: Some(sides), evidence, ..bare() });
        }
        _ => {}
    }
    if let Some(found) =
        case.best_match(&[(kind::COLLECTIVES_DIFFER, NearlyAlways), (kind::COLLECTIVE_TIMED_OUT, Sometimes)])
    {
        let part =
            |rank, call| Some(format!("rank {} launched {}", found.symptom.field(rank)?, found.symptom.field(call)?));
        let sides = part(field::RANK, field::CALL).zip(part(field::OTHER_RANK, field::OTHER_CALL));
        hypotheses.propose(found, &Mismatch { sides: sides.map(|(one, other)| format!("{one}; {other}")), ..bare() });
    }
}

fn of_sides<'a>(case: &Case<'a>, sides: &[Side<'a>]) -> Mismatch {
    let name = |side: &Side<'a>| side.collective.map(|collective| &collective.name);
    let with_size = sides.windows(2).any(|pair| name(&pair[0]) == name(&pair[1]));
    let says = |side: &Side<'a>| format!("{} launched {}", side.who(), side.what(case, with_size));
    Mismatch {
        sides: Some(Vec::from_iter(sides.iter().take(3).map(says)).join("; ")),
        subject: sides[0].who(),
        evidence: sides.iter().take(8).map(|side| side.cite(says(side))).collect(),
        verify_command: None,
    }
}

fn from_stacks<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(hang) = Hang::of(case).filter(|hang| hang.shape == Shape::AllWait && hang.waiters().count() > 1) else {
        return;
    };
    let calls = || hang.waiting.iter().filter_map(|class| class.first().call());
    let any = |purpose| calls().any(|call| call.purpose == purpose);
    let all = |purpose| calls().all(|call| call.purpose == purpose);
    let is_one_call = hang.waiting.len() == 1;

    // Within one node, and without GPUs, there is no network that could have lost what they wait for.
    let has_network = hang.spans_nodes() || hang.waiters().any(|it| it.task.is_none_or(|task| task.has_gpu));
    let is_in_transfer = [Purpose::Completing, Purpose::Polling, Purpose::Gpu].into_iter().any(any)
        || (any(Purpose::Sending) && any(Purpose::Receiving));
    let is_idle = || hang.waiters().all(|it| it.task.is_some_and(|task| task.cpu == 0));
    let (is_settled, reading) = if all(Purpose::Receiving) {
        (true, Some("every rank receives, and none sends"))
    } else if all(Purpose::Sending) {
        (true, Some("every rank sends, and none receives; a large message is not buffered"))
    } else if is_one_call {
        // A vast collective looks like this too, while it runs.
        let reading =
            "all are in one call, so they differ in how often they made it, or in its size, root, tag or group";
        (!has_network && (is_idle() || hang.is_overdue(case)), Some(reading))
    } else {
        (!has_network || !is_in_transfer, None)
    };
    let mut evidence = cited(&hang.waiting);
    evidence.extend(hang.grounds(case));
    evidence.extend(reading.map(|reading| Statement::new(reading, "the stacks")));
    let sides = headline(&hang.waiting);
    let fault = Mismatch {
        sides: Some(sides),
        subject: hang.waiting[0].first().own().map_or("collectives".into(), |frame| frame.place()),
        evidence,
        verify_command: Some(hang.verify_command(case)),
    };
    // A rank that was not seen may be what they all wait for.
    hypotheses.propose(hang.hypothesis(case, is_settled && hang.unseen.is_empty()), &fault);
}

impl Fault for Mismatch {
    fn describe(&self, _: &Case, certainty: Certainty) -> Description {
        let verdict = certainty.pick("the ranks' calls do not match", "the ranks' calls may not match");
        let headline = self.sides.as_ref().map_or(verdict.into(), |sides| format!("{verdict}: {sides}"));
        let whose =
            certainty.pick("this is a fault of the program, not of the machine", "if so, the fault is the program's");
        Description::new(&self.subject, headline)
            .stating(self.evidence.clone())
            .remedy(Remedy::new(format!(
                "{whose}: make every rank make the same calls, in the same order and with the same sizes. Look for a \
                 branch on the rank, or on its data, that leads to one of them"
            )))
            .avoid("a longer timeout, NCCL_P2P_DISABLE or another network only makes the job hang longer")
            .verify_command(self.verify_command.as_deref().unwrap_or(super::WATCH_AGAIN))
    }
}
