//! EasyBuild and Spack reset the environment, and CMake remembers an old one, so a remedy that sets a variable must be
//! said in their terms.

use gpuwhy_knowledge::field;
use gpuwhy_model::{Evidence, Remedy, Report, cmake};

use crate::engine::cause::CauseId::{self, *};

/// The causes that another copy of a dependency cures.
const OF_A_DEPENDENCY: [CauseId; 10] = [
    BuildDependencyMissing,
    HeaderMissing,
    HeaderShadowed,
    HeaderTooOld,
    HeaderLibraryMismatch,
    LinkLibraryMissing,
    LibraryMissing,
    LibraryShadowed,
    LibraryTooOld,
    RdmaStackMixed,
];

pub fn translate(evidence: &Evidence, report: &mut Report) {
    let is_cmake = evidence.run.as_ref().is_some_and(|run| cmake::configuring(&run.command).is_some());
    let leaves_the_cache =
        |it: &Remedy| !it.changes.is_empty() && !it.command.iter().any(|line| line.contains("cmake -U"));
    if is_cmake && report.causes.iter().flat_map(|cause| &cause.remedies).any(leaves_the_cache) {
        let note = "CMake keeps the compilers and paths that it has found, and -D options outrank variables: after a \
                    change, correct those options and configure in an empty build directory";
        report.notes.push(note.into());
    }
    let mut named = evidence.output.symptoms.iter().filter_map(|symptom| symptom.field(field::BY));
    let Some(tool) = named.find(|by| ["EasyBuild", "Spack"].contains(by)) else { return };
    for cause in &mut report.causes {
        let is_of_variables = |remedy: &&mut Remedy| remedy.sets_variables();
        for remedy in cause.remedies.iter_mut().filter(is_of_variables) {
            let line = remedy.command.take().unwrap_or_default();
            remedy.title += &match tool {
                "EasyBuild" => format!(
                    "; in the easyconfig: preconfigopts = prebuildopts = {}",
                    python_string(&format!("{line} && "))
                ),
                _ => format!(
                    "; for Spack: {line} && spack install --dirty SPEC, or set it under the compiler's environment: \
                     key"
                ),
            };
        }
        if OF_A_DEPENDENCY.iter().any(|id| cause.id == id.as_str()) {
            let title = match tool {
                "EasyBuild" => {
                    "to build against another copy, list it in the easyconfig: dependencies += [('NAME', 'VERSION')]"
                }
                _ => {
                    "to build against another copy, name it in the spec: spack install SPEC ^NAME@VERSION, and see \
                     packages.yaml for externals"
                }
            };
            let at = cause.remedies.iter().position(|remedy| remedy.needs_root).unwrap_or(cause.remedies.len());
            cause.remedies.insert(at, Remedy::new(title));
        }
    }
}

/// EasyBuild also expands `%(name)s` in it.
fn python_string(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('%', "%%"))
}
