mod state;

use gpuwhy_knowledge::{field, kind};

use super::live::{CANNOT_REACH, FINDS_NONE, consult, survey};
use super::reading::{best_clue, module, settles_if};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("secure-boot-blocks-module", include_str!("page.md"), rule)
    .beats(&["driver-not-loaded", "nouveau-conflict"])
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "disabling Secure Boot first gives up its protection, and a key does the same job";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own = &[kind::GPU_NODE_ABSENT, kind::MODULE_SIGNATURE_REJECTED, kind::GPU_MODULE_NOT_PERMITTED];
    consult(case, leads, &[FINDS_NONE, CANNOT_REACH, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let enabled = case.symptom(kind::SECURE_BOOT_ON);
    let of_a_gpu =
        case.symptoms(kind::MODULE_SIGNATURE_REJECTED).any(|rejected| rejected.field(field::MODULE).is_some())
            || case.has(kind::GPU_DRIVER_UNREACHABLE)
            || case.has(kind::GPU_MODULE_NOT_PERMITTED);
    let fits = [
        (kind::MODULE_SIGNATURE_REJECTED, settles_if(of_a_gpu, Fit::Usual)),
        (kind::GPU_MODULE_NOT_PERMITTED, settles_if(enabled.is_some(), Fit::Usual)),
        (kind::GPU_DRIVER_UNREACHABLE, if enabled.is_some() { Fit::Usual } else { Fit::Sometimes }),
    ];
    let Some(clue) = best_clue(case, &fits) else { return };
    let module = module(case);
    let headline = match clue.fit {
        Fit::Settles => format!("the kernel rejects the {module} module, because no enrolled key has signed it"),
        _ => "Secure Boot may be keeping the GPU's module from loading".to_owned(),
    };
    let lead = Lead::from_clue(clue, module, headline)
        .citing(enabled)
        .ask_admin("install the distribution's signed build of the module")
        .ask_admin("or enrol the key that DKMS signs with (mokutil --import), and confirm it at the next boot")
        .avoid(AVOID)
        .settle(format!("mokutil --sb-state; modinfo -F signer {module}"));
    leads.add(lead);
}
