mod live;
mod targets;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;

use super::reading::best_clue;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::support::frameworks::GPU_WORDS;
use crate::support::state::decide;
use crate::support::vague::{blame, complaint};

pub const CAUSE: Cause = Cause::new("gpu-arch-unsupported", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::state(case, Who::Shell, false).warn(leads));

const AVOID: &str =
    "a newer driver adds no code, and a guessed HSA_OVERRIDE_GFX_VERSION can hang the GPU or give wrong results";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let clue = best_clue(
        case,
        &[
            (kind::NO_CODE_FOR_GPU, Fit::Settles),
            (kind::GPU_FUNCTION_UNUSABLE, Fit::Usual),
            (kind::GPU_IMAGE_REJECTED, Fit::Sometimes),
            (kind::GPU_LIBRARY_RUN_FAILED, Fit::Rare),
        ],
    );
    let is_said = clue.is_some_and(|clue| clue.fit >= Fit::Usual);
    if decide(case, leads, clue, || live::state(case, case.who(), is_said)) {
        return;
    }
    if let (None, Some(line)) = (clue, complaint(case, &[GPU_WORDS, &["kernel*", "launch*", "209"]].concat())) {
        blame(case, leads, Some(line), || live::state(case, case.who(), false));
    }
    from_message(case, leads);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fits = [
        (kind::NO_CODE_FOR_GPU, Fit::Settles),
        (kind::GPU_FUNCTION_UNUSABLE, Fit::Usual),
        (kind::GPU_IMAGE_REJECTED, Fit::Sometimes),
        (kind::TARGET_UNKNOWN, Fit::Rare),
        (kind::NO_HIP_DEVICE, Fit::Sometimes),
        (kind::KFD_HAS_NO_GPU, Fit::Sometimes),
        (kind::HSA_INIT_FAILED, Fit::Rare),
        (kind::NO_LEVEL_ZERO_DEVICE, Fit::Rare),
        (kind::NO_OPENCL_DEVICE, Fit::Rare),
        (kind::GPU_LIBRARY_RUN_FAILED, Fit::Rare),
    ];
    let Some(mut clue) = best_clue(case, &fits) else { return };
    // A warning may be about an integrated GPU, while the one that matters is out of reach.
    if clue.symptom.soft && (case.has(kind::GPU_NODE_REFUSED) || case.has(kind::GPU_NODE_ABSENT)) {
        clue = clue.at_most(Fit::Sometimes);
    }
    let mut naming = case.symptoms(kind::NO_CODE_FOR_GPU).chain(case.symptoms(kind::GPU_TARGET_SHOWN));
    let named = naming.find(|symptom| symptom.field(field::TARGET).is_some());
    let present = targets::present(case, case.who());
    let only = present.first().filter(|first| present.iter().all(|gpu| gpu.target == first.target));
    let only = only.map(|gpu| gpu.target.to_string());
    let target = named.and_then(|named| named.field(field::TARGET)).or(only.as_deref());
    let gpu = target.map_or("this GPU's architecture".to_owned(), |target| format!("this GPU ({target})"));
    let holds = if clue.fit == Fit::Settles { "holds" } else { "may hold" };
    let headline = format!("the program or one of its libraries {holds} no code for {gpu}");
    let lead = Lead::from_clue(clue, target.unwrap_or("GPU architecture"), headline)
        .citing(named.filter(|named| named.line != clue.symptom.line))
        .citing(case.symptom(kind::GPU_TARGETS_BUILT))
        .advise("install a build that lists this architecture: a newer one for a new GPU, an older one for an old GPU")
        .advise("or build for it, with CMAKE_CUDA_ARCHITECTURES, TORCH_CUDA_ARCH_LIST or --offload-arch")
        .avoid(AVOID)
        .settle("nvidia-smi --query-gpu=name,compute_cap --format=csv || rocminfo | grep gfx");
    leads.add(lead);
}
