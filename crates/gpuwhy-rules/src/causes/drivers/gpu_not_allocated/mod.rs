mod state;

use super::live::{CANNOT_REACH, FINDS_NONE, GpuFault, NO_ACCESS, consult};
use super::reading::{NO_GPU, best_message, hypothesis};
use crate::engine::prelude::*;

pub const CAUSE: Cause =
    Cause::new(CauseId::GpuNotAllocated, rule).about(NO_ACCESS).leads_to(FINDS_NONE).beats(&[CauseId::DevicesHidden]);

pub enum NotAllocated<'a> {
    Reported,
    Seen(state::Place<'a>),
}

impl Fault for NotAllocated<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            NotAllocated::Reported => as_reported(case, certainty),
            NotAllocated::Seen(seen) => seen.describe(),
        };
        description
            .avoid("choosing a GPU partition is not a request for a GPU, and neither is setting CUDA_VISIBLE_DEVICES")
    }
}

impl GpuFault for NotAllocated<'_> {
    fn failed_call(&self) -> Option<&gpuwhy_model::FailedCall> {
        if let NotAllocated::Seen(seen) = self { seen.call } else { None }
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &NotAllocated::Reported);
    }
    let own = &[kind::GPU_NODE_FORBIDDEN, kind::GPU_NODE_ABSENT, kind::HOST_LACKS_GPU_FILES];
    consult(case, hypotheses, found, &[FINDS_NONE, CANNOT_REACH, own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    if case.has(kind::GPU_REQUESTED) || case.has(kind::GPU_PROBE_FAILED) {
        return None;
    }
    let (marked, sign) = (marked(case), sign_of_a_cluster(case));
    let shown = marked.or(script(case));
    let on_a_cluster = |otherwise| if sign.is_some() { Usual } else { otherwise };
    let unasked = shown.is_some() && !case.has(kind::SMI_GPU_ROW) || marked.is_some();
    let mut table = vec![
        (kind::SMI_LISTS_NO_GPU, Usual.raised_if(unasked)),
        (kind::NO_CUDA_DEVICE, on_a_cluster(Rare).raised_if(unasked)),
        (kind::NO_HIP_DEVICE, on_a_cluster(Rare).raised_if(unasked)),
        (kind::NO_CUDA_DRIVER, on_a_cluster(Sometimes)),
        (kind::CUDA_DRIVER_INSUFFICIENT, on_a_cluster(Rare)),
        (kind::HOST_LACKS_GPU_FILES, on_a_cluster(Sometimes)),
    ];
    if sign.is_some() {
        let others = [kind::GPU_DRIVER_UNREACHABLE, kind::GPU_NODE_FORBIDDEN, kind::HSA_INIT_FAILED];
        table.extend(others.into_iter().chain(NO_GPU).map(|kind| (kind, Usual)));
    }
    best_message(case, &table)
}

fn as_reported(case: &Case, certainty: Certainty) -> Description {
    let headline = match certainty {
        Certainty::Sure => "the job asked for no GPU, so the scheduler gave it none",
        Certainty::Unsure => "on a cluster, this may have run on a login node or in a job that asked for no GPU",
    };
    Description::new("job", headline)
        .citing(sign_of_a_cluster(case))
        .remedy(Remedy::new(
            "run it in a job that asks for a GPU: in Slurm, --gres=gpu:1 or --gpus=1 on a GPU partition",
        ))
        .verify_command("hostname; scontrol show job \"$SLURM_JOB_ID\" | grep -i tres")
}

/// Slurm's value for a job that has no GPU.
fn marked<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    case.symptoms(kind::GPU_SELECTION).find(|set| set.field(field::VALUE) == Some("NoDevFiles"))
}

fn script<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    case.symptoms(kind::BATCH_JOB_SHOWN).find(|job| job.field(field::SCRIPT).is_some())
}

fn sign_of_a_cluster<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    marked(case).or(script(case)).or(case.symptom(kind::BATCH_JOB_SHOWN)).or(case.symptom(kind::LOGIN_NODE_SHOWN))
}
