//! Whether a running program wanted a compiler, and whether that is really absent.

use gpuwhy_model::facts::Listing;
use gpuwhy_model::{End, Process, Tool};

use super::Missing;
use super::tools::{self, misnamed, missing};
use crate::causes::files::caches::RUNTIMES;
use crate::causes::files::calls::{RUNTIME_FAILED, failed_in_pocl};
use crate::causes::files::survey::{is_installed, pocl};
use crate::engine::prelude::*;
use crate::support::compiling::is_compiling_at_run_time;

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>, found: Option<Match<'a>>) {
    match found.filter(|found| found.likelihood == NearlyAlways) {
        Some(found) => {
            hypotheses.consult(found, || found.symptom.field(field::TOOL).and_then(|tool| told(case, tool)).into())
        }
        None if is_compiling_at_run_time(case) => {
            if let Some((hypothesis, fault)) = case.failing().into_iter().find_map(|process| untold(case, process)) {
                hypotheses.propose(hypothesis.leading_to(&[kind::JIT_STEP_FAILED]), &fault);
            }
        }
        None => {}
    }
}

fn user(case: &Case) -> &'static str {
    if case.failing().into_iter().any(|process| failed_in_pocl(case, process).is_some()) {
        "PoCL"
    } else {
        "the program"
    }
}

/// What the machine has of a tool that the output names.
fn told<'a>(case: &Case<'a>, word: &str) -> Option<Missing<'a>> {
    let who = case.who();
    let by_variable = misnamed(case, who, user(case), |name| name == word || word.starts_with("a C"));
    let on_path = || missing(case, who, tools::named(word).filter(|_| !word.contains('/'))?, user(case));
    by_variable.or_else(on_path).or_else(|| (word == "libdevice").then(|| libdevice(case, who))?)
}

fn libdevice<'a>(case: &Case, who: Who) -> Option<Missing<'a>> {
    let root =
        tools::toolkits(case, who).into_iter().find(|root| case.file(who, root.join(super::LIBDEVICE)).is_some())?;
    Some(Missing::Libdevice(root))
}

/// The output names no tool in any known wording.
fn untold<'a>(case: &Case<'a>, process: &'a Process) -> Option<(Hypothesis<'a>, Missing<'a>)> {
    let hypothesis = Hypothesis::in_process(process);
    let (who, user) = (process.who(), user(case));
    let lacking = |name: &str| {
        misnamed(case, who, user, |value| value == name).or_else(|| missing(case, who, tools::named(name)?, user))
    };
    let not_started = process.parent.is_some() && process.end == Some(End::Exit(127));
    if let ([_, option, line, ..], true) = (&process.arguments[..], not_started)
        && *option == "-c"
    {
        let line = line.lossy();
        let name = line.split(' ').find(|word| *word != "exec" && !word.contains('='))?;
        return Some((hypothesis.named_by([format!("{name}: ")]), lacking(name)?));
    }
    let absences = [
        "not found",
        "no such",
        "cannot find",
        "can't find",
        "not find",
        "missing",
        "cannot run",
        "not run",
        "to run",
        "exec",
    ];
    for line in case.ending.error.iter().flat_map(|error| &error.lines).rev() {
        let is_absence = absences.iter().any(|words| line.text.to_lowercase().contains(words));
        let mut words =
            line.text.split([' ', '\'', '"', ':', '(', ')', ',']).filter(|word| is_absence && *word != "as");
        if let Some(fault) = words.find_map(lacking) {
            return Some((hypothesis.named_by([&line.text]), fault));
        }
    }
    if failed_in_pocl(case, process).is_some() {
        let linking = case.has(kind::JIT_STEP_FAILED) || matches!(process.end, Some(End::Signal(_)));
        let library = || Some(Missing::PoclLibrary(case.symptom(kind::LINK_LIBRARY_NOT_FOUND)?.field(field::LIBRARY)?));
        let fault = pocl_files(case, process).or_else(library).or_else(|| lacking("ld").filter(|_| linking))?;
        return Some((hypothesis.leading_to(&RUNTIME_FAILED).leading_to(&[kind::LINK_LIBRARY_NOT_FOUND]), fault));
    }
    // Only where no compiler ran: one that did has its own reasons.
    let about = Topic::new(&["compil*", "jit"]);
    if !case.ending.is_about(about) || case.processes().iter().any(|other| Tool::of(&other.program).is_some()) {
        return None;
    }
    let no_compiler = || lacking("cc").filter(|_| tools::is_absent(case, who, "gcc"));
    Some((hypothesis.about(about), misnamed(case, who, user, |_| true).or_else(no_compiler)?))
}

/// PoCL compiles each kernel against headers and bitcode of its own.
fn pocl_files<'a>(case: &Case, process: &Process) -> Option<Missing<'a>> {
    let (who, library) = (process.who(), process.code().find(|file| file.name().starts_with("libpocl.so"))?);
    let prefix = library.path().ancestors().map(Text::new).find(|dir| ["lib", "lib64"].contains(&&*dir.name()))?.dir();
    let data = &case.file(who, prefix.join("share/pocl"))?.path;
    let has = |directory: Text, start: &str| {
        Some(case.ask(Listing { who, path: directory })?.iter().any(|file| file.name().starts_with(start)))
    };
    let lacks = match (has(data.join("include"), "_kernel.h")?, has(data.clone(), "kernel-")?) {
        (false, _) => data.join("include/_kernel.h"),
        (_, false) => data.join("kernel-*.bc"),
        _ => return None,
    };
    Some(Missing::PoclFile { file: lacks, library: library.clone(), data: data.clone() })
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let who = Who::Shell;
    // Other builds of PoCL bring a linker of their own.
    let of_the_system = |library: &Text| library.is_under("/usr") || !library.is_under("/");
    let linker =
        pocl(case, who).filter(|driver| of_the_system(&driver.library)).and_then(|_| missing(case, who, "ld", "PoCL"));
    let has_triton = RUNTIMES.iter().any(|cache| cache.runtime == "Triton" && is_installed(case, cache));
    let compiler = has_triton.then(|| match case.variable(who, "CC") {
        Some(_) => misnamed(case, who, "Triton", |_| true),
        None => missing(case, who, "gcc", "Triton").filter(|_| tools::is_absent(case, who, "clang")),
    });
    linker.into_iter().chain(compiler.flatten()).for_each(|fault| hypotheses.warn(Answer::Observed, &fault));
}
