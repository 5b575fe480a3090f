//! The loads that GPU jobs would attempt from this shell.

use gpuwhy_model::facts::{Api, Framework, Lack, Load, LoadOf, Problem, RegistryOf};

use super::{APIS, Attempt, FailedLoad, How, dlopen_in, drivers, loader_of};
use crate::engine::prelude::*;
use crate::support::frameworks::in_use;

/// What programs open by name to reach a device. That one of them is not installed is no fault.
const GATEWAYS: [&str; 10] = [
    "libcuda.so.1",
    "libnvidia-ml.so.1",
    "libamdhip64.so",
    "libhsa-runtime64.so.1",
    "libze_loader.so.1",
    "libze_intel_gpu.so.1",
    "libibverbs.so.1",
    "libOpenCL.so.1",
    "libvulkan.so.1",
    "libEGL.so.1",
];

/// Container runtimes register graphics drivers in images that have nothing to draw with.
pub fn is_usable(case: &Case, api: Api) -> bool {
    let program = case.evidence.survey.as_ref().and_then(|survey| survey.program.as_ref());
    let loader = dlopen_in(case, Who::Shell, program, loader_of(api).into()).and_then(|load| load.objects.first());
    let is_chosen = case.ask(RegistryOf { who: Who::Shell, api }).is_some_and(|found| found.variable.is_some());
    api == Api::OpenCl || is_chosen || loader.is_some_and(|loader| loader.chosen.is_some())
}

pub fn surveyed<'a>(case: &Case<'a>) -> Vec<Attempt<'a>> {
    let Some(survey) = &case.evidence.survey else { return Vec::new() };
    let (who, program) = (Who::Shell, survey.program.as_ref());
    let start = program.and_then(|_| case.ask(LoadOf { who, program: program.cloned(), library: None, symbol: None }));
    let registered =
        APIS.into_iter().filter(|api| is_usable(case, *api)).flat_map(|api| drivers(case, who, program, api));
    let opened = GATEWAYS.iter().filter_map(|name| dlopen_in(case, who, program, (*name).into()));
    let imported = survey.python.iter().flat_map(|_| shadowed_imports(case, program)).map(|load| (load, How::Dlopen));
    let loads = start.map(|load| (load, How::Start)).into_iter().chain(imported).chain(registered);
    let loads = loads.chain(opened.map(|load| (load, How::Dlopen)));
    loads.map(|(load, how)| Attempt { who, process: None, program, load, how, step: None }).collect()
}

/// The frameworks that a wrong copy keeps from loading. A library that seems to be missing proves nothing here, since
/// they load some by hand first.
fn shadowed_imports<'a>(case: &Case<'a>, program: Option<&Text>) -> Vec<&'a Load> {
    let is_torch = |framework: &&Framework| framework.name == "PyTorch" && framework.is_native;
    let libraries =
        in_use(case, Who::Shell).into_iter().filter(is_torch).map(|it| it.path.join("lib/libtorch_python.so"));
    let is_shadowed = |load: &&Load| {
        let mut stopping = load.problems.iter().filter(|problem| problem.stops_load());
        stopping.next().is_some_and(|problem| !problem.better.is_empty())
    };
    libraries.filter_map(|library| dlopen_in(case, Who::Shell, program, library)).filter(is_shadowed).collect()
}

pub(super) fn failure<'a>(case: &Case<'a>, attempt: Attempt<'a>) -> Option<FailedLoad<'a>> {
    let problems = || attempt.load.problems.iter();
    let problem: &Problem = problems().find(|p| p.stops_load()).or(problems().find(|p| !p.better.is_empty()))?;
    let first = attempt.load.objects.first()?;
    let is_expected = match attempt.how {
        _ if problem.lack != Lack::Library || problem.needed_by.is_some() => false,
        // Drivers for both ELF classes are registered side by side.
        How::Driver { alone, .. } => !alone && !first.losers.is_empty(),
        _ if first.name == "libcuda.so.1" && case.text(Who::Shell, "/proc/driver/nvidia/version").is_some() => false,
        _ => first.losers.is_empty(),
    };
    let hypothesis = Hypothesis::state(Answer::Observed);
    (!is_expected).then_some(FailedLoad { attempt, problem, hypothesis, is_presumed: false })
}
