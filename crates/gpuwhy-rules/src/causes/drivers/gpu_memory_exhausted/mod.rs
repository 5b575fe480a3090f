mod state;

use super::live::{GpuFault, consult};
use super::reading::{best_message, hypothesis};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::GpuMemoryExhausted, rule);

const SMALLER: &str = "use a smaller batch, model or precision, or a GPU with more memory";

pub enum MemoryFull<'a> {
    Reported(&'a Symptom),
    Seen(state::Occupied<'a>),
}

impl Fault for MemoryFull<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            MemoryFull::Reported(message) => as_reported(case, message, certainty),
            MemoryFull::Seen(seen) => seen.describe(),
        };
        description.avoid("asking the scheduler for more host memory adds none to the GPU")
    }
}

impl GpuFault for MemoryFull<'_> {}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &MemoryFull::Reported(found.symptom));
    }
    let own = &[kind::DEVICE_MEMORY_FULL, kind::GPU_OUT_OF_MEMORY, kind::GPU_LIBRARY_INIT_FAILED, kind::CUDA_BUSY];
    consult(case, hypotheses, found, &[own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let full = nearly_full(case);
    let table = [
        (kind::DEVICE_MEMORY_FULL, NearlyAlways),
        (kind::GPU_OUT_OF_MEMORY, Usual.raised_if(full.is_some())),
        (kind::GPU_LIBRARY_INIT_FAILED, if full.is_some() { Usual } else { Sometimes }),
        (kind::CUDA_BUSY, if full.is_some() { Usual } else { Rare }),
    ];
    let mut found = best_message(case, &table)?;

    if kind::GPU_OUT_OF_MEMORY.matches(found.symptom) && is_of_the_host(found.symptom) {
        found = found.at_most(Rare);
    }
    if is_miscalculated(found.symptom) {
        found = found.at_most(Sometimes);
    }
    Some(found)
}

fn as_reported(case: &Case, message: &Symptom, certainty: Certainty) -> Description {
    let [wanted, free] = [field::WANTED, field::FREE].map(|name| message.field(name));
    let headline = match (certainty, wanted.zip(free)) {
        (Certainty::Sure, Some((wanted, free))) => {
            format!("the GPU's memory is full: {wanted} was wanted and {free} was free")
        }
        (Certainty::Sure, None) => "the GPU's memory is full".to_owned(),
        _ => "the GPU's memory may be full".to_owned(),
    };
    Description::new("GPU memory", headline)
        .citing(nearly_full(case))
        .citing(case.symptoms(kind::SMI_PROCESS_ROW).max_by_key(|process| process.number(field::USED)))
        .remedy(
            Remedy::new("see whether other processes hold it")
                .command("nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv || rocm-smi --showpids"),
        )
        .remedy(Remedy::new(SMALLER))
        .verify_command("nvidia-smi || rocm-smi --showmemuse")
}

/// Pinning host memory and reserving address space fail with the same words.
fn is_of_the_host(symptom: &Symptom) -> bool {
    let calls = ["hostalloc", "allochost", "hostmalloc", "hostregister", "pinned", "cuinit", "getdevicecount"];
    calls.iter().any(|call| symptom.line.text.to_lowercase().contains(call))
}

/// There was ample room, or it wanted a terabyte, which no GPU has.
fn is_miscalculated(symptom: &Symptom) -> bool {
    let [wanted, free] = [field::WANTED, field::FREE].map(|name| symptom.field(name).and_then(gib));
    wanted.is_some_and(|wanted| wanted >= 1024.0 || free.is_some_and(|free| free > 2.0 * wanted + 1.0))
}

/// A size as PyTorch prints it, such as `20.00 MiB`.
fn gib(size: &str) -> Option<f64> {
    let (number, unit) = size.split_once(' ')?;
    let power = ["bytes", "KiB", "MiB", "GiB", "TiB"].iter().position(|known| *known == unit)?;
    Some(number.parse::<f64>().ok()? * 1024f64.powi(power as i32 - 3))
}

fn nearly_full<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    case.symptoms(kind::SMI_USAGE_ROW).find(|row| {
        row.number(field::USED).zip(row.number(field::TOTAL)).is_some_and(|(used, total)| used >= total - total / 20)
    })
}
