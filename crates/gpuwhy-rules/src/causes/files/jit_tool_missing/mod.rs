mod live;
mod tools;

use gpuwhy_model::Change;

use crate::engine::prelude::*;
use crate::support::compiling::is_compiling_at_run_time;

pub const CAUSE: Cause = Cause::new(CauseId::JitToolMissing, rule)
    .beats(&[
        CauseId::CommandMissing,
        CauseId::HeaderMissing,
        CauseId::LibraryMissing,
        CauseId::LinkLibraryMissing,
        CauseId::ToolkitMismatch,
    ])
    .checked_by(live::check)
    .leads_to(&[kind::JIT_STEP_FAILED]);

const LIBDEVICE: &str = "nvvm/libdevice/libdevice.10.bc";

/// `user` is what compiles: a runtime, or "the program".
pub enum Missing<'a> {
    OnPath {
        who: Who,
        tool: &'static str,
        user: &'static str,
    },
    /// `variable` names a program that is not there.
    Misnamed {
        who: Who,
        variable: &'static str,
        name: String,
        user: &'static str,
    },
    /// It is in this toolkit, where the program does not look.
    Libdevice(Text),
    /// One of the files that `library` takes from the directory `data`.
    PoclFile {
        file: Text,
        library: Text,
        data: Text,
    },
    /// PoCL links each kernel against the C compiler's libraries, which slim images leave out.
    PoclLibrary(&'a str),
    Reported(Option<&'a str>),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = message(case);
    if let Some(found) = found {
        hypotheses.propose(
            found,
            &Missing::Reported(found.symptom.field(field::TOOL).or(found.symptom.field(field::HEADER))),
        );
    }
    if case.is_live() {
        live::rule(case, hypotheses, found);
    }
}

fn message<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let compiling = case.symptom(kind::JIT_COMPILING);
    let failed = case.best_match(&[(kind::JIT_STEP_FAILED, Usual)]);
    let by_a_program = is_compiling_at_run_time(case);
    let at_run_time = |otherwise| if compiling.is_some() || by_a_program { NearlyAlways } else { otherwise };
    let is_installing = case.symptoms(kind::BUILD_STOPPED).any(|stop| stop.field(field::BY) == Some("pip"));
    let is_at_run_time = |found: &Match| {
        let is_of_a_setup = is_installing && found.symptom.field(field::TOOL) == Some("nvcc");
        compiling.is_some() || !(is_of_a_setup || found.symptom.field(field::BY).is_some())
    };
    let named =
        case.matches(&[(kind::JIT_TOOL_NOT_FOUND, NearlyAlways), (kind::COMPILER_NOT_FOUND, at_run_time(Sometimes))]);
    let named = case.best(named.into_iter().filter(is_at_run_time));
    let header = case.best_match(&[(kind::HEADER_NOT_FOUND, NearlyAlways)]).filter(|found| {
        let of_a_toolchain =
            |name: &str| ["Python.h", "pyconfig.h", "cuda", "hip/", "std"].iter().any(|s| name.starts_with(s));
        compiling.is_some() || (by_a_program && found.symptom.field(field::HEADER).is_some_and(of_a_toolchain))
    });
    // An OpenCL kernel's includes are the program's own.
    let header = header.filter(|_| !case.has(kind::OPENCL_CALL_FAILED));
    case.best_of([named, header, failed])
}

impl Fault for Missing<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match *self {
            Missing::OnPath { who, tool, user } => tools::not_on_path(case, who, tool, user),
            Missing::Misnamed { who, variable, ref name, user } => Description::new(
                name,
                format!("{user} compiles code as it runs, and {variable} names {name}, which is not there"),
            )
            .stating(
                case.variable(who, variable)
                    .map(|value| Statement::new(format!("{variable} is {value}"), "environment")),
            )
            .remedy(case.remedy_by(who, "let it use its default", [Change::unset(variable)]))
            .remedy(Remedy::new(format!("or load the module that provides {name}"))),
            Missing::Libdevice(ref root) => {
                let flag = Text::from_bytes([b"--xla_gpu_cuda_data_dir=", root.bytes()].concat());
                Description::new(
                    "libdevice",
                    format!("the program compiles code as it runs, and does not look for libdevice in {root}"),
                )
                .because(format!("there is {}", root.join(LIBDEVICE)), "file system")
                .remedy(case.remedy_by(
                    case.who(),
                    "name that toolkit",
                    [Change::set("CUDA_HOME", root), Change::append("XLA_FLAGS", &flag)],
                ))
            }
            Missing::PoclFile { ref file, ref library, ref data } => {
                Description::new(file, format!("PoCL compiles code as it runs, and {file} is missing"))
                    .because(format!("{library} takes its headers and built-in functions from {data}"), "file system")
                    .remedy(Remedy::new("install PoCL's data files (libpocl2-common on Debian)").needs_root())
            }
            Missing::PoclLibrary(name) => Description::new(
                format!("lib{name}"),
                format!("PoCL links code as it runs, and the linker finds no lib{name}"),
            )
            .remedy(Remedy::new(remedy(""))),
            Missing::Reported(tool) => {
                let headline = match (tool, certainty) {
                    (Some(tool), Certainty::Sure) => {
                        format!("the program compiles code as it runs, and cannot find {tool}")
                    }
                    (Some(tool), Certainty::Unsure) => {
                        format!("the program may need {tool} to compile code as it runs, and cannot find it")
                    }
                    (None, _) => "a compiler, linker or header that the runtime compiles with may be missing".into(),
                };
                Description::new(tool.unwrap_or("compiler"), headline)
                    .citing(case.symptom(kind::JIT_COMPILING))
                    .remedy(Remedy::new(remedy(tool.unwrap_or_default())))
            }
        };
        description
            .avoid("reinstalling the GPU driver changes nothing: it holds no compiler or header")
            .verify_command("command -v cc c++ ld ninja nvcc ptxas hipcc; python3-config --includes")
    }
}

fn remedy(tool: &str) -> &'static str {
    const BY_PART_OF_NAME: [(&[&str], &str); 7] = [
        (
            &["Python.h", "pyconfig.h"],
            "install this Python's headers (python3-dev or python3-devel), or use a conda Python",
        ),
        (
            &["libdevice", "nvvm"],
            "install the toolkit's nvcc package; name its root in CUDA_HOME, or for XLA in \
             XLA_FLAGS=--xla_gpu_cuda_data_dir",
        ),
        (&["nvrtc-builtins"], "put the directory that holds this version of libnvrtc on LD_LIBRARY_PATH"),
        (
            &["nvcc", "ptxas", "nvlink", "cuda", "CUDA"],
            "load or install a CUDA toolkit, set CUDA_HOME and CUDA_PATH to it, and put its bin on PATH",
        ),
        (
            &["ROCm", "lld", "hip", "rocrand"],
            "install ROCm's compiler, headers and device libraries, and set ROCM_PATH",
        ),
        (&["ninja"], "install ninja with pip, and put the environment's bin directory on PATH"),
        (&["/clc/"], "install a libclc that knows this GPU"),
    ];
    match BY_PART_OF_NAME.iter().find(|(parts, _)| parts.iter().any(|part| tool.contains(part))) {
        Some((_, remedy)) => remedy,
        None if tool == "ld" || tool == "as" => "install binutils where the program runs",
        None => "install a C and C++ compiler with its headers where the program runs, or name one in CC and CXX",
    }
}
