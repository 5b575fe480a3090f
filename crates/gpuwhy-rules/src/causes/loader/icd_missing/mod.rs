use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Api, Driver};
use gpuwhy_model::{Confidence, Text, counted};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::strongest;
use crate::causes::loader::registry::{Drivers, in_use, own_lack};
use crate::lead::{Fit, Lead, Leads};
use crate::support::loading::loader_of;
use crate::support::tie::Strength;

pub const CAUSE: Cause = Cause::new("icd-missing", include_str!("page.md"), rule).checked_by(check);

const AVOID: &str = "the loader and the headers alone, such as ocl-icd or libvulkan1, hold no driver";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for drivers in in_use(case) {
        let Some(process) = drivers.process else { continue };
        let tie = drivers.blame(case, process, &[]);
        if is_empty(&drivers) && tie.strength > Strength::None {
            let lead = finding(case, &drivers, &installed(case, &drivers, |_| true));
            // With nothing to register and nothing said, it is a machine without that API.
            if tie.said.is_some() || tie.strength > Strength::Loose || !drivers.unregistered(case, |_| true).is_empty()
            {
                leads.add(tie.apply(lead));
            }
        } else if tie.said.is_some() {
            let is_sound =
                drivers.registry.defects.is_empty() && drivers.loads.iter().all(|(_, l)| l.problems.is_empty());
            match &installed(case, &drivers, |word| is_missed(case, &drivers, word))[..] {
                found @ [_, ..] if is_sound => {
                    leads.add(tie.at_most(Strength::Close).apply(finding(case, &drivers, found)))
                }
                _ if drivers.working(case).is_empty() || !has_only_mesa(case, &drivers) => {
                    leads.rule_out(format!("there are {} vendor files", drivers.api));
                }
                _ => {}
            }
        }
    }
    if leads.is_empty() {
        from_message(case, leads);
    }
}

/// A driver that is installed and unregistered is a hazard only where its API's loader is installed too.
fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for drivers in in_use(case) {
        let has_loader =
            drivers.open(case, &loader_of(drivers.api).into()).is_some_and(|load| own_lack(load).is_none());
        let is_chosen = drivers.registry.variable.is_some();
        let found = match is_empty(&drivers) {
            true if has_loader => installed(case, &drivers, |_| true),
            false if has_loader && !is_chosen && drivers.registry.defects.is_empty() => {
                let is_registered =
                    |word: &str| drivers.loads.iter().any(|(d, _)| d.registered_in.name().contains(word));
                drivers.unregistered(case, |word| is_missed(case, &drivers, word) && !is_registered(word))
            }
            _ => Vec::new(),
        };
        if !found.is_empty() {
            let lead = finding(case, &drivers, &found);
            leads.add(if is_empty(&drivers) { lead.critical() } else { lead });
        }
    }
}

fn is_empty(drivers: &Drivers) -> bool {
    drivers.loads.is_empty() && drivers.registry.defects.is_empty()
}

/// Whether a maker's driver would add a device to those of the registered ones.
fn is_missed(case: &Case, drivers: &Drivers, maker: &str) -> bool {
    ["nvidia", "amd", "intel"].contains(&maker) || (maker == "pocl" && has_only_mesa(case, drivers))
}

/// Mesa registers itself everywhere, and offers no OpenCL device on most machines.
fn has_only_mesa(case: &Case, drivers: &Drivers) -> bool {
    drivers.working(case).iter().all(|library| is_mesa(drivers, library))
}

fn is_mesa(drivers: &Drivers, library: &Text) -> bool {
    drivers.api == Api::OpenCl && ["libMesa", "libRusticl"].iter().any(|mesa| library.name().starts_with(mesa))
}

/// The drivers that would load if they were registered: those whose files are passed over, or else known ones.
fn installed<'a>(case: &Case<'a>, drivers: &Drivers<'a>, wanted: impl Fn(&str) -> bool) -> Vec<Text> {
    let passed_over = drivers.registry.passed_over.iter().map(|driver| &driver.library);
    let mut found: Vec<Text> = passed_over.filter(|library| drivers.would_serve(case, library)).cloned().collect();
    if found.is_empty() {
        found = drivers.unregistered(case, wanted);
    }
    // A program that takes the first platform must not get one without devices.
    if !found.iter().all(|library| is_mesa(drivers, library)) || !is_empty(drivers) {
        found.retain(|library| !is_mesa(drivers, library));
    }
    found
}

fn finding<'a>(case: &Case<'a>, drivers: &Drivers<'a>, installed: &[Text]) -> Lead<'a> {
    let Drivers { api, who, registry, .. } = drivers;
    let place = registry.places.last().map_or("its directory".into(), Text::to_string);
    let chosen = registry.variable.as_ref().map(|name| format!(", where {name} points,")).unwrap_or_default();
    let headline = match installed.first() {
        Some(library) => format!("no vendor file in {place}{chosen} registers the {api} driver {library}"),
        None => format!("no vendor file in {place}{chosen} registers any {api} driver"),
    };
    let registered = counted(drivers.loads.len() as u64, "driver");
    let mut lead = Lead::new(Confidence::Observed, &place, headline)
        .because(format!("the {api} loader finds {registered} there"), &place);
    for library in installed.iter().take(3) {
        lead = match registry.passed_over.iter().find(|driver| driver.library == *library) {
            Some(Driver { registered_in: file, .. }) => lead.because(format!("it does not read {file}"), file),
            None => lead.because(format!("{library} is installed, and would load"), "loader simulation"),
        };
    }
    lead = lead.cure(case, *who, "use the system's own vendor files", drivers.unset(case));
    lead = match installed {
        [] => lead.ask_admin(format!("install the vendor's {api} driver, which brings its vendor file")),
        _ => lead
            .cure(case, *who, "register it in a directory of your own", drivers.register(case, installed))
            .ask_admin(format!("or put its vendor file into {place}")),
    };
    lead.avoid(AVOID).settle("gpuwhy check")
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let absent = case.symptom(kind::VENDOR_FILE_ABSENT);
    let registered = [kind::VENDOR_FILE_LISTED, kind::VENDOR_LIBRARY_FAILED].iter().any(|kind| case.has(*kind));
    let (no_platform, no_device) = match (absent, registered) {
        (Some(_), false) => (Fit::Settles, Fit::Settles),
        (Some(_), true) => (Fit::Usual, Fit::Usual),
        (None, false) => (Fit::Usual, Fit::Sometimes),
        (None, true) => (Fit::Rare, Fit::Rare),
    };
    let fits = [
        (kind::NO_PLATFORM, no_platform),
        (kind::NO_EGL_DEVICE, no_platform),
        (kind::NO_OPENCL_DEVICE, no_device),
        (kind::VENDOR_FILE_ABSENT, Fit::Sometimes),
    ];
    let Some(clue) = strongest(case, case.clue(&fits)) else { return };

    let usual = if kind::NO_EGL_DEVICE.matches(clue.symptom) { "EGL" } else { "OpenCL" };
    let api = absent.unwrap_or(clue.symptom).field(field::API).unwrap_or(usual);
    let (directory, variable) = match api {
        "Vulkan" => ("/usr/share/vulkan/icd.d", "VK_DRIVER_FILES"),
        "EGL" => ("/usr/share/glvnd/egl_vendor.d", "__EGL_VENDOR_LIBRARY_FILENAMES"),
        _ => ("/etc/OpenCL/vendors", "OCL_ICD_VENDORS"),
    };
    let verb = if clue.fit == Fit::Settles { "registers" } else { "seems to register" };
    let mut lead = Lead::from_clue(clue, directory, format!("no vendor file {verb} this device's {api} driver"))
        .citing(absent.filter(|absent| absent.line != clue.symptom.line));
    let nvidia =
        case.symptoms(kind::RESOLVED_LIBRARY).find(|line| line.field(field::LIBRARY) == Some("libnvidia-opencl.so.1"));
    if nvidia.is_some() && api == "OpenCL" {
        let register =
            "mkdir -p ~/.icd && echo libnvidia-opencl.so.1 > ~/.icd/nvidia.icd && export OCL_ICD_VENDORS=~/.icd";
        lead = lead.citing(nvidia).fix("register NVIDIA's driver, which is installed", register);
    }
    let lead = lead
        .advise(format!("if the driver is installed, write a vendor file for it and point {variable} at it"))
        .ask_admin(format!("install the vendor's {api} driver, which puts its file in {directory}"))
        .avoid(AVOID)
        .settle(format!("grep -r . {directory}"));
    leads.add(lead);
}
