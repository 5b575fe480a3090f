use gpuwhy_model::Change;
use gpuwhy_model::facts::{ModulesWith, Offer};

use super::lacks::{Lack, lacks};
use super::scripts::{Edit, Step, module_steps};
use crate::engine::prelude::*;
use crate::engine::remedies::shell_line;

pub const CAUSE: Cause = Cause::new(CauseId::ModuleNotLoaded, rule).beats(&[
    CauseId::CommandMissing,
    CauseId::LibraryMissing,
    CauseId::LibraryTooOld,
    CauseId::HeaderMissing,
    CauseId::LinkLibraryMissing,
    CauseId::JitToolMissing,
    CauseId::PythonPackageMissing,
]);

enum NotLoaded<'l, 'a> {
    Found {
        lacks: &'l [Lack<'a>],
        offers: &'a [Offer],
        last_step: Option<Step<'a>>,
    },
    /// A log names a command or a library that it lacks, and shows that the site has modules.
    Suspected(&'a str),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if !case.is_live() {
        return from_message(case, hypotheses);
    }
    let has_modules = |who| case.variable(who, "MODULEPATH").is_some();
    let lacks = lacks(case);
    let Some(first) = lacks.first() else { return };
    let who = if has_modules(first.who) { first.who } else { Who::Shell };
    let mut steps = module_steps(case);
    steps.retain(|(step, _)| step.precedes(first.message));
    if !has_modules(who) && steps.is_empty() {
        return;
    }
    // A shell's own variables are seen only as they were when it started.
    let is_as_started = steps.first().is_some_and(|(step, _)| {
        case.variable(who, "LOADEDMODULES") == case.variable(step.script.who, "LOADEDMODULES")
    });
    let after = Vec::from_iter(steps.iter().filter(|_| is_as_started).map(|(_, words)| words.clone()));
    let wanted = lacks.iter().map(|lack| lack.wanted.clone()).collect();
    let Some(search) = case.ask(ModulesWith { who, after, wanted }) else { return };
    search.skipped.iter().for_each(|(file, why)| case.note_unchecked(file.to_string(), why));

    let Some((offer, lack)) = search.offers.first().and_then(|it| Some((it, lacks.get(it.wanted)?))) else { return };
    let answer = if lack.may_be_own && !offer.is_namesake { Answer::Suggests } else { Answer::Confirms };
    let hypothesis = lack.hypothesis.clone().answer(answer).only_as_cause();
    // What a site has a module for is no passing question of a script's.
    let hypothesis = if lack.message.is_some() { hypothesis.need(Need::Required) } else { hypothesis };
    let last_step =
        steps.iter().map(|(step, _)| *step).rfind(|step| ["module", "ml"].contains(&&*step.command.words[0]));
    hypotheses.propose(hypothesis, &NotLoaded::Found { lacks: &lacks, offers: &search.offers, last_step });
}

fn from_message<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = case.best_match(&[(kind::COMMAND_NOT_FOUND, Usual), (kind::LIBRARY_NOT_FOUND, Sometimes)]);
    let Some(found) = found.filter(|_| case.has(kind::MODULES_IN_USE)) else { return };
    let name = found.symptom.field(field::COMMAND).or(found.symptom.field(field::LIBRARY)).unwrap_or("it");
    hypotheses.propose(found, &NotLoaded::Suspected(name));
}

impl Fault for NotLoaded<'_, '_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        const AVOID: &str = "adding the directory to a search path by hand leaves out what the module depends on";
        let (lacks, offers, last_step) = match self {
            NotLoaded::Found { lacks, offers, last_step } => (lacks, offers, last_step),
            NotLoaded::Suspected(name) => {
                return Description::new(name, format!("{name} may be in a module that the job does not load"))
                    .citing(case.symptom(kind::MODULES_IN_USE))
                    .remedy(Remedy::new("load the module that provides it, in the job's script"))
                    .avoid(AVOID)
                    .verify_command("gpuwhy explain --here LOG");
            }
        };
        let (Offer { module, others, .. }, lack) = (&offers[0], &lacks[offers[0].wanted]);
        let changes = Vec::from_iter(offers.iter().flat_map(|offer| &offer.changes).cloned());
        let replaced = changes.iter().find_map(|change| match change {
            Change::Module { unload: Some(old), load: Some(new) } if new == module => Some(old),
            _ => None,
        });
        let state = replaced.map_or("and that is not loaded".into(), |old| format!("and {old} is loaded instead"));
        let (needer, needs) = (lack.needer.as_deref().unwrap_or("the job"), certainty.pick("needs", "may need"));
        let headline = format!("{needer} {needs} {}, which is in the module {module}, {state}", lack.wanted);
        let mut description = Description::new(module, headline);
        for offer in *offers {
            description = description.because(format!("{} has {}", offer.module, offer.found), &offer.file);
        }
        if !others.is_empty() {
            description =
                description.because(format!("other modules have it too: {}", others.join(", ")), "MODULEPATH");
        }
        let title = if replaced.is_some() { "change to that module" } else { "load it" };
        let outside =
            case.remedy_by(lack.who, format!("{title}, before the command or in the job's script"), changes.clone());
        // A script that chooses its own modules may undo what was loaded before it.
        let inside = last_step.and_then(|step| step.remedy(case, Edit::After, &shell_line(case, lack.who, &changes)));
        description.remedy(inside).remedy(outside).avoid(AVOID)
    }
}
