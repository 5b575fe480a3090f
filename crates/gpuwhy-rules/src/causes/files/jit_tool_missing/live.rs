//! Whether a running program wanted a compiler, and whether that is really absent.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{Listing, Who};
use gpuwhy_model::{Change, Confidence, End, Failure, Process, Statement, Text, Tool};

use super::tools::{self, misnamed, missing};
use super::{AVOID, SETTLE, remedy};
use crate::case::Case;
use crate::causes::files::caches::RUNTIMES;
use crate::causes::files::signs::{complaint_of, failed_in_pocl, failing};
use crate::causes::files::survey::{is_installed, pocl};
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::state::{State, decide};
use crate::support::tie::{Mishap, Strength, failure_reached_the_top, tie};

const SHELLS: [&str; 5] = ["sh", "bash", "dash", "zsh", "ksh"];
const WRAPPERS: [&str; 12] = [
    "env",
    "timeout",
    "time",
    "nice",
    "setpriv",
    "prlimit",
    "unshare",
    "xargs",
    "sudo",
    "collect2",
    "nvcc",
    "opal_wrapper",
];
const BUILDERS: [&str; 14] = [
    "make", "gmake", "cmake", "ninja", "meson", "cargo", "rustc", "go", "pip", "pip3", "uv", "spack", "bazel", "scons",
];

/// Whether the command is a program at work, as against a build or a shell line, which start compilers too.
pub fn is_compiling_at_run_time(case: &Case) -> bool {
    let is_build_word = |word: &Text| {
        let name = word.name();
        BUILDERS.contains(&&*name) || ["setup.py", "configure", "build", "install"].iter().any(|w| name.starts_with(w))
    };
    let failed = || case.processes().iter().filter(|process| failure_reached_the_top(case, process));
    let builds =
        |process: &Process| is_build_word(&process.program) || process.arguments.iter().take(4).any(is_build_word);
    let works = |process: &Process| {
        let name = process.name();
        Tool::of(&process.program).is_none() && !SHELLS.contains(&&*name) && !WRAPPERS.contains(&&*name)
    };
    let was_started = case.evidence.run.as_ref().is_some_and(|run| run.failure != Some(Failure::NotStarted));
    case.is_live() && was_started && !failed().any(builds) && failed().any(works)
}

pub fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Option<Clue<'a>>) -> bool {
    let named = clue.filter(|clue| clue.fit == Fit::Settles && clue.symptom.field(field::TOOL).is_some());
    let state =
        || named.and_then(|clue| told(case, clue.symptom.field(field::TOOL)?)).map_or(State::Unknown, State::wrong);
    if decide(case, leads, named, state) {
        return true;
    }
    if clue.is_some_and(|clue| clue.fit == Fit::Settles) || !is_compiling_at_run_time(case) {
        return false;
    }
    let Some((process, lead)) = failing(case).into_iter().find_map(|process| Some((process, untold(case, process)?)))
    else {
        return false;
    };
    let tie = tie(case, Mishap { process, step: None, words: &[], kinds: &[kind::JIT_STEP_FAILED] });
    leads.add(tie.at_most(Strength::Close).apply(lead));
    true
}

fn user(case: &Case) -> &'static str {
    if failing(case).into_iter().any(|process| failed_in_pocl(case, process).is_some()) {
        "PoCL"
    } else {
        "the program"
    }
}

/// What the machine has of a tool that the output names.
fn told<'a>(case: &Case<'a>, word: &str) -> Option<Lead<'a>> {
    let who = case.who();
    let by_variable = misnamed(case, who, user(case), |name| name == word || word.starts_with("a C"));
    let on_path = || missing(case, who, tools::named(word).filter(|_| !word.contains('/'))?, user(case));
    by_variable.or_else(on_path).or_else(|| (word == "libdevice").then(|| libdevice(case, who))?)
}

fn libdevice<'a>(case: &Case, who: Who) -> Option<Lead<'a>> {
    let file = |root: &Text| root.join("nvvm/libdevice/libdevice.10.bc");
    let root = tools::toolkits(case, who).into_iter().find(|root| case.file(who, file(root)).is_some())?;
    let headline = format!("the program compiles code as it runs, and does not look for libdevice in {root}");
    let flag = Text::from_bytes([b"--xla_gpu_cuda_data_dir=", root.bytes()].concat());
    let changes = [Change::set("CUDA_HOME", &root), Change::append("XLA_FLAGS", &flag)];
    let lead = Lead::new(Confidence::Observed, "libdevice", headline)
        .because(format!("there is {}", file(&root)), "file system");
    Some(lead.cure(case, who, "name that toolkit", changes).avoid(AVOID).settle(SETTLE))
}

/// The output names no tool in any known wording.
fn untold<'a>(case: &Case<'a>, process: &Process) -> Option<Lead<'a>> {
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
        return Some(
            lacking(name)?.because(format!("a shell was asked to run {name}, and exited with status 127"), "trace"),
        );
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
    for line in case.evidence.output.tail.iter().rev().take(6) {
        let is_absence = absences.iter().any(|words| line.text.to_lowercase().contains(words));
        let mut words =
            line.text.split([' ', '\'', '"', ':', '(', ')', ',']).filter(|word| is_absence && *word != "as");
        if let Some(lead) = words.find_map(lacking) {
            return Some(lead.stating([Statement::quoting("the program reported it like this", line)]));
        }
    }
    if failed_in_pocl(case, process).is_some() {
        let linking = case.has(kind::JIT_STEP_FAILED) || matches!(process.end, Some(End::Signal(_)));
        return pocl_files(case, process)
            .or_else(|| pocl_libraries(case))
            .or_else(|| lacking("ld").filter(|_| linking));
    }
    // Only where no compiler ran: one that did has its own reasons.
    let complaint = complaint_of(case, &["compil", "jit"])
        .filter(|_| case.processes().iter().all(|other| Tool::of(&other.program).is_none()))?;
    let no_compiler = || lacking("cc").filter(|_| tools::is_absent(case, who, "gcc"));
    let lead = misnamed(case, who, user, |_| true).or_else(no_compiler)?;
    Some(lead.stating([Statement::quoting("the program reported it like this", complaint)]))
}

/// PoCL compiles each kernel against headers and bitcode of its own.
fn pocl_files<'a>(case: &Case, process: &Process) -> Option<Lead<'a>> {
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
    let lead =
        Lead::new(Confidence::Observed, &lacks, format!("PoCL compiles code as it runs, and {lacks} is missing"));
    let lead = lead.because(format!("{library} takes its headers and built-in functions from {data}"), "file system");
    Some(lead.ask_admin("install PoCL's data files (libpocl2-common on Debian)").avoid(AVOID).settle(SETTLE))
}

/// PoCL links each kernel against the C compiler's libraries, which slim images leave out.
fn pocl_libraries<'a>(case: &Case<'a>) -> Option<Lead<'a>> {
    let symptom = case.symptom(kind::LINK_LIBRARY_NOT_FOUND)?;
    let name = format!("lib{}", symptom.field(field::LIBRARY)?);
    let lead =
        Lead::new(Confidence::Likely, &name, format!("PoCL links code as it runs, and the linker finds no {name}"));
    Some(lead.citing(symptom).advise(remedy("")).avoid(AVOID).settle(SETTLE))
}

pub fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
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
    linker.into_iter().chain(compiler.flatten()).for_each(|lead| leads.add(lead));
}
