mod state;

use gpuwhy_knowledge::{field, kind};

use super::live::{CANNOT_REACH, FINDS_NONE, consult, survey};
use super::reading::{bare_container, best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("device-node-missing", include_str!("page.md"), rule)
    .beats(&["driver-stale-after-suspend"])
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "running the program once as root makes the node only until the next boot";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::GPU_NODE_ABSENT];
    consult(case, leads, &[FINDS_NONE, CANNOT_REACH, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let absent = |name: &str| {
        case.symptoms(kind::GPU_NODE_ABSENT)
            .find(|node| node.field(field::PATH).is_some_and(|path| path.contains(name)))
    };
    let uvm = absent("nvidia-uvm");
    // With no driver, or no nodes at all, the absence of this one says nothing.
    let only_uvm = uvm.is_some()
        && !case.has(kind::GPU_DRIVER_UNREACHABLE)
        && absent("nvidiactl").is_none()
        && bare_container(case).is_none();
    let loaded = case.symptom(kind::GPU_DRIVER_LOADED);
    let fits = [
        (kind::GPU_NODE_ABSENT, settles_if(only_uvm, if loaded.is_some() { Fit::Usual } else { Fit::Sometimes })),
        (kind::CUDA_UNKNOWN_ERROR, Fit::Sometimes),
        (kind::NO_CUDA_DEVICE, Fit::Rare),
    ];
    let Some(clue) = best_clue(case, &fits) else { return };
    let path = uvm.unwrap_or(clue.symptom).field(field::PATH).unwrap_or("/dev/nvidia-uvm");
    let headline = match clue.fit {
        Fit::Settles => format!("{path} does not exist, and CUDA cannot start without it"),
        _ => format!("the driver may be loaded without having made {path}"),
    };
    let lead = Lead::from_clue(clue, path, headline).citing(loaded);
    let lead = match path.contains("nvidia") {
        true => lead.fix("load nvidia_uvm and make the nodes, on the host", "nvidia-modprobe -u -c 0"),
        false => lead.ask_admin("see in dmesg why the driver made no node, and load it again"),
    };
    let lead = lead
        .advise("restart any container that was started before the node existed")
        .avoid(AVOID)
        .settle("ls -l /dev/nvidia* /dev/kfd /dev/dri");
    leads.add(lead);
}
