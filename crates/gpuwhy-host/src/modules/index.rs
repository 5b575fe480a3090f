//! All modules on `MODULEPATH`, and those in the directories that any of them would add to it.
//!
//! A site has thousands on a file system where each access is a round trip. So several threads read at once, the names
//! that resemble what is sought come first, and what has been read when time is up is the answer.

use std::collections::{HashMap, HashSet};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::thread;
use std::time::{Duration, Instant};

use gpuwhy_model::{Text, module_product};

use super::file::{Module, is_namesake};
use super::plan::Request;
use crate::Side;

const THREADS: usize = 12;
/// From the start: for the module files, and for their directories too. Both are within a question's deadline.
const TO_READ: Duration = Duration::from_secs(5);
const TO_LOOK: Duration = Duration::from_secs(8);
const MOST_MODULES: usize = 100_000;
const MOST_SKIPPED: usize = 5;
/// As in `category/name/variant/version`.
const DEEPEST: usize = 4;

pub struct Index {
    pub modules: Vec<Module>,
    by_product: HashMap<String, Vec<usize>>,
    by_opened_directory: HashMap<Text, Vec<usize>>,
    skipped: Vec<(Text, String)>,
    started: Instant,
    is_cut_short: AtomicBool,
}

type Read = Result<Module, (Text, String)>;

pub fn module_path(side: &Side) -> Vec<Text> {
    let entries = side.variable("MODULEPATH").into_iter().flat_map(Text::entries).filter(|entry| !entry.is_empty());
    entries.map(|entry| side.absolute(&entry).tidy()).collect()
}

impl Index {
    pub fn read(side: &Side, requests: &[Request], sought: &[&str]) -> Index {
        let mut index = Index {
            modules: Vec::new(),
            by_product: HashMap::new(),
            by_opened_directory: HashMap::new(),
            skipped: Vec::new(),
            started: Instant::now(),
            is_cut_short: AtomicBool::new(false),
        };
        let (mut level, mut seen) = (module_path(side), HashSet::new());
        level.extend(requests.iter().flat_map(|request| &request.directories).cloned());
        while !level.is_empty() && index.modules.len() < MOST_MODULES {
            level.retain(|directory| seen.insert(directory.clone()));
            let listed = index.in_parallel(&level, TO_READ, |directory| Some(side.root.list(directory)));
            let mut tops =
                Vec::from_iter(listed.iter().flat_map(|(directory, tops)| tops.iter().map(|top| (*directory, top))));
            tops.sort_by_cached_key(|(_, top)| {
                !sought.iter().any(|name| is_namesake(module_product(&top.name()), name))
            });
            let read = index.in_parallel(&tops, TO_READ, |(directory, top)| Some(below(side, directory, top, 1)));
            let read = Vec::from_iter(read.into_iter().flat_map(|(_, read)| read));
            level = read.iter().flatten().flat_map(|module| module.entries("MODULEPATH")).cloned().collect();
            read.into_iter().for_each(|one| index.add(one));
        }
        index
    }

    fn add(&mut self, read: Read) {
        let module = match read {
            Ok(module) => module,
            Err(skipped) => return self.skipped.push(skipped),
        };
        if module.is_partly_read {
            self.skipped.push((module.file.clone(), "some of its paths are only known by running it".into()));
        }
        let at = self.modules.len();
        self.by_product.entry(module.product().into()).or_default().push(at);
        for directory in module.entries("MODULEPATH") {
            self.by_opened_directory.entry(directory.clone()).or_default().push(at);
        }
        self.modules.push(module);
    }

    /// The modules that `module load NAME` can mean, wherever they are.
    pub fn named<'i>(&'i self, name: &str) -> Vec<&'i Module> {
        let places =
            [name, module_product(name)].into_iter().find_map(|key| self.by_product.get(key)).into_iter().flatten();
        places.map(|at| &self.modules[*at]).filter(|module| module.answers_to(name)).collect()
    }

    pub fn opening(&self, directory: &Text) -> Vec<&Module> {
        self.by_opened_directory.get(directory).into_iter().flatten().map(|at| &self.modules[*at]).collect()
    }

    /// The modules for which `look` finds something.
    pub fn each<T: Send>(&self, look: impl Fn(&Module) -> Option<T> + Sync) -> Vec<(&Module, T)> {
        self.in_parallel(&self.modules, TO_LOOK, look)
    }

    pub fn skipped(&self) -> Vec<(Text, String)> {
        let mut skipped = Vec::from_iter(self.skipped.iter().take(MOST_SKIPPED).cloned());
        if let Some(more) = self.skipped.len().checked_sub(MOST_SKIPPED).filter(|more| *more > 0) {
            skipped.push((Text::new(format!("{more} more module files")), "they are not wholly understood".into()));
        }
        if self.is_cut_short.load(Ordering::Relaxed) {
            skipped.push(("the remaining modules".into(), format!("the search stopped after {}", self.modules.len())));
        }
        skipped
    }

    /// In the order of `items`. This thread works too, so it is done where no other can be had.
    fn in_parallel<'t, I: Sync, T: Send>(
        &self,
        items: &'t [I],
        limit: Duration,
        work: impl Fn(&I) -> Option<T> + Sync,
    ) -> Vec<(&'t I, T)> {
        let next = AtomicUsize::new(0);
        let share = || {
            let take = || (self.started.elapsed() < limit).then(|| next.fetch_add(1, Ordering::Relaxed));
            let taken = std::iter::from_fn(take).take_while(|at| *at < items.len());
            Vec::from_iter(taken.filter_map(|at| Some((at, work(&items[at])?))))
        };
        let mut done = thread::scope(|scope| {
            let others =
                (1..THREADS.min(items.len())).map_while(|_| thread::Builder::new().spawn_scoped(scope, share).ok());
            let (others, mut done) = (Vec::from_iter(others), share());
            for other in others {
                done.extend(other.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic)));
            }
            done
        });
        self.is_cut_short.fetch_or(next.into_inner() < items.len(), Ordering::Relaxed);
        done.sort_by_key(|(at, _)| *at);
        done.into_iter().map(|(at, result)| (&items[at], result)).collect()
    }
}

/// The module at `path`, or those below it.
fn below(side: &Side, directory: &Text, path: &Text, depth: usize) -> Vec<Read> {
    let file = path.name();
    let is_a_setting = [".modulerc", ".version", ".git", "default"].contains(&file.trim_end_matches(".lua"));
    if is_a_setting || file.ends_with(['~', '#']) || depth > DEEPEST {
        return Vec::new();
    }
    if !file.ends_with(".lua") && side.root.is_dir(path) {
        return side.root.list(path).iter().flat_map(|entry| below(side, directory, entry, depth + 1)).collect();
    }
    let name = path.path().strip_prefix(directory).unwrap_or(path.path()).to_string_lossy();
    let read = Module::read(side, name.trim_end_matches(".lua"), directory, path);
    Vec::from_iter(read.map_err(|why| (path.clone(), why)).transpose())
}
