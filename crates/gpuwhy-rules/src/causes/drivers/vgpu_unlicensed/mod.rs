mod state;

use super::live::{GpuFault, NO_ACCESS, consult};
use super::reading::{best_message, hypothesis};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::VgpuUnlicensed, rule).about(NO_ACCESS);

const RESTART: &str = "systemctl restart nvidia-gridd";

pub enum Unlicensed<'a> {
    Reported,
    Seen(state::Licence<'a>),
}

impl Fault for Unlicensed<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Unlicensed::Reported => as_reported(case, certainty),
            Unlicensed::Seen(seen) => seen.describe(),
        };
        description.avoid("a reboot helps only for the grace period")
    }
}

impl GpuFault for Unlicensed<'_> {}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &Unlicensed::Reported);
    }
    let own = &[kind::VGPU_HAS_NO_LICENCE, kind::CUDA_BUSY, kind::CUDA_NOT_SUPPORTED];
    consult(case, hypotheses, found, &[own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let guest = virtual_gpu(case);
    let mut table = vec![(kind::VGPU_HAS_NO_LICENCE, NearlyAlways)];
    if guest.is_some() {
        table.extend([(kind::CUDA_BUSY, Usual), (kind::CUDA_NOT_SUPPORTED, Sometimes)]);
    } else if !case.has(kind::SMI_GPU_ROW) {
        table.extend([(kind::CUDA_BUSY, Sometimes), (kind::CUDA_NOT_SUPPORTED, Rare)]);
    }
    best_message(case, &table)
}

fn as_reported(case: &Case, certainty: Certainty) -> Description {
    let headline = match certainty {
        Certainty::Sure => "this virtual GPU has no licence, so the driver slows or refuses CUDA",
        Certainty::Unsure => "if this is a virtual GPU, it may have no licence",
    };
    Description::new("vGPU", headline)
        .citing(virtual_gpu(case))
        .remedy(
            Remedy::new(
                "put a valid token in /etc/nvidia/ClientConfigToken, and check the clock and the route to the licence \
                 server",
            )
            .needs_root(),
        )
        .remedy(Remedy::new("then ask for a licence again").command(RESTART).needs_root())
        .verify_command("nvidia-smi -q | grep -i 'license status'")
}

/// Its profiles are named for their memory and use, such as A10-24Q and A100-40C.
fn virtual_gpu<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    case.symptoms(kind::SMI_GPU_ROW).find(|row| {
        let name = row.field(field::NAME).unwrap_or_default();
        let profile = name.rsplit_once('-').and_then(|(_, end)| end.strip_suffix(['Q', 'C', 'B', 'A']));
        profile.is_some_and(|gib| gib.parse::<u8>().is_ok())
    })
}
