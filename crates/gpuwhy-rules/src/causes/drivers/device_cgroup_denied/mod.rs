mod state;

use gpuwhy_knowledge::{field, kind};

use super::live::{CANNOT_REACH, FINDS_NONE, consult, survey};
use super::reading::{best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("device-cgroup-denied", include_str!("page.md"), rule)
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "chmod and joining a group change nothing, and --privileged opens every device";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::GPU_NODE_FORBIDDEN, kind::NVML_BLOCKED, kind::NVML_NO_PERMISSION];
    consult(case, leads, &[FINDS_NONE, CANNOT_REACH, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let filter = case.symptom(kind::DEVICE_FILTER_SHOWN);
    let container = case.symptom(kind::CONTAINER_SHOWN);
    // A scheduler filters out the GPUs that a job did not ask for, and is right to.
    let scheduled = case.has(kind::BATCH_JOB_SHOWN) && !case.has(kind::GPU_REQUESTED);
    let filtered = case.symptoms(kind::DEVICE_FILTER_SHOWN).any(|shown| shown.field(field::RELOAD).is_none());
    // amdgpu gives EPERM for reasons of its own too.
    let of_kfd = case.symptoms(kind::GPU_NODE_FORBIDDEN).all(|node| node.field(field::PATH) == Some("/dev/kfd"));
    let forbidden = settles_if(!of_kfd || filter.or(container).is_some(), Fit::Usual);
    let fits = [
        (kind::GPU_NODE_FORBIDDEN, if scheduled { Fit::Sometimes } else { forbidden }),
        (kind::NVML_UNKNOWN_ERROR, settles_if(filter.or(container).is_some() && !case.has(kind::GPU_LOST), Fit::Usual)),
        (kind::NVML_BLOCKED, Fit::Usual),
        (kind::SMI_LISTS_NO_GPU, settles_if(filtered && !scheduled, Fit::Rare)),
        (kind::NO_CUDA_DEVICE, if filtered { Fit::Usual } else { Fit::Rare }),
        (kind::NVML_NO_PERMISSION, Fit::Sometimes),
    ];
    let Some(clue) = best_clue(case, &fits) else { return };
    let node = clue.symptom.field(field::PATH).unwrap_or("the GPU");
    let keeps = if clue.fit == Fit::Settles { "keeps" } else { "may be keeping" };
    let lead = Lead::from_clue(clue, node, format!("a cgroup's device filter {keeps} this process from {node}"))
        .citing(filter.or(container))
        .advise("restart a container that lost its GPU; naming each node with --device, or using CDI, makes the access last")
        .ask_admin("for a systemd unit, allow the nodes with DeviceAllow; for a batch job, check the scheduler's gres.conf")
        .avoid(AVOID)
        .settle("head -c0 /dev/nvidiactl /dev/nvidia0 /dev/kfd");
    leads.add(lead);
}
