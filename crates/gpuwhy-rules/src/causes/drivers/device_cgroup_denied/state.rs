use gpuwhy_model::facts::GpuNode;
use gpuwhy_model::{Errno, FailedCall, Level};

use super::Filtered;
use crate::causes::drivers::allocation::{granted, is_in_job, job_without_gpu};
use crate::causes::drivers::device_not_in_container::is_left_out;
use crate::causes::drivers::view::GpuView;
use crate::engine::prelude::*;

pub struct Filter<'a> {
    view: GpuView<'a>,
    node: &'a GpuNode,
    pub call: Option<&'a FailedCall>,
}

pub fn look<'a>(view: &GpuView<'a>) -> Machine<Filtered<'a>> {
    if is_left_out(view) {
        return Machine::Silent;
    }
    let is_filtered = |node: &GpuNode| view.is_filtered(node);
    let shut = view.shut_out_by(is_filtered);
    let some = view.nodes().into_iter().find(|node| is_filtered(node));
    let Some(node) = shut.first().copied().or(some) else {
        // A container can lose its GPUs while it runs, after the nodes were opened.
        return match view.case.level() >= Level::Calls && view.container().is_none() {
            true => Machine::Refutes("no cgroup refused a GPU's node".into()),
            false => Machine::Silent,
        };
    };
    let only_gpus = shut.iter().all(|node| view.gpu_nodes().contains(node));
    let is_as_scheduled =
        shut.is_empty() || job_without_gpu(view).is_some() || (view.is_check() && granted(view).is_none());
    if is_in_job(view) && only_gpus && is_as_scheduled {
        return Machine::Refutes("the scheduler keeps a job from the GPUs that it was not given".into());
    }
    let call = view.failed_open(&node.path, Errno::EPERM);
    let fault = Filtered::Seen(Filter { view: view.clone(), node, call });
    if !shut.is_empty() { Machine::Confirms(fault) } else { Machine::Suggests(fault) }
}

impl Filter<'_> {
    pub fn describe(&self) -> Description {
        let Filter { ref view, node, call } = *self;
        let path = &node.path;
        let headline = format!("a cgroup's device filter keeps this process from {path}");
        let says = format!("its mode is {:04o}, and EPERM is the filter's answer, not the mode's", node.file.mode);
        let mut description =
            Description::new(path, headline).stating(view.failure(call)).because(says, path).critical_if(true);

        if let Some(granted) = granted(view) {
            description = description
                .because(format!("Slurm gave this job GPU {granted}"), "environment")
                .remedy(Remedy::new("make the File= entries in gres.conf match this node's devices").needs_root());
        } else if let Some(engine) = view.container() {
            description = description.remedy(Remedy::new(format!(
                "restart the container ({engine}) with --device {path}, or through CDI, which lasts"
            )));
        }
        let description = description.remedy(
            Remedy::new(format!("for a systemd unit, add DeviceAllow={path} rw, and the same for the other nodes"))
                .needs_root(),
        );
        description.verify_command("cat /proc/self/cgroup")
    }
}
