use gpuwhy_model::facts::{Lack, RealPath};
use gpuwhy_model::is_library_name;

use crate::engine::prelude::*;
use crate::support::loading::{FailedLoad, failed_loads};
use crate::support::place::container;
use crate::support::search_path::{link_first, preload};

pub const CAUSE: Cause = Cause::new(CauseId::ContainerHostLibrary, rule).checked_by(from_loads).beats(&[
    CauseId::LibraryTooOld,
    CauseId::LibraryShadowed,
    CauseId::AbiMismatch,
]);

/// Where Apptainer, Shifter, podman-hpc, Flatpak and Kubernetes' device plugins put the host's libraries.
const BOUND: [&str; 4] = ["/.singularity.d/libs/", "/opt/udiImage/", "/run/host/", "/usr/local/nvidia/lib"];

struct HostLibrary<'f, 'a> {
    path: Text,
    /// A version or a symbol.
    need: &'a str,
    /// The load that fails over it, and what shows that the library is the host's.
    seen: Option<(&'f FailedLoad<'a>, String)>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    from_loads(case, hypotheses);
    let from_host =
        |symptom: &Symptom| symptom.field(field::BY).is_some_and(|by| BOUND.iter().any(|dir| by.starts_with(dir)));
    let matches = case.matches(&[(kind::VERSION_NOT_FOUND, NearlyAlways), (kind::UNDEFINED_SYMBOL, Usual)]);
    let Some(found) = case.best(matches.into_iter().filter(|found| from_host(found.symptom))) else { return };
    let path = found.symptom.field(field::BY).unwrap_or_default().into();
    let need = found.symptom.field(field::VERSION).or(found.symptom.field(field::SYMBOL)).unwrap_or_default();
    hypotheses.propose(found, &HostLibrary { path, need, seen: None });
}

fn from_loads<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for failed in failed_loads(case) {
        from_load(case, &failed).inspect(|fault| hypotheses.propose(failed.hypothesis(), fault));
    }
}

fn from_load<'f, 'a>(case: &Case<'a>, failed: &'f FailedLoad<'a>) -> Option<HostLibrary<'f, 'a>> {
    let (Lack::Version(version) | Lack::Symbol { version: Some(version), .. }) = &failed.problem.lack else {
        return None;
    };
    let (who, library) = (failed.who(), failed.needed_by().filter(|_| failed.problem.better.is_empty())?);
    let (path, images) = (library.path()?, failed.object()?.path()?);
    let sign =
        bound_in(case, who, path).filter(|_| is_library_name(&path.name()) && bound_in(case, who, images).is_none())?;
    Some(HostLibrary { path: path.clone(), need: version, seen: Some((failed, sign)) })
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

impl Fault for HostLibrary<'_, '_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let (HostLibrary { path, need, .. }, name) = (self, self.path.name());
        let mut description =
            Description::new(path, format!("{name} comes from the host and needs {need}, which the image lacks"));
        if let Some((failed, sign)) = &self.seen
            && let Some((library, images)) = failed.needed_by().zip(failed.object().and_then(|object| object.path()))
        {
            description = description
                .stating(failed.occasion())
                .because(sign, path)
                .because(format!("the image's {images} lacks {need}"), "loader simulation")
                .critical_if(failed.is_critical());
            let who = failed.who();
            let mut others = library.losers.iter().filter(|loser| loser.unfit.is_none()).map(|loser| &loser.copy.path);
            if let Some(own) = others.find(|copy| bound_in(case, who, copy).is_none()) {
                // Taking the whole directory off the path would take the driver's libraries with it.
                description = description
                    .because(format!("the image has its own, {own}"), own)
                    .remedy(case.remedy_by(
                        who,
                        "put only the image's copy first",
                        link_first(case, who, &library.name, own),
                    ))
                    .remedy(case.remedy_by(who, "or load it before all others", preload(own)));
            }
        }
        description
            .remedy(Remedy::new("use an image whose distribution is at least as new as the host's"))
            .remedy(
                Remedy::new(format!(
                    "or leave {name} out of what is bound in: for Apptainer, in nvliblist.conf or rocmliblist.conf"
                ))
                .needs_root(),
            )
            .avoid("binding the host's libc in as well breaks the image's own programs")
            .verify_command("ldd --version  # on the host, and in the container")
    }
}
