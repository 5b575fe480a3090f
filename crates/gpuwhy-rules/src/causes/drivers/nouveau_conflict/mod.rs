mod state;

use super::live::{CANNOT_REACH, FINDS_NONE, GpuFault, NO_ACCESS, consult, survey};
use super::reading::{best_message, hypothesis, module};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::NouveauConflict, rule)
    .about(NO_ACCESS)
    .leads_to(FINDS_NONE)
    .beats(&[CauseId::DriverNotLoaded])
    .checked_by(|case, hypotheses| survey(case, hypotheses, state::look));

const BLACKLIST: &str = "echo 'blacklist nouveau' > /etc/modprobe.d/blacklist-nouveau.conf";

pub enum Nouveau<'a> {
    Reported(&'a Symptom),
    Seen(state::Holding<'a>),
}

impl Fault for Nouveau<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Nouveau::Reported(message) => as_reported(case, message, certainty),
            Nouveau::Seen(seen) => seen.describe(),
        };
        description.avoid("a blacklist does nothing while the initramfs still loads nouveau")
    }
}

impl GpuFault for Nouveau<'_> {}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &Nouveau::Reported(found.symptom));
    }
    let own = &[kind::GPU_NODE_ABSENT, kind::GPU_PROBE_FAILED, kind::GPU_TAKEN_BY_OTHER_DRIVER];
    consult(case, hypotheses, found, &[FINDS_NONE, CANNOT_REACH, own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let active = case.symptom(kind::NOUVEAU_ACTIVE);
    let blacklisted = case.symptom(kind::NOUVEAU_BLACKLISTED).filter(|_| active.is_some());
    // nouveau also steps in after NVIDIA's module has failed for a reason of its own.
    let stepped_in = case.has(kind::GPU_MODULE_UNUSABLE) || case.has(kind::MODULE_SIGNATURE_REJECTED);
    let holds = active.is_some() && !stepped_in;
    let mut table =
        vec![(kind::NOUVEAU_IN_THE_WAY, NearlyAlways), (kind::GPU_TAKEN_BY_OTHER_DRIVER, Usual.raised_if(holds))];
    if module(case) == "nvidia" {
        table.push((kind::GPU_DRIVER_UNREACHABLE, Sometimes.raised_if(holds)));
        table.push((kind::GPU_PROBE_FAILED, Rare.raised_if(holds)));
    }
    if holds {
        table.push((kind::NOUVEAU_ACTIVE, if blacklisted.is_some() { Usual } else { Sometimes }));
        table.extend([(kind::NO_CUDA_DEVICE, NearlyAlways), (kind::NO_CUDA_DRIVER, Usual)]);
    }
    best_message(case, &table)
}

fn as_reported(case: &Case, message: &Symptom, certainty: Certainty) -> Description {
    let active = case.symptom(kind::NOUVEAU_ACTIVE);
    let blacklisted = case.symptom(kind::NOUVEAU_BLACKLISTED).filter(|_| active.is_some());

    let holds = certainty.pick("holds", "may hold");
    let mut description =
        Description::new("nouveau", format!("nouveau {holds} the GPU, so NVIDIA's driver cannot have it"))
            .citing(active.filter(|active| active.line != message.line))
            .citing(blacklisted);
    if blacklisted.is_none() {
        description = description.remedy(Remedy::new("keep nouveau from loading").command(BLACKLIST).needs_root());
    }
    description
        .remedy(
            Remedy::new(
                "with nouveau blacklisted in /etc/modprobe.d, rebuild the initramfs (update-initramfs -u or dracut \
                 -f) and reboot",
            )
            .needs_root(),
        )
        .verify_command("lspci -k -d 10de:")
}
