use super::Rejected;
use crate::causes::drivers::view::GpuView;
use crate::engine::prelude::*;

pub struct Signature<'a> {
    view: GpuView<'a>,
    required_by: &'a (String, Text),
    rejected: Option<&'a Symptom>,
    /// What is wrong with the module's file.
    flaw: Option<String>,
    /// The key that signed it.
    key: Option<&'a Text>,
}

pub fn look<'a>(view: &GpuView<'a>) -> Machine<Rejected<'a>> {
    let module = view.module();
    if view.is_loaded() {
        return Machine::Refutes(format!("the {module} module is loaded"));
    }
    let Some(required_by) = &view.gpus.signatures_required_by else { return Machine::Silent };
    let Some(disk) = view.module_file().filter(|_| view.has_usual_driver()) else { return Machine::Silent };
    if disk.sees_modules && disk.path.is_none() {
        return Machine::Refutes(format!("this kernel has no {module} module to reject"));
    }
    let is_wanted = !view.cards().is_empty() || (disk.path.is_some() && view.nodes().is_empty());
    if !is_wanted && !view.says(&[kind::GPU_DRIVER_UNREACHABLE]) {
        return Machine::Silent;
    }
    let rejected = view.logged(&[kind::MODULE_SIGNATURE_REJECTED]).first().copied();
    let is_local =
        disk.path.as_ref().is_some_and(|path| ["/dkms/", "/extra/"].iter().any(|dir| path.lossy().contains(dir)));
    let key = disk.key.as_ref().filter(|_| is_local);
    let flaw = match (&disk.path, disk.signed, key) {
        (Some(path), Some(false), _) => Some(format!("{path} is unsigned")),
        (Some(path), _, Some((key, Some(false)))) => Some(format!("{path} was built here, and {key} is not enrolled")),
        (Some(path), None, None) if is_local => Some(format!("{path} was built here, with no key to sign it")),
        _ => None,
    };
    let is_shown = (flaw.is_some() && disk.blacklisted_in.is_none()) || rejected.is_some();
    let key = key.filter(|_| disk.signed != Some(false)).map(|(key, _)| key);
    let fault = Rejected::Seen(Signature { view: view.clone(), required_by, rejected, flaw, key });
    if is_shown { Machine::Confirms(fault) } else { Machine::Suggests(fault) }
}

impl Signature<'_> {
    pub fn describe(&self, certainty: Certainty) -> Description {
        let Signature { ref view, required_by, rejected, ref flaw, key } = *self;
        let (module, (what, source)) = (view.module(), required_by);
        let rejects = certainty.pick("rejects", "may be rejecting");
        let headline = format!("the kernel {rejects} the {module} module, which has no signature that it trusts");
        let mut description =
            Description::new(module, headline).because(what, source).citing(rejected).critical_if(true);
        if let Some(flaw) = flaw {
            description = description.because(flaw, "/lib/modules");
        }

        description = match key {
            Some(key) => description.remedy(
                Remedy::new("enrol the key, and confirm it at the next boot")
                    .command(format!("mokutil --import {}", key.quoted()))
                    .needs_root(),
            ),
            None => description
                .remedy(Remedy::new("have DKMS sign the module, and enrol its key with mokutil --import").needs_root()),
        };
        let description =
            description.remedy(Remedy::new("or install the distribution's signed build of the module").needs_root());
        description.verify_command(format!("mokutil --sb-state; modinfo -F signer {module}"))
    }
}
