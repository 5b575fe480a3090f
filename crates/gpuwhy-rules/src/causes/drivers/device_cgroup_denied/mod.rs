mod state;

use super::live::{CANNOT_REACH, FINDS_NONE, GpuFault, NO_ACCESS, consult, survey};
use super::reading::{best_message, hypothesis};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::DeviceCgroupDenied, rule)
    .about(NO_ACCESS)
    .leads_to(FINDS_NONE)
    .checked_by(|case, hypotheses| survey(case, hypotheses, state::look));

pub enum Filtered<'a> {
    Reported(&'a Symptom),
    Seen(state::Filter<'a>),
}

impl Fault for Filtered<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Filtered::Reported(message) => as_reported(case, message, certainty),
            Filtered::Seen(seen) => seen.describe(),
        };
        description.avoid("chmod and joining a group change nothing, and --privileged opens every device")
    }
}

impl GpuFault for Filtered<'_> {
    fn failed_call(&self) -> Option<&gpuwhy_model::FailedCall> {
        if let Filtered::Seen(seen) = self { seen.call } else { None }
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &Filtered::Reported(found.symptom));
    }
    let own = &[kind::GPU_NODE_FORBIDDEN, kind::NVML_BLOCKED, kind::NVML_NO_PERMISSION];
    consult(case, hypotheses, found, &[FINDS_NONE, CANNOT_REACH, own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let filter = case.symptom(kind::DEVICE_FILTER_SHOWN);
    let container = case.symptom(kind::CONTAINER_SHOWN);
    // A scheduler filters out the GPUs that a job did not ask for, and is right to.
    let scheduled = case.has(kind::BATCH_JOB_SHOWN) && !case.has(kind::GPU_REQUESTED);
    let filtered = case.symptoms(kind::DEVICE_FILTER_SHOWN).any(|shown| shown.field(field::RELOAD).is_none());
    // amdgpu gives EPERM for reasons of its own too.
    let of_kfd = case.symptoms(kind::GPU_NODE_FORBIDDEN).all(|node| node.field(field::PATH) == Some("/dev/kfd"));
    let forbidden = Usual.raised_if(!of_kfd || filter.or(container).is_some());
    let table = [
        (kind::GPU_NODE_FORBIDDEN, if scheduled { Sometimes } else { forbidden }),
        (kind::NVML_UNKNOWN_ERROR, Usual.raised_if(filter.or(container).is_some() && !case.has(kind::GPU_LOST))),
        (kind::NVML_BLOCKED, Usual),
        (kind::SMI_LISTS_NO_GPU, Rare.raised_if(filtered && !scheduled)),
        (kind::NO_CUDA_DEVICE, if filtered { Usual } else { Rare }),
        (kind::NVML_NO_PERMISSION, Sometimes),
    ];
    best_message(case, &table)
}

fn as_reported(case: &Case, message: &Symptom, certainty: Certainty) -> Description {
    let sign = case.symptom(kind::DEVICE_FILTER_SHOWN).or(case.symptom(kind::CONTAINER_SHOWN));

    let node = message.field(field::PATH).unwrap_or("the GPU");
    let keeps = certainty.pick("keeps", "may be keeping");
    Description::new(node, format!("a cgroup's device filter {keeps} this process from {node}"))
        .citing(sign)
        .remedy(Remedy::new(
            "restart a container that lost its GPU; naming each node with --device, or using CDI, makes the access \
             last",
        ))
        .remedy(
            Remedy::new(
                "for a systemd unit, allow the nodes with DeviceAllow; for a batch job, check the scheduler's \
                 gres.conf",
            )
            .needs_root(),
        )
        .verify_command("head -c0 /dev/nvidiactl /dev/nvidia0 /dev/kfd")
}
