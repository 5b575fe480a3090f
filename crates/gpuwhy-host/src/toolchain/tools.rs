//! Finds the copies of a build tool, and what leads to each.

use std::os::unix::fs::MetadataExt;

use gpuwhy_model::facts::{BuildTool, BuildTools, ToolFamily};
use gpuwhy_model::{Process, Text};

use super::{Invocation, prefixes, versions, words};
use crate::{Answer, Side};

const MOST_TOOLS: usize = 24;

/// A path, and the variable or option that leads to it.
type Candidate = (Text, Option<String>);

pub fn tools(side: &Side, question: &BuildTools) -> Answer<BuildTools> {
    let family = question.family;
    let is_program =
        |path: &Text| side.root.metadata(path).is_ok_and(|file| file.is_file() && file.mode() & 0o111 != 0);
    let mut named = named(side, family);
    named.retain(|(path, _)| is_program(path));
    let mut ran = failed(side, family).and_then(|process| {
        let (side, program) = (Side::of(side.evidence, process.who()).ok()?, family.run_by(process)?);
        match program.bytes().contains(&b'/') {
            true => Some(side.absolute(program).tidy()),
            false => side.programs_named(&program.lossy()).into_iter().next(),
        }
    });
    // A wrapper that ends in `exec` leaves no process of its own.
    let is_wrapped = matches!(family, ToolFamily::Gcc | ToolFamily::Assembler | ToolFamily::Linker);
    if let Some((wrapper, _)) = named.first().filter(|(path, _)| is_wrapped && versions::is_script(side, path)) {
        ran = ran.and(Some(wrapper.clone()));
    }
    let mut others = unnamed(side, family, question.everywhere);
    others.retain(is_program);

    let mut found: Vec<(Text, BuildTool)> = Vec::new();
    let unnamed = others.into_iter().chain(ran.clone()).map(|path| (path, None));
    for (path, via) in named.into_iter().chain(unnamed) {
        let real = side.real(&path);
        let is_the_one = ran.as_ref().is_some_and(|ran| side.real(ran) == real);
        if let Some((_, known)) = found.iter_mut().find(|(other, _)| *other == real) {
            known.via.extend(via.filter(|via| !known.via.contains(via)));
        } else if found.len() < MOST_TOOLS || is_the_one {
            let tool = BuildTool { path, ran: is_the_one, via: Vec::from_iter(via), ..BuildTool::default() };
            found.push((real, tool));
        }
    }
    found.sort_by_key(|(_, tool)| !tool.ran);
    Ok(found.into_iter().map(|(real, tool)| versions::describe(side, question, &real, tool)).collect())
}

fn failed<'a>(side: &Side<'a>, family: ToolFamily) -> Option<&'a Process> {
    side.evidence.processes().iter().rfind(|process| process.failed() && family.run_by(process).is_some())
}

/// In the order that builds heed them. Of `PATH`, only the first counts.
fn named(side: &Side, family: ToolFamily) -> Vec<Candidate> {
    let name = family.names()[0];
    let candidate = |path: Text, via: &str| (side.absolute(&path).tidy(), Some(via.to_owned()));
    let roots = |variables: &[&str]| -> Vec<Candidate> {
        let each = |variable: &&str| Some(candidate(side.variable(variable)?.join("bin").join(name), variable));
        variables.iter().filter_map(each).collect()
    };
    let program = |value: &Text, via: &str| {
        let path = match value.bytes().contains(&b'/') {
            true if side.root.is_dir(side.absolute(value)) => value.join(name),
            true => value.clone(),
            false => side.programs_named(&value.lossy()).into_iter().next()?,
        };
        family.has(&path).then(|| candidate(path, via))
    };
    let programs = |variables: &[&str]| -> Vec<Candidate> {
        let each = |variable: &&str| program(words(side.variable(variable)?.bytes()).first()?, variable);
        variables.iter().filter_map(each).collect()
    };
    let on_path = Vec::from_iter(program(&name.into(), "PATH"));
    match family {
        ToolFamily::Nvcc => [programs(&["CUDACXX"]), roots(&["CUDA_HOME", "CUDA_PATH"]), on_path].concat(),
        ToolFamily::Ptxas => [programs(&["TRITON_PTXAS_PATH"]), on_path, roots(&["CUDA_HOME", "CUDA_PATH"])].concat(),
        ToolFamily::Rocm => [roots(&["ROCM_PATH", "HIP_PATH"]), on_path].concat(),
        ToolFamily::Gcc | ToolFamily::Clang => {
            let nvcc = failed(side, ToolFamily::Nvcc);
            let flags = |variable| words(side.variable(variable).map_or(&[], Text::bytes));
            let given = nvcc.map(|nvcc| nvcc.arguments.clone()).unwrap_or_default();
            let options = [flags("NVCC_PREPEND_FLAGS"), given, flags("NVCC_APPEND_FLAGS")].concat();
            let chosen = Vec::from_iter(ccbin(&options).and_then(|value| program(&value, "-ccbin")));
            let (own, general) = (programs(&["NVCC_CCBIN"]), programs(&["CUDAHOSTCXX", "CXX", "CC"]));
            if nvcc.is_some() { [chosen, own, on_path, general] } else { [chosen, own, general, on_path] }.concat()
        }
        ToolFamily::Assembler | ToolFamily::Linker => {
            let options = Invocation::driver_above(side).map(|driver| driver.values("-B")).unwrap_or_default();
            let by_option = options.into_iter().map(|(directory, flag)| candidate(directory.join(name), &flag));
            let entries = side.variable("COMPILER_PATH").into_iter().flat_map(Text::entries);
            by_option.chain(entries.map(|entry| candidate(entry.join(name), "COMPILER_PATH"))).chain(on_path).collect()
        }
    }
}

/// The last host compiler among nvcc's options.
fn ccbin(options: &[Text]) -> Option<Text> {
    options.iter().enumerate().rev().find_map(|(at, word)| {
        match [&b"-ccbin"[..], b"--compiler-bindir"].iter().find_map(|option| word.bytes().strip_prefix(*option))? {
            [] => options.get(at + 1).cloned(),
            joined => joined.strip_prefix(b"=").map(Text::from_bytes),
        }
    })
}

fn unnamed(side: &Side, family: ToolFamily, everywhere: bool) -> Vec<Text> {
    let in_bin = |prefix: &Text| family.names().iter().map(|name| prefix.join("bin").join(name)).collect::<Vec<_>>();
    if !everywhere {
        let (place, start) = match family {
            ToolFamily::Nvcc => ("/usr/local", "cuda"),
            ToolFamily::Rocm => ("/opt", "rocm"),
            _ => return Vec::new(),
        };
        let usual = prefixes::below(side, &place.into()).into_iter().filter(|dir| dir.name().starts_with(start));
        return usual.flat_map(|prefix| in_bin(&prefix)).collect();
    }
    let on_path = side.variable("PATH").into_iter().flat_map(Text::entries).map(|entry| side.absolute(&entry));
    let directories = on_path.chain(prefixes::all(side).into_iter().map(|prefix| prefix.join("bin")));
    // A cross tool's name starts with another processor's, or it has its plain name in `/usr/TRIPLE/bin`.
    let directories = directories.filter(|directory| {
        let prefix = directory.dir().name().into_owned();
        let is_triple = ["-linux-", "-none-", "-w64-", "-unknown-"].iter().any(|part| prefix.contains(part));
        !is_triple || prefix.contains(std::env::consts::ARCH)
    });
    let is_native = |path: &Text| {
        let name = path.name();
        name.starts_with(std::env::consts::ARCH) || family.names().iter().any(|own| name.split('-').next() == Some(own))
    };
    directories.flat_map(|dir| side.root.list(dir)).filter(|path| family.has(path) && is_native(path)).collect()
}
