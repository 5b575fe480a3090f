//! The build tools that are installed, and the cures that switch among them.

use gpuwhy_model::facts::{BuildTool, BuildTools, ToolFamily};
use gpuwhy_model::{Change, Content, Layer, Process, Tool, Usage};

use crate::engine::prelude::*;
use crate::support::changes::directory;

/// Those that the environment leads to, and toolkits in their usual places.
pub fn at_hand<'a>(case: &Case<'a>, who: Who, family: ToolFamily) -> &'a [BuildTool] {
    case.ask(BuildTools { who, family, everywhere: false, word: None }).map_or(&[], |tools| tools)
}

pub fn everywhere<'a>(case: &Case<'a>, who: Who, family: ToolFamily, word: Option<&str>) -> &'a [BuildTool] {
    let word = word.map(str::to_owned);
    case.ask(BuildTools { who, family, everywhere: true, word }).map_or(&[], |tools| tools)
}

/// The one that ran, or that a build would take.
pub fn in_use(tools: &[BuildTool]) -> Option<&BuildTool> {
    tools.first().filter(|tool| tool.ran || !tool.via.is_empty())
}

/// The last process of a family that failed.
pub fn failed<'a>(case: &Case<'a>, family: ToolFamily) -> Option<&'a Process> {
    case.processes().iter().rfind(|process| process.failed() && family.run_by(process).is_some())
}

/// Whose variables a cure is about: a driver rewrites them for the tools that it starts.
pub fn driver_of(case: &Case, tool: Option<&Process>) -> Who {
    let parent = |child: &&Process| case.evidence.process(Who::Process(child.parent.filter(|id| *id < child.id)?));
    let is_driver = |process: &&Process| {
        matches!(Tool::of(&process.program), Some(Tool::Driver | Tool::Clang))
            || ToolFamily::Nvcc.run_by(process).is_some()
    };
    let outermost = std::iter::successors(tool, |child| parent(child)).filter(is_driver).last();
    outermost.or(tool).map_or_else(|| case.who(), Process::who)
}

/// A private directory, first in `variable`, in which each name leads to its program.
pub fn put_first(case: &Case, who: Who, variable: &str, programs: &[(&str, &Text)]) -> Option<Change> {
    let links = programs.iter().map(|(name, path)| Content::Link { name: Text::new(name), target: (*path).clone() });
    directory(case, who, "tools", links.collect(), variable, Usage::First(String::new()))
}

/// The changes that make builds take the toolkit of `tool`.
pub fn switch_toolkit(case: &Case, who: Who, family: ToolFamily, tool: &BuildTool) -> Vec<Change> {
    let (home, followers): (_, &[(&str, &Text)]) = match family {
        ToolFamily::Rocm => ("ROCM_PATH", &[("HIP_PATH", &tool.prefix)]),
        ToolFamily::Ptxas => ("CUDA_HOME", &[("CUDA_PATH", &tool.prefix), ("TRITON_PTXAS_PATH", &tool.path)]),
        _ => ("CUDA_HOME", &[("CUDA_PATH", &tool.prefix), ("CUDACXX", &tool.path)]),
    };
    let followers = followers.iter().filter(|(name, _)| case.variable(who, name).is_some());
    let own = [Change::set(home, &tool.prefix), Change::prepend("PATH", &tool.path.dir())];
    own.into_iter().chain(followers.map(|(name, value)| Change::set(name, value))).collect()
}

pub fn picture(case: &Case) -> Vec<Layer> {
    let toolkits = |name, family| {
        let mut tools = Vec::from_iter(at_hand(case, Who::Shell, family));
        tools.dedup_by_key(|tool| &tool.prefix);
        let describe = |tool: &&BuildTool| {
            let version = tool.version.map(|(major, minor)| format!(" {major}.{minor}")).unwrap_or_default();
            let via = if tool.via.is_empty() { "not on PATH".to_owned() } else { tool.via.join(", ") };
            format!("toolkit{version} in {} ({via})", tool.prefix)
        };
        (!tools.is_empty()).then(|| Layer::new(name, Vec::from_iter(tools.iter().take(4).map(describe)).join("; ")))
    };
    let families = [("gcc", ToolFamily::Gcc), ("clang", ToolFamily::Clang), ("binutils", ToolFamily::Assembler)];
    let compilers = Vec::from_iter(families.into_iter().filter_map(|(name, family)| {
        let tool = in_use(at_hand(case, Who::Shell, family))?;
        let version = match tool.version {
            Some((major, minor)) if family == ToolFamily::Assembler => format!(" {major}.{minor}"),
            Some((major, _)) => format!(" {major}"),
            None => String::new(),
        };
        Some(format!("{name}{version} in {}", tool.path.dir()))
    }));
    let compilers = (!compilers.is_empty()).then(|| Layer::new("compilers", compilers.join(", ")));
    [toolkits("CUDA", ToolFamily::Nvcc), toolkits("ROCm", ToolFamily::Rocm), compilers].into_iter().flatten().collect()
}

/// That the build failed over a message which the machine bears out. It is observed where a tool was seen to fail.
pub fn confirmed<'a>(case: &Case<'a>, found: Match<'a>) -> Hypothesis<'a> {
    let families = [ToolFamily::Nvcc, ToolFamily::Ptxas, ToolFamily::Assembler, ToolFamily::Linker];
    let is_tool = |process: &Process| {
        Tool::of(&process.program).is_some() || families.iter().any(|family| family.run_by(process).is_some())
    };
    let failed = case.processes().iter().filter(|process| process.failed() && is_tool(process));
    let tool = failed.min_by_key(|tool| !case.ended_the_command(tool));
    let answer = match (found.likelihood, tool) {
        (NearlyAlways, Some(_)) => Answer::Observed,
        (NearlyAlways, None) => Answer::Confirms,
        _ => Answer::Suggests,
    };
    // A configuration outlives its test programs, and then fails in its own words.
    let printer = tool.filter(|_| !super::configuration::is_of_a_probe(case));
    Hypothesis::from(found).printed_by(printer).answer(answer).only_as_cause()
}

/// The same where it is only certain if `tool` was seen to run.
pub fn confirmed_in<'a>(case: &Case<'a>, found: Match<'a>, tool: &BuildTool) -> Hypothesis<'a> {
    confirmed(case, found).answer_at_most(if tool.ran { Answer::Observed } else { Answer::Confirms })
}
