//! Environment modules, read from their files. Nothing in one is executed.
//!
//! ```text
//! MODULEPATH ──> index ──> contents: which modules have a thing ──> plan: how to load each ──> the cheapest
//!                  └ file, by way of lua or tcl
//! ```
//!
//! Lmod's spider cache is not used. It holds no header or package paths, may be stale, and would not spare the look
//! into each module's directories, which is most of the work.

mod contents;
mod file;
mod index;
mod lua;
mod plan;
mod tcl;

use std::cmp::Reverse;

pub use file::Module;
use gpuwhy_model::facts::{ModuleRefusal, ModuleSearch, ModulesWith, Offer, Refused, RefusedModule};
use gpuwhy_model::{Change, Text};
use index::Index;
use plan::{Request, State};

use crate::spelling::{is_typo, numbers};
use crate::{Answer, Side};

/// Of the modules that have a thing, the newest so many are planned.
const MOST_PLANNED: usize = 256;
const MOST_OTHERS: usize = 4;

/// The modules that a process has loaded, as far as their files can be read.
pub fn loaded(side: &Side) -> Vec<Module> {
    let list = |name| side.variable(name).into_iter().flat_map(Text::entries);
    let read = |(name, file): (Text, Text)| Module::read(side, &name.lossy(), &Text::default(), &file).ok()?;
    list("LOADEDMODULES").zip(list("_LMFILES_")).filter_map(read).collect()
}

pub fn search(side: &Side, question: &ModulesWith) -> Answer<ModulesWith> {
    let requests = Vec::from_iter(question.after.iter().filter_map(|words| Request::of(words)));
    let index = Index::read(side, &requests, &Vec::from_iter(question.wanted.iter().map(|it| &*it.name)));
    let mut state = State::of(side, &index, &requests);
    requests.iter().for_each(|request| state.carry_out(request));
    let present = state.clone();

    let look = |wanted| index.each(|module| contents::find(side, module, wanted));
    let holders = Vec::from_iter(question.wanted.iter().map(look));
    let mut offers = Vec::new();
    for (at, (wanted, found)) in question.wanted.iter().zip(&holders).enumerate() {
        // Then it is no module that the job lacks.
        if found.iter().any(|(module, _)| present.has(module)) {
            continue;
        }
        let mut found = Vec::from_iter(found);
        found.sort_by_key(|(module, _)| (!module.is_namesake(&wanted.name), Reverse(module.version())));
        let planned =
            found.iter().take(MOST_PLANNED).filter_map(|(module, it)| Some((*module, it, state.plan(module)?)));
        let mut planned = Vec::from_iter(planned);
        planned.sort_by_key(|(module, found, plan)| {
            let brought = holders.iter().filter(|found| found.iter().any(|(module, _)| plan.has(module))).count();
            let is_foreign = !module.is_namesake(&wanted.name) && !state.has(module);
            (found.left_out.is_some(), Reverse(brought), is_foreign, module.is_hidden(), plan.cost())
        });
        let mut others = Vec::from_iter(planned.iter().skip(1).map(|(module, ..)| module.name.clone()));
        let Some((module, found, mut plan)) = planned.into_iter().next() else { continue };
        others.dedup();
        others.retain(|other| *other != module.name);
        others.truncate(MOST_OTHERS);
        let mut changes = plan.take_steps();
        changes.extend(found.left_out.iter().map(|(variable, directory)| Change::prepend(variable, directory)));
        offers.push(Offer {
            wanted: at,
            module: module.name.clone(),
            file: module.file.clone(),
            found: found.path.clone(),
            is_namesake: module.is_namesake(&wanted.name),
            changes,
            others,
        });
        state = plan;
    }
    Ok(ModuleSearch { offers, skipped: index.skipped() })
}

pub fn refusal(side: &Side, question: &ModuleRefusal) -> Answer<ModuleRefusal> {
    let numbered = question.commands.iter().enumerate().filter_map(|(at, words)| Some((at, Request::of(words)?)));
    let (places, requests): (Vec<usize>, Vec<Request>) = numbered.unzip();
    let index = Index::read(side, &requests, &Vec::from_iter(requests.iter().flat_map(|it| &it.load).map(|it| &**it)));
    let mut state = State::of(side, &index, &requests);
    if index.modules.is_empty() {
        return Err("MODULEPATH leads to none".into());
    }
    for (command, request) in places.into_iter().zip(&requests) {
        let before = state.clone();
        let refused = state.refusal(request, question.refused);
        let Some((name, because_of)) = refused else { continue };
        let mut answer = RefusedModule {
            command,
            name: name.clone(),
            meant: None,
            because_of,
            changes: Vec::new(),
            others: Vec::new(),
            brings: None,
        };
        let brings = |plan: &State| {
            let mut new = plan.modules().filter(|module| !before.has(module));
            new.find_map(|module| question.wanted.iter().find_map(|it| contents::find(side, module, it)))
                .map(|it| it.path)
        };
        let mut state = before.clone();
        state.unload_for(request);
        for asked in &request.load {
            let planned = meant_by(&index, asked).into_iter().filter_map(|module| Some((module, state.plan(module)?)));
            let mut planned = Vec::from_iter(planned.take(MOST_PLANNED));
            let asked_for = numbers(asked.split_once('/').map_or("", |(_, version)| version));
            planned.sort_by_cached_key(|(module, plan)| {
                let shared = module.version().iter().zip(&asked_for).take_while(|(one, other)| one == other).count();
                (brings(plan).is_none(), module.is_hidden(), plan.cost().0, Reverse(shared), plan.cost())
            });
            if asked == name {
                answer.others = planned.iter().skip(1).take(MOST_OTHERS).map(|(it, _)| it.name.clone()).collect();
            }
            let Some((module, plan)) = planned.into_iter().next() else { continue };
            if asked == name {
                answer.meant = Some(module.name.clone());
                if question.refused == Refused::Unknown {
                    answer.because_of = plan.loaded_for(module, &state);
                }
            }
            state = plan;
        }
        return Ok(Some(RefusedModule { brings: brings(&state), changes: state.take_steps(), ..answer }));
    }
    Ok(None)
}

/// The modules of that name, or else its other versions, or else those of nearly that name. Newest first.
fn meant_by<'i>(index: &'i Index, name: &str) -> Vec<&'i Module> {
    let short = name.split('/').next().unwrap_or(name);
    let tests: [&dyn Fn(&Module) -> bool; 5] = [
        &|module| module.answers_to(name),
        &|module| module.name.eq_ignore_ascii_case(name),
        &|module| module.product().eq_ignore_ascii_case(short),
        &|module| {
            short.len() > 3 && is_typo(module.product().to_lowercase().as_bytes(), short.to_lowercase().as_bytes())
        },
        &|module| module.letters() == file::letters(short),
    ];
    let mut found = tests.into_iter().map(|test| Vec::from_iter(index.modules.iter().filter(|module| test(module))));
    let mut found = found.find(|found| !found.is_empty()).unwrap_or_default();
    found.sort_by_key(|module| Reverse(module.version()));
    found
}

#[cfg(test)]
mod tests;
