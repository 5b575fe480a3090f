use gpuwhy_model::facts::Vendor;

use super::{Broken, xids};
use crate::causes::drivers::view::GpuView;
use crate::engine::prelude::*;

const DAY: u64 = 24 * 60 * 60;

pub fn look<'a>(view: &GpuView<'a>) -> Machine<Broken<'a>> {
    if !view.is_present() {
        return Machine::Silent;
    }
    let faults = [in_kernel_log(view), on_the_bus(view), counted_errors(view)].into_iter().flatten();
    faults.min_by_key(|fault| !matches!(fault, Machine::Confirms(_))).unwrap_or(Machine::Silent)
}

fn on_the_bus<'a>(view: &GpuView<'a>) -> Option<Machine<Broken<'a>>> {
    // Without a driver, a card may simply have been switched off.
    let card = view.cards().into_iter().find(|card| card.lost && view.drives(card))?;
    Some(Machine::Confirms(Broken::OffTheBus(card)))
}

/// A count does not say when, so it explains only a failure that speaks of the hardware or of a kernel that died.
fn counted_errors<'a>(view: &GpuView<'a>) -> Option<Machine<Broken<'a>>> {
    let fits = view.says(&[kind::GPU_HARDWARE_ERROR, kind::CUDA_LAUNCH_FAILED, kind::CUDA_BUSY]);
    let gpus = if fits && view.vendor == Vendor::Nvidia { view.statuses() } else { Vec::new() };
    let by_nvml = gpus.iter().map(|gpu| (&gpu.address, gpu.memory_errors, gpu.remapping_failed, "nvidia-smi -q"));
    let by_file = view.cards().into_iter().map(|card| (&card.address, card.memory_errors, false, "ras/umc_err_count"));
    let (address, errors, beyond_repair, source) = by_nvml.chain(by_file).find(|gpu| gpu.1 > 0 || gpu.2)?;
    let fault = Broken::Memory { address, errors: (!beyond_repair).then_some(errors), source };
    let is_shown = view.is_check() || beyond_repair || view.says(&[kind::GPU_HARDWARE_ERROR]);
    Some(if is_shown { Machine::Confirms(fault) } else { Machine::Suggests(fault) })
}

fn in_kernel_log<'a>(view: &GpuView<'a>) -> Option<Machine<Broken<'a>>> {
    let evidence = view.case.evidence;
    let now = evidence.machine.as_ref()?.time;
    let started = evidence.run.as_ref().map_or(now, |run| run.started / 1_000_000_000);
    let weigh = |record: &'a Symptom| {
        let xid = record.number(field::XID).and_then(xids::find);
        let likelihood = match xid.map(|xid| xid.blame) {
            Some(xids::Blame::Hardware(likelihood)) => likelihood,
            None if !kind::XID.matches(record) => NearlyAlways,
            _ => return None,
        };
        let is_lost = kind::GPU_LOST.matches(record) || xid.is_some_and(|xid| xid.number == 79);
        // These hold until the GPU is reset, which the log does not record.
        let lasts = xid.is_none_or(|xid| [48, 64, 95, 140].contains(&xid.number));
        let age = started.saturating_sub(record.line.number);
        let is_current = is_lost || age <= 2 || (lasts && age < DAY);
        (is_current || age < DAY).then_some((likelihood == NearlyAlways && is_current, xid.is_some(), record, is_lost))
    };
    let records = view.logged(&[kind::XID, kind::GPU_LOST, kind::GPU_HARDWARE_ERROR]).into_iter().rev();
    let ours = records.filter(|record| record.line.text.contains("NVRM") == (view.vendor == Vendor::Nvidia));
    let (is_sure, _, record, is_lost) = ours.filter_map(weigh).max_by_key(|found| (found.0, found.1))?;

    let fault = Broken::Logged { record, is_lost };
    Some(if is_sure { Machine::Confirms(fault) } else { Machine::Suggests(fault) })
}
