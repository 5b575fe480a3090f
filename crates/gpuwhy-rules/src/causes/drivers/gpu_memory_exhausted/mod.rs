mod state;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;

use super::live::consult;
use super::reading::{best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("gpu-memory-exhausted", include_str!("page.md"), rule);

const AVOID: &str = "asking the scheduler for more host memory adds none to the GPU";
const SMALLER: &str = "use a smaller batch, model or precision, or a GPU with more memory";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::DEVICE_MEMORY_FULL, kind::GPU_OUT_OF_MEMORY, kind::GPU_LIBRARY_INIT_FAILED, kind::CUDA_BUSY];
    consult(case, leads, &[own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let nearly_full = |row: &&Symptom| {
        row.number(field::USED).zip(row.number(field::TOTAL)).is_some_and(|(used, total)| used >= total - total / 20)
    };
    let full = case.symptoms(kind::SMI_USAGE_ROW).find(nearly_full);
    let fits = [
        (kind::DEVICE_MEMORY_FULL, Fit::Settles),
        (kind::GPU_OUT_OF_MEMORY, settles_if(full.is_some(), Fit::Usual)),
        (kind::GPU_LIBRARY_INIT_FAILED, if full.is_some() { Fit::Usual } else { Fit::Sometimes }),
        (kind::CUDA_BUSY, if full.is_some() { Fit::Usual } else { Fit::Rare }),
    ];
    let Some(mut clue) = best_clue(case, &fits) else { return };
    let [wanted, free] = [field::WANTED, field::FREE].map(|name| clue.symptom.field(name));
    if kind::GPU_OUT_OF_MEMORY.matches(clue.symptom) && is_of_the_host(clue.symptom) {
        clue = clue.at_most(Fit::Rare);
    }
    if is_miscalculated(clue.symptom) {
        clue = clue.at_most(Fit::Sometimes);
    }
    let headline = match (clue.fit, wanted.zip(free)) {
        (Fit::Settles, Some((wanted, free))) => {
            format!("the GPU's memory is full: {wanted} was wanted and {free} was free")
        }
        (Fit::Settles, None) => "the GPU's memory is full".to_owned(),
        _ => "the GPU's memory may be full".to_owned(),
    };
    let lead = Lead::from_clue(clue, "GPU memory", headline)
        .citing(full)
        .citing(case.symptoms(kind::SMI_PROCESS_ROW).max_by_key(|process| process.number(field::USED)))
        .fix(
            "see whether other processes hold it",
            "nvidia-smi --query-compute-apps=pid,name,used_memory --format=csv || rocm-smi --showpids",
        )
        .advise(SMALLER)
        .avoid(AVOID)
        .settle("nvidia-smi || rocm-smi --showmemuse");
    leads.add(lead);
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
