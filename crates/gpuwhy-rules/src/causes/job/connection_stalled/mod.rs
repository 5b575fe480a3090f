use gpuwhy_model::{Task, Wait};

use crate::engine::prelude::*;
use crate::support::waiting::{seen, tasks};

pub const CAUSE: Cause = Cause::new(CauseId::ConnectionStalled, rule)
    .inspected_by(inspect)
    .beats(&[CauseId::RankStalled, CauseId::RendezvousIncomplete]);

struct Stalled<'a> {
    to: &'a str,
    /// The process that waits, and how often its first packet has been sent.
    waiting: Option<(&'a Task, u32)>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if let Some(found) = case.best_match(&[(kind::CONNECT_TIMED_OUT, Rare)]) {
        hypotheses
            .propose(found, &Stalled { to: found.symptom.field(field::HOST).unwrap_or("a server"), waiting: None });
    }
}

fn inspect<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for task in tasks(case) {
        let Wait::Connection { to, retries } = &task.wait else { continue };
        // One packet is lost now and then.
        let answer = if *retries >= 2 { Answer::Observed } else { Answer::Suggests };
        hypotheses.propose(Hypothesis::waited_on(answer), &Stalled { to, waiting: Some((task, retries + 1)) });
    }
}

impl Fault for Stalled<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let to = self.to;
        let description = match self.waiting {
            Some((task, sent)) => {
                Description::new(to, format!("{to} does not answer, and {} waits for it", task.label()))
                    .stating([seen(case, task)])
                    .because(
                        format!("the first packet has been sent {sent} times without a reply"),
                        "/proc/PID/net/tcp",
                    )
            }
            None => Description::new(to, format!("{to} may be out of this node's reach")),
        };
        description
            .remedy(Remedy::new(
                "for a download, fetch it on a login node first, or use the site's proxy: compute nodes often have no \
                 way out",
            ))
            .remedy(Remedy::new("for a peer, check its address, and the interface that the library chose"))
            .remedy(Remedy::new("check the firewall and the route").needs_root())
            .avoid("a longer timeout only makes the job hang longer")
            .verify_command("ss -tnp state syn-sent")
    }
}
