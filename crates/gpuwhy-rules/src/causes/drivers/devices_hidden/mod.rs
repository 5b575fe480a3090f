mod state;

use super::live::{FINDS_NONE, GpuFault, NO_ACCESS, consult, survey};
use super::reading::{NO_GPU, best_message, hypothesis};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::DevicesHidden, rule)
    .about(NO_ACCESS)
    .leads_to(FINDS_NONE)
    .checked_by(|case, hypotheses| survey(case, hypotheses, state::look));

pub enum Hidden<'a> {
    Reported(&'a Symptom),
    Seen(state::Hiding<'a>),
}

impl Fault for Hidden<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Hidden::Reported(message) => as_reported(case, message, certainty),
            Hidden::Seen(seen) => seen.describe(),
        };
        description.avoid("overriding the value that a scheduler set takes other jobs' GPUs, or none")
    }
}

impl GpuFault for Hidden<'_> {}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &Hidden::Reported(found.symptom));
    }
    let own = &[kind::INVALID_DEVICE_NUMBER];
    consult(case, hypotheses, found, &[FINDS_NONE, own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let settings = || case.symptoms(kind::GPU_SELECTION);
    let hiding = settings().find(|setting| hides_every_gpu(case, setting));
    let doubtful = settings().all(|setting| setting.field(field::VALUE) == Some("0")) && settings().next().is_some()
        || case.has(kind::GPU_DRIVER_UNREACHABLE);
    let mut table = vec![
        (kind::NO_CUDA_DEVICE, if doubtful { Rare } else { Usual }),
        (kind::INVALID_DEVICE_NUMBER, Usual),
        (kind::NO_HIP_DEVICE, Rare),
        (kind::NO_LEVEL_ZERO_DEVICE, Rare),
        (kind::FRAMEWORK_SEES_NO_GPU, Rare),
    ];
    if hiding.is_some() {
        // A job that was given no GPU prints the variable empty too.
        let unallocated = case.has(kind::BATCH_JOB_SHOWN) && !case.has(kind::GPU_REQUESTED);
        table.extend(NO_GPU.map(|kind| (kind, Sometimes.raised_if(!unallocated))));
    }
    best_message(case, &table)
}

fn as_reported(case: &Case, message: &Symptom, certainty: Certainty) -> Description {
    let settings = || case.symptoms(kind::GPU_SELECTION);
    let hiding = settings().find(|setting| hides_every_gpu(case, setting));

    let setting = hiding.or(settings().next());
    let name =
        setting.and_then(|setting| setting.field(field::NAME)).unwrap_or(if kind::NO_HIP_DEVICE.matches(message) {
            "ROCR_VISIBLE_DEVICES"
        } else if kind::NO_LEVEL_ZERO_DEVICE.matches(message) {
            "ZE_AFFINITY_MASK"
        } else {
            "CUDA_VISIBLE_DEVICES"
        });
    let headline = match hiding.and_then(|hiding| hiding.field(field::VALUE)).filter(|_| certainty == Certainty::Sure) {
        Some("") => format!("{name} is set but empty, which hides every GPU"),
        Some(value) => format!("{name}={value} names no GPU of this machine, which hides them all"),
        None => format!("{name} may be hiding the GPU that the program wants"),
    };
    Description::new(name, headline)
        .citing(setting)
        .remedy(Remedy::new("outside a batch job, unset the variable").command(format!("unset {name}")))
        .remedy(Remedy::new(
            "see whether the program sets it itself, and number the visible GPUs from 0 whatever the variable lists",
        ))
        .verify_command("env | grep -E 'VISIBLE_DEVICES|ZE_AFFINITY_MASK'; grep -rn --include='*.py' VISIBLE_DEVICES .")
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
