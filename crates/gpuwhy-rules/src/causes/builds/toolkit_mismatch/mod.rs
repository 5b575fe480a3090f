mod live;

use gpuwhy_knowledge::{field, kind};

use super::cuda::releases_with;
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("toolkit-mismatch", include_str!("page.md"), rule).checked_by(live::check);

const AVOID: &str = "updating the driver does not change the toolkit";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fits = [
        (kind::TOOLKIT_DIFFERS, Fit::Settles),
        (kind::PTXAS_TOO_OLD, Fit::Settles),
        (kind::TARGET_UNKNOWN, Fit::Settles),
    ];
    let Some(mut clue) = case.clue(&fits) else { return };
    let field = |name| clue.symptom.field(name);
    let [found, wanted, least, target, tool] =
        [field::FOUND, field::WANTED, field::LEAST, field::TARGET, field::TOOL].map(field);
    if clue.symptom.soft || tool.is_some_and(|tool| !["nvcc", "ptxas"].contains(&tool)) {
        clue = clue.at_most(Fit::Usual);
    }
    let unknown_target = kind::TARGET_UNKNOWN.matches(clue.symptom);
    let (headline, needed) = match (found, wanted, least) {
        _ if unknown_target => (
            format!("this {} does not know the target {}", tool.unwrap_or("toolkit"), target.unwrap_or("of this GPU")),
            target.and_then(releases_with),
        ),
        (Some(found), Some(wanted), _) if kind::PTXAS_TOO_OLD.matches(clue.symptom) => {
            (format!("this ptxas knows PTX up to {found}, and a newer toolkit's compiler gave it {wanted}"), None)
        }
        (Some(found), Some(wanted), _) => (
            format!("the toolkit is CUDA {found}, and the framework was built with {wanted}"),
            Some(format!("CUDA {wanted}")),
        ),
        (.., Some(least)) => (
            format!("the toolkit is older than the CUDA {least} that this build needs"),
            Some(format!("CUDA {least} or later")),
        ),
        _ => (
            "the CUDA toolkit that was found is not the release that the build needs".to_owned(),
            wanted.map(|wanted| format!("CUDA {wanted}")),
        ),
    };
    let variable = if target.is_some_and(|target| target.starts_with("gfx")) { "ROCM_PATH" } else { "CUDA_HOME" };
    let needed = needed.unwrap_or_else(|| "a matching toolkit".to_owned());
    let mut lead = live::finding(case, clue, &headline)
        .unwrap_or_else(|| Lead::from_clue(clue, "toolkit", headline).citing(case.symptom(kind::NVCC_RELEASE)));
    if lead.finding.remedies.is_empty() {
        lead = lead.advise(format!("set {variable} to {needed}, and put its bin directory first on PATH"));
    }
    if unknown_target {
        lead = lead.advise("or, if your GPU is not that target, take it out of the build's list of architectures");
    }
    leads.add(lead.avoid(AVOID).settle("which -a nvcc ptxas hipcc; nvcc --version"));
}
