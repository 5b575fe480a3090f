//! How the rules of this section read a log.

use crate::engine::prelude::*;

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

/// As `Case::best_match`, but a CUDA error number stands for its text.
pub fn best_message<'a>(case: &Case<'a>, table: &[(Kind, Likelihood)]) -> Option<Match<'a>> {
    case.best(case.all_symptoms().filter_map(|symptom| {
        let numbered = numbered_kind(symptom);
        let is_said = |kind: &Kind| match numbered {
            Some(numbered) => numbered.id == kind.id,
            None => kind.matches(symptom) || kind.id == kind::NO_CUDA_DRIVER.id && is_missing_driver_library(symptom),
        };
        let likelihood = table.iter().filter(|(kind, _)| is_said(kind)).map(|&(_, likelihood)| likelihood).max()?;
        // Old runtimes numbered their errors differently, and programs have codes of their own.
        let is_ambiguous = numbered.is_some() && symptom.number(field::CODE) < Some(200);
        Some(Match::new(symptom, likelihood).at_most(Usual.raised_if(!is_ambiguous)))
    }))
}

/// A job that goes on after it has found no GPU runs on the CPU.
pub fn hypothesis(found: Match) -> Hypothesis {
    let finds_none =
        NO_GPU.iter().chain(&[kind::NO_GPU_SUPPORT, kind::GPU_SUPPORT_DOUBTED]).any(|kind| found.is(*kind));
    if finds_none { Hypothesis::from(found).degrading() } else { found.into() }
}

fn numbered_kind(symptom: &Symptom) -> Option<Kind> {
    let code = symptom.number(field::CODE).filter(|_| kind::CUDA_ERROR_NUMBER.matches(symptom))?;
    CUDA_ERRORS.iter().find(|(number, _)| *number == code).map(|&(_, kind)| kind)
}

fn is_missing_driver_library(symptom: &Symptom) -> bool {
    kind::LIBRARY_NOT_FOUND.matches(symptom)
        && matches!(symptom.field(field::LIBRARY), Some("libcuda.so.1" | "libnvidia-ml.so.1"))
}

pub fn sees_no_gpu<'a>(case: &Case<'a>) -> Option<&'a Symptom> {
    best_message(case, &NO_GPU.map(|kind| (kind, Usual))).map(|found| found.symptom)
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
    let of_intel = case.has(kind::NO_LEVEL_ZERO_DEVICE);
    named.unwrap_or(if of_amd {
        "amdgpu"
    } else if of_intel {
        "i915"
    } else {
        "nvidia"
    })
}
