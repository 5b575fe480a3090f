//! The toolkit's own limit, the compiler that it met, and one that would do.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{BuildTool, ToolFamily, Who};
use gpuwhy_model::{Change, Confidence, Text};

use crate::case::Case;
use crate::causes::builds::cuda::newest_gcc;
use crate::causes::builds::outcome::settled;
use crate::causes::builds::tools::{at_hand, driver_of, everywhere, failed, in_use, put_first, switch_toolkit};
use crate::lead::{Clue, Fit, Lead, Leads};

pub fn decide<'a>(case: &Case<'a>, clue: Clue<'a>, leads: &mut Leads<'a>) -> Option<()> {
    let family = match clue.symptom.field(field::COMPILER) {
        Some("clang") => ToolFamily::Clang,
        Some("gcc") | None => ToolFamily::Gcc,
        Some(_) => return None,
    };
    let who = driver_of(case, failed(case, ToolFamily::Nvcc).or(failed(case, family)));
    let toolkits = everywhere(case, who, ToolFamily::Nvcc, None);
    // The header that refused says which toolkit it was, even where the compiler was called without nvcc.
    let refused =
        |nvcc: &&BuildTool| clue.symptom.line.text.contains(&format!("{}/", nvcc.prefix)) && nvcc.prefix != "/usr";
    let nvcc = toolkits.iter().find(|nvcc| nvcc.ran).or(toolkits.iter().find(refused)).or(in_use(toolkits))?;
    let compiler = in_use(everywhere(case, who, family, None))?;
    let stated = clue.symptom.field(field::NEWEST).and_then(|version| version.split('.').next()?.parse().ok());
    let newest = stated.or(limit(nvcc, family))?;
    let is_beyond = compiler.version.map(|(major, _)| major > newest);
    if !is_beyond.unwrap_or(kind::HOST_COMPILER_REJECTED.matches(clue.symptom)) {
        return None;
    }
    // A build that got past the refusal has switched it off, and fails inside the compiler's headers.
    let clue = if nvcc.ran && compiler.ran { clue.with(Fit::Settles) } else { clue };
    leads.add(settled(case, clue, finding(case, who, family, nvcc, compiler, newest)));
    Some(())
}

pub fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let hazard = || {
        let nvcc = in_use(at_hand(case, Who::Shell, ToolFamily::Nvcc))?;
        let compiler = in_use(at_hand(case, Who::Shell, ToolFamily::Gcc))?;
        let newest = nvcc.hosts.as_ref()?.gcc?;
        // Debian's nvcc picks a compiler that fits, and any nvcc takes a gcc that was put beside it.
        let beside = nvcc.prefix.join("bin/gcc");
        let has_own = || nvcc.prefix == "/usr" || (compiler.path != beside && case.file(Who::Shell, &beside).is_some());
        let is_clang = in_use(at_hand(case, Who::Shell, ToolFamily::Clang))
            .is_some_and(|clang| clang.via.iter().any(|via| via != "PATH"));
        (compiler.version?.0 > newest && !is_clang && !has_own())
            .then(|| finding(case, Who::Shell, ToolFamily::Gcc, nvcc, compiler, newest))
    };
    hazard().into_iter().for_each(|lead| leads.add(lead));
}

fn limit(nvcc: &BuildTool, family: ToolFamily) -> Option<u32> {
    match family {
        ToolFamily::Clang => nvcc.hosts.as_ref()?.clang,
        _ => nvcc.hosts.as_ref().and_then(|hosts| hosts.gcc).or(nvcc.version.and_then(newest_gcc)),
    }
}

fn finding<'a>(
    case: &Case,
    who: Who,
    family: ToolFamily,
    nvcc: &BuildTool,
    compiler: &BuildTool,
    newest: u32,
) -> Lead<'a> {
    let name = family.names()[0];
    let major = compiler.version.map(|(major, _)| major);
    let toolkit = nvcc.version.map_or("this nvcc".into(), |(major, minor)| format!("CUDA {major}.{minor}"));
    let met = major.map_or("newer".into(), |major| format!("{name} {major}"));
    let headline = format!("{toolkit} supports {name} up to {newest}, and {} is {met}", compiler.path);
    let confidence = if compiler.ran { Confidence::Observed } else { Confidence::Likely };
    let source = nvcc.hosts.as_ref().map_or(&nvcc.path, |hosts| &hosts.file);
    let mut lead = Lead::new(confidence, &compiler.path, headline)
        .because(format!("{nvcc} accepts no {name} later than {newest}"), source)
        .because(format!("its host compiler is {compiler}"), &compiler.path);

    let fitting = |family: ToolFamily| {
        let newest = limit(nvcc, family).unwrap_or(newest);
        let all = everywhere(case, who, family, None).iter().filter(|other| other.path != compiler.path);
        let fit = all.filter(|other| other.version.is_some_and(|(major, _)| major <= newest));
        fit.max_by_key(|other| (is_for_cpp(other), other.version))
    };
    lead = match fitting(family).or_else(|| fitting(ToolFamily::Gcc).filter(|_| limit(nvcc, ToolFamily::Gcc).is_some()))
    {
        Some(better) => with_compiler(case, who, lead, compiler, better),
        None => lead.advise(format!("load or install {name} {newest} or earlier, and name it with nvcc's -ccbin")),
    };
    let accepts = |other: &&BuildTool| limit(other, family).zip(major).is_some_and(|(limit, major)| major <= limit);
    let lead = match everywhere(case, who, ToolFamily::Nvcc, None).iter().find(accepts) {
        Some(other) => {
            lead.cure(case, who, format!("or use {other}"), switch_toolkit(case, who, ToolFamily::Nvcc, other))
        }
        None => lead.advise("or use a newer CUDA toolkit"),
    };
    lead.avoid(super::AVOID)
}

fn is_for_cpp(compiler: &BuildTool) -> bool {
    compiler.path.name().contains("++")
}

fn with_compiler<'a>(case: &Case, who: Who, lead: Lead<'a>, refused: &BuildTool, better: &BuildTool) -> Lead<'a> {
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
    lead.because(format!("{better} would do"), cxx).cure(case, who, format!("give nvcc {cxx}"), for_nvcc).cure(
        case,
        who,
        "or build everything with it",
        named.into_iter().chain(first),
    )
}
