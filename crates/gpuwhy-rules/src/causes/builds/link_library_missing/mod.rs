mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Symptom, Text};

use super::outcome::{closing_line_follows, decisive};
use super::packages::{Package, add_to, install};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("link-library-missing", include_str!("page.md"), rule);

const AVOID: &str = "LD_LIBRARY_PATH is not searched for -l, and stubs on it break programs at run time";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fit = |symptom: &Symptom| {
        let library = symptom.field(field::LIBRARY)?;
        let skipped =
            case.symptoms(kind::LINK_CANDIDATE_SKIPPED).any(|copy| copy.field(field::LIBRARY) == Some(library));
        let mut earlier = case.evidence.output.symptoms.iter().take(case.position(symptom));
        let not_built = Package::of_library(library).is_none()
            && earlier.any(|other| kind::BUILD_STOPPED.matches(other) && other.line.number + 3 < symptom.line.number);
        Some(match library {
            // DeepSpeed tries these each time that it is imported.
            "aio" | "cufile" if !closing_line_follows(case, symptom) => Fit::Rare,
            _ if skipped || not_built || library.contains("::") => Fit::Usual,
            _ => Fit::Settles,
        })
    };
    let wants_library =
        |symptom: &Symptom| symptom.field(field::PARTS)?.to_lowercase().contains("lib").then_some(Fit::Usual);
    let clue = decisive(case, kind::LINK_LIBRARY_NOT_FOUND, fit)
        .or_else(|| decisive(case, kind::LINK_INPUT_MISSING, |_| Some(Fit::Usual)))
        .or_else(|| decisive(case, kind::DEPENDENCY_NOT_FOUND, wants_library));
    let Some(clue) = clue else { return };

    let library = clue.symptom.field(field::LIBRARY).or(clue.symptom.field(field::PACKAGE)).unwrap_or_default();
    let file = library.strip_prefix(':').map_or_else(|| format!("lib{library}.so"), str::to_owned);
    if kind::LINK_LIBRARY_NOT_FOUND.matches(clue.symptom) && live::decide(case, clue, library, &file, leads).is_some() {
        return;
    }
    let package = Package::of_library(library);
    let headline = match clue.symptom.field(field::LIBRARY) {
        Some(_) => format!("{file} is not where the linker looks for it"),
        None => format!("the library of {library} may not be where the build looks"),
    };
    let lead = Lead::from_clue(clue, &file, headline);
    let search = |directory| add_to("LIBRARY_PATH", directory);
    let lead = match (library, package.map(|package| package.project)) {
        ("cuda" | "nvidia-ml", _) => lead.fix(
            "link with the toolkit's stub; the driver's library is used at run time",
            search("${CUDA_HOME:-/usr/local/cuda}/lib64/stubs"),
        ),
        (_, Some("the CUDA toolkit")) => lead.fix(
            "search the toolkit's libraries; under conda they are in lib",
            search("${CUDA_HOME:-/usr/local/cuda}/lib64"),
        ),
        (_, Some("ROCm")) => lead.fix("search ROCm's libraries", search("${ROCM_PATH:-/opt/rocm}/lib")),
        _ => lead.advise("if it is installed, add its directory to LIBRARY_PATH or the -L options"),
    };
    leads.add(install(lead, package).avoid(AVOID).settle(search_for(&file)));
}

fn search_for(file: &str) -> String {
    format!("find /usr /opt $CONDA_PREFIX -iname {} 2>/dev/null", Text::new(format!("{file}*")).quoted())
}
