//! Tells a build from a program that compiles code as it runs.

use gpuwhy_model::{Failure, Process, Tool, is_shell};

use crate::engine::prelude::*;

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
    let failed = || case.processes().iter().filter(|process| case.ended_the_command(process));
    let builds =
        |process: &Process| is_build_word(&process.program) || process.arguments.iter().take(4).any(is_build_word);
    let works = |process: &Process| {
        let name = process.name();
        Tool::of(&process.program).is_none() && !is_shell(&name) && !WRAPPERS.contains(&&*name)
    };
    let was_started = case.evidence.run.as_ref().is_some_and(|run| run.failure != Some(Failure::NotStarted));
    case.is_live() && was_started && !failed().any(builds) && failed().any(works)
}
