//! Whether the IOMMU or ACS stands between this machine's GPUs.

use gpuwhy_model::facts::{GpuCensus, KernelLog, PeerPath};

use super::Blocked;
use crate::engine::description::cite;
use crate::engine::prelude::*;

/// Many machines run well in spite of an obstacle, and jobs hang for many reasons. So this is only `possible`, unless
/// the IOMMU has logged a fault of a GPU, or transfers were direct and `is_typical` of the way they fail.
pub fn look(case: &Case, who: Who, is_typical: bool) -> Machine<Blocked> {
    let cards = case.ask(GpuCensus { who }).into_iter().flat_map(|gpus| &gpus.cards);
    let driven = cards.filter(|card| card.driver.as_deref() == Some("nvidia"));
    let addresses = Vec::from_iter(driven.map(|card| card.address.clone()));
    if addresses.len() < 2 || case.variable(who, "NCCL_P2P_DISABLE").is_some_and(|value| *value == "1") {
        return Machine::Silent;
    }
    let paths = addresses.iter().filter_map(|it| Some((it, case.ask(PeerPath { who, address: it.clone() })?)));
    let blocked = Vec::from_iter(paths.filter(|(_, path)| path.is_translated || !path.redirecting.is_empty()));
    let Some((address, path)) = blocked.first() else { return Machine::Silent };
    let (obstacle, says) = match path.redirecting.first() {
        Some(port) => ("PCI ACS", format!("the switch port {port} sends the peer traffic of {address} to the CPU")),
        None => {
            ("the IOMMU", format!("the IOMMU translates the addresses of {address}, and does not pass them through"))
        }
    };
    let started = case.evidence.run.as_ref().map(|run| run.started / 1_000_000_000);
    let fault = started.and_then(|started| {
        let is_of_gpu = |text: &str| addresses.iter().any(|it| text.contains(it.trim_start_matches("0000:")));
        let mut faults = case.ask(KernelLog)?.iter().filter(|it| kind::IOMMU_FAULT.matches(it));
        faults.find(|it| it.line.number >= started && is_of_gpu(&it.line.text))
    });
    let is_sure = fault.is_some() || is_typical;
    let evidence =
        [Statement::new(says, format!("/sys/bus/pci/devices/{address}"))].into_iter().chain(fault.map(cite)).collect();
    let blocked = Blocked { obstacle, evidence };
    if is_sure { Machine::Confirms(blocked) } else { Machine::Suggests(blocked) }
}
