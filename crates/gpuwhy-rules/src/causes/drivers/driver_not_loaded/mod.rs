mod state;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Text;

use super::live::{CANNOT_REACH, FINDS_NONE, consult, survey};
use super::reading::{best_clue, module, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("driver-not-loaded", include_str!("page.md"), rule)
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "reinstalling CUDA or the framework does not bring a kernel module";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::GPU_NODE_ABSENT, kind::GPU_PROBE_FAILED, kind::KFD_HAS_NO_GPU, kind::HOST_LACKS_GPU_FILES];
    consult(case, leads, &[FINDS_NONE, CANNOT_REACH, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let unreachable = case.symptom(kind::GPU_DRIVER_UNREACHABLE);
    let build = case.symptom(kind::DKMS_BUILD_FAILED);
    let never_built = case.symptom(kind::DKMS_NEVER_BUILT).filter(|_| unreachable.is_some());
    let unless_taken = if case.has(kind::GPU_TAKEN_BY_OTHER_DRIVER) { Fit::Sometimes } else { Fit::Usual };
    let mut fits = vec![(kind::GPU_MODULE_UNUSABLE, Fit::Settles), (kind::GPU_PROBE_FAILED, unless_taken)];
    // DKMS builds other modules too.
    fits.push((kind::DKMS_BUILD_FAILED, settles_if(unreachable.is_some(), Fit::Rare)));
    let alone = if case.has(kind::SECURE_BOOT_ON) { Fit::Sometimes } else { unless_taken };
    fits.push((kind::GPU_DRIVER_UNREACHABLE, settles_if(never_built.is_some(), alone)));
    fits.push((kind::KFD_HAS_NO_GPU, Fit::Usual));
    if !case.has(kind::GPU_DRIVER_LOADED) && !case.has(kind::SMI_GPU_ROW) {
        fits.extend([
            (kind::HOST_LACKS_GPU_FILES, Fit::Usual),
            (kind::NO_CUDA_DRIVER, Fit::Usual),
            (kind::GPU_TAKEN_BY_OTHER_DRIVER, Fit::Sometimes),
            (kind::GPU_NODE_ABSENT, Fit::Sometimes),
            (kind::NO_CUDA_DEVICE, Fit::Sometimes),
            (kind::SMI_LISTS_NO_GPU, Fit::Sometimes),
            (kind::CUDA_DRIVER_INSUFFICIENT, Fit::Sometimes),
            (kind::NO_LEVEL_ZERO_DEVICE, Fit::Sometimes),
            (kind::NO_HIP_DEVICE, Fit::Rare),
            (kind::NO_OPENCL_DEVICE, Fit::Rare),
            (kind::FRAMEWORK_SEES_NO_GPU, Fit::Rare),
        ]);
    }
    let Some(mut clue) = best_clue(case, &fits) else { return };
    // A container has no modules of its own.
    if case.has(kind::CONTAINER_SHOWN) && build.is_none() {
        clue = clue.at_most(Fit::Usual);
    }
    let module = module(case);
    let kernel = clue.symptom.field(field::KERNEL).or(build.and_then(|build| build.field(field::KERNEL)));
    let headline = match (clue.fit, kernel) {
        (Fit::Settles, Some(kernel)) => format!("kernel {kernel} has no {module} module that it can load"),
        (Fit::Settles, None) => format!("the running kernel has no {module} module that it can load"),
        _ => "the GPU's kernel driver may not be loaded, or may not have taken the GPU into use".to_owned(),
    };
    let kernel = kernel.map_or("\"$(uname -r)\"".to_owned(), |kernel| Text::from(kernel).quoted());
    let lead = Lead::from_clue(clue, module, headline)
        .citing(unreachable.filter(|other| other.line != clue.symptom.line))
        .citing(never_built)
        .admin("load the module; if that fails, dmesg says why", format!("modprobe {module}"))
        .admin(
            "if there is none for this kernel, install the kernel's headers and build it",
            format!("dkms autoinstall -k {kernel}"),
        )
        .ask_admin(
            "if it does not build or rejects the GPU, install a driver release that supports this kernel and GPU",
        )
        .avoid(AVOID)
        .settle("lspci -k | grep -A3 -E 'VGA|3D|Display'; dkms status");
    leads.add(lead);
}
