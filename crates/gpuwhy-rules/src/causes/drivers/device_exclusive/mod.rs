mod state;

use gpuwhy_knowledge::{field, kind};

use super::live::{FINDS_NONE, consult};
use super::reading::{best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("device-exclusive", include_str!("page.md"), rule);

const AVOID: &str = "resetting the GPU ends the work of whoever holds it";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[
        kind::CUDA_BUSY,
        kind::GPU_HELD_BY_ANOTHER,
        kind::MPS_REFUSED,
        kind::OPENCL_CONTEXT_REFUSED,
        kind::CUDA_INIT_FAILED,
    ];
    consult(case, leads, &[FINDS_NONE, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let mode = case.symptom(kind::GPU_MODE_EXCLUSIVE);
    let mig = case.symptom(kind::MIG_WITHOUT_INSTANCES);
    let shared = mode.is_none() && case.has(kind::SMI_USAGE_ROW);
    let mut fits = vec![
        (kind::MPS_REFUSED, Fit::Settles),
        (kind::GPU_HELD_BY_ANOTHER, Fit::Settles),
        (kind::OPENCL_CONTEXT_REFUSED, settles_if(mode.is_some(), Fit::Sometimes)),
    ];
    if !shared {
        fits.push((kind::CUDA_BUSY, settles_if(mode.is_some(), Fit::Usual)));
    }
    if mode.is_some() {
        fits.push((kind::INVALID_DEVICE_NUMBER, Fit::Usual));
    }
    if mig.is_some() {
        fits.extend(
            [kind::NO_CUDA_DEVICE, kind::CUDA_INIT_FAILED, kind::FRAMEWORK_SEES_NO_GPU]
                .map(|kind| (kind, Fit::Settles)),
        );
    }
    let Some(clue) = best_clue(case, &fits) else { return };
    let lead = if case.has(kind::MPS_REFUSED) || clue.symptom.number(field::CODE) == Some(805) {
        Lead::from_clue(clue, "MPS", "the GPU is behind an MPS server that does not admit this process")
            .advise("run as the user who started MPS, with the same CUDA_MPS_PIPE_DIRECTORY")
            .admin("or stop MPS, if no job is using it", "echo quit | nvidia-cuda-mps-control")
    } else if mig.is_some() {
        Lead::from_clue(clue, "MIG", "the GPU is in MIG mode, and has no instance for this process")
            .citing(mig)
            .ask_admin(
                "create an instance with nvidia-smi mig -cgi PROFILE -C, or leave MIG mode with nvidia-smi -mig 0",
            )
    } else {
        let headline = match mode.and_then(|mode| mode.field(field::MODE)).filter(|_| clue.fit == Fit::Settles) {
            Some(mode) => format!("the GPU's compute mode is {mode}, which shuts this process out"),
            None => "the GPU may be in an exclusive compute mode, and held by another process".to_owned(),
        };
        Lead::from_clue(clue, "compute mode", headline)
            .citing(mode)
            .citing(case.symptom(kind::SMI_PROCESS_ROW))
            .advise("give each process a GPU of its own, or wait for the holder to finish")
            .admin("or let processes share the GPUs", "nvidia-smi -c DEFAULT")
    };
    leads.add(lead.avoid(AVOID).settle("nvidia-smi -q -d COMPUTE,PIDS"));
}
