use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Vendor;
use gpuwhy_model::{Confidence, Symptom, counted};

use super::{remedies, xids};
use crate::causes::drivers::scene::{Scene, card_name};
use crate::lead::{Fit, Lead};
use crate::support::state::State;

const DAY: u64 = 24 * 60 * 60;

pub fn state<'a>(scene: &Scene<'_, 'a>) -> State<'a> {
    if !scene.is_present() {
        return State::Unknown;
    }
    let leads = [in_kernel_log(scene), on_the_bus(scene), counted_errors(scene)].into_iter().flatten();
    let best = leads.min_by_key(|lead| std::cmp::Reverse(lead.finding.confidence));
    best.map_or(State::Unknown, |lead| State::wrong(remedies(lead)))
}

fn on_the_bus<'a>(scene: &Scene<'_, 'a>) -> Option<Lead<'a>> {
    // Without a driver, a card may simply have been switched off.
    let card = scene.cards().into_iter().find(|card| card.lost && scene.drives(card))?;
    let lead = scene.lead(None, &card.address, format!("{} has fallen off the bus", card_name(card)));
    Some(lead.because("its PCI registers read as all ones", "/sys/bus/pci/devices").critical())
}

/// A count does not say when, so it explains only a failure that speaks of the hardware or of a kernel that died.
fn counted_errors<'a>(scene: &Scene<'_, 'a>) -> Option<Lead<'a>> {
    let fits = scene.says(&[kind::GPU_HARDWARE_ERROR, kind::CUDA_LAUNCH_FAILED, kind::CUDA_BUSY]);
    let gpus = if fits && scene.maker == Vendor::Nvidia { scene.statuses() } else { Vec::new() };
    let by_nvml = gpus.iter().map(|gpu| (&gpu.address, gpu.memory_errors, gpu.remapping_failed, "nvidia-smi -q"));
    let by_file = scene.cards().into_iter().map(|card| (&card.address, card.memory_errors, false, "ras/umc_err_count"));
    let (address, errors, beyond_repair, source) = by_nvml.chain(by_file).find(|gpu| gpu.1 > 0 || gpu.2)?;
    let says = match beyond_repair {
        true => "it could not remap its bad rows".to_owned(),
        false => format!("it has counted {} since its driver started", counted(errors, "uncorrectable ECC error")),
    };
    let mut lead = scene.lead(None, address, format!("the GPU at {address} has faulty memory")).because(says, source);
    if !scene.is_check() && !beyond_repair && !scene.says(&[kind::GPU_HARDWARE_ERROR]) {
        lead.finding.confidence = Confidence::Possible;
    }
    Some(lead)
}

fn in_kernel_log<'a>(scene: &Scene<'_, 'a>) -> Option<Lead<'a>> {
    let evidence = scene.case.evidence;
    let now = evidence.machine.as_ref()?.time;
    let started = evidence.run.as_ref().map_or(now, |run| run.started / 1_000_000_000);
    let weigh = |record: &'a Symptom| {
        let xid = record.number(field::XID).and_then(xids::find);
        let fit = match xid.map(|xid| xid.blame) {
            Some(xids::Blame::Hardware(fit)) => fit,
            None if !kind::XID.matches(record) => Fit::Settles,
            _ => return None,
        };
        let is_lost = kind::GPU_LOST.matches(record) || xid.is_some_and(|xid| xid.number == 79);
        // These hold until the GPU is reset, which the log does not record.
        let lasts = xid.is_none_or(|xid| [48, 64, 95, 140].contains(&xid.number));
        let age = started.saturating_sub(record.line.number);
        let is_current = is_lost || age <= 2 || (lasts && age < DAY);
        (is_current || age < DAY).then_some((fit == Fit::Settles && is_current, xid.is_some(), record, xid, is_lost))
    };
    let records = scene.logged(&[kind::XID, kind::GPU_LOST, kind::GPU_HARDWARE_ERROR]).into_iter().rev();
    let ours = records.filter(|record| record.line.text.contains("NVRM") == (scene.maker == Vendor::Nvidia));
    let (is_sure, _, record, xid, is_lost) = ours.filter_map(weigh).max_by_key(|found| (found.0, found.1))?;

    let address = record.field(field::GPU);
    let gpu = address.map_or("a GPU".to_owned(), |address| format!("the GPU at {address}"));
    let detail = xid.map(|xid| format!(": {} (Xid {})", xid.means, xid.number)).unwrap_or_default();
    let has = if is_sure { "has" } else { "may have" };
    let mut lead = scene.lead(None, address.unwrap_or("GPU"), format!("{gpu} {has} a hardware fault{detail}"));
    if !is_sure {
        lead.finding.confidence = Confidence::Possible;
    }
    Some(if is_lost { lead.critical() } else { lead }.citing(record))
}
