use gpuwhy_model::facts::{ModulesWith, Offer};
use gpuwhy_model::{Change, is_shell, module_product};

use super::lacks::{Lack, lacks};
use super::scripts::{Edit, Step, module_steps};
use crate::engine::prelude::*;
use crate::engine::remedies::shell_line;

pub const CAUSE: Cause = Cause::new(CauseId::ModuleNotLoaded, rule).beats(&[
    CauseId::CommandMissing,
    CauseId::OutputUnwritable,
    CauseId::LibraryMissing,
    CauseId::LibraryTooOld,
    CauseId::HeaderMissing,
    CauseId::CompilerMissing,
    CauseId::BuildDependencyMissing,
    CauseId::BuildFlagsInvalid,
    CauseId::LinkLibraryMissing,
    CauseId::JitToolMissing,
    CauseId::PythonPackageMissing,
]);

enum NotLoaded<'l, 'a> {
    Found {
        lacks: &'l [Lack<'a>],
        offers: &'a [Offer],
        last_step: Option<Step<'a>>,
        /// The script does ask for that module.
        in_vain: Option<Step<'a>>,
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
    let steps = module_steps(case);
    if !has_modules(who) && steps.is_empty() {
        return;
    }
    // A shell's own variables are seen only as they were when it started, so its script tells the rest.
    let is_as_started = case.is_culprit_presumed() || case.evidence.process(who).is_none_or(|it| is_shell(&it.name()));
    let failing = first.message.and_then(|it| it.field(field::SCRIPT)).map(|it| Text::from(it).name().into_owned());
    let may_count = |step: &Step| {
        let is_of_that_shell = step.script.is_sourced || failing.as_ref().is_none_or(|it| *it == step.script.name());
        is_of_that_shell && step.precedes(first.message)
    };
    let counts = |step: &Step| is_as_started && may_count(step) && !step.command.is_in_subshell;
    // A script that calls this one may have added to MODULEPATH unseen.
    let is_of_use = |words: &[String]| is_as_started && words.first().is_some_and(|verb| verb == "use");
    let after =
        steps.iter().filter(|(step, words)| counts(step) || is_of_use(words)).map(|(_, words)| words.clone()).collect();
    let wanted = lacks.iter().map(|lack| lack.wanted.clone()).collect();
    let Some(search) = case.ask(ModulesWith { who, after, wanted }) else { return };
    search.skipped.iter().for_each(|(file, why)| case.note_unchecked(file.to_string(), why));

    let Some((offer, lack)) = search.offers.first().and_then(|it| Some((it, lacks.get(it.wanted)?))) else { return };
    let answer = if lack.may_be_own && !offer.is_namesake { Answer::Suggests } else { Answer::Confirms };
    let hypothesis = lack.hypothesis.clone().answer(answer).only_as_cause();
    // What a site has a module for is no passing question of a script's.
    let hypothesis = if lack.message.is_some() { hypothesis.need(Need::Required) } else { hypothesis };
    let calls = || steps.iter().filter(|(step, _)| ["module", "ml"].contains(&&*step.command.words[0]));
    let names_it = |word: &String| *word == offer.module || word == module_product(&offer.module);
    let in_vain = calls()
        .find(|(_, words)| words.first().is_some_and(|verb| verb == "load") && words.iter().any(names_it))
        .map(|(step, _)| *step);
    let last_step = calls().map(|(step, _)| *step).rfind(may_count);
    hypotheses.propose(hypothesis, &NotLoaded::Found { lacks: &lacks, offers: &search.offers, last_step, in_vain });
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
        let (lacks, offers, last_step, in_vain) = match self {
            NotLoaded::Found { lacks, offers, last_step, in_vain } => (lacks, offers, last_step, in_vain),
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
        if let Some(step) = in_vain {
            let why = match step.command.is_in_subshell {
                true => "that runs in a subshell, and what it loads is lost",
                false => "that comes too late, is undone, or is in a script that is run and not sourced",
            };
            description =
                description.stating([step.statement("calls")]).because(why, step.script.place(step.command.first_line));
        }
        let title = if replaced.is_some() { "change to that module" } else { "load it" };
        let outside =
            case.remedy_by(lack.who, format!("{title}, before the command or in the job's script"), changes.clone());
        // A script that chooses its own modules may undo what was loaded before it.
        let is_in_time = in_vain.is_none_or(|step| step.command.is_in_subshell);
        let inside = last_step
            .filter(|_| is_in_time)
            .and_then(|step| step.remedy(case, Edit::After, &shell_line(case, lack.who, &changes)));
        description.remedy(inside).remedy(outside).avoid(AVOID)
    }
}
