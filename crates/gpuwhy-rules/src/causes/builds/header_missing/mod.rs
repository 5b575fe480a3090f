mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Symptom, Text};

use super::outcome::decisive;
use super::packages::{Package, add_to, install};
use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("header-missing", include_str!("page.md"), rule);

const AVOID: &str = "copying single headers leaves them at odds with their library";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    // Where the header lies can settle what its name does not.
    let stopper = decisive(case, kind::HEADER_NOT_FOUND, |_| Some(Fit::Settles));
    if stopper.and_then(|clue| live::decide(case, clue, clue.symptom.field(field::HEADER)?, leads)).is_none() {
        from_message(case, leads);
    }
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let fit = |symptom: &Symptom| {
        let header = symptom.field(field::HEADER)?;
        let in_angles = case.symptoms(kind::INCLUDE_LINE).any(|line| line.field(field::HEADER) == Some(header));
        Some(match Package::of_header(header) {
            Some(_) if is_compiled_at_run_time(symptom) => Fit::Sometimes,
            Some(_) => Fit::Settles,
            None if in_angles || symptom.field(field::BY).is_some() => Fit::Usual,
            None => Fit::Sometimes,
        })
    };
    let wants_headers = |symptom: &Symptom| match symptom.field(field::PARTS) {
        Some(parts) if parts.contains("INCLUDE") => Some(Fit::Usual),
        _ => Some(Fit::Sometimes),
    };
    let clue = decisive(case, kind::HEADER_NOT_FOUND, fit);
    let Some(clue) = clue.or_else(|| decisive(case, kind::DEPENDENCY_NOT_FOUND, wants_headers)) else { return };
    let Some(header) = clue.symptom.field(field::HEADER) else {
        let name = clue.symptom.field(field::PACKAGE).unwrap_or_default();
        let lead = Lead::from_clue(clue, name, format!("the headers of {name} may not be where the build looks"))
            .advise(format!("install the development files of {name}, or name their prefix to the build"))
            .settle(format!(
                "find /usr /opt -ipath {} 2>/dev/null | head",
                Text::new(format!("*/include/*{name}*")).quoted()
            ));
        return leads.add(lead);
    };

    let package = Package::of_header(header);
    let headline = match package {
        Some(package) => format!("{header}, a header of {}, is not on the compiler's search path", package.project),
        None => format!("{header} is not on the compiler's search path; it may be a dependency's or the project's own"),
    };
    let lead = Lead::from_clue(clue, header, headline);
    let lead = match package.map(|package| package.project) {
        Some("MPI") => lead.fix("compile with MPI's wrappers", "export CC=mpicc CXX=mpicxx FC=mpifort"),
        Some("the CUDA toolkit") => {
            lead.fix("search the toolkit's headers", add_to("CPATH", "${CUDA_HOME:-/usr/local/cuda}/include"))
        }
        Some("ROCm") => lead.fix("search ROCm's headers", add_to("CPATH", "${ROCM_PATH:-/opt/rocm}/include")),
        Some("the C++ standard library") => lead.advise("install g++ of the newest GCC here: clang takes its headers"),
        _ => lead.advise("if it is installed, add its include directory to CPATH or the -I options"),
    };
    let pattern = Text::new(format!("*/{header}")).quoted();
    let lead = install(lead, package)
        .avoid(AVOID)
        .settle(format!("find . /usr /opt $CONDA_PREFIX -path {pattern} 2>/dev/null"));
    leads.add(lead);
}

/// Then the remedy is the runtime's own setting, and the cause is `jit-tool-missing`.
fn is_compiled_at_run_time(symptom: &Symptom) -> bool {
    let file = symptom.field(field::FILE).unwrap_or_default();
    let marks = ["/tmp/tmp", "torchinductor", "/.triton/", "/.cache/", "/.cupy/", "/.theano/", "default_program"];
    marks.iter().any(|mark| file.contains(mark)) && !["pip-", "/uv/"].iter().any(|mark| file.contains(mark))
}
