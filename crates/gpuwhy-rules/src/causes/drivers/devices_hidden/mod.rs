mod state;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;

use super::live::{FINDS_NONE, consult, survey};
use super::reading::{NO_GPU, best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("devices-hidden", include_str!("page.md"), rule)
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "overriding the value that a scheduler set takes other jobs' GPUs, or none";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::INVALID_DEVICE_NUMBER];
    consult(case, leads, &[FINDS_NONE, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let settings = || case.symptoms(kind::GPU_SELECTION);
    let hiding = settings().find(|setting| hides_every_gpu(case, setting));
    let doubtful = settings().all(|setting| setting.field(field::VALUE) == Some("0")) && settings().next().is_some()
        || case.has(kind::GPU_DRIVER_UNREACHABLE);
    let mut fits = vec![
        (kind::NO_CUDA_DEVICE, if doubtful { Fit::Rare } else { Fit::Usual }),
        (kind::INVALID_DEVICE_NUMBER, Fit::Usual),
        (kind::NO_HIP_DEVICE, Fit::Rare),
        (kind::NO_LEVEL_ZERO_DEVICE, Fit::Rare),
        (kind::FRAMEWORK_SEES_NO_GPU, Fit::Rare),
    ];
    if hiding.is_some() {
        // A job that was given no GPU prints the variable empty too.
        let unallocated = case.has(kind::BATCH_JOB_SHOWN) && !case.has(kind::GPU_REQUESTED);
        fits.extend(NO_GPU.map(|kind| (kind, settles_if(!unallocated, Fit::Sometimes))));
    }
    let Some(clue) = best_clue(case, &fits) else { return };
    let setting = hiding.or(settings().next());
    let name = setting.and_then(|setting| setting.field(field::NAME)).unwrap_or(match () {
        _ if kind::NO_HIP_DEVICE.matches(clue.symptom) => "ROCR_VISIBLE_DEVICES",
        _ if kind::NO_LEVEL_ZERO_DEVICE.matches(clue.symptom) => "ZE_AFFINITY_MASK",
        _ => "CUDA_VISIBLE_DEVICES",
    });
    let headline = match hiding.and_then(|hiding| hiding.field(field::VALUE)).filter(|_| clue.fit == Fit::Settles) {
        Some("") => format!("{name} is set but empty, which hides every GPU"),
        Some(value) => format!("{name}={value} names no GPU of this machine, which hides them all"),
        None => format!("{name} may be hiding the GPU that the program wants"),
    };
    let lead = Lead::from_clue(clue, name, headline)
        .citing(setting)
        .fix("outside a batch job, unset the variable", format!("unset {name}"))
        .advise(
            "see whether the program sets it itself, and number the visible GPUs from 0 whatever the variable lists",
        )
        .avoid(AVOID)
        .settle("env | grep -E 'VISIBLE_DEVICES|ZE_AFFINITY_MASK'; grep -rn --include='*.py' VISIBLE_DEVICES .");
    leads.add(lead);
}

/// A runtime stops reading the list at its first entry that names no GPU.
fn hides_every_gpu(case: &Case, setting: &Symptom) -> bool {
    let first = setting.field(field::VALUE).unwrap_or_default().split(',').next().unwrap_or_default();
    // nvidia-smi's numbers say nothing of another vendor's GPUs.
    let rows = case.symptoms(kind::SMI_GPU_ROW).filter(|_| setting.field(field::NAME) == Some("CUDA_VISIBLE_DEVICES"));
    match first.parse::<u64>() {
        Ok(index) => rows.filter_map(|row| row.number(field::INDEX)).max().is_some_and(|last| index > last),
        Err(_) => ["", "-1", "all", "none"].contains(&first) || first.starts_with('[') || first.starts_with("cuda:"),
    }
}
