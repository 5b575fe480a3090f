//! The toolkit that the build took, and one that it could have taken.

use gpuwhy_model::facts::{Backend, BuildTool, Framework, ToolFamily};

use super::Mismatch;
use crate::causes::builds::cuda::knows_target;
use crate::causes::builds::tools::{at_hand, confirmed_in, driver_of, everywhere, failed, switch_toolkit};
use crate::engine::prelude::*;
use crate::support::cuda::{Release, release};
use crate::support::frameworks;

pub struct Toolkits<'a> {
    pub who: Who,
    pub family: ToolFamily,
    pub used: &'a BuildTool,
    pub better: Option<&'a BuildTool>,
    /// With the release that it was built with.
    pub torch: Option<(&'a Framework, Release)>,
}

pub fn look<'a>(case: &Case<'a>, mut found: Match<'a>) -> Option<(Hypothesis<'a>, Toolkits<'a>)> {
    let symptom = found.symptom;
    let target = symptom.field(field::TARGET);
    let is_ptx = kind::PTXAS_TOO_OLD.matches(symptom);
    let family = match symptom.field(field::TOOL) {
        _ if target.is_some_and(|target| target.starts_with("gfx")) => ToolFamily::Rocm,
        Some("NVRTC" | "clang") => return None,
        tool if is_ptx || tool.is_some_and(|tool| tool.contains("ptxas")) => ToolFamily::Ptxas,
        _ => ToolFamily::Nvcc,
    };
    let who = driver_of(case, failed(case, family));
    let all = everywhere(case, who, family, None);
    let number = |name| symptom.field(name).filter(|_| !is_ptx).and_then(release);
    let knows = |version| knows_target(version, target?);
    // Where none was seen to run, the variables may lead to several, and the message tells which it was.
    let fits_the_message = |version: Release| match number(field::FOUND) {
        Some(found) => version == found,
        None => knows(version) != Some(true) && number(field::LEAST).is_none_or(|least| version < least),
    };
    let mut named = all.iter().filter(|tool| tool.ran || !tool.via.is_empty());
    let used = named.find(|tool| tool.ran || tool.version.is_none_or(fits_the_message))?;

    let torch = torch(case, Who::Process(0)).filter(|_| kind::TOOLKIT_DIFFERS.matches(symptom));
    let wanted =
        number(field::WANTED).or(torch.map(|(_, built_with)| built_with).filter(|_| number(field::LEAST).is_none()));
    let would_do = |version: Release| match (wanted, number(field::LEAST), knows(version)) {
        (Some(wanted), ..) => version.0 == wanted.0,
        (_, Some(least), _) => version >= least,
        (.., Some(knows)) => knows,
        _ => used.version.is_none_or(|own| version > own),
    };
    let others = all.iter().filter(|tool| tool.version != used.version && tool.version.is_some_and(would_do));
    let better = others.max_by_key(|tool| (tool.version == wanted, tool.version));
    // No release has this target, so it may as well be misspelt.
    let is_numbered = target.is_some_and(|target| target.starts_with("sm_") || target.starts_with("compute_"));
    if is_numbered && knows((0, 0)).is_none() {
        found = found.at_most(Sometimes);
    }

    Some((confirmed_in(case, found, used), Toolkits { who, family, used, better, torch }))
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let named = Vec::from_iter(at_hand(case, Who::Shell, ToolFamily::Nvcc).iter().filter(|nvcc| !nvcc.via.is_empty()));
    let Some((used, version)) = named.first().and_then(|nvcc| Some((*nvcc, nvcc.version?))) else { return };
    if let Some((torch, wanted)) = torch(case, Who::Shell).filter(|(_, wanted)| wanted.0 != version.0) {
        let all = everywhere(case, Who::Shell, ToolFamily::Nvcc, None);
        let better = all.iter().find(|nvcc| nvcc.version.is_some_and(|version| version.0 == wanted.0));
        let toolkits =
            Toolkits { who: Who::Shell, family: ToolFamily::Nvcc, used, better, torch: Some((torch, wanted)) };
        hypotheses.survey(Some(Mismatch::WithTorch(toolkits, torch, wanted.0)));
    } else if let Some(other) = named.iter().find(|other| other.version.is_some_and(|other| other.0 != version.0)) {
        hypotheses.survey(Some(Mismatch::TwoToolkits(used, other)));
    }
}

/// The one framework that refuses to compile extensions with another major release, and its own release.
fn torch<'a>(case: &Case<'a>, who: Who) -> Option<(&'a Framework, Release)> {
    let torch =
        frameworks::copies(case, who).iter().find(|framework| framework.name.to_lowercase().ends_with("torch"))?;
    Some((torch, release(torch.toolkit.as_ref().filter(|_| torch.backend == Backend::Cuda)?)?))
}

impl Toolkits<'_> {
    pub fn describe(&self, case: &Case, headline: String) -> Description {
        let Toolkits { who, family, used, better, torch } = *self;
        let built_with = torch.map(|(torch, (major, minor))| {
            Statement::new(format!("{torch} was built with CUDA {major}.{minor}"), torch.path.to_string())
        });
        let description = Description::new(&used.prefix, headline)
            .because(format!("the build takes {used}"), &used.path)
            .stating(built_with);
        let Some(better) = better else { return description };
        description.because(format!("{better} is installed too"), &better.path).remedy(case.remedy_by(
            who,
            format!("use the toolkit in {}", better.prefix),
            switch_toolkit(case, who, family, better),
        ))
    }
}
