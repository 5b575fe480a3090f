mod state;

use gpuwhy_knowledge::{field, kind};

use super::live::{FINDS_NONE, consult, survey};
use super::reading::{best_clue, sees_no_gpu, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("fabric-manager-down", include_str!("page.md"), rule)
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "reinstalling CUDA or the framework changes nothing";
const START: &str = "systemctl enable --now nvidia-fabricmanager";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::CUDA_SYSTEM_NOT_READY, kind::CUDA_INIT_FAILED, kind::NVSWITCH_MULTICAST_FAILED];
    consult(case, leads, &[FINDS_NONE, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    // The manager fails to start on any machine without an NVSwitch, where nothing needs it.
    let has_switch = !case.has(kind::NO_NVSWITCH);
    let mut fits = vec![
        (kind::FABRIC_MANAGER_VERSION_DIFFERS, Fit::Settles),
        (kind::CUDA_SYSTEM_NOT_READY, settles_if(has_switch, Fit::Usual)),
    ];
    if has_switch {
        fits.push((kind::FABRIC_MANAGER_FAILED, settles_if(sees_no_gpu(case).is_some(), Fit::Usual)));
        fits.push((kind::CUDA_INIT_FAILED, Fit::Rare));
    }
    // Other codes have also come from bugs in NCCL.
    let wrong_state =
        case.symptoms(kind::NVSWITCH_MULTICAST_FAILED).any(|failed| failed.number(field::CODE) == Some(401));
    fits.push((kind::NVSWITCH_MULTICAST_FAILED, settles_if(wrong_state, Fit::Usual)));
    let Some(clue) = best_clue(case, &fits) else { return };
    let differs = case.symptom(kind::FABRIC_MANAGER_VERSION_DIFFERS);
    let headline = match differs.and_then(|differs| differs.field(field::MANAGER).zip(differs.field(field::DRIVER))) {
        Some((manager, driver)) => format!("fabric manager {manager} will not start with driver {driver}"),
        None if clue.fit == Fit::Settles => "the fabric manager has not set up this machine's NVSwitches".to_owned(),
        None => "on a machine with NVSwitches, the fabric manager may not be running".to_owned(),
    };
    let lead = Lead::from_clue(clue, "nvidia-fabricmanager", headline)
        .citing(differs.filter(|differs| differs.line != clue.symptom.line))
        .ask_admin("install the fabric manager of exactly the driver's version; for a virtual machine, ask whoever runs the host")
        .admin("start it", START)
        .ask_admin("if it was restarted while the GPUs were in use, reset them or reboot")
.avoid(AVOID)
        .settle("systemctl status nvidia-fabricmanager; nvidia-smi -q | grep -A2 Fabric");
    leads.add(lead);
}
