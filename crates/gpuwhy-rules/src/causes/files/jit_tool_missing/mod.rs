mod live;
mod tools;

use gpuwhy_knowledge::{field, kind};

use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::strongest;
use crate::lead::{Clue, Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("jit-tool-missing", include_str!("page.md"), rule)
    .beats(&["header-missing", "library-missing", "link-library-missing", "toolkit-mismatch"])
    .checked_by(live::check);

const AVOID: &str = "reinstalling the GPU driver changes nothing: it holds no compiler or header";
const SETTLE: &str = "command -v cc c++ ld ninja nvcc ptxas hipcc; python3-config --includes";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let clue = clue(case);
    if !(case.is_live() && live::rule(case, leads, clue))
        && let Some(clue) = clue
    {
        from_message(case, leads, clue);
    }
}

fn clue<'a>(case: &Case<'a>) -> Option<Clue<'a>> {
    let compiling = case.symptom(kind::JIT_COMPILING);
    let failed = case.clue(&[(kind::JIT_STEP_FAILED, Fit::Usual)]);
    let by_a_program = live::is_compiling_at_run_time(case);
    let at_run_time = |otherwise| if compiling.is_some() || by_a_program { Fit::Settles } else { otherwise };
    let named =
        case.clue(&[(kind::JIT_TOOL_NOT_FOUND, Fit::Settles), (kind::COMPILER_NOT_FOUND, at_run_time(Fit::Sometimes))]);
    let header = case.clue(&[(kind::HEADER_NOT_FOUND, Fit::Settles)]).filter(|clue| {
        let of_a_toolchain =
            |name: &str| ["Python.h", "pyconfig.h", "cuda", "hip/", "std"].iter().any(|s| name.starts_with(s));
        compiling.is_some() || (by_a_program && clue.symptom.field(field::HEADER).is_some_and(of_a_toolchain))
    });
    // An OpenCL kernel's includes are the program's own.
    let header = header.filter(|_| !case.has(kind::OPENCL_CALL_FAILED));
    // Runtimes log the reason as a warning, and then fail without one.
    let confirmed = named.filter(|named| named.fit == Fit::Settles && failed.is_some_and(|step| !step.symptom.soft));
    confirmed.or_else(|| strongest(case, named.into_iter().chain(header).chain(failed)))
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Clue<'a>) {
    let tool = clue.symptom.field(field::TOOL).or(clue.symptom.field(field::HEADER));
    let headline = match tool {
        Some(tool) if clue.fit == Fit::Settles => {
            format!("the program compiles code as it runs, and cannot find {tool}")
        }
        Some(tool) => format!("the program may need {tool} to compile code as it runs, and cannot find it"),
        None => "a compiler, linker or header that the runtime compiles with may be missing".into(),
    };
    let lead = Lead::from_clue(clue, tool.unwrap_or("compiler"), headline)
        .citing(case.symptom(kind::JIT_COMPILING).filter(|line| line.line != clue.symptom.line))
        .advise(remedy(tool.unwrap_or_default()))
        .avoid(AVOID)
        .settle(SETTLE);
    leads.add(lead);
}

fn remedy(tool: &str) -> &'static str {
    let is = |names: &[&str]| names.iter().any(|name| tool.contains(name));
    match () {
        _ if is(&["Python.h", "pyconfig.h"]) => {
            "install this Python's headers (python3-dev or python3-devel), or use a conda Python"
        }
        _ if is(&["libdevice", "nvvm"]) => {
            "install the toolkit's nvcc package; name its root in CUDA_HOME, or for XLA in XLA_FLAGS=--xla_gpu_cuda_data_dir"
        }
        _ if is(&["nvrtc-builtins"]) => "put the directory that holds this version of libnvrtc on LD_LIBRARY_PATH",
        _ if is(&["nvcc", "ptxas", "nvlink", "cuda", "CUDA"]) => {
            "load or install a CUDA toolkit, set CUDA_HOME and CUDA_PATH to it, and put its bin on PATH"
        }
        _ if is(&["ROCm", "lld", "hip", "rocrand"]) => {
            "install ROCm's compiler, headers and device libraries, and set ROCM_PATH"
        }
        _ if is(&["ninja"]) => "install ninja with pip, and put the environment's bin directory on PATH",
        _ if tool == "ld" || tool == "as" => "install binutils where the program runs",
        _ if is(&["/clc/"]) => "install a libclc that knows this GPU",
        _ => "install a C and C++ compiler with its headers where the program runs, or name one in CC and CXX",
    }
}
