mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Role;
use gpuwhy_model::facts::Who;

use super::reading::{best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::frameworks::GPU_WORDS;
use crate::support::state::decide;
use crate::support::vague::{LACKING, blame, complaint, last_words, mentions};

pub const CAUSE: Cause = Cause::new("cpu-only-build", include_str!("page.md"), rule)
    .checked_by(|case, leads| live::hazard(case, Who::Shell).warn(leads));

const AVOID: &str = "installing a driver or toolkit does not change a package that is already built";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let listed = case.symptom(kind::CPU_PACKAGE_LISTED);
    let mut fits = vec![(kind::NO_GPU_SUPPORT, Fit::Settles), (kind::GPU_SUPPORT_DOUBTED, Fit::Usual)];
    // Only a build with GPU support can pass on a GPU runtime's own complaint.
    let runtime_spoke =
        [kind::NO_CUDA_DEVICE, kind::NO_HIP_DEVICE, kind::CUDA_UNKNOWN_ERROR, kind::NEWER_DRIVER_NEEDED];
    if !runtime_spoke.into_iter().any(|kind| case.has(kind)) {
        fits.push((kind::FRAMEWORK_SEES_NO_GPU, settles_if(listed.is_some(), Fit::Usual)));
    }
    let clue = best_clue(case, &fits);
    if decide(case, leads, clue, || live::state(case, case.who(), clue.map(|clue| clue.symptom))) {
        return;
    }
    let Some(clue) = clue else {
        let asserted = last_words(case).find(|line| line.text.trim().starts_with("assert torch.cuda.is_available()"));
        let said = complaint(case, GPU_WORDS).filter(|line| mentions(line, LACKING));
        if let Some(line) = said.or(asserted) {
            blame(case, leads, Some(line), || live::state(case, case.who(), None));
        }
        return;
    };
    from_message(case, leads, clue);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>, mut clue: Clue<'a>) {
    let listed = case.symptom(kind::CPU_PACKAGE_LISTED);
    // Packages mention at start-up that they lack GPU support, whether or not anyone wants it.
    let has_any_error = case.evidence.output.symptoms.iter().any(|other| other.role == Role::Error && !other.soft);
    if clue.symptom.soft && has_any_error {
        clue = clue.at_most(Fit::Sometimes);
    }
    let of_torch = listed.is_some() || clue.symptom.line.text.contains("Torch not compiled");
    let package = clue.symptom.field(field::PACKAGE).unwrap_or(if of_torch { "PyTorch" } else { "the package" });
    let is = if clue.fit == Fit::Settles { "is" } else { "may be" };
    let remedy = match package {
        "PyTorch" | "torchvision" => {
            "reinstall torch and torchvision together, from PyTorch's index for CUDA, ROCm or XPU"
        }
        "jaxlib" => "install JAX with the extra for this GPU, such as jax[cuda12]",
        "onnxruntime" => "uninstall onnxruntime and install onnxruntime-gpu",
        _ => "install its GPU build, or build it again with GPU support switched on and the toolkit in reach",
    };
    let lead = Lead::from_clue(clue, package, format!("{package} {is} a build without support for this GPU"))
        .citing(listed)
        .advise(remedy)
        .avoid(AVOID)
        .settle("python -m pip list | grep -iE 'torch|jax|tensorflow|onnx|cuda|rocm'");
    leads.add(lead);
}
