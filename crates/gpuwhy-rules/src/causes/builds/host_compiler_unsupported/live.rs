//! The toolkit's own limit, the compiler that it met, and one that would do.

use gpuwhy_model::Change;
use gpuwhy_model::facts::{BuildTool, ToolFamily};

use super::Unsupported;
use crate::causes::builds::cuda::newest_gcc;
use crate::causes::builds::tools::{
    at_hand, confirmed_in, driver_of, everywhere, failed, in_use, put_first, switch_toolkit,
};
use crate::engine::prelude::*;

pub struct Pair<'a> {
    who: Who,
    family: ToolFamily,
    nvcc: &'a BuildTool,
    compiler: &'a BuildTool,
    /// The toolkit's limit.
    newest: u32,
}

pub fn look<'a>(case: &Case<'a>, found: Match<'a>) -> Option<(Hypothesis<'a>, Pair<'a>)> {
    let family = match found.symptom.field(field::COMPILER) {
        Some("clang") => ToolFamily::Clang,
        Some("gcc") | None => ToolFamily::Gcc,
        Some(_) => return None,
    };
    let who = driver_of(case, failed(case, ToolFamily::Nvcc).or(failed(case, family)));
    let toolkits = everywhere(case, who, ToolFamily::Nvcc, None);
    // The header that refused says which toolkit it was, even where the compiler was called without nvcc.
    let refused =
        |nvcc: &&BuildTool| found.symptom.line.text.contains(&format!("{}/", nvcc.prefix)) && nvcc.prefix != "/usr";
    let nvcc = toolkits.iter().find(|nvcc| nvcc.ran).or(toolkits.iter().find(refused)).or(in_use(toolkits))?;
    let compiler = in_use(everywhere(case, who, family, None))?;
    let stated = found.symptom.field(field::NEWEST).and_then(|version| version.split('.').next()?.parse().ok());
    let newest = stated.or(limit(nvcc, family))?;
    let is_beyond = compiler.version.map(|(major, _)| major > newest);
    if !is_beyond.unwrap_or(kind::HOST_COMPILER_REJECTED.matches(found.symptom)) {
        return None;
    }
    // A build that got past the refusal has switched it off, and fails inside the compiler's headers.
    let found = if nvcc.ran && compiler.ran { found.with(NearlyAlways) } else { found };
    Some((confirmed_in(case, found, compiler), Pair { who, family, nvcc, compiler, newest }))
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let hazard = || {
        let nvcc = in_use(at_hand(case, Who::Shell, ToolFamily::Nvcc))?;
        let compiler = in_use(at_hand(case, Who::Shell, ToolFamily::Gcc))?;
        let newest = nvcc.hosts.as_ref()?.gcc?;
        // Debian's nvcc picks a compiler that fits, and any nvcc takes a gcc that was put beside it.
        let beside = nvcc.prefix.join("bin/gcc");
        let has_own = || nvcc.prefix == "/usr" || (compiler.path != beside && case.file(Who::Shell, &beside).is_some());
        let is_clang = in_use(at_hand(case, Who::Shell, ToolFamily::Clang))
            .is_some_and(|clang| clang.via.iter().any(|via| via != "PATH"));
        (compiler.version?.0 > newest && !is_clang && !has_own()).then_some(Unsupported::Installed(Pair {
            who: Who::Shell,
            family: ToolFamily::Gcc,
            nvcc,
            compiler,
            newest,
        }))
    };
    hypotheses.survey(hazard());
}

fn limit(nvcc: &BuildTool, family: ToolFamily) -> Option<u32> {
    match family {
        ToolFamily::Clang => nvcc.hosts.as_ref()?.clang,
        _ => nvcc.hosts.as_ref().and_then(|hosts| hosts.gcc).or(nvcc.version.and_then(newest_gcc)),
    }
}

pub fn describe(case: &Case, &Pair { who, family, nvcc, compiler, newest }: &Pair) -> Description {
    let name = family.names()[0];
    let major = compiler.version.map(|(major, _)| major);
    let toolkit = nvcc.version.map_or("this nvcc".into(), |(major, minor)| format!("CUDA {major}.{minor}"));
    let met = major.map_or("newer".into(), |major| format!("{name} {major}"));
    let headline = format!("{toolkit} supports {name} up to {newest}, and {} is {met}", compiler.path);

    let source = nvcc.hosts.as_ref().map_or(&nvcc.path, |hosts| &hosts.file);
    let mut description = Description::new(&compiler.path, headline)
        .because(format!("{nvcc} accepts no {name} later than {newest}"), source)
        .because(format!("its host compiler is {compiler}"), &compiler.path);

    let fitting = |family: ToolFamily| {
        let newest = limit(nvcc, family).unwrap_or(newest);
        let all = everywhere(case, who, family, None).iter().filter(|other| other.path != compiler.path);
        let fit = all.filter(|other| other.version.is_some_and(|(major, _)| major <= newest));
        fit.max_by_key(|other| (is_for_cpp(other), other.version))
    };
    description = match fitting(family)
        .or_else(|| fitting(ToolFamily::Gcc).filter(|_| limit(nvcc, ToolFamily::Gcc).is_some()))
    {
        Some(better) => with_compiler(case, who, description, compiler, better),
        None => description
            .remedy(Remedy::new(format!("load or install {name} {newest} or earlier, and name it with nvcc's -ccbin"))),
    };
    let accepts = |other: &&BuildTool| limit(other, family).zip(major).is_some_and(|(limit, major)| major <= limit);
    match everywhere(case, who, ToolFamily::Nvcc, None).iter().find(accepts) {
        Some(other) => description.remedy(case.remedy_by(
            who,
            format!("or use {other}"),
            switch_toolkit(case, who, ToolFamily::Nvcc, other),
        )),
        None => description.remedy(Remedy::new("or use a newer CUDA toolkit")),
    }
}

fn is_for_cpp(compiler: &BuildTool) -> bool {
    compiler.path.name().contains("++")
}

fn with_compiler(
    case: &Case,
    who: Who,
    description: Description,
    refused: &BuildTool,
    better: &BuildTool,
) -> Description {
    let cxx = &better.path;
    let cc = cxx.dir().join(cxx.name().replace("clang++", "clang").replace("g++", "gcc"));
    let cc = if case.file(who, &cc).is_some() { &cc } else { cxx };
    let option = Text::from_bytes([b"-ccbin=", cxx.bytes()].concat());
    // The last -ccbin counts. Only recent releases read NVCC_CCBIN.
    let flag = match refused.via.iter().any(|via| via == "-ccbin") {
        true => Change::append("NVCC_APPEND_FLAGS", &option),
        false => Change::prepend("NVCC_PREPEND_FLAGS", &option),
    };
    let for_nvcc = [Change::set("NVCC_CCBIN", cxx), flag];
    let named = [("CC", cc), ("CXX", cxx), ("CUDAHOSTCXX", cxx)].map(|(name, path)| Change::set(name, path));
    let first = put_first(case, who, "PATH", &[("gcc", cc), ("cc", cc), ("g++", cxx), ("c++", cxx)]);
    description
        .because(format!("{better} would do"), cxx)
        .remedy(case.remedy_by(who, format!("give nvcc {cxx}"), for_nvcc))
        .remedy(case.remedy_by(who, "or build everything with it", named.into_iter().chain(first)))
}
