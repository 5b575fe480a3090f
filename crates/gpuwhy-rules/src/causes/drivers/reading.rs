//! How the rules of this section read a log.

use std::cmp::Reverse;

use gpuwhy_knowledge::{Kind, field, kind};
use gpuwhy_model::{Line, Role, Symptom};

use crate::case::Case;
use crate::lead::{Clue, Fit};

/// The ways in which a runtime says that it has no GPU.
pub const NO_GPU: [Kind; 4] =
    [kind::NO_CUDA_DEVICE, kind::NO_HIP_DEVICE, kind::NO_LEVEL_ZERO_DEVICE, kind::FRAMEWORK_SEES_NO_GPU];

/// What a bare error number says. From `driver_types.h` of CUDA 12; 30 and 38 are as before CUDA 10.1.
pub const CUDA_ERRORS: &[(u64, Kind)] = &[
    (30, kind::CUDA_UNKNOWN_ERROR),
    (35, kind::CUDA_DRIVER_INSUFFICIENT),
    (36, kind::NEWER_DRIVER_NEEDED),
    (38, kind::NO_CUDA_DEVICE),
    (46, kind::CUDA_BUSY),
    (100, kind::NO_CUDA_DEVICE),
    (101, kind::INVALID_DEVICE_NUMBER),
    (102, kind::VGPU_HAS_NO_LICENCE),
    (209, kind::NO_CODE_FOR_GPU),
    (214, kind::GPU_HARDWARE_ERROR),
    (220, kind::GPU_HARDWARE_ERROR),
    (222, kind::NEWER_DRIVER_NEEDED),
    (802, kind::CUDA_SYSTEM_NOT_READY),
    (803, kind::DRIVER_VERSIONS_DIFFER),
    (804, kind::CUDA_COMPAT_REFUSED),
    (805, kind::MPS_REFUSED),
    (999, kind::CUDA_UNKNOWN_ERROR),
];

/// As `Case::clue`, but a CUDA error number stands for its text, and a complaint that the program outlived counts
/// for little.
pub fn best_clue<'a>(case: &Case<'a>, fits: &[(Kind, Fit)]) -> Option<Clue<'a>> {
    let clues = case.evidence.output.symptoms.iter().enumerate().filter_map(|(position, symptom)| {
        let numbered = numbered_kind(symptom);
        let said = |kind: &Kind| match numbered {
            Some(numbered) => numbered.id == kind.id,
            None => kind.matches(symptom) || kind.id == kind::NO_CUDA_DRIVER.id && is_missing_driver_library(symptom),
        };
        let fit = fits.iter().filter(|(kind, _)| said(kind)).map(|&(_, fit)| fit).max()?;
        let fit = match () {
            _ if outlived(case, symptom) => Fit::Rare,
            // Old runtimes numbered their errors differently, and programs have codes of their own.
            _ if numbered.is_some() && symptom.number(field::CODE) < Some(200) => fit.min(Fit::Usual),
            _ => fit,
        };
        Some(((Reverse(fit), symptom.soft, numbered.is_some(), position), Clue { symptom, fit }))
    });
    clues.min_by_key(|(order, _)| *order).map(|(_, clue)| clue)
}

fn numbered_kind(symptom: &Symptom) -> Option<Kind> {
    let code = symptom.number(field::CODE).filter(|_| kind::CUDA_ERROR_NUMBER.matches(symptom))?;
    CUDA_ERRORS.iter().find(|(number, _)| *number == code).map(|&(_, kind)| kind)
}

fn is_missing_driver_library(symptom: &Symptom) -> bool {
    kind::LIBRARY_NOT_FOUND.matches(symptom)
        && matches!(symptom.field(field::LIBRARY), Some("libcuda.so.1" | "libnvidia-ml.so.1"))
}

/// Frameworks complain of a missing GPU and carry on without it. Did this one then fail over something else?
fn outlived(case: &Case, symptom: &Symptom) -> bool {
    const GPU_WORDS: [&str; 12] =
        ["cuda", "gpu", "nvidia", "nvml", "device", "driver", "hip", "rocm", "xpu", "cudnn", "cublas", "nccl"];
    let unrelated = |line: &Line| {
        let text = line.text.to_lowercase();
        line.source == symptom.line.source
            && line.number > symptom.line.number
            // A bare assertion is as likely as not the program's check for a GPU.
            && text != "assertionerror"
            && !GPU_WORDS.iter().any(|word| text.contains(word))
    };
    let output = &case.evidence.output;
    let errors = output.symptoms.iter().filter(|other| !other.soft && matches!(other.role, Role::Error | Role::Bug));
    let exceptions = output.tail.iter().filter(|line| line.text.contains("Error: "));
    let carries_on = symptom.soft || symptom.line.text.contains("failed call to cuInit");
    carries_on && errors.map(|error| &error.line).chain(exceptions).any(unrelated)
}

pub fn settles_if(shown: bool, otherwise: Fit) -> Fit {
    if shown { Fit::Settles } else { otherwise }
}

pub fn sees_no_gpu<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    best_clue(case, &NO_GPU.map(|kind| (kind, Fit::Usual))).map(|clue| clue.symptom)
}

/// The sign of a container, where nothing shows that it was given a GPU.
pub fn bare_container<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    let given = [kind::GPU_PASSED_TO_CONTAINER, kind::SMI_GPU_ROW, kind::HOST_LACKS_GPU_FILES];
    case.symptom(kind::CONTAINER_SHOWN).filter(|_| !given.into_iter().any(|kind| case.has(kind)))
}

/// The version of NVIDIA's loaded module, and the line that gives it.
pub fn driver_version<'a>(case: &Case<'a>) -> Option<(&'a str, &'a Symptom)> {
    case.symptoms(kind::GPU_DRIVER_LOADED).find_map(|loaded| Some((loaded.field(field::DRIVER)?, loaded)))
}

/// The kernel module that the log is about. The wordings allow only the names of GPU modules.
pub fn module<'a>(case: &Case<'a>) -> &'a str {
    let kinds = [
        kind::GPU_MODULE_UNUSABLE,
        kind::MODULE_SIGNATURE_REJECTED,
        kind::GPU_MODULE_NOT_PERMITTED,
        kind::GPU_PROBE_FAILED,
        kind::GPU_DRIVER_UNREACHABLE,
    ];
    let named = kinds.into_iter().flat_map(|kind| case.symptoms(kind)).find_map(|symptom| symptom.field(field::MODULE));
    let of_amd = [kind::NO_HIP_DEVICE, kind::HSA_INIT_FAILED, kind::KFD_HAS_NO_GPU].into_iter().any(|k| case.has(k))
        || case.symptoms(kind::GPU_NODE_ABSENT).any(|node| node.field(field::PATH) == Some("/dev/kfd"));
    named.unwrap_or(match () {
        _ if of_amd => "amdgpu",
        _ if case.has(kind::NO_LEVEL_ZERO_DEVICE) => "i915",
        _ => "nvidia",
    })
}
