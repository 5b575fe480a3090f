mod state;

use super::live::{FINDS_NONE, GpuFault, NO_ACCESS, consult, survey};
use super::reading::{best_message, hypothesis, sees_no_gpu};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::FabricManagerDown, rule)
    .about(NO_ACCESS)
    .leads_to(FINDS_NONE)
    .checked_by(|case, hypotheses| survey(case, hypotheses, state::look));

const START: &str = "systemctl enable --now nvidia-fabricmanager";

pub enum ManagerDown<'a> {
    Reported(&'a Symptom),
    Seen(state::Manager<'a>),
}

impl Fault for ManagerDown<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            ManagerDown::Reported(message) => as_reported(case, message, certainty),
            ManagerDown::Seen(seen) => seen.describe(),
        };
        description.avoid("reinstalling CUDA or the framework changes nothing")
    }
}

impl GpuFault for ManagerDown<'_> {}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &ManagerDown::Reported(found.symptom));
    }
    let own = &[kind::CUDA_SYSTEM_NOT_READY, kind::CUDA_INIT_FAILED, kind::NVSWITCH_MULTICAST_FAILED];
    consult(case, hypotheses, found, &[FINDS_NONE, own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    // The manager fails to start on any machine without an NVSwitch, where nothing needs it.
    let has_switch = !case.has(kind::NO_NVSWITCH);
    let mut table = vec![
        (kind::FABRIC_MANAGER_VERSION_DIFFERS, NearlyAlways),
        (kind::CUDA_SYSTEM_NOT_READY, Usual.raised_if(has_switch)),
    ];
    if has_switch {
        table.push((kind::FABRIC_MANAGER_FAILED, Usual.raised_if(sees_no_gpu(case).is_some())));
        table.push((kind::CUDA_INIT_FAILED, Rare));
    }
    // Other codes have also come from bugs in NCCL.
    let wrong_state =
        case.symptoms(kind::NVSWITCH_MULTICAST_FAILED).any(|failed| failed.number(field::CODE) == Some(401));
    table.push((kind::NVSWITCH_MULTICAST_FAILED, Usual.raised_if(wrong_state)));
    best_message(case, &table)
}

fn as_reported(case: &Case, message: &Symptom, certainty: Certainty) -> Description {
    let differs = case.symptom(kind::FABRIC_MANAGER_VERSION_DIFFERS);
    let headline = match differs.and_then(|differs| differs.field(field::MANAGER).zip(differs.field(field::DRIVER))) {
        Some((manager, driver)) => format!("fabric manager {manager} will not start with driver {driver}"),
        None if certainty == Certainty::Sure => {
            "the fabric manager has not set up this machine's NVSwitches".to_owned()
        }
        None => "on a machine with NVSwitches, the fabric manager may not be running".to_owned(),
    };
    Description::new("nvidia-fabricmanager", headline)
        .citing(differs.filter(|differs| differs.line != message.line))
        .remedy(
            Remedy::new(
                "install the fabric manager of exactly the driver's version; for a virtual machine, ask whoever runs \
                 the host",
            )
            .needs_root(),
        )
        .remedy(Remedy::new("start it").command(START).needs_root())
        .remedy(Remedy::new("if it was restarted while the GPUs were in use, reset them or reboot").needs_root())
        .verify_command("systemctl status nvidia-fabricmanager; nvidia-smi -q | grep -A2 Fabric")
}
