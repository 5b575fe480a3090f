mod state;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;

use super::live::consult;
use super::reading::best_clue;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("vgpu-unlicensed", include_str!("page.md"), rule);

const AVOID: &str = "a reboot helps only for the grace period";
const RESTART: &str = "systemctl restart nvidia-gridd";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::VGPU_HAS_NO_LICENCE, kind::CUDA_BUSY, kind::CUDA_NOT_SUPPORTED];
    consult(case, leads, &[own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let is_virtual = |row: &&Symptom| {
        let name = row.field(field::NAME).unwrap_or_default();
        // Profiles are named for their memory and use, such as A10-24Q and A100-40C.
        let profile = name.rsplit_once('-').and_then(|(_, end)| end.strip_suffix(['Q', 'C', 'B', 'A']));
        profile.is_some_and(|gib| gib.parse::<u8>().is_ok())
    };
    let guest = case.symptoms(kind::SMI_GPU_ROW).find(is_virtual);
    let mut fits = vec![(kind::VGPU_HAS_NO_LICENCE, Fit::Settles)];
    if guest.is_some() {
        fits.extend([(kind::CUDA_BUSY, Fit::Usual), (kind::CUDA_NOT_SUPPORTED, Fit::Sometimes)]);
    } else if !case.has(kind::SMI_GPU_ROW) {
        fits.extend([(kind::CUDA_BUSY, Fit::Sometimes), (kind::CUDA_NOT_SUPPORTED, Fit::Rare)]);
    }
    let Some(clue) = best_clue(case, &fits) else { return };
    let headline = match clue.fit {
        Fit::Settles => "this virtual GPU has no licence, so the driver slows or refuses CUDA",
        _ => "if this is a virtual GPU, it may have no licence",
    };
    let lead = Lead::from_clue(clue, "vGPU", headline)
        .citing(guest)
        .ask_admin("put a valid token in /etc/nvidia/ClientConfigToken, and check the clock and the route to the licence server")
        .admin("then ask for a licence again", RESTART)
        .avoid(AVOID)
        .settle("nvidia-smi -q | grep -i 'license status'");
    leads.add(lead);
}
