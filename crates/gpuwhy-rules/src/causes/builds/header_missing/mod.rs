mod live;

use gpuwhy_model::Change;
use gpuwhy_model::facts::Contender;

use crate::engine::prelude::*;
use crate::support::packages::{Package, add_to, install};

pub const CAUSE: Cause = Cause::new(CauseId::HeaderMissing, rule);

/// With its copies off the search path, where the machine was searched.
struct Missing<'a>(&'a str, Option<(Who, Vec<&'a Contender>)>);

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    // Where the header lies can settle what its name does not.
    let stopper = case.best_graded(kind::HEADER_NOT_FOUND, |_| Some(NearlyAlways));
    if stopper.and_then(|found| live::look(case, found, found.symptom.field(field::HEADER)?, hypotheses)).is_none() {
        from_message(case, hypotheses);
    }
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let likelihood = |symptom: &Symptom| {
        let header = symptom.field(field::HEADER)?;
        let in_angles = case.symptoms(kind::INCLUDE_LINE).any(|line| line.field(field::HEADER) == Some(header));
        Some(match Package::of_header(header) {
            Some(_) if is_compiled_at_run_time(symptom) => Sometimes,
            Some(_) => NearlyAlways,
            None if in_angles || symptom.field(field::BY).is_some() => Usual,
            None => Sometimes,
        })
    };
    if let Some(found) = case.best_graded(kind::HEADER_NOT_FOUND, likelihood) {
        hypotheses.propose(found, &Missing(found.symptom.field(field::HEADER).unwrap_or_default(), None));
    }
}

impl Fault for Missing<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let Missing(header, searched) = self;
        let (package, copies) = (Package::of_header(header), searched.as_ref().map(|(_, copies)| &copies[..]));
        let whose = package.map(|package| format!(", a header of {},", package.project)).unwrap_or_default();
        let place = match (copies, package) {
            (Some([copy, ..]), _) => format!("in {}, where the compiler does not look", copy.directory.path),
            (Some([]), _) => "not on the compiler's search path, and seems not installed".into(),
            (None, Some(_)) => "not on the compiler's search path".into(),
            (None, None) => "not on the compiler's search path; it may be a dependency's or the project's own".into(),
        };
        let mut description = Description::new(header, format!("{header}{whose} is {place}"));
        if package.is_some_and(|package| package.project == "MPI") {
            let wrappers = Remedy::new("compile with MPI's wrappers").command("export CC=mpicc CXX=mpicxx FC=mpifort");
            description = description.remedy(wrappers);
        }
        if let Some((who, copies)) = searched {
            for copy in copies.iter().take(3) {
                let directory = &copy.directory.path;
                description = description
                    .because(format!("{} is on no include path", copy.path), "include search order")
                    .remedy(case.remedy_by(*who, format!("search {directory}"), [Change::append("CPATH", directory)]));
            }
            if copies.is_empty() {
                description = description
                    .because("it is in no prefix that a variable names, nor in the usual ones", "include search order");
            }
        }
        description = description.remedy(match package.map(|package| package.project) {
            Some("MPI") => None,
            _ if searched.is_some() => None,
            Some("the CUDA toolkit") => Some(
                Remedy::new("search the toolkit's headers")
                    .command(add_to("CPATH", "${CUDA_HOME:-/usr/local/cuda}/include")),
            ),
            Some("ROCm") => {
                Some(Remedy::new("search ROCm's headers").command(add_to("CPATH", "${ROCM_PATH:-/opt/rocm}/include")))
            }
            Some("the C++ standard library") => {
                Some(Remedy::new("install g++ of the newest GCC here: clang takes its headers"))
            }
            _ => Some(Remedy::new("if it is installed, add its include directory to CPATH or the -I options")),
        });
        if copies.is_none_or(<[_]>::is_empty) {
            description = install(description, package);
        }
        let pattern = Text::new(format!("*/{header}")).quoted();
        description
            .avoid("copying single headers leaves them at odds with their library")
            .verify_command(format!("find . /usr /opt $CONDA_PREFIX -path {pattern} 2>/dev/null"))
    }
}

/// Then the remedy is the runtime's own setting, and the cause is `jit-tool-missing`.
fn is_compiled_at_run_time(symptom: &Symptom) -> bool {
    let file = symptom.field(field::FILE).unwrap_or_default();
    let marks = ["/tmp/tmp", "torchinductor", "/.triton/", "/.cache/", "/.cupy/", "/.theano/", "default_program"];
    marks.iter().any(|mark| file.contains(mark)) && !["pip-", "/uv/"].iter().any(|mark| file.contains(mark))
}
