use gpuwhy_model::facts::{GpuUsers, Vendor, is_nvidia_version};

use super::{ManagerDown, START};
use crate::causes::drivers::view::GpuView;
use crate::engine::prelude::*;
use crate::support::search_path::owner;

const MANAGER: &str = "/usr/bin/nv-fabricmanager";

pub struct Manager<'a> {
    view: GpuView<'a>,
    is_running: bool,
    is_stopped: bool,
    /// A GPU's fabric state, if it is not complete.
    waiting: Option<&'a String>,
    installed: Option<&'a str>,
    /// The manager's version and the driver's.
    differing: Option<(&'a str, &'a str)>,
}

pub fn look<'a>(view: &GpuView<'a>) -> Machine<ManagerDown<'a>> {
    let (case, switches) = (view.case, view.gpus.nvswitches);
    let is_said = view.says(&[kind::CUDA_SYSTEM_NOT_READY]);
    // A virtual machine's switches can be its host's, so seeing none excludes nothing.
    if view.vendor != Vendor::Nvidia || !view.is_loaded() || (switches == 0 && !is_said) {
        return Machine::Silent;
    }
    let Some(users) = case.ask(GpuUsers { with_holders: false }) else { return Machine::Silent };
    let is_running = users.processes.iter().any(|process| process.name == "nv-fabricmanage");
    let is_stopped = !is_running && users.sees_all && switches > 0;
    let gpus = view.statuses();
    let states = || gpus.iter().filter_map(|gpu| gpu.fabric.as_ref());
    let waiting = states().find(|state| *state != "Completed");
    if !is_said && waiting.is_none() && (is_running || states().next().is_some()) {
        return Machine::Refutes("the fabric manager is at work".into());
    }
    let package = case.file(view.who, MANAGER).and_then(|file| owner(case, view.who, &file.path)?.version.as_ref());
    let installed = package.and_then(|version| version.split(['-', ':']).find(|part| is_nvidia_version(part)));
    let driver = view.gpus.nvidia_version();
    let differing = installed.zip(driver).filter(|(manager, driver)| manager != driver && !is_running);
    if !is_stopped && waiting.is_none() && differing.is_none() && !(is_said && switches > 0) {
        return Machine::Silent;
    }

    let fault =
        ManagerDown::Seen(Manager { view: view.clone(), is_running, is_stopped, waiting, installed, differing });
    Machine::Confirms(fault)
}

impl Manager<'_> {
    pub fn describe(&self) -> Description {
        let Manager { ref view, is_running, is_stopped, waiting, installed, differing } = *self;
        let (switches, driver) = (view.gpus.nvswitches, view.gpus.nvidia_version());
        let headline = match differing {
            Some((manager, driver)) => format!("fabric manager {manager} will not start with driver {driver}"),
            None if is_stopped => "this machine has NVSwitches, and the fabric manager is not running".to_owned(),
            None => "the fabric manager has not set up this machine's NVSwitches".to_owned(),
        };
        let mut description =
            Description::new("nvidia-fabricmanager", headline).stating(view.driver()).critical_if(true);
        if switches > 0 {
            let seen = if is_running { "is running" } else { "is not among the processes" };
            description = description
                .because(format!("there are {switches} NVSwitches, and nv-fabricmanager {seen}"), "/sys, /proc");
        }
        if let Some(state) = waiting {
            description = description.because(format!("the GPU's fabric state is {state}"), "nvidia-smi -q");
        }
        if differing.is_some() || installed.is_none() {
            let version = driver.unwrap_or("the driver's version");
            description = description.remedy(
                Remedy::new(format!("see that the host has the fabric manager of exactly {version}")).needs_root(),
            );
        }
        description
            .remedy(Remedy::new("start it").command(START).needs_root())
            .verify_command("systemctl status nvidia-fabricmanager")
    }
}
