mod state;

use gpuwhy_knowledge::{field, kind};

pub use self::state::is_left_out;
use super::live::{CANNOT_REACH, FINDS_NONE, consult, survey};
use super::reading::{bare_container, best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("device-not-in-container", include_str!("page.md"), rule)
    .beats(&["library-missing"])
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "a driver installed in the image clashes with the host's as soon as their versions differ";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::GPU_NODE_ABSENT, kind::CONTAINER_LACKS_GPU, kind::NVML_BLOCKED];
    consult(case, leads, &[FINDS_NONE, CANNOT_REACH, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let container = bare_container(case);
    let inside = container.is_some();
    // These can also mean that the library is there under another name, or off the search path.
    let misplaced = case.symptoms(kind::NO_CUDA_DRIVER).any(|missing| missing.field(field::LINK).is_some());
    let likelier = |otherwise| if inside { Fit::Usual } else { otherwise };
    let fits = [
        (kind::CONTAINER_LACKS_GPU, Fit::Settles),
        (kind::GPU_NODE_ABSENT, settles_if(inside, Fit::Sometimes)),
        (kind::NO_CUDA_DRIVER, settles_if(inside && !misplaced, Fit::Usual)),
        (kind::CUDA_DRIVER_INSUFFICIENT, likelier(Fit::Sometimes)),
        (kind::NO_CUDA_DEVICE, likelier(Fit::Sometimes)),
        (kind::NO_HIP_DEVICE, likelier(Fit::Sometimes)),
        (kind::NO_LEVEL_ZERO_DEVICE, likelier(Fit::Sometimes)),
        (kind::FRAMEWORK_SEES_NO_GPU, likelier(Fit::Sometimes)),
        (kind::HOST_LACKS_GPU_FILES, Fit::Sometimes),
        (kind::HSA_INIT_FAILED, likelier(Fit::Rare)),
        (kind::NO_OPENCL_DEVICE, likelier(Fit::Rare)),
        (kind::GPU_DRIVER_UNREACHABLE, likelier(Fit::Rare)),
        (kind::SMI_LISTS_NO_GPU, likelier(Fit::Rare)),
        (kind::NVML_BLOCKED, Fit::Sometimes),
    ];
    let Some(clue) = best_clue(case, &fits) else { return };
    let lead = match (clue.symptom.field(field::HOST), clue.fit) {
        (Some(_), _) => {
            Lead::from_clue(clue, "container", "the container engine is not set up to pass GPUs to a container")
                .ask_admin("install the NVIDIA Container Toolkit on the host")
                .admin(
                    "register it with Docker",
                    "nvidia-ctk runtime configure --runtime=docker && systemctl restart docker",
                )
                .admin("or, for CDI, describe the GPUs", "nvidia-ctk cdi generate --output=/etc/cdi/nvidia.yaml")
        }
        (None, fit) => {
            let headline = match fit {
                Fit::Settles => "the container was not given the GPU's devices or its driver's libraries",
                _ => "if this ran in a container, it may not have been given the GPU",
            };
            Lead::from_clue(clue, "container", headline)
                .citing(container)
                .advise("for NVIDIA, start it with docker run --gpus all, or apptainer exec --nv")
                .advise(
                    "for AMD, with --device /dev/kfd --device /dev/dri, or --rocm; for Intel, with --device /dev/dri",
                )
                .advise("in Kubernetes, ask for the GPU under resources.limits")
        }
    };
    let lead = lead.avoid(AVOID).settle("ls /dev/nvidia* /dev/kfd /dev/dri; ldconfig -p | grep libcuda.so");
    leads.add(lead);
}
