mod state;

use gpuwhy_knowledge::{field, kind};

use super::live::{CANNOT_REACH, FINDS_NONE, consult};
use super::reading::{NO_GPU, best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("gpu-not-allocated", include_str!("page.md"), rule).beats(&["devices-hidden"]);

const AVOID: &str = "choosing a GPU partition is not a request for a GPU, and neither is setting CUDA_VISIBLE_DEVICES";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::GPU_NODE_FORBIDDEN, kind::GPU_NODE_ABSENT, kind::HOST_LACKS_GPU_FILES];
    consult(case, leads, &[FINDS_NONE, CANNOT_REACH, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if case.has(kind::GPU_REQUESTED) || case.has(kind::GPU_PROBE_FAILED) {
        return;
    }
    let marked = case.symptoms(kind::GPU_SELECTION).find(|set| set.field(field::VALUE) == Some("NoDevFiles"));
    let script = case.symptoms(kind::BATCH_JOB_SHOWN).find(|job| job.field(field::SCRIPT).is_some());
    let shown = marked.or(script);
    let sign = shown.or(case.symptom(kind::BATCH_JOB_SHOWN)).or(case.symptom(kind::LOGIN_NODE_SHOWN));
    let on_a_cluster = |otherwise| if sign.is_some() { Fit::Usual } else { otherwise };
    let unasked = shown.is_some() && !case.has(kind::SMI_GPU_ROW) || marked.is_some();
    let mut fits = vec![
        (kind::SMI_LISTS_NO_GPU, settles_if(unasked, Fit::Usual)),
        (kind::NO_CUDA_DEVICE, settles_if(unasked, on_a_cluster(Fit::Rare))),
        (kind::NO_HIP_DEVICE, settles_if(unasked, on_a_cluster(Fit::Rare))),
        (kind::NO_CUDA_DRIVER, on_a_cluster(Fit::Sometimes)),
        (kind::CUDA_DRIVER_INSUFFICIENT, on_a_cluster(Fit::Rare)),
        (kind::HOST_LACKS_GPU_FILES, on_a_cluster(Fit::Sometimes)),
    ];
    if sign.is_some() {
        let others = [kind::GPU_DRIVER_UNREACHABLE, kind::GPU_NODE_FORBIDDEN, kind::HSA_INIT_FAILED];
        fits.extend(others.into_iter().chain(NO_GPU).map(|kind| (kind, Fit::Usual)));
    }
    let Some(clue) = best_clue(case, &fits) else { return };
    let headline = match clue.fit {
        Fit::Settles => "the job asked for no GPU, so the scheduler gave it none",
        _ => "on a cluster, this may have run on a login node or in a job that asked for no GPU",
    };
    let lead = Lead::from_clue(clue, "job", headline)
        .citing(sign)
        .advise("run it in a job that asks for a GPU: in Slurm, --gres=gpu:1 or --gpus=1 on a GPU partition")
        .avoid(AVOID)
        .settle("hostname; scontrol show job \"$SLURM_JOB_ID\" | grep -i tres");
    leads.add(lead);
}
