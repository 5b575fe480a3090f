mod state;
mod xids;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;

use super::live::{FINDS_NONE, consult, survey};
use super::reading::{best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Clue, Fit, Lead, Leads, cite};

pub const CAUSE: Cause = Cause::new("gpu-hardware-fault", include_str!("page.md"), rule)
    .checked_by(|case, leads| survey(case, leads, state::state));

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[
        kind::GPU_HARDWARE_ERROR,
        kind::GPU_LOST,
        kind::GPU_HUNG,
        kind::CUDA_LAUNCH_FAILED,
        kind::CUDA_BUSY,
        kind::CUDA_UNKNOWN_ERROR,
        kind::NVML_UNKNOWN_ERROR,
        kind::SMI_LISTS_NO_GPU,
    ];
    consult(case, leads, &[FINDS_NONE, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let record = |symptom: &'a Symptom| Some((symptom, xids::find(symptom.number(field::XID)?)?));
    let records = || case.symptoms(kind::XID).filter_map(record);
    // A GPU that does not come back from a suspend is lost to its driver, and not broken.
    let lost = settles_if(!case.has(kind::MACHINE_RESUMED), Fit::Sometimes);
    let fits = [
        (kind::GPU_HARDWARE_ERROR, Fit::Settles),
        (kind::GPU_LOST, lost),
        (kind::GPU_HUNG, Fit::Sometimes),
        (kind::GPU_PROBE_FAILED, Fit::Sometimes),
        (kind::SMI_LISTS_NO_GPU, Fit::Sometimes),
        (kind::CUDA_LAUNCH_FAILED, Fit::Rare),
        (kind::CUDA_UNKNOWN_ERROR, Fit::Rare),
        (kind::NVML_UNKNOWN_ERROR, Fit::Rare),
    ];
    let recorded = records().filter_map(|(symptom, xid)| match xid.blame {
        xids::Blame::Hardware(fit) => Some(Clue { symptom, fit: if xid.number == 79 { lost } else { fit } }),
        xids::Blame::Program => None,
    });
    let clue = recorded.chain(best_clue(case, &fits)).min_by_key(|clue| std::cmp::Reverse(clue.fit));

    let the_programs = |symptom: &'a Symptom| record(symptom).is_some_and(|(_, xid)| xid.blame == xids::Blame::Program);
    let only_the_programs = case.symptoms(kind::XID).all(the_programs) && clue.is_none_or(|clue| clue.fit == Fit::Rare);
    if let Some((symptom, xid)) = records().next().filter(|_| only_the_programs) {
        leads.own_bug.push(cite(symptom));
        return leads.rule_out(format!("Xid {} is {}, which a program usually causes", xid.number, xid.means));
    }

    let Some(clue) = clue else { return };
    let address = clue.symptom.field(field::GPU);
    let gpu = address.map_or("the GPU".to_owned(), |address| format!("the GPU at {address}"));
    let has = if clue.fit == Fit::Settles { "has" } else { "may have" };
    let detail =
        record(clue.symptom).map(|(_, xid)| format!(": {} (Xid {})", xid.means, xid.number)).unwrap_or_default();
    let lead = Lead::from_clue(clue, address.unwrap_or("GPU"), format!("{gpu} {has} a hardware fault{detail}"));
    leads.add(remedies(lead));
}

fn remedies(lead: Lead) -> Lead {
    lead
        .advise("run the job on another GPU or node, and report this one")
        .ask_admin("drain the node, save nvidia-bug-report.sh or the kernel log, then reset the GPU or power-cycle the machine")
        .ask_admin("if it returns, check power, cooling and seating, and run the vendor's diagnostics")
        .avoid("disabling ECC turns these errors into wrong results")
        .settle("sudo dmesg | grep -E 'Xid|amdgpu|i915|AER'")
}
