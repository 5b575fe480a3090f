use gpuwhy_model::Change;
use gpuwhy_model::facts::{EnvironmentNamed, Environments, ModulesWith, Thing, Wanted};

use super::scripts::{Edit, Step, failed_setup, module_steps, steps};
use crate::engine::prelude::*;
use crate::engine::remedies::shell_line;

pub const CAUSE: Cause = Cause::new(CauseId::EnvironmentNotActivated, rule).beats(&[
    CauseId::ModuleNotLoaded,
    CauseId::CommandMissing,
    CauseId::LibraryMissing,
    CauseId::PythonPackageMissing,
    CauseId::PythonWrongInterpreter,
    CauseId::PythonVersionConflict,
]);

#[derive(Clone, Copy, PartialEq)]
enum Why {
    /// conda's shell function is not defined.
    NoFunction,
    Unknown,
    /// The shell has no `source`.
    PlainShell,
}

struct NotActivated<'a> {
    why: Why,
    name: Option<&'a str>,
    seen: Option<(Step<'a>, &'a Environments)>,
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(found) = case.best_match(&[(kind::ACTIVATION_FAILED, NearlyAlways)]) else { return };
    let why = match found.symptom.field(field::PROBLEM) {
        Some("function") => Why::NoFunction,
        Some("shell") => Why::PlainShell,
        _ => Why::Unknown,
    };
    let said = found.symptom.field(field::NAME);
    let activations = Vec::from_iter(steps(case).filter_map(|step| Some((step, environment_of(step)?))));
    let is_it = |name: &str| match why {
        Why::Unknown => said.is_some_and(|said| Text::from(said).name() == Text::from(name).name()),
        Why::NoFunction | Why::PlainShell => true,
    };
    let sourcing =
        || steps(case).find(|step| why == Why::PlainShell && step.command.words[0] == "source").map(|it| (it, ""));
    let step = activations.into_iter().find(|(_, name)| is_it(name)).or_else(sourcing);
    let seen = step
        .and_then(|(step, name)| Some((step, case.ask(EnvironmentNamed { who: step.script.who, name: name.into() })?)));
    let answer = if seen.is_some() { Answer::Confirms } else { Answer::Silent };
    let name = step.map(|(_, name)| name).filter(|name| !name.is_empty()).or(said);
    hypotheses.propose(failed_setup(case, found, true).answer(answer), &NotActivated { why, name, seen });
}

/// The name or the directory that a command activates.
fn environment_of<'a>(step: Step<'a>) -> Option<&'a str> {
    let words = Vec::from_iter(step.command.words.iter().map(String::as_str).filter(|word| !word.starts_with('-')));
    match words[..] {
        [_, "activate"] => Some("base"),
        [_, verb, name] if verb == "activate" || verb.ends_with("/activate") => Some(name),
        [_, file] => file.strip_suffix("/bin/activate"),
        _ => None,
    }
}

impl Fault for NotActivated<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let environment = self.name.map_or("its environment".into(), |name| format!("the environment {name}"));
        let meant = self.seen.and_then(|(_, found)| found.meant.as_ref());
        let why = match (self.why, meant) {
            (Why::NoFunction, _) => "a script's shell lacks conda's function, which only a login sets up".into(),
            (Why::PlainShell, _) => "it runs in sh, which has no `source`".into(),
            (Why::Unknown, Some(meant)) => format!("there is none by that name, but there is {meant}"),
            (Why::Unknown, None) => "there is none by that name".to_owned(),
        };
        let headline = format!("the script did not activate {environment}: {why}");
        let mut description = Description::new(self.name.unwrap_or("conda"), headline);
        if let Some((step, found)) = self.seen {
            description = description.stating([step.statement("calls")]).remedy(self.edit(case, step, found));
            if self.why == Why::Unknown && !found.others.is_empty() {
                let others = Vec::from_iter(found.others.iter().map(Text::to_string)).join(", ");
                description = description.because(format!("other environments are {others}"), "file system");
            }
            let first = meant.map(|prefix| Change::prepend("PATH", &prefix.join("bin")));
            description =
                description.remedy(case.remedy_by(step.script.who, "or put its programs first on PATH", first));
        }
        if description.remedies.is_empty() {
            description = description.remedy(match self.why {
                Why::NoFunction => {
                    Remedy::new("before the activation, the script needs: . CONDA_DIRECTORY/etc/profile.d/conda.sh")
                }
                Why::PlainShell => {
                    Remedy::new("start the script with #!/bin/bash, and not with sh; or write . for source")
                }
                Why::Unknown => Remedy::new("activate it by its full path, or create it"),
            });
        }
        match self.why {
            Why::NoFunction => description.avoid("conda init edits ~/.bashrc, which a job's script does not read"),
            _ => description.avoid("installing the missing packages puts them into another Python"),
        }
    }
}

impl NotActivated<'_> {
    fn edit(&self, case: &Case, step: Step, found: &Environments) -> Option<Remedy> {
        let words = &step.command.words;
        let quoted = |words: &[String]| Vec::from_iter(words.iter().map(|word| Text::new(word).quoted())).join(" ");
        let is_virtual = |prefix: &&Text| case.file(step.script.who, prefix.join("bin/activate")).is_some();
        let (edit, line) = match (self.why, found.meant.as_ref()) {
            (Why::PlainShell, _) => (Edit::Instead, format!(". {}", quoted(&words[1..]))),
            (Why::NoFunction, _) if words[0] == "conda" => (Edit::Before, hook(case, step, found)?),
            (Why::NoFunction, _) if words[0] == "micromamba" => {
                (Edit::Before, r#"eval "$(micromamba shell hook --shell bash)""#.into())
            }
            (Why::Unknown, Some(meant)) if is_virtual(&meant) => {
                (Edit::Instead, format!(". {}", meant.join("bin/activate").quoted()))
            }
            (Why::Unknown, Some(meant)) if words[1] == "activate" => {
                (Edit::Instead, format!("{} {}", quoted(&words[..2]), meant.quoted()))
            }
            (_, meant) => {
                (Edit::Instead, format!("{} && conda activate {}", hook(case, step, found)?, meant?.quoted()))
            }
        };
        step.remedy(case, edit, &line)
    }
}

/// The line that defines conda's function. A site's own conda is in a module.
fn hook(case: &Case, step: Step, found: &Environments) -> Option<String> {
    let who = step.script.who;
    let of_the_site = || {
        let wanted = vec![Wanted { what: Thing::Command, name: "conda".into(), needs: None }];
        let after = module_steps(case).into_iter().map(|(_, words)| words).collect();
        case.variable(who, "MODULEPATH")?;
        case.ask(ModulesWith { who, after, wanted })?.offers.first()
    };
    let offer = of_the_site().map(|offer| (offer, offer.found.dir().dir().join("etc/profile.d/conda.sh")));
    match (offer, &found.conda_hook) {
        (Some((offer, file)), own) if own.as_ref().is_none_or(|own| *own == file) => {
            Some(format!("{} && . {}", shell_line(case, who, &offer.changes), file.quoted()))
        }
        (_, own) => Some(format!(". {}", own.as_ref()?.quoted())),
    }
}
