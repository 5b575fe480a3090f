mod live;

use gpuwhy_model::facts::Contender;

use crate::engine::prelude::*;
use crate::support::packages::{Package, add_to, install};

pub const CAUSE: Cause = Cause::new(CauseId::LinkLibraryMissing, rule);

struct Missing<'a> {
    library: &'a str,
    /// What `-l` looks for.
    file: String,
    /// Its copies off the link path, where the machine was searched.
    searched: Option<(Who, Vec<&'a Contender>)>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let likelihood = |symptom: &Symptom| {
        let library = symptom.field(field::LIBRARY)?;
        let skipped =
            case.symptoms(kind::LINK_CANDIDATE_SKIPPED).any(|copy| copy.field(field::LIBRARY) == Some(library));
        let mut earlier = case.evidence.output.symptoms.iter().take(case.position(symptom));
        let not_built = Package::of_library(library).is_none()
            && earlier.any(|other| kind::BUILD_STOPPED.matches(other) && other.line.number + 3 < symptom.line.number);
        Some(Usual.raised_if(!skipped && !not_built && !library.contains("::")))
    };
    let found = case
        .best_graded(kind::LINK_LIBRARY_NOT_FOUND, likelihood)
        .or_else(|| case.best_graded(kind::LINK_INPUT_MISSING, |_| Some(Usual)));
    let Some(found) = found else { return };

    let library = found.symptom.field(field::LIBRARY).unwrap_or_default();
    let file = library.strip_prefix(':').map_or_else(|| format!("lib{library}.so"), str::to_owned);
    // DeepSpeed tries these each time that it is imported.
    let is_probed =
        ["aio", "cufile"].contains(&library) && case.near(kind::BUILD_STOPPED, found.symptom).next().is_none();
    let found = if is_probed { found.with(Rare) } else { found };
    if !found.is(kind::LINK_LIBRARY_NOT_FOUND) || live::look(case, found, library, &file, hypotheses).is_none() {
        let hypothesis = Hypothesis::from(found).need(if is_probed { Need::Optional } else { Need::Required });
        hypotheses.propose(hypothesis, &Missing { library, file, searched: None });
    }
}

fn is_linkable(copy: &Contender, file: &str) -> bool {
    copy.path.name() == file || copy.path.name().ends_with(".a")
}

impl Fault for Missing<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let (Missing { library, file, searched }, package) = (self, Package::of_library(self.library));
        let copies = searched.as_ref().map(|(_, copies)| &copies[..]);
        let headline = match (copies, package) {
            (Some([copy, ..]), _) if is_linkable(copy, file) => {
                format!(
                    "-l{library} needs {}, and the linker does not look in {}",
                    copy.path.name(),
                    copy.directory.path
                )
            }
            (Some([copy, ..]), _) => {
                format!("-l{library} needs {file}, and there is only {}, which is for running", copy.path)
            }
            (Some([]), Some(package)) => {
                format!("-l{library} needs {file}, of {}, which seems not installed", package.project)
            }
            (Some([]), None) => format!("-l{library} finds no {file}; it may be a dependency's or the project's own"),
            (None, _) => format!("{file} is not where the linker looks for it"),
        };
        let mut description = Description::new(file, headline);
        match searched {
            Some((_, copies)) if copies.is_empty() => {
                description = description
                    .because("it is in no prefix that a variable names, nor in the usual ones", "link search order");
            }
            Some((who, copies)) => {
                for copy in copies.iter().take(3) {
                    let link = Some(&**file).filter(|_| !is_linkable(copy, file));
                    description = match link {
                        None => description.because(format!("{} is on no link path", copy.path), "link search order"),
                        Some(_) => {
                            description.because(format!("{} has no development link beside it", copy.path), &copy.path)
                        }
                    };
                    let changes = live::changes(case, *who, copy, link);
                    description =
                        description.remedy(case.remedy_by(*who, format!("let the linker find {}", copy.path), changes));
                }
            }
            None => description = description.remedy(usual_place(library, package)),
        }
        if copies.into_iter().flatten().all(|copy| !is_linkable(copy, file)) {
            description = install(description, package);
        }
        description
            .avoid("LD_LIBRARY_PATH is not searched for -l, and stubs on it break programs at run time")
            .verify_command(search_for(file))
    }
}

fn usual_place(library: &str, package: Option<Package>) -> Remedy {
    let search = |title, directory| Remedy::new(title).command(add_to("LIBRARY_PATH", directory));
    match (library, package.map(|package| package.project)) {
        ("cuda" | "nvidia-ml", _) => search(
            "link with the toolkit's stub; the driver's library is used at run time",
            "${CUDA_HOME:-/usr/local/cuda}/lib64/stubs",
        ),
        (_, Some("the CUDA toolkit")) => {
            search("search the toolkit's libraries; under conda they are in lib", "${CUDA_HOME:-/usr/local/cuda}/lib64")
        }
        (_, Some("ROCm")) => search("search ROCm's libraries", "${ROCM_PATH:-/opt/rocm}/lib"),
        _ => Remedy::new("if it is installed, add its directory to LIBRARY_PATH or the -L options"),
    }
}

fn search_for(file: &str) -> String {
    format!("find /usr /opt $CONDA_PREFIX -iname {} 2>/dev/null", Text::new(format!("{file}*")).quoted())
}
