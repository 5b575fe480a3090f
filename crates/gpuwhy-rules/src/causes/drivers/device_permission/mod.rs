mod state;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Text;

use super::live::{CANNOT_REACH, FINDS_NONE, consult, survey};
use super::reading::{NO_GPU, best_clue, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::later_failure;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("device-permission", include_str!("page.md"), rule)
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "chmod 777 opens the GPU to everyone, and is undone at the next boot";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::GPU_NODE_REFUSED, kind::NVML_NO_PERMISSION];
    consult(case, leads, &[FINDS_NONE, CANNOT_REACH, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let listed = case.symptom(kind::GPU_NODE_LISTED);
    let group =
        listed.into_iter().chain(case.symptoms(kind::GPU_NODE_REFUSED)).find_map(|line| line.field(field::GROUP));
    let id = case.symptoms(kind::USER_GROUPS_LISTED).find(|id| id.number(field::UID) != Some(0));
    let member = group
        .zip(id.and_then(|id| id.field(field::GROUPS)))
        .map(|(group, groups)| groups.split([',', '(', ')']).any(|name| name == group));
    let mut fits = vec![
        (kind::GPU_NODE_REFUSED, Fit::Settles),
        (kind::DISPLAY_NODE_REFUSED, Fit::Sometimes),
        (kind::NVML_NO_PERMISSION, Fit::Usual),
    ];
    if member != Some(true) {
        let outside = member == Some(false);
        fits.extend([
            (kind::NVML_NO_PERMISSION, settles_if(outside || listed.is_some(), Fit::Usual)),
            (
                kind::HSA_INIT_FAILED,
                settles_if(outside, if case.has(kind::KFD_HAS_NO_GPU) { Fit::Rare } else { Fit::Usual }),
            ),
            (kind::NO_HIP_DEVICE, settles_if(outside, Fit::Usual)),
            (kind::NO_LEVEL_ZERO_DEVICE, settles_if(outside, Fit::Usual)),
            (kind::NO_OPENCL_DEVICE, if outside { Fit::Usual } else { Fit::Sometimes }),
            (kind::NO_PLATFORM, if outside { Fit::Usual } else { Fit::Sometimes }),
        ]);
    }
    let Some(mut clue) = best_clue(case, &fits) else { return };
    // rocminfo remarks on the group whatever the reason that it could not open the node.
    let other_reason = [kind::GPU_NODE_ABSENT, kind::GPU_NODE_FORBIDDEN, kind::KFD_HAS_NO_GPU];
    if clue.symptom.field(field::GROUP).is_some() && other_reason.into_iter().any(|kind| case.has(kind)) {
        clue = clue.at_most(Fit::Sometimes);
    }
    // Mesa warns of every render node that it cannot open, also in programs that need none.
    let follows: Vec<_> = fits.iter().map(|&(kind, _)| kind).chain(NO_GPU).collect();
    if clue.symptom.soft && later_failure(case, clue.symptom, &follows) {
        clue = clue.at_most(Fit::Sometimes);
    }
    let node = clue.symptom.field(field::PATH).unwrap_or("the GPU's device nodes");
    let headline = match clue.fit {
        Fit::Settles => format!("this user is not allowed to open {node}"),
        _ => format!("this user may be outside the group that can open {node}"),
    };
    let lead = Lead::from_clue(clue, node, headline).citing(listed).citing(id.filter(|_| member.is_some()));
    let lead = match group.filter(|group| member != Some(true) && !["root", "nogroup", "nobody"].contains(group)) {
        Some(group) => lead.admin(
            format!("add the user to the group {group}, who must then log in again"),
            format!("usermod -aG {} \"${{SUDO_USER:-$USER}}\"", Text::from(group).quoted()),
        ),
        None => lead.ask_admin("add the user to the group that owns the node, often render or video, and log in again"),
    };
    let lead = lead
        .advise("in a container, pass the number that this group has on the host with --group-add")
        .avoid(AVOID)
        .settle("ls -l /dev/kfd /dev/dri/renderD* /dev/nvidia*; id");
    leads.add(lead);
}
