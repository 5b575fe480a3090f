use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Lack, RealPath, Who};
use gpuwhy_model::{Confidence, Symptom, Text, is_library_name};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{graded, strongest};
use crate::lead::{Fit, Lead, Leads};
use crate::support::loading::{FailedLoad, failed_loads};
use crate::support::place::container;
use crate::support::search_path::{link_first, preload};

pub const CAUSE: Cause = Cause::new("container-host-library", include_str!("page.md"), rule)
    .checked_by(from_loads)
    .beats(&["library-too-old", "library-shadowed", "abi-mismatch"]);

/// Where Apptainer, Shifter, podman-hpc, Flatpak and Kubernetes' device plugins put the host's libraries.
const BOUND: [&str; 4] = ["/.singularity.d/libs/", "/opt/udiImage/", "/run/host/", "/usr/local/nvidia/lib"];

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    from_loads(case, leads);
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn from_loads<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for lead in failed_loads(case).iter().filter_map(|failed| from_load(case, failed)) {
        leads.add(lead);
    }
}

fn from_load<'a>(case: &Case<'a>, failed: &FailedLoad<'a>) -> Option<Lead<'a>> {
    let (Lack::Version(version) | Lack::Symbol { version: Some(version), .. }) = &failed.problem.lack else {
        return None;
    };
    let (who, library) = (failed.who(), failed.needed_by().filter(|_| failed.problem.better.is_empty())?);
    let (path, images) = (library.path()?, failed.object()?.path()?);
    let sign =
        bound_in(case, who, path).filter(|_| is_library_name(&path.name()) && bound_in(case, who, images).is_none())?;
    let headline = format!("{} comes from the host and needs {version}, which the image lacks", path.name());
    let mut lead = Lead::new(Confidence::Observed, path, headline)
        .stating(failed.occasion())
        .because(sign, path)
        .because(format!("the image's {images} lacks {version}"), "loader simulation");
    let mut others = library.losers.iter().filter(|loser| loser.unfit.is_none()).map(|loser| &loser.copy.path);
    if let Some(own) = others.find(|copy| bound_in(case, who, copy).is_none()) {
        // Taking the whole directory off the path would take the driver's libraries with it.
        lead = lead
            .because(format!("the image has its own, {own}"), own)
            .cure(case, who, "put only the image's copy first", link_first(case, who, &library.name, own))
            .cure(case, who, "or load it before all others", preload(own));
    }
    Some(failed.apply(remedies(lead, &path.name())))
}

/// What shows that a file is the host's.
fn bound_in(case: &Case, who: Who, path: &Text) -> Option<String> {
    if BOUND.iter().any(|dir| path.lossy().contains(dir)) {
        return Some(format!("{path} is where the container runtime puts the host's libraries"));
    }
    let real = case.ask(RealPath { who, path: path.clone() })?;
    let is_mounted_alone = case.evidence.view(who)?.mount_of(real)?.point == *real;
    (is_mounted_alone && container(case, who).is_some())
        .then(|| format!("{real} is mounted into the container by itself"))
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let from_host =
        |symptom: &Symptom| symptom.field(field::BY).is_some_and(|by| BOUND.iter().any(|dir| by.starts_with(dir)));
    let versions = graded(case, kind::VERSION_NOT_FOUND, |symptom| from_host(symptom).then_some(Fit::Settles));
    let symbols = graded(case, kind::UNDEFINED_SYMBOL, |symptom| from_host(symptom).then_some(Fit::Usual));
    let Some(clue) = strongest(case, versions.into_iter().chain(symbols)) else { return };

    let library = clue.symptom.field(field::BY).unwrap_or_default();
    let need = clue.symptom.field(field::VERSION).or(clue.symptom.field(field::SYMBOL)).unwrap_or_default();
    let name = Text::from(library).name().into_owned();
    let headline = format!("{name} comes from the host and needs {need}, which the image lacks");
    leads.add(remedies(Lead::from_clue(clue, library, headline), &name));
}

fn remedies<'a>(lead: Lead<'a>, name: &str) -> Lead<'a> {
    lead.advise("use an image whose distribution is at least as new as the host's")
        .ask_admin(format!(
            "or leave {name} out of what is bound in: for Apptainer, in nvliblist.conf or rocmliblist.conf"
        ))
        .avoid("binding the host's libc in as well breaks the image's own programs")
        .settle("ldd --version  # on the host, and in the container")
}
