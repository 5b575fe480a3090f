//! The GPUs and their driver, for the picture that `check` gives.

use gpuwhy_model::facts::{GpuCard, GpuCensus, GpuInventory, Vendor};
use gpuwhy_model::{Layer, counted};

use super::live::in_use;
use super::selection;
use super::view::GpuView;
use crate::engine::prelude::*;

pub fn layers(case: &Case) -> Vec<Layer> {
    let Some(gpus) = case.ask(GpuCensus { who: Who::Shell }) else { return Vec::new() };
    let mut hardware = cards(gpus);
    if gpus.nvswitches > 0 {
        hardware.push(format!("{} x NVSwitch", gpus.nvswitches));
    }
    hardware.extend(gpus.node("/dev/dxg").map(|_| "those of Windows, through /dev/dxg".to_owned()));
    hardware.extend(in_use(case).iter().flat_map(reach));
    let layers = [("GPUs", hardware), ("driver", driver(gpus))].into_iter().filter(|(_, parts)| !parts.is_empty());
    layers.map(|(name, parts)| Layer::new(name, parts.join("; "))).collect()
}

fn cards(gpus: &GpuInventory) -> Vec<String> {
    let name = |card: &GpuCard| {
        // In a container the driver describes only the cards that were passed in.
        let twins = gpus.cards.iter().filter(|other| card.device != 0 && other.device == card.device);
        let model = card.model.clone().or(twins.filter_map(|twin| twin.model.clone()).next());
        let model = model.unwrap_or(format!("{} device {:04x}", card.vendor, card.device));
        format!("{model} ({})", card.driver.as_deref().unwrap_or("no driver"))
    };
    let mut names: Vec<String> = gpus.cards.iter().map(name).collect();
    names.sort();
    names.chunk_by(|a, b| a == b).map(|same| format!("{} x {}", same.len(), same[0])).collect()
}

/// What this shell gets of them, where that is not simply all.
fn reach(view: &GpuView) -> Vec<String> {
    let nodes = view.gpu_nodes();
    let open = nodes.iter().filter(|node| node.file.may.write && !node.filtered).count();
    // Outside a container, NVIDIA's nodes appear on first use.
    let is_early = nodes.is_empty() && view.vendor == Vendor::Nvidia && view.container().is_none();
    let differs = open != view.cards().len() && !is_early;
    let reached = differs.then(|| format!("{} within reach", counted(open as u64, &format!("{} GPU", view.vendor))));
    let chosen = selection::all(view).into_iter().map(|chosen| format!("{}={}", chosen.name, chosen.value.quoted()));
    reached.into_iter().chain(chosen).collect()
}

fn driver(gpus: &GpuInventory) -> Vec<String> {
    let modules = gpus.modules.iter().filter(|module| module.name != "nvidia_uvm");
    let mut parts: Vec<String> = modules
        .map(|module| module.version.iter().fold(module.name.clone(), |name, version| format!("{name} {version}")))
        .collect();
    parts.extend(
        gpus.libraries.iter().find(|copy| copy.path.name() == "libcuda.so.1").map(|copy| copy.file.to_string()),
    );
    if let Some((what, _)) = gpus.signatures_required_by.as_ref().filter(|_| !parts.is_empty()) {
        parts.push(what.clone());
    }
    parts
}
