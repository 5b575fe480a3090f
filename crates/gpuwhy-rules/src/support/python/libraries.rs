//! Shared libraries that come in wheels.

use gpuwhy_knowledge::python::{headless, wheel_of_library};
use gpuwhy_model::facts::Distribution;
use gpuwhy_model::python::Requirement;

use super::Python;
use super::install::{Wanted, pinned_like};
use crate::engine::prelude::*;

/// What only a desktop has.
const OF_A_DESKTOP: [&str; 8] = ["libGL.", "libglib", "libgthread", "libSM.", "libICE.", "libX", "libxcb", "libEGL."];

/// The environment that holds a compiled file, for a failure or for `check`, and the file's distribution.
pub fn holder_of<'a>(case: &Case<'a>, file: &Text) -> Option<Python<'a>> {
    if !file.lossy().contains("-packages/") {
        return None;
    }
    let all = if case.evidence.survey.is_some() { super::surveyed(case) } else { vec![super::failing(case)] };
    all.into_iter().find(|python| python.environment.owner_of(file).is_some())
}

/// Whether `requirement` names the wheel of a library, for any CUDA.
pub fn brings(requirement: &Requirement, library: &str) -> bool {
    let rest = wheel_of_library(library).and_then(|wheel| requirement.name.strip_prefix(wheel));
    rest.is_some_and(|rest| rest.is_empty() || rest.starts_with("-cu1"))
}

impl Python<'_> {
    /// Adds the install that gives `needer` the missing `library`, if there is one.
    pub fn supply(&self, case: &Case, description: Description, needer: &Distribution, library: &str) -> Description {
        let description = description.stating(self.cite(needer));
        if let Some(other) = headless(&needer.name).filter(|_| OF_A_DESKTOP.iter().any(|it| library.starts_with(it))) {
            let wanted = Wanted { replacing: vec![needer], ..pinned_like(other, needer).into() };
            return description.remedy(self.install(case, "use the build that needs no desktop libraries", wanted));
        }
        let declared =
            self.environment.distributions.iter().flat_map(|one| one.requires.iter().map(move |it| (one, it)));
        let mut declared =
            declared.chain(needer.optional.iter().map(|it| (needer, it))).filter(|(_, it)| brings(it, library));
        let is_lacking = |wanted: &Requirement| {
            self.environment.distribution(&wanted.name).is_none_or(|it| !wanted.allows(&it.version))
        };
        if let Some((by, wanted)) = declared.next() {
            let says = format!("{by} asks for {wanted}, which has that library");
            let remedy = is_lacking(wanted)
                .then(|| self.install(case, format!("install the wheel that has {library}"), wanted.clone()));
            return description.because(says, &by.metadata).remedy(remedy);
        }
        let Some(wanted) = by_number(library).filter(is_lacking) else { return description };
        description.remedy(self.install(
            case,
            format!("install the wheel that has {library}, and put its lib directory on LD_LIBRARY_PATH"),
            wanted,
        ))
    }
}

/// For the libraries whose own number is that of their CUDA. The others' wheels cannot be told from the name.
fn by_number(library: &str) -> Option<Requirement> {
    let wheel = wheel_of_library(library)?;
    let follows_cuda =
        ["nvidia-cublas", "nvidia-cuda-runtime", "nvidia-cuda-nvrtc", "nvidia-cuda-cupti", "nvidia-nvjitlink"];
    match library.split_once(".so.").filter(|_| follows_cuda.contains(&wheel))?.1.split('.').next()? {
        major @ ("11" | "12") => Some(Requirement::new(&format!("{wheel}-cu{major}"), "")),
        "13" => Some(Requirement::new(wheel, "==13.*")),
        _ => None,
    }
}
