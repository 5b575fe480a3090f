mod live;

use gpuwhy_model::facts::{BuildTool, Framework, ToolFamily};

use super::cuda::releases_with;
use super::tools::switch_toolkit;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::ToolkitMismatch, rule).checked_by(live::check);

enum Mismatch<'a> {
    /// A build failed over it.
    Refused(&'a Symptom, Option<live::Toolkits<'a>>),
    /// PyTorch was built with this other major release.
    WithTorch(live::Toolkits<'a>, &'a Framework, u32),
    TwoToolkits(&'a BuildTool, &'a BuildTool),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let table = [
        (kind::TOOLKIT_DIFFERS, NearlyAlways),
        (kind::PTXAS_TOO_OLD, NearlyAlways),
        (kind::TARGET_UNKNOWN, NearlyAlways),
    ];
    let Some(found) = case.best_match(&table) else { return };
    let is_another_tool = found.symptom.field(field::TOOL).is_some_and(|tool| !["nvcc", "ptxas"].contains(&tool));
    let found = if is_another_tool { found.at_most(Usual) } else { found };
    match live::look(case, found) {
        Some((hypothesis, toolkits)) => {
            hypotheses.propose(hypothesis, &Mismatch::Refused(found.symptom, Some(toolkits)))
        }
        None => hypotheses.propose(found, &Mismatch::Refused(found.symptom, None)),
    }
}

impl Fault for Mismatch<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let description = match self {
            Mismatch::Refused(message, toolkits) => refused(case, message, toolkits.as_ref()),
            Mismatch::WithTorch(toolkits, torch, major) => toolkits
                .describe(
                    case,
                    format!(
                        "extensions for {torch} cannot be compiled with the CUDA toolkit in {}",
                        toolkits.used.prefix
                    ),
                )
                .remedy(Remedy::new(format!(
                    "load a toolkit of CUDA {major} to compile extensions; PyTorch itself runs without one"
                ))),
            Mismatch::TwoToolkits(used, other) => {
                let changes = switch_toolkit(case, Who::Shell, ToolFamily::Nvcc, used);
                Description::new(
                    &other.prefix,
                    format!("{} and {} lead to different major releases of CUDA", used.via[0], other.via[0]),
                )
                .because(format!("some builds take {used}"), &used.path)
                .because(format!("others take {other}"), &other.path)
                .remedy(case.remedy_by(Who::Shell, format!("use {} throughout", used.prefix), changes))
            }
        };
        description
            .avoid("updating the driver does not change the toolkit")
            .verify_command("which -a nvcc ptxas hipcc; nvcc --version")
    }
}

fn refused(case: &Case, message: &Symptom, toolkits: Option<&live::Toolkits>) -> Description {
    let [found, wanted, least, target, tool] =
        [field::FOUND, field::WANTED, field::LEAST, field::TARGET, field::TOOL].map(|name| message.field(name));
    let unknown_target = kind::TARGET_UNKNOWN.matches(message);
    let (headline, needed) = match (found, wanted, least) {
        _ if unknown_target => (
            format!("this {} does not know the target {}", tool.unwrap_or("toolkit"), target.unwrap_or("of this GPU")),
            target.and_then(releases_with),
        ),
        (Some(found), Some(wanted), _) if kind::PTXAS_TOO_OLD.matches(message) => {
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
    let mut description = match toolkits {
        Some(toolkits) => toolkits.describe(case, format!("{}: {headline}", toolkits.used.path)),
        None => Description::new("toolkit", headline).citing(case.symptom(kind::NVCC_RELEASE)),
    };
    if description.remedies.is_empty() {
        description = description
            .remedy(Remedy::new(format!("set {variable} to {needed}, and put its bin directory first on PATH")));
    }
    if unknown_target {
        description = description.remedy(Remedy::new(
            "or, if your GPU is not that target, take it out of the build's list of architectures",
        ));
    }
    description
}
