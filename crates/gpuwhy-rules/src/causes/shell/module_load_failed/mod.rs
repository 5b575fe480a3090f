use gpuwhy_model::Change;
use gpuwhy_model::facts::{ModuleRefusal, ModuleSetup, ModulesWith, Refused, RefusedModule};

use super::lacks::lacks;
use super::scripts::{Edit, Step, failed_setup, module_steps};
use crate::engine::prelude::*;
use crate::engine::remedies::shell_line;

pub const CAUSE: Cause = Cause::new(CauseId::ModuleLoadFailed, rule).beats(&[
    CauseId::EnvironmentNotActivated,
    CauseId::ModuleNotLoaded,
    CauseId::CommandMissing,
    CauseId::LibraryMissing,
    CauseId::LibraryTooOld,
    CauseId::HeaderMissing,
    CauseId::CompilerMissing,
    CauseId::BuildDependencyMissing,
    CauseId::BuildFlagsInvalid,
    CauseId::LinkLibraryMissing,
    CauseId::JitToolMissing,
    CauseId::PythonPackageMissing,
    CauseId::PythonWrongInterpreter,
]);

const AVOID: &str = "the later errors only follow from this one";

enum Failed<'a> {
    /// With the module's name, where the output gives it.
    Reported(Option<&'a str>),
    Refused(Refused, &'a RefusedModule, Option<Step<'a>>),
    /// With the first call, and the file that defines the function.
    NoFunction(Option<(Step<'a>, &'a Text)>),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(found) = case.best_match(&[(kind::MODULE_REFUSED, NearlyAlways)]) else { return };
    let named =
        case.near(kind::MODULE_NAMED, found.symptom).chain([found.symptom]).find_map(|it| it.field(field::MODULE));
    let is_of_python = |name: &str| ["python", "conda", "forge"].iter().any(|part| name.to_lowercase().contains(part));
    let steps = module_steps(case);
    let asks_for_python = steps.iter().flat_map(|(_, words)| words).any(|word| is_of_python(word));
    let hypothesis = failed_setup(case, found, named.map_or(asks_for_python, is_of_python));
    let who = steps.first().map_or(Who::Shell, |(step, _)| step.script.who);
    let kinds: &[Refused] = match found.symptom.field(field::PROBLEM) {
        Some("function") => {
            let first = steps.first().map(|(step, _)| *step);
            let setup = first.and_then(|step| Some((step, case.ask(ModuleSetup { who })?.as_ref()?)));
            let answer = if setup.is_some() { Answer::Confirms } else { Answer::Silent };
            return hypotheses.propose(hypothesis.answer(answer), &Failed::NoFunction(setup));
        }
        Some("unknown") => &[Refused::Unknown],
        Some("conflict") => &[Refused::Conflict],
        Some("prerequisite") => &[Refused::Prerequisite],
        Some(_) => &[],
        // Lmod gives the reason on another line.
        None => &[Refused::Prerequisite, Refused::Conflict],
    };
    let mut commands = Vec::from_iter(steps.iter().map(|(_, words)| words.clone()));
    if commands.is_empty() {
        commands.extend(named.map(|name| vec!["load".into(), name.into()]));
    }
    let wanted = Vec::from_iter(lacks(case).into_iter().map(|lack| lack.wanted));
    let refusal = kinds.iter().find_map(|&refused| {
        Some((
            refused,
            case.ask(ModuleRefusal { who, commands: commands.clone(), refused, wanted: wanted.clone() })?.as_ref()?,
        ))
    });
    let Some((refused, module)) = refusal else { return hypotheses.propose(hypothesis, &Failed::Reported(named)) };

    // What the job lacked may never have been in this module, but in another that it does not ask for.
    let is_elsewhere = module.brings.is_none()
        && module.meant.is_some()
        && !wanted.is_empty()
        && case.ask(ModulesWith { who, after: commands, wanted }).is_some_and(|search| !search.offers.is_empty());
    let fault = Failed::Refused(refused, module, steps.get(module.command).map(|(step, _)| *step));
    match is_elsewhere {
        true => hypotheses.warn(Answer::Observed, &fault),
        false if module.brings.is_some() => {
            hypotheses.propose(hypothesis.need(Need::Required).answer(Answer::Confirms), &fault)
        }
        false => hypotheses.propose(hypothesis.answer(Answer::Confirms), &fault),
    }
}

impl Fault for Failed<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        match *self {
            Failed::Reported(name) => {
                let product =
                    name.map_or("NAME".into(), |name| Text::from(name.split('/').next().unwrap_or(name)).quoted());
                Description::new(
                    name.unwrap_or("module"),
                    format!("the job could not load {}", name.unwrap_or("a module")),
                )
                .remedy(
                    Remedy::new("correct the name, or load what it needs first; this lists both")
                        .command(format!("module spider {product} || module avail {product}")),
                )
                .avoid(AVOID)
            }
            Failed::NoFunction(setup) => {
                let description =
                    Description::new("module", "the job's shell has no module command, so no module was loaded");
                let defined = setup
                    .map(|(_, file)| Statement::new("only a shell that has read this file has it", file.to_string()));
                let other = setup.map(|(step, _)| step.script).filter(|it| it.shell.as_deref() == Some("sh"));
                let other = other.map(|script| {
                    let says = format!("{} runs in /bin/sh, which does not inherit bash's functions", script.name());
                    Statement::new(says, script.place(1))
                });
                description
                    .stating(setup.map(|(step, _)| step.statement("calls")).into_iter().chain(other).chain(defined))
                    .remedy(
                        setup.and_then(|(step, file)| step.remedy(case, Edit::Before, &format!(". {}", file.quoted()))),
                    )
                    .remedy(Remedy::new("start the script with #!/bin/bash -l, so that it runs in a login shell"))
                    .avoid(AVOID)
            }
            Failed::Refused(refused, module, step) => refusal(case, refused, module, step),
        }
    }
}

fn refusal(case: &Case, refused: Refused, module: &RefusedModule, step: Option<Step>) -> Description {
    let RefusedModule { name, meant, because_of, changes, others, brings, .. } = module;
    let blamed = because_of.join(" and ");
    let is_itself = meant.as_ref().is_some_and(|meant| meant == name || meant.starts_with(&format!("{name}/")));
    let why = match (refused, meant) {
        (Refused::Conflict, _) => format!("it conflicts with {blamed}, which is loaded"),
        (Refused::Prerequisite, _) => format!("{blamed} must be loaded first"),
        (Refused::Unknown, _) if is_itself => format!("it can be seen only once {blamed} is loaded"),
        (Refused::Unknown, Some(meant)) => format!("the site has no such module, but it has {meant}"),
        (Refused::Unknown, None) => "the site has no module of that or a like name".into(),
    };
    let mut description = Description::new(name, format!("{name} was not loaded: {why}"))
        .stating(step.map(|step| step.statement("calls")))
        .stating(brings.iter().map(|file| Statement::new(format!("the job then lacked {file}"), "module files")));
    if !others.is_empty() {
        description = description.because(format!("there are also {}", others.join(", ")), "MODULEPATH");
    }
    let who = step.map_or(Who::Shell, |step| step.script.who);
    let is_empty = !changes.iter().any(|change| matches!(change, Change::Module { load: Some(_), .. }));
    if meant.is_none() {
        description = description
            .remedy(Remedy::new(format!("ask the site for {name}, or `module use` the directory that has it")));
    }
    if !is_empty {
        let inside = step.and_then(|step| step.remedy(case, Edit::Instead, &shell_line(case, who, changes)));
        let title = if inside.is_some() { "or load that before the script" } else { "load this instead" };
        description = description.remedy(inside).remedy(case.remedy_by(who, title, changes.clone()));
    }
    description.avoid(AVOID)
}
