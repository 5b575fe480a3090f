use gpuwhy_model::facts::{LinkErrors, RisingCounter};
use gpuwhy_model::{Place, Role};

use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::FabricFault, rule).leads_to(&[kind::PEER_GONE]);

const DEATHS: [Kind; 3] = [kind::WORKER_FAILED, kind::SEGMENTATION_FAULT, kind::PROCESS_ABORTED];

struct Lost<'a> {
    message: &'a Symptom,
    rising: Option<&'a RisingCounter>,
}

/// Whether transfers had worked, as they do not with a wrong address or interface.
pub fn started_well(case: &Case) -> bool {
    let has_progress = case.evidence.output.timeline.as_ref().is_some_and(|timeline| timeline.has_progress);
    // NCCL's account of its own start is long enough to pass for work.
    case.has(kind::COLLECTIVES_COMPLETED) || (has_progress && !case.has(kind::INTERFACE_CHOSEN))
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    // A peer that has died without a word does not answer either, so these never settle it.
    let unanswered = if started_well(case) { Usual } else { Sometimes };
    let messages = [
        (kind::MESSAGE_UNDELIVERABLE, NearlyAlways),
        (kind::RDMA_RETRIES_EXCEEDED, unanswered),
        (kind::ENDPOINT_TIMED_OUT, unanswered),
    ];
    let Some(found) = case.best_match(&messages) else { return };
    let message = found.symptom;
    let is_a_failure = |it: &&Symptom| !it.soft && ![Place::Handled, Place::Survived].contains(&it.place);
    let failures = Vec::from_iter(case.all_symptoms().filter(is_a_failure));
    let is_a_death = |it: &&Symptom| DEATHS.iter().any(|kind| kind.matches(it));
    if failures.iter().any(|it| is_a_death(it) && case.position(it) < case.position(message)) {
        return;
    }
    // The notice that a peer ran out of memory, or lost its node, often comes later.
    let is_another_error = |it: &&Symptom| {
        matches!(it.role, Role::Error | Role::Bug) && !messages.iter().any(|(kind, _)| kind.matches(it))
    };
    let found = if failures.iter().any(is_another_error) { found.at_most(Rare) } else { found };
    hypotheses.propose(found, &Lost { message, rising: None });
    hypotheses.consult(found, || look(case, message).into());
}

fn look<'a>(case: &Case<'a>, message: &'a Symptom) -> Option<Lost<'a>> {
    let is_in_use = |it: &&RisingCounter| message.field(field::DEVICE).is_none_or(|device| device == it.device);
    let rising = case.ask(LinkErrors { who: case.who() })?.iter().find(is_in_use)?;
    Some(Lost { message, rising: Some(rising) })
}

impl Fault for Lost<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let message = self.message;
        let peer = message.field(field::NODE).or(message.field(field::ADDRESS));
        let sender = message.hosts().next();
        let from = sender.map(|host| format!(" from {host}")).unwrap_or_default();
        let to = peer.map(|peer| format!(" to {peer}")).unwrap_or_default();
        let mut description = match self.rising {
            Some(RisingCounter { device, file, before, after }) => {
                let node = &case.evidence.hostname;
                Description::new(device, format!("the link of {device} on {node} is faulty, and transfers{to} failed"))
                    .because(format!("{} rose from {before} to {after} while it was watched", file.name()), file)
                    .remedy(Remedy::new(format!("run the job again without {node}, from its last checkpoint")))
            }
            None => {
                let lost = certainty.pick("lost", "may have lost");
                let without = peer.map(|peer| format!(", without the node of {peer}")).unwrap_or_default();
                Description::new(peer.or(sender).unwrap_or("fabric"), format!("the fabric {lost} transfers{from}{to}"))
                    .citing(case.symptom(kind::COLLECTIVES_COMPLETED))
                    .remedy(Remedy::new(format!(
                        "run the job again from its last checkpoint{without}; exclude any node that such errors keep naming"
                    )))
            }
        };
        if message.field(field::PROVIDER) == Some("cxi") {
            description = description.remedy(
                Remedy::new("if it recurs on other nodes in large jobs, let Slingshot match messages in software")
                    .command("export FI_CXI_RX_MATCH_MODE=software"),
            );
        }
        description
            .remedy(
                Remedy::new("check the links at both ends and the switches between, for the time of the failure")
                    .needs_root(),
            )
            .avoid("a longer collective timeout: the network had already given the transfer up")
            .verify_command(if kind::RDMA_RETRIES_EXCEEDED.matches(message) {
                "grep . /sys/class/infiniband/*/ports/*/counters/{symbol_error,link_error_recovery,link_downed}"
            } else {
                "gpuwhy explain OUTPUT_OF_EVERY_RANK"
            })
    }
}
