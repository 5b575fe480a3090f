use gpuwhy_knowledge::kind;
use gpuwhy_model::facts::{GpuProcess, GpuStatus};
use gpuwhy_model::size;

use super::{AVOID, SMALLER, is_miscalculated, is_of_the_host};
use crate::causes::drivers::scene::{Scene, process_list};
use crate::support::state::State;

const WAIT: &str = "wait for the holders to finish, or end those that are yours and left over";

/// Never `Sound`: the program's own memory was freed when it ended. What is still in use is other processes'.
pub fn state<'a>(scene: &Scene<'_, 'a>) -> State<'a> {
    let says_full = scene.says(&[kind::DEVICE_MEMORY_FULL]);
    let is_host = !says_full && scene.case.symptoms(kind::GPU_OUT_OF_MEMORY).any(is_of_the_host);
    if is_host || scene.case.symptoms(kind::DEVICE_MEMORY_FULL).any(is_miscalculated) {
        return State::Unknown;
    }
    let gpus = scene.statuses();
    if gpus.is_empty() && scene.says(&[kind::DEVICE_MEMORY_FULL, kind::GPU_OUT_OF_MEMORY]) {
        return shared(scene);
    }
    let percent = |gpu: &GpuStatus| gpu.memory_used.saturating_mul(100).checked_div(gpu.memory).unwrap_or(0);
    // A GPU that is merely busy explains only a message about its memory.
    let least = match () {
        _ if says_full => 10,
        _ if scene.says(&[kind::GPU_OUT_OF_MEMORY]) => 80,
        _ => 97,
    };
    // Programs take the first GPU unless they are told otherwise.
    let Some(gpu) = gpus.first().filter(|gpu| percent(gpu) >= least) else { return State::Unknown };
    let mut holders: Vec<&GpuProcess> = gpu.processes.iter().collect();
    holders.sort_by_key(|holder| std::cmp::Reverse(holder.memory));
    if holders.is_empty() {
        holders = scene.holders();
    }
    let (used, all) = (size(gpu.memory_used), size(gpu.memory));
    let mut lead = scene
        .lead(None, "GPU memory", format!("the GPU's memory is full, and other processes hold {used} of its {all}"))
        .because(
            format!("with the program gone, the GPU at {} is still {}% full", gpu.address, percent(gpu)),
            "driver",
        );
    if !holders.is_empty() {
        lead = lead.because(format!("it is held by {}", process_list(&holders)), "driver");
    }
    lead = match gpus.iter().find(|other| other.memory > 0 && percent(other) < 5) {
        Some(free) => lead.advise(format!("use the GPU at {}, which is free, or wait for the holders", free.address)),
        None => lead.advise(WAIT),
    };
    State::wrong(lead.advise(SMALLER).avoid(AVOID).settle("nvidia-smi || rocm-smi --showpids"))
}

/// Where the driver gives no amounts, `/proc` still names who else is on the GPU.
fn shared<'a>(scene: &Scene<'_, 'a>) -> State<'a> {
    let names = process_list(&scene.holders());
    if names.is_empty() {
        return State::Unknown;
    }
    let lead = scene.lead(None, "GPU memory", format!("the GPU's memory is full, and {names} is using the GPU too"));
    let lead = lead.because(format!("{names} has its device node open"), "/proc/PID/fd");
    State::wrong(lead.advise(WAIT).advise(SMALLER).avoid(AVOID).settle("nvidia-smi || rocm-smi --showpids"))
}
