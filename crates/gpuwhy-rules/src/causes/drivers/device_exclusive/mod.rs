mod state;

use super::live::{FINDS_NONE, GpuFault, NO_ACCESS, consult};
use super::reading::{best_message, hypothesis};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::DeviceExclusive, rule).about(NO_ACCESS).leads_to(FINDS_NONE);

pub enum Exclusive<'a> {
    Reported(&'a Symptom),
    Seen(state::Holder<'a>),
}

impl Fault for Exclusive<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Exclusive::Reported(message) => as_reported(case, message, certainty),
            Exclusive::Seen(seen) => seen.describe(),
        };
        description.avoid("resetting the GPU ends the work of whoever holds it")
    }
}

impl GpuFault for Exclusive<'_> {}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &Exclusive::Reported(found.symptom));
    }
    let own = &[
        kind::CUDA_BUSY,
        kind::GPU_HELD_BY_ANOTHER,
        kind::MPS_REFUSED,
        kind::OPENCL_CONTEXT_REFUSED,
        kind::CUDA_INIT_FAILED,
    ];
    consult(case, hypotheses, found, &[FINDS_NONE, own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let mode = case.symptom(kind::GPU_MODE_EXCLUSIVE);
    let mig = case.symptom(kind::MIG_WITHOUT_INSTANCES);
    let shared = mode.is_none() && case.has(kind::SMI_USAGE_ROW);
    let mut table = vec![
        (kind::MPS_REFUSED, NearlyAlways),
        (kind::GPU_HELD_BY_ANOTHER, NearlyAlways),
        (kind::OPENCL_CONTEXT_REFUSED, Sometimes.raised_if(mode.is_some())),
    ];
    if !shared {
        table.push((kind::CUDA_BUSY, Usual.raised_if(mode.is_some())));
    }
    if mode.is_some() {
        table.push((kind::INVALID_DEVICE_NUMBER, Usual));
    }
    if mig.is_some() {
        table.extend(
            [kind::NO_CUDA_DEVICE, kind::CUDA_INIT_FAILED, kind::FRAMEWORK_SEES_NO_GPU]
                .map(|kind| (kind, NearlyAlways)),
        );
    }
    best_message(case, &table)
}

fn as_reported(case: &Case, message: &Symptom, certainty: Certainty) -> Description {
    let (mode, mig) = (case.symptom(kind::GPU_MODE_EXCLUSIVE), case.symptom(kind::MIG_WITHOUT_INSTANCES));

    let description = if case.has(kind::MPS_REFUSED) || message.number(field::CODE) == Some(805) {
        Description::new("MPS", "the GPU is behind an MPS server that does not admit this process")
            .remedy(Remedy::new("run as the user who started MPS, with the same CUDA_MPS_PIPE_DIRECTORY"))
            .remedy(
                Remedy::new("or stop MPS, if no job is using it")
                    .command("echo quit | nvidia-cuda-mps-control")
                    .needs_root(),
            )
    } else if mig.is_some() {
        Description::new("MIG", "the GPU is in MIG mode, and has no instance for this process").citing(mig).remedy(
            Remedy::new(
                "create an instance with nvidia-smi mig -cgi PROFILE -C, or leave MIG mode with nvidia-smi -mig 0",
            )
            .needs_root(),
        )
    } else {
        let headline = match mode.and_then(|mode| mode.field(field::MODE)).filter(|_| certainty == Certainty::Sure) {
            Some(mode) => format!("the GPU's compute mode is {mode}, which shuts this process out"),
            None => "the GPU may be in an exclusive compute mode, and held by another process".to_owned(),
        };
        Description::new("compute mode", headline)
            .citing(mode)
            .citing(case.symptom(kind::SMI_PROCESS_ROW))
            .remedy(Remedy::new("give each process a GPU of its own, or wait for the holder to finish"))
            .remedy(Remedy::new("or let processes share the GPUs").command("nvidia-smi -c DEFAULT").needs_root())
    };
    description.verify_command("nvidia-smi -q -d COMPUTE,PIDS")
}
