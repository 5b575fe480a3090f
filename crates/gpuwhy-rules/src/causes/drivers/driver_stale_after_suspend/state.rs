use gpuwhy_model::counted;
use gpuwhy_model::facts::Vendor;

use super::{RELOAD, Stale};
use crate::causes::drivers::view::{GpuView, process_list};
use crate::engine::prelude::*;

pub struct Suspended<'a> {
    view: GpuView<'a>,
    resumed: Option<&'a Symptom>,
    suspends: Option<u64>,
}

pub fn look<'a>(view: &GpuView<'a>) -> Machine<Stale<'a>> {
    if view.vendor != Vendor::Nvidia || view.nodes().is_empty() {
        return Machine::Silent;
    }
    // The count leaves out hibernation.
    let resumed = view.logged(&[kind::MACHINE_RESUMED]).first().copied();
    let suspends = view.gpus.suspends.filter(|count| *count > 0);
    if resumed.is_none() && suspends.is_none() {
        let never = |_| Machine::Refutes("this machine has not been suspended since it booted".into());
        return view.gpus.suspends.map_or(Machine::Silent, never);
    }
    let fault = Stale::Seen(Suspended { view: view.clone(), resumed, suspends });
    if view.says(&[kind::CUDA_UNKNOWN_ERROR]) { Machine::Confirms(fault) } else { Machine::Suggests(fault) }
}

impl Suspended<'_> {
    pub fn describe(&self) -> Description {
        let Suspended { ref view, resumed, suspends } = *self;
        let mut description =
            Description::new("nvidia_uvm", "the nvidia_uvm module has not recovered from a suspend").citing(resumed);
        if let Some(count) = suspends {
            let says = format!("this machine was suspended {} since it booted", counted(count, "time"));
            description = description.because(says, "/sys/power/suspend_stats/success");
        }

        let mut holders = view.holders();
        holders.retain(|holder| holder.nodes.contains(&"/dev/nvidia-uvm".into()));
        description = match process_list(&holders) {
            names if names.is_empty() => description,
            names => {
                description.because(format!("/dev/nvidia-uvm is held by {names}"), "/proc/PID/fd").remedy(Remedy::new(
                    format!("save the work of {names}, and end it: the module cannot be unloaded while it is held"),
                ))
            }
        };
        description
            .remedy(Remedy::new("reload the module").command(RELOAD).needs_root())
            .verify_command("fuser -v /dev/nvidia-uvm")
    }
}
