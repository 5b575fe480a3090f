use gpuwhy_model::facts::Listing;

use super::{RESTART, Unlicensed};
use crate::causes::drivers::view::GpuView;
use crate::engine::prelude::*;

const TOKENS: &str = "/etc/nvidia/ClientConfigToken";

pub struct Licence<'a> {
    view: GpuView<'a>,
    address: &'a str,
    licence: &'a str,
}

pub fn look<'a>(view: &GpuView<'a>) -> Machine<Unlicensed<'a>> {
    let gpus = view.statuses();
    let mut licences = gpus.iter().filter_map(|gpu| Some((&gpu.address, gpu.licence.as_ref()?)));
    // "Unlicensed (Unrestricted)" is the grace period.
    let is_in_force = |licence: &str| licence.starts_with("Unlicensed") && !licence.contains("Unrestricted");
    let Some((address, licence)) = licences.find(|(_, licence)| is_in_force(licence)) else {
        return if gpus.is_empty() { Machine::Silent } else { Machine::Refutes("no GPU here lacks a licence".into()) };
    };
    let fault = Unlicensed::Seen(Licence { view: view.clone(), address, licence });
    Machine::Confirms(fault)
}

impl Licence<'_> {
    pub fn describe(&self) -> Description {
        let Licence { ref view, address, licence } = *self;
        let mut description =
            Description::new("vGPU", "this virtual GPU has no licence, so the driver slows or refuses CUDA")
                .because(format!("the licence status of the GPU at {address} is {licence}"), "nvidia-smi -q");
        description =
            match view.case.ask(Listing { who: view.who, path: TOKENS.into() }).and_then(|tokens| tokens.first()) {
                Some(token) => description.remedy(
                    Remedy::new(format!("check {token}, the clock, and the route to the licence server")).needs_root(),
                ),
                None => description
                    .remedy(Remedy::new(format!("put a token from the licence server in {TOKENS}")).needs_root()),
            };

        description
            .remedy(Remedy::new("then ask for a licence again").command(RESTART).needs_root())
            .verify_command("nvidia-smi -q | grep -i licen")
    }
}
