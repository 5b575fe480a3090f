mod state;

use super::live::{CANNOT_REACH, FINDS_NONE, GpuFault, NO_ACCESS, consult, survey};
use super::reading::{best_message, hypothesis, module};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::SecureBootBlocksModule, rule)
    .about(NO_ACCESS)
    .leads_to(FINDS_NONE)
    .beats(&[CauseId::DriverNotLoaded, CauseId::NouveauConflict])
    .checked_by(|case, hypotheses| survey(case, hypotheses, state::look));

pub enum Rejected<'a> {
    Reported,
    Seen(state::Signature<'a>),
}

impl Fault for Rejected<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Rejected::Reported => as_reported(case, certainty),
            Rejected::Seen(seen) => seen.describe(certainty),
        };
        description.avoid("disabling Secure Boot first gives up its protection, and a key does the same job")
    }
}

impl GpuFault for Rejected<'_> {}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = reported(case);
    if let Some(found) = found {
        hypotheses.propose(hypothesis(found), &Rejected::Reported);
    }
    let own = &[kind::GPU_NODE_ABSENT, kind::MODULE_SIGNATURE_REJECTED, kind::GPU_MODULE_NOT_PERMITTED];
    consult(case, hypotheses, found, &[FINDS_NONE, CANNOT_REACH, own], state::look);
}

fn reported<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let enabled = case.symptom(kind::SECURE_BOOT_ON);
    let of_a_gpu =
        case.symptoms(kind::MODULE_SIGNATURE_REJECTED).any(|rejected| rejected.field(field::MODULE).is_some())
            || case.has(kind::GPU_DRIVER_UNREACHABLE)
            || case.has(kind::GPU_MODULE_NOT_PERMITTED);
    let table = [
        (kind::MODULE_SIGNATURE_REJECTED, Usual.raised_if(of_a_gpu)),
        (kind::GPU_MODULE_NOT_PERMITTED, Usual.raised_if(enabled.is_some())),
        (kind::GPU_DRIVER_UNREACHABLE, if enabled.is_some() { Usual } else { Sometimes }),
    ];
    best_message(case, &table)
}

fn as_reported(case: &Case, certainty: Certainty) -> Description {
    let enabled = case.symptom(kind::SECURE_BOOT_ON);

    let module = module(case);
    let headline = match certainty {
        Certainty::Sure => format!("the kernel rejects the {module} module, because no enrolled key has signed it"),
        Certainty::Unsure => "Secure Boot may be keeping the GPU's module from loading".to_owned(),
    };
    Description::new(module, headline)
        .citing(enabled)
        .remedy(Remedy::new("install the distribution's signed build of the module").needs_root())
        .remedy(
            Remedy::new("or enrol the key that DKMS signs with (mokutil --import), and confirm it at the next boot")
                .needs_root(),
        )
        .verify_command(format!("mokutil --sb-state; modinfo -F signer {module}"))
}
