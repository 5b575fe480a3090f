use gpuwhy_model::{End, Failure, signal};

use crate::engine::prelude::*;
use crate::support::scheduler::Notice;

pub const CAUSE: Cause = Cause::new(CauseId::JobCancelled, rule);

enum Cancelled<'a> {
    AtTheScheduler(Notice<'a>),
    AtTheKeyboard,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let run = case.evidence.run.as_ref().filter(|run| run.failure == Some(Failure::Interrupted));
    let messages = [(kind::JOB_CANCELLED, NearlyAlways), (kind::JOB_TERMINATED, Usual)];
    if matches!(run.and_then(|run| run.end), Some(End::Signal(signal::INT) | End::Exit(130))) {
        hypotheses.propose(Hypothesis::recorded(), &Cancelled::AtTheKeyboard);
    } else if let Some((notice, hypothesis)) = Notice::find(case, &["CANCELLED"], &messages) {
        let is_typed = notice.field(field::BY) == Some("Ctrl-C");
        let fault = if is_typed { Cancelled::AtTheKeyboard } else { Cancelled::AtTheScheduler(notice) };
        hypotheses.propose(hypothesis.may_end_a_hang(), &fault);
    }
}

impl Fault for Cancelled<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let verb = certainty.pick("was", "may have been");
        let description = match *self {
            Cancelled::AtTheKeyboard => Description::new("the job", format!("the job {verb} interrupted with Ctrl-C")),
            Cancelled::AtTheScheduler(notice) => {
                let who = match notice {
                    Notice::Recorded(record) => {
                        record.cancelled_by.as_ref().map(|uid| format!("the user with id {uid}"))
                    }
                    Notice::Printed(symptom) => symptom.field(field::USER).map(str::to_owned),
                };
                let by = who.as_ref().map(|who| format!(" by {who}")).unwrap_or_default();
                let ask = Remedy::new("see who cancelled it").command(notice.lookup());
                Description::new(notice.job(), format!("{} {verb} cancelled{by}", notice.job()))
                    .remedy(who.is_none().then_some(ask))
                    .verify_command(notice.lookup())
            }
        };
        description
            .citing(case.ending.error_before)
            .remedy(Remedy::new(
                "if that was not meant, start it again; if it seemed to hang, look at it with gpuwhy inspect first",
            ))
            .avoid("asking for more time or memory, or debugging the errors that it printed as it was stopped")
    }
}
