//! A model of the `module` command: what is loaded, what can be seen from there, and the steps that load one more.

use std::cmp::Reverse;

use gpuwhy_model::facts::Refused;
use gpuwhy_model::{Change, Text, module_product};

use super::file::{Module, answers_to};
use super::index::{Index, module_path};
use crate::Side;

/// Compiler, CUDA, MPI and their prerequisites. This also ends a circle.
const DEEPEST: usize = 5;
const MOST_TRIED: usize = 8;

/// One `module` command.
#[derive(Default)]
pub struct Request {
    purges: bool,
    unload: Vec<String>,
    pub load: Vec<String>,
    pub directories: Vec<Text>,
}

impl Request {
    /// From the words after `module`.
    pub fn of(words: &[String]) -> Option<Request> {
        let mut words = words.iter().filter(|word| !word.starts_with('-') && !word.contains('$')).cloned();
        let (verb, names, nothing) = (words.next()?, Vec::from_iter(words), Request::default());
        Some(match &*verb {
            "purge" | "reset" | "restore" => Request { purges: true, ..nothing },
            "load" | "add" => Request { load: names, ..nothing },
            "unload" | "rm" | "del" => Request { unload: names, ..nothing },
            "swap" | "switch" => {
                let (new, old) = names.split_last()?;
                Request {
                    unload: vec![old.first().map_or(module_product(new), String::as_str).into()],
                    load: vec![new.clone()],
                    ..nothing
                }
            }
            "use" => Request { directories: names.iter().map(|it| Text::new(it).tidy()).collect(), ..nothing },
            _ => return None,
        })
    }
}

#[derive(Clone)]
pub struct State<'i> {
    index: &'i Index,
    requests: &'i [Request],
    /// Each with its module, where the index has that.
    loaded: Vec<(String, Option<&'i Module>)>,
    directories: Vec<Text>,
    steps: Vec<Change>,
}

impl<'i> State<'i> {
    pub fn of(side: &Side, index: &'i Index, requests: &'i [Request]) -> State<'i> {
        let mut state =
            State { index, requests, loaded: Vec::new(), directories: module_path(side), steps: Vec::new() };
        for name in side.variable("LOADEDMODULES").into_iter().flat_map(Text::entries) {
            state.loaded.push((name.to_string(), state.resolve(&name.lossy())));
        }
        state
    }

    pub fn modules(&self) -> impl Iterator<Item = &'i Module> {
        self.loaded.iter().filter_map(|(_, module)| *module)
    }

    pub fn has(&self, module: &Module) -> bool {
        self.modules().any(|loaded| std::ptr::eq(loaded, module))
    }

    pub fn take_steps(&mut self) -> Vec<Change> {
        std::mem::take(&mut self.steps)
    }

    /// Swaps disturb what works. Loading what the script asks for anyway costs nothing.
    pub fn cost(&self) -> (usize, usize) {
        let is_asked_for =
            |name: &str| self.requests.iter().flat_map(|it| &it.load).any(|asked| answers_to(name, asked));
        let count = |test: &dyn Fn(&Change) -> bool| self.steps.iter().filter(|step| test(step)).count();
        (
            count(&|step| matches!(step, Change::Module { unload: Some(_), .. })),
            count(&|step| matches!(step, Change::Module { load: Some(name), .. } if !is_asked_for(name))),
        )
    }

    /// The other modules that the steps since `earlier` load.
    pub fn loaded_for(&self, module: &Module, earlier: &State) -> Vec<String> {
        let loads = self.steps[earlier.steps.len()..].iter().filter_map(|step| match step {
            Change::Module { load, .. } => load.clone(),
            _ => None,
        });
        loads.filter(|name| *name != module.name).collect()
    }

    fn is_loaded(&self, name: &str) -> bool {
        self.loaded.iter().any(|(loaded, _)| answers_to(loaded, name))
    }

    /// What `module load NAME` takes. The newest stands in for a site's default.
    fn resolve(&self, name: &str) -> Option<&'i Module> {
        let visible = self.index.named(name).into_iter().filter(|module| self.directories.contains(&module.directory));
        visible.min_by_key(|module| (module.name != name, module.is_hidden(), Reverse(module.version())))
    }

    /// The loaded module that cannot stay beside this one.
    fn rival(&self, module: &Module) -> Option<String> {
        let clashes = |(name, loaded): &&(String, Option<&Module>)| {
            module_product(name) == module.product()
                || module.conflicts.iter().any(|it| answers_to(name, it))
                || loaded.is_some_and(|loaded| {
                    (loaded.family.is_some() && loaded.family == module.family)
                        || loaded.conflicts.iter().any(|it| module.answers_to(it))
                })
        };
        self.loaded.iter().filter(|(name, _)| *name != module.name).find(clashes).map(|(name, _)| name.clone())
    }

    fn unload(&mut self, name: &str) {
        for (_, module) in self.loaded.extract_if(.., |(loaded, _)| answers_to(loaded, name)) {
            self.directories
                .retain(|directory| module.is_none_or(|it| it.entries("MODULEPATH").all(|it| it != directory)));
        }
    }

    /// Loads a module and what it loads. A swap is a step, since not every `module` command makes it by itself.
    fn enter(&mut self, module: &'i Module) -> Option<String> {
        let rival = self.rival(module);
        rival.iter().for_each(|name| self.unload(name));
        self.loaded.push((module.name.clone(), Some(module)));
        self.directories.extend(module.entries("MODULEPATH").cloned());
        for name in &module.loads {
            let is_new = |other: &&Module| !self.is_loaded(name) && other.product() != module.product();
            // A module that a circle of them has pushed out is not loaded again.
            let is_gone = |other: &&Module| {
                self.steps.iter().any(|it| matches!(it, Change::Module { unload: Some(it), .. } if *it == other.name))
            };
            if let Some(other) = self.resolve(name).filter(is_new).filter(|it| !is_gone(it)) {
                let at = self.steps.len();
                self.steps.extend(
                    self.rival(other).map(|old| Change::Module { unload: Some(old), load: Some(other.name.clone()) }),
                );
                let count = self.steps.len() - at;
                self.enter(other);
                self.steps[at..].rotate_left(count);
            }
        }
        rival
    }

    /// Only what the command unloads, as steps.
    pub fn unload_for(&mut self, request: &Request) {
        for name in &request.unload {
            self.unload(name);
            self.steps.push(Change::Module { unload: Some(name.clone()), load: None });
        }
    }

    pub fn carry_out(&mut self, request: &Request) {
        self.run(request, |_, _| None::<()>);
    }

    /// Carries a command out, up to a name that is refused in this way. With that come the modules to blame.
    pub fn refusal<'r>(&mut self, request: &'r Request, refused: Refused) -> Option<(&'r String, Vec<String>)> {
        self.run(request, |state, module| match (refused, module) {
            (Refused::Unknown, None) => Some(Vec::new()),
            (Refused::Prerequisite, Some(module)) => {
                let lacking = module.prerequisites.iter().filter(|any| !any.iter().any(|name| state.is_loaded(name)));
                Some(Vec::from_iter(lacking.map(|any| any[0].clone()))).filter(|names| !names.is_empty())
            }
            (Refused::Conflict, Some(module)) => state.rival(module).map(|name| vec![name]),
            _ => None,
        })
    }

    fn run<'r, T>(
        &mut self,
        request: &'r Request,
        stop: impl Fn(&Self, Option<&Module>) -> Option<T>,
    ) -> Option<(&'r String, T)> {
        let purged = Vec::from_iter(self.loaded.iter().filter(|_| request.purges).map(|(name, _)| name.clone()));
        purged.iter().chain(&request.unload).for_each(|name| self.unload(name));
        self.directories.extend(request.directories.iter().cloned());
        for name in &request.load {
            let module = self.resolve(name);
            if let Some(why) = stop(self, module) {
                return Some((name, why));
            }
            if let Some(module) = module.filter(|module| !self.has(module)) {
                self.enter(module);
            }
        }
        self.steps.clear();
        None
    }

    /// The state with this module loaded by the cheapest steps. `None` if nothing leads to it.
    pub fn plan(&self, module: &'i Module) -> Option<State<'i>> {
        self.plan_within(module, DEEPEST)
    }

    fn plan_within(&self, module: &'i Module, depth: usize) -> Option<State<'i>> {
        let mut state = self.clone();
        if self.has(module) {
            return Some(state);
        }
        if !state.directories.contains(&module.directory) {
            state = state.plan_any(self.index.opening(&module.directory), depth)?;
        }
        for any in &module.prerequisites {
            if !any.iter().any(|name| state.is_loaded(name)) {
                state = state.plan_any(any.iter().flat_map(|name| self.index.named(name)).collect(), depth)?;
            }
        }
        let unload = state.enter(module);
        state.steps.push(Change::Module { unload, load: Some(module.name.clone()) });
        Some(state)
    }

    fn plan_any(&self, mut modules: Vec<&'i Module>, depth: usize) -> Option<State<'i>> {
        let depth = depth.checked_sub(1)?;
        modules.sort_by_cached_key(|it| (!self.directories.contains(&it.directory), Reverse(it.version())));
        modules
            .into_iter()
            .take(MOST_TRIED)
            .filter_map(|module| self.plan_within(module, depth))
            .min_by_key(State::cost)
    }
}
