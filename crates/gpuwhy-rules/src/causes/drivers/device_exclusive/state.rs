use gpuwhy_model::facts::{GpuProcess, GpuStatus, GpuUsers, Vendor};

use super::Exclusive;
use crate::causes::drivers::live::FINDS_NONE;
use crate::causes::drivers::view::{GpuView, is_per_gpu, process_list};
use crate::engine::prelude::*;

pub struct Holder<'a> {
    view: GpuView<'a>,
    obstacle: Obstacle<'a>,
}

enum Obstacle<'a> {
    /// With the MPS daemons that can be seen.
    Mps(Vec<&'a GpuProcess>),
    MigWithoutInstances(&'a GpuStatus),
    ComputeMode(&'a GpuStatus),
    /// The driver does not give the mode, and a process has this node open.
    Held(&'a Text),
}

impl Holder<'_> {
    pub fn describe(&self) -> Description {
        let description = match &self.obstacle {
            Obstacle::Mps(daemons) => mps(&self.view, daemons),
            Obstacle::MigWithoutInstances(gpu) => mig(gpu),
            Obstacle::ComputeMode(gpu) => compute_mode(&self.view, gpu),
            Obstacle::Held(node) => held(&self.view, node),
        };
        description.verify_command("nvidia-smi -q -d COMPUTE,PIDS")
    }
}

pub fn look<'a>(view: &GpuView<'a>) -> Machine<Exclusive<'a>> {
    if view.vendor != Vendor::Nvidia {
        return Machine::Silent;
    }
    let gpus = view.statuses();
    let is_busy = view.says(&[kind::CUDA_BUSY, kind::GPU_HELD_BY_ANOTHER, kind::OPENCL_CONTEXT_REFUSED]);
    let is_restricted = |gpu: &&&GpuStatus| gpu.compute_mode.as_ref().is_some_and(|mode| mode != "Default");
    let restricted = gpus.iter().filter(is_restricted).max_by_key(|gpu| !gpu.processes.is_empty());
    let all_bare = !gpus.is_empty() && gpus.iter().all(|gpu| gpu.mig_instances == Some(0));
    let obstacle = match restricted {
        _ if view.says(&[kind::MPS_REFUSED]) => view.case.ask(GpuUsers { with_holders: false }).map(|users| {
            Obstacle::Mps(users.processes.iter().filter(|process| process.name == "nvidia-cuda-mps").collect())
        }),
        _ if all_bare && (view.says(FINDS_NONE) || view.says(&[kind::CUDA_INIT_FAILED])) => {
            Some(Obstacle::MigWithoutInstances(gpus[0]))
        }
        Some(gpu) if is_busy => Some(Obstacle::ComputeMode(gpu)),
        None if gpus.is_empty() && view.says(&[kind::CUDA_BUSY, kind::GPU_HELD_BY_ANOTHER]) => {
            // Whatever has only asked the driver a question has the control node open, and no GPU's own.
            view.holders()
                .into_iter()
                .flat_map(|holder| &holder.nodes)
                .find(|node| is_per_gpu(node))
                .map(Obstacle::Held)
        }
        None if is_busy && gpus.iter().any(|gpu| gpu.compute_mode.is_some()) => {
            return Machine::Refutes("the GPU's compute mode is Default".into());
        }
        _ => None,
    };
    obstacle.map(|obstacle| Exclusive::Seen(Holder { view: view.clone(), obstacle })).into()
}

fn compute_mode<'a>(view: &GpuView<'a>, gpu: &GpuStatus) -> Description {
    let mode = gpu.compute_mode.as_deref().unwrap_or_default();
    // In a container, nvidia-smi lists no processes.
    let holders = if gpu.processes.is_empty() { view.holders() } else { gpu.processes.iter().collect() };
    let headline = match process_list(&holders) {
        names if names.is_empty() || mode == "Prohibited" => {
            format!("the GPU's compute mode is {mode}, which shuts this process out")
        }
        names => format!("the GPU's compute mode is {mode}, and {names} holds it"),
    };
    Description::new("compute mode", headline)
        .because(format!("the GPU at {} is in compute mode {mode}", gpu.address), "nvidia-smi -q")
        .remedy(Remedy::new("give each process a GPU of its own, or wait for the holder to finish"))
        .remedy(
            Remedy::new("or let processes share it")
                .command(format!("nvidia-smi -i {} -c DEFAULT", Text::new(&gpu.address).quoted()))
                .needs_root(),
        )
}

fn held(view: &GpuView, node: &Text) -> Description {
    let names = process_list(&view.holders());
    Description::new("compute mode", format!("{names} holds the GPU, which admits no second process"))
        .because(format!("{names} has {node} open"), "/proc/PID/fd")
        .remedy(Remedy::new("wait for the holder to finish, or use another GPU"))
        .remedy(Remedy::new("or let processes share the GPUs").command("nvidia-smi -c DEFAULT").needs_root())
}

fn mig(gpu: &GpuStatus) -> Description {
    let address = Text::new(&gpu.address).quoted();
    Description::new("MIG", "the GPU is in MIG mode, and has no instance for this process")
        .because(format!("the GPU at {address} has MIG enabled, and lists no MIG device"), "nvidia-smi -q")
        .remedy(
            Remedy::new("create an instance of the whole GPU")
                .command(format!("nvidia-smi mig -i {address} -cgi 0 -C"))
                .needs_root(),
        )
        .remedy(Remedy::new("or leave MIG mode").command(format!("nvidia-smi -i {address} -mig 0")).needs_root())
}

fn mps(view: &GpuView, daemons: &[&GpuProcess]) -> Description {
    let pipes = view.case.variable(view.who, "CUDA_MPS_PIPE_DIRECTORY").cloned().unwrap_or("/tmp/nvidia-mps".into());
    let running = if daemons.is_empty() { "none".into() } else { process_list(daemons) };
    Description::new("MPS", "the GPU is behind an MPS server that does not admit this process")
        .because(format!("this process looks for MPS in {pipes} (CUDA_MPS_PIPE_DIRECTORY)"), "environment")
        .because(format!("MPS daemons that can be seen: {running}"), "/proc")
        .remedy(Remedy::new("run as the user who started MPS, with the same CUDA_MPS_PIPE_DIRECTORY"))
        .remedy(
            Remedy::new("or stop MPS, if no job is using it")
                .command("echo quit | nvidia-cuda-mps-control")
                .needs_root(),
        )
}
