mod state;

use gpuwhy_knowledge::{field, kind};

use super::live::{FINDS_NONE, consult, survey};
use super::reading::{best_clue, driver_version};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("driver-library-mismatch", include_str!("page.md"), rule)
    .checked_by(|case, leads| survey(case, leads, state::state));

const AVOID: &str = "a reboot changes nothing while the module on disk or in the initramfs is the old one";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_message(case, leads);
    let own =
        &[kind::DRIVER_VERSIONS_DIFFER, kind::CUDA_COMPAT_REFUSED, kind::CUDA_INIT_FAILED, kind::CUDA_UNKNOWN_ERROR];
    consult(case, leads, &[FINDS_NONE, own], state::state);
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fits = [
        (kind::DRIVER_VERSIONS_DIFFER, Fit::Settles),
        (kind::CUDA_COMPAT_REFUSED, Fit::Usual),
        (kind::CUDA_INIT_FAILED, Fit::Rare),
        (kind::CUDA_UNKNOWN_ERROR, Fit::Rare),
    ];
    let Some(clue) = best_clue(case, &fits) else { return };
    let loaded = driver_version(case);
    let listed = case.symptom(kind::DRIVER_LIBRARY_VERSION);
    let module = clue.symptom.field(field::DRIVER).or(loaded.map(|(version, _)| version));
    let library = clue.symptom.field(field::LIBRARY).or(listed.and_then(|listed| listed.field(field::LIBRARY)));
    let [module, library] = [module, library].map(|version| version.map(|v| format!(" ({v})")).unwrap_or_default());
    let are = if clue.fit == Fit::Settles { "are" } else { "may be" };
    let headline =
        format!("the loaded NVIDIA module{module} and the driver's libraries{library} {are} of different versions");
    let lead = Lead::from_clue(clue, "NVIDIA driver", headline)
        .citing(loaded.map(|(_, line)| line))
        .citing(listed)
        .advise("in a container, take the image's compat directory off the library path, so that the host's libcuda is used")
        .ask_admin("if modinfo nvidia shows the libraries' version, reboot or reload the modules")
        .ask_admin("if it does not, reinstall the whole driver from one source and rebuild the initramfs")
        .avoid(AVOID)
        .settle("cat /proc/driver/nvidia/version; modinfo -F version nvidia; ldconfig -p | grep libcuda.so");
    leads.add(lead);
}
