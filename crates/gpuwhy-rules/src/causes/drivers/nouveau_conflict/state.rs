use gpuwhy_model::facts::{GpuCard, GpuModuleOnDisk, Vendor};

use super::{BLACKLIST, Nouveau};
use crate::causes::drivers::view::{GpuView, card_name};
use crate::engine::prelude::*;

pub struct Holding<'a> {
    view: GpuView<'a>,
    held: Option<&'a GpuCard>,
}

pub fn look<'a>(view: &GpuView<'a>) -> Machine<Nouveau<'a>> {
    let cards = view.cards();
    let held = cards.iter().copied().find(|card| card.driver.as_deref() == Some("nouveau"));
    let is_in_its_place = cards.is_empty() && view.gpus.module("nouveau").is_some() && !view.is_loaded();
    if view.vendor != Vendor::Nvidia || (held.is_none() && !is_in_its_place) {
        return Machine::Refutes("nouveau holds no GPU that this program wants".into());
    }
    if cards.iter().any(|card| view.drives(card)) {
        return Machine::Silent;
    }
    let disk = view.module_file();
    if disk.is_some_and(|disk| !disk.other_kernels.is_empty()) {
        return Machine::Refutes("nouveau only stepped in, since this kernel has no nvidia module".into());
    }
    let fault = Nouveau::Seen(Holding { view: view.clone(), held });
    Machine::Confirms(fault)
}

impl Holding<'_> {
    pub fn describe(&self) -> Description {
        let Holding { ref view, held } = *self;
        let disk = view.module_file();
        let gpu = held.map_or("the GPU".to_owned(), card_name);
        let mut description =
            Description::new("nouveau", format!("nouveau holds {gpu}, so NVIDIA's driver cannot have it"));
        description = match held {
            Some(card) => description.because(format!("{} is bound to nouveau", card.address), "/sys/bus/pci/devices"),
            None => description.because("the nouveau module is loaded, and nvidia is not", "/sys/module"),
        };
        if disk.is_some_and(|disk| disk.path.is_some()) || !view.gpus.libraries.is_empty() {
            description = description.critical_if(true);
        } else if disk.is_some_and(|disk| disk.sees_modules) {
            description = description.remedy(Remedy::new("for CUDA, install NVIDIA's driver").needs_root());
        }
        let nouveau = view.case.ask(GpuModuleOnDisk { who: view.who, name: "nouveau".into() });
        description = match nouveau.and_then(|nouveau| nouveau.blacklisted_in.as_ref()) {
            Some(file) => {
                description.because(format!("{file} blacklists nouveau, and it was loaded all the same"), file)
            }
            None => description.remedy(Remedy::new("keep nouveau from loading").command(BLACKLIST).needs_root()),
        };
        let description = description.remedy(
            Remedy::new("rebuild the initramfs, and then reboot")
                .command("update-initramfs -u || dracut -f")
                .needs_root(),
        );
        description.verify_command("lspci -k -d 10de:")
    }
}
