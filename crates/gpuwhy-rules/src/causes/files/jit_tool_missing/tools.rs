//! The programs that runtimes compile with, and how to give a process one that it lacks.

use gpuwhy_model::facts::{FileAt, FileKind, Listing, ProgramsNamed};
use gpuwhy_model::{Change, Content, Usage};

use super::{Missing, remedy};
use crate::engine::prelude::*;
use crate::support::changes::directory;

/// Each with the programs that can stand in for it.
const TOOLS: [(&str, &[&str]); 17] = [
    ("cc", &["gcc", "clang"]),
    ("gcc", &[]),
    ("clang", &[]),
    ("c++", &["g++", "clang++"]),
    ("g++", &[]),
    ("clang++", &[]),
    ("ld", &["ld.bfd", "x86_64-linux-gnu-ld.bfd", "aarch64-linux-gnu-ld.bfd", "ld.gold", "ld.lld"]),
    ("as", &[]),
    ("ld.lld", &[]),
    ("ninja", &["ninja-build"]),
    ("nvcc", &[]),
    ("ptxas", &[]),
    ("nvlink", &[]),
    ("fatbinary", &[]),
    ("cuobjdump", &[]),
    ("hipcc", &[]),
    ("icpx", &[]),
];

/// The program that a message's word for it means.
pub fn named(word: &str) -> Option<&'static str> {
    let name = match word {
        "a C compiler" => "gcc",
        "a C++ compiler" => "g++",
        _ => word.rsplit('/').next()?,
    };
    TOOLS.iter().map(|(tool, _)| *tool).find(|tool| *tool == name)
}

pub fn is_absent(case: &Case, who: Who, name: &str) -> bool {
    match name.contains('/') {
        true => case.ask(FileAt { who, path: name.into() }).is_some_and(|at| at.file().is_none()),
        false => case.ask(ProgramsNamed { who, name: name.into() }).is_some_and(Vec::is_empty),
    }
}

/// The fault, if `tool` is nowhere on the PATH of `who`.
pub fn missing<'a>(case: &Case, who: Who, tool: &'static str, user: &'static str) -> Option<Missing<'a>> {
    is_absent(case, who, tool).then_some(Missing::OnPath { who, tool, user })
}

pub fn not_on_path(case: &Case, who: Who, tool: &str, user: &str) -> Description {
    let path = case.variable(who, "PATH").map_or("is not set".into(), |path| format!("is {path}"));
    let headline = format!("{user} compiles code as it runs, and there is no {tool} on its PATH");
    let mut description = Description::new(tool, headline).because(format!("PATH {path}"), "environment");
    let is_program =
        |path: &Text| case.file(who, path).is_some_and(|file| file.kind == FileKind::Regular && file.may.execute);
    let directories = directories(case, who);
    let find = |name: &str| directories.iter().map(|directory| directory.join(name)).find(is_program);
    let others = TOOLS.iter().filter(|(name, _)| *name == tool).flat_map(|(_, others)| *others);
    if let Some(copy) = find(tool) {
        description = description.because(format!("there is one at {copy}"), "file system");
        description =
            description.remedy(case.remedy_by(who, "put its directory on PATH", [Change::append("PATH", &copy.dir())]));
    } else if let Some(other) = others.into_iter().find_map(|name| find(name)) {
        let title = format!("let {other} stand in for it");
        let link = vec![Content::Link { name: tool.into(), target: other }];
        description = description.remedy(case.remedy_by(
            who,
            title,
            directory(case, who, "bin", link, "PATH", Usage::Last(String::new())),
        ));
    }
    description.remedy(Remedy::new(remedy(tool)))
}

/// The fault, if `CC` or its like names a program that is not there, and `is_meant` accepts that name.
pub fn misnamed<'a>(case: &Case, who: Who, user: &'static str, is_meant: impl Fn(&str) -> bool) -> Option<Missing<'a>> {
    ["CC", "CXX", "NVCC", "TRITON_PTXAS_PATH"].into_iter().find_map(|variable| {
        let value = case.variable(who, variable)?.lossy();
        let name = value.split(' ').next().filter(|name| is_meant(name) && is_absent(case, who, name))?;
        Some(Missing::Misnamed { who, variable, name: name.into(), user })
    })
}

/// The roots of the CUDA toolkits that are named or lie in the usual places.
pub fn toolkits(case: &Case, who: Who) -> Vec<Text> {
    let named = ["CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"].into_iter().filter_map(|name| case.variable(who, name));
    let usual = ["/usr/local", "/opt"].into_iter().filter_map(|parent| case.ask(Listing { who, path: parent.into() }));
    named.chain(usual.flatten().filter(|path| path.name().starts_with("cuda")).take(4)).cloned().collect()
}

fn directories(case: &Case, who: Who) -> Vec<Text> {
    let named = ["VIRTUAL_ENV", "ROCM_PATH"].into_iter().filter_map(|name| case.variable(who, name).cloned());
    let usual = ["/usr", "/usr/local", "/opt/rocm", "/opt/rocm/llvm"].map(Text::from);
    let mut found: Vec<Text> =
        toolkits(case, who).into_iter().chain(named).chain(usual).map(|root| root.join("bin")).collect();
    // What a launcher took off PATH.
    found.extend(case.variable(Who::Shell, "PATH").into_iter().flat_map(Text::entries).filter(|dir| dir.is_under("/")));
    found
}
