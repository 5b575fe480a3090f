mod broken;

use gpuwhy_model::facts::{FoundAs, OtherPython};
use gpuwhy_model::{Change, Content, Usage};

use crate::engine::prelude::*;
use crate::support::changes::directory;
use crate::support::python::Python;
use crate::support::python::failure::{Failure, Lack};

pub const CAUSE: Cause = Cause::new(CauseId::PythonWrongInterpreter, rule)
    .per_subject()
    .checked_by(broken::check)
    .beats(&[CauseId::PythonPackageMissing, CauseId::ModuleNotLoaded, CauseId::CommandMissing]);

const REDIRECT: &str = include_str!("redirect.py");

struct Wrong<'p, 'a> {
    python: &'p Python<'a>,
    module: &'a str,
    /// `None` for a log.
    other: Option<&'a OtherPython>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(failure) = Failure::of(case) else { return };
    let (python, Some(module)) = (&failure.python, failure.absent_module(case)) else { return };
    let is_the_programs = failure.distributions().is_empty() && matches!(failure.lack, Some((Lack::Module(_), _)));
    if !python.is_seen {
        if is_the_programs {
            let likelihood = Sometimes.raised_if(case.has(kind::PYTHON_ENVIRONMENT_BYPASSED));
            hypotheses.propose(
                failure.hypothesis(Answer::Suggests).likelihood(likelihood),
                &Wrong { python, module, other: None },
            );
        }
        return;
    }
    if let Some(fault) = broken::behind(case, python) {
        return hypotheses.propose(failure.hypothesis(Answer::Confirms), &fault);
    }
    let Some(others) = python.others_with(case, module) else { return };
    let Some(other) = others.first() else {
        return hypotheses
            .refute(failure.hypothesis(Answer::Confirms), format!("no other Python at hand has {module}"));
    };
    let environment = &python.environment;
    let is_shared = environment.is_shared();
    // An environment that the command names by its path was chosen on purpose.
    let is_chosen = !is_shared && python.named.bytes().contains(&b'/') && !environment.is_from_shebang;
    let is_meant = match other.found_as {
        FoundAs::Parent | FoundAs::Active | FoundAs::Project => !is_chosen,
        // Then pip put the package in the wrong place, and it is missing here.
        FoundAs::BehindPip => is_shared,
        FoundAs::Elsewhere => false,
    };
    // A package that is installed here, and lacks one of its own, shows that this environment is in use.
    let is_in_use = !failure.distributions().is_empty() && !is_shared;
    if is_meant && !is_in_use {
        hypotheses.propose(failure.hypothesis(Answer::Confirms), &Wrong { python, module, other: Some(other) });
    } else if is_shared || is_meant {
        hypotheses.propose(failure.hypothesis(Answer::Suggests), &Wrong { python, module, other: Some(other) });
    }
}

impl Fault for Wrong<'_, '_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        const AVOID: &str = "installing it again here leaves two environments, and the job in the wrong one";
        let Wrong { python, module, other } = *self;
        let Some(other) = other else {
            let runs = certainty.pick("runs", "may run");
            return Description::new(module, format!("the job {runs} another Python than the one that has {module}"))
                .citing(case.symptom(kind::PYTHON_ENVIRONMENT_BYPASSED))
                .remedy(Remedy::new(
                    "activate the environment in the job's script, or name its python by the full path",
                ))
                .avoid(AVOID)
                .verify_command("type -a python python3 pip");
        };
        let environment = &python.environment;
        let which = match other.found_as {
            FoundAs::Parent => "the environment of the program that started it",
            FoundAs::Active => "the active environment",
            FoundAs::Project => "the project's environment",
            FoundAs::BehindPip => "the Python that pip installs for",
            FoundAs::Elsewhere => "another environment",
        };
        let headline =
            format!("the job runs {}, and {module} is in {which}, {}", environment.interpreter, other.prefix);
        let script = environment.script.as_ref();
        let by_shebang = script.filter(|_| environment.is_from_shebang);
        let is_from_path = !python.named.bytes().contains(&b'/');
        let chooser = match by_shebang {
            Some(script) => Statement::new(
                format!("the first line of {} chooses that interpreter", script.name()),
                script.to_string(),
            ),
            None if is_from_path => Statement::new(format!("it is the first {} on PATH", python.named), "environment"),
            None => Statement::new("it was started by its path", "trace"),
        };
        let remedy = match is_from_path {
            true => Some(activation(case, python.who, other)),
            false => script.map(|script| redirection(case, python, other, script)),
        };
        Description::new(module, headline)
            .stating([chooser])
            .because(format!("{} has {}", other.interpreter, other.module), &other.module)
            .remedy(remedy)
            .remedy(Remedy::new(format!("or start the program with {} by its path", other.interpreter)))
            .avoid(AVOID)
    }
}

fn activation(case: &Case, who: Who, other: &OtherPython) -> Remedy {
    let title = format!("put {} first on PATH", other.prefix);
    let remedy =
        case.remedy_by(who, &title, [Change::prepend("PATH", &other.interpreter.dir())]).unwrap_or(Remedy::new(title));
    match other.has_activate_script {
        true => remedy.command(format!(". {}", other.prefix.join("bin/activate").quoted())),
        false => remedy,
    }
}

/// No variable chooses an interpreter that is named by its path, so the wrong one is made to hand the script over.
fn redirection(case: &Case, python: &Python, other: &OtherPython, script: &Text) -> Remedy {
    let environment = &python.environment;
    let is_a_launcher = script.dir().name() == "bin" && environment.is_from_shebang;
    let own_launcher = Some(other.interpreter.dir().join(&*script.name()))
        .filter(|it| is_a_launcher && case.file(python.who, it).is_some());
    let (title, command) = if environment.is_from_shebang && !is_a_launcher {
        let line = format!("1c#!{}", other.interpreter);
        (
            format!("name that interpreter in the first line of {}", script.name()),
            format!("sed -i {} {}", Text::new(line).quoted(), script.quoted()),
        )
    } else {
        let arguments = case
            .evidence
            .process(python.who)
            .into_iter()
            .flat_map(|it| it.arguments.iter().skip(1 + usize::from(own_launcher.is_some())));
        let words = [own_launcher.as_ref().unwrap_or(&other.interpreter)].into_iter().chain(arguments);
        ("run it with that interpreter".into(), Vec::from_iter(words.map(Text::quoted)).join(" "))
    };
    let file = |name: &str, text: String| Content::File { name: name.into(), text };
    let contents = vec![
        file("sitecustomize.py", REDIRECT.into()),
        file("redirect", format!("{script}\n{}\n{}", environment.prefix, other.interpreter)),
    ];
    let changes =
        Vec::from_iter(directory(case, python.who, "python", contents, "PYTHONPATH", Usage::First(String::new())));
    Remedy { changes, ..Remedy::new(title).command(command) }
}
