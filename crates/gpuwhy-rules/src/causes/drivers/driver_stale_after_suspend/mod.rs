mod state;

use super::live::{GpuFault, NO_ACCESS, consult};
use super::reading::{best_message, hypothesis};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::DriverStaleAfterSuspend, rule).about(NO_ACCESS);

const RELOAD: &str = "modprobe -r nvidia_uvm && modprobe nvidia_uvm";

pub enum Stale<'a> {
    Reported,
    Seen(state::Suspended<'a>),
}

impl Fault for Stale<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Stale::Reported => as_reported(case, certainty),
            Stale::Seen(seen) => seen.describe(),
        };
        description.avoid("reinstalling the driver seems to help only because of the reboot")
    }
}

impl GpuFault for Stale<'_> {}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &Stale::Reported);
    }
    let own = &[kind::CUDA_UNKNOWN_ERROR, kind::CUDA_BUSY, kind::CUDA_INIT_FAILED];
    consult(case, hypotheses, found, &[own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let resumed = case.symptom(kind::MACHINE_RESUMED);
    let mut table = vec![(kind::CUDA_UNKNOWN_ERROR, Usual.raised_if(resumed.is_some())), (kind::CUDA_BUSY, Rare)];
    if resumed.is_some() {
        let after = [
            kind::CUDA_BUSY,
            kind::CUDA_LAUNCH_FAILED,
            kind::CUDA_INIT_FAILED,
            kind::NO_CUDA_DEVICE,
            kind::XID,
            kind::GPU_LOST,
        ];
        table.extend(after.map(|kind| (kind, Usual)));
    }
    let mut found = best_message(case, &table)?;
    if resumed.is_none() && (case.has(kind::BATCH_JOB_SHOWN) || case.has(kind::GPU_DRIVER_UNREACHABLE)) {
        // Cluster nodes do not sleep, and a stale driver still answers.
        found = found.at_most(Rare);
    }
    Some(found)
}

fn as_reported(case: &Case, certainty: Certainty) -> Description {
    let resumed = case.symptom(kind::MACHINE_RESUMED);
    let headline = match certainty {
        Certainty::Sure => "the nvidia_uvm module has not recovered from a suspend",
        Certainty::Unsure => "if this machine was suspended, the nvidia_uvm module may not have recovered",
    };
    Description::new("nvidia_uvm", headline)
        .citing(resumed)
        .remedy(
            Remedy::new("find the programs that hold the module, and stop them")
                .command("fuser -v /dev/nvidia-uvm")
                .needs_root(),
        )
        .remedy(Remedy::new("reload the module").command(RELOAD).needs_root())
        .verify_command("journalctl -k -b | grep 'PM: suspend exit'")
}
