//! Takes the stacks of one process again and again.
//!
//! A sleeping thread can mostly be unwound from what `/proc` gives. Only one that runs, or whose frames need other
//! registers, is stopped, and only where the caller allows that.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::SystemTime;

use gpuwhy_model::{Access, Frame, ProcessStacks, Stack, Stacks, ThreadStacks, ThreadState};

use crate::python::{self, Python};
use crate::space::{Files, Space};
use crate::thread::{History, Seen, native};

/// Of different stacks. A pool of workers counts once.
const MOST_THREADS_KEPT: usize = 12;
const MOST_CRASH_FRAMES: usize = 32;

pub struct Sampler {
    space: Space,
    started: SystemTime,
    python: Option<Python>,
    /// By id. Before Python 3.11 a thread's Python frames have no id, and are kept under a negative number.
    threads: BTreeMap<i32, History>,
    /// Each thread as it was last seen without a stop, with its native frames then.
    asleep: HashMap<i32, (ThreadState, Vec<Seen>)>,
    /// The threads that have been unwound to their start.
    has_been_whole: HashSet<i32>,
    interpreter_state: Option<u32>,
    has_python_run: bool,
    numbers: BTreeMap<String, u32>,
    /// What could not be read, in the latest sample.
    lack: Option<String>,
    unknown_python: Option<String>,
}

impl Sampler {
    pub fn new(mut space: Space, started: SystemTime, files: &mut Files) -> Sampler {
        let python = Python::of(&mut space, files).transpose();
        Sampler {
            space,
            started,
            unknown_python: python.as_ref().err().cloned(),
            python: python.ok().flatten(),
            threads: BTreeMap::new(),
            asleep: HashMap::new(),
            has_been_whole: HashSet::new(),
            interpreter_state: None,
            has_python_run: false,
            numbers: BTreeMap::new(),
            lack: None,
        }
    }

    pub fn sample(&mut self, access: &dyn Access, may_stop: bool, files: &mut Files) {
        let pid = self.space.pid;
        self.lack = self.unknown_python.clone();
        let states = access.threads(pid, &[]).unwrap_or_default();
        let has_run = |state: &ThreadState| self.asleep.get(&state.id).is_none_or(|(earlier, _)| earlier != state);
        let has_main_run = states.first().is_none_or(has_run);
        let mut stacks = self.native_stacks(access, &states, may_stop, files);

        let threads = self.python.as_mut().map(|python| python.threads(&self.space)).transpose();
        let Ok(threads) = threads.map_err(|why| self.lack = Some(why)) else { return };
        let mut threads = threads.unwrap_or_default();
        // Other threads change the interpreter too. Beside them it counts only for a spinning script with no locals.
        let mut own =
            threads.iter().take(1).flat_map(|main| &main.frames).filter(|it| !it.frame.file.contains("-packages/"));
        let has_no_locals = own.next().is_some_and(|it| it.frame.function == "<module>");
        let is_telling =
            threads.len() == 1 || (has_no_locals && states.first().is_some_and(|main| main.stack.is_none()));
        if let Some(python) = self.python.as_ref().filter(|_| has_main_run && is_telling) {
            let earlier = std::mem::replace(&mut self.interpreter_state, python.checksum(&self.space));
            self.has_python_run |= earlier.is_some() && earlier != self.interpreter_state;
        }
        self.numbers = threads.first_mut().map(|main| std::mem::take(&mut main.numbers)).unwrap_or_default();
        for (index, python::Thread { id, frames, .. }) in (0..).zip(threads) {
            let known = states.iter().find(|state| Some(state.own_id) == id).map(|state| state.id);
            stacks.entry(if index == 0 { pid } else { known.unwrap_or(-index) }).or_default().extend(frames);
        }

        self.threads.retain(|id, _| *id == pid || stacks.contains_key(id));
        for (id, stack) in stacks.into_iter().filter(|(_, stack)| !stack.is_empty()) {
            match self.threads.get_mut(&id) {
                Some(history) => history.add(stack),
                None => drop(self.threads.insert(id, History::new(stack))),
            }
        }
        // One that runs and may not be stopped has left the place where it slept.
        let is_lost = |state: &&ThreadState| state.stack.is_none() && !may_stop && self.python.is_none();
        states.iter().filter(is_lost).for_each(|state| drop(self.threads.remove(&state.id)));
    }

    fn native_stacks(
        &mut self,
        access: &dyn Access,
        states: &[ThreadState],
        may_stop: bool,
        files: &mut Files,
    ) -> BTreeMap<i32, Vec<Seen>> {
        let (pid, interpreter) = (self.space.pid, self.python.as_ref().map(|python| python.file.clone()));
        let mut unwind = |state: &ThreadState| {
            Some(native(state.stack.as_ref()?, state.has_registers, interpreter.as_deref(), &mut self.space, files))
        };
        let (mut stacks, mut to_stop) = (BTreeMap::new(), Vec::new());
        for state in states {
            let earlier = self.asleep.get(&state.id).filter(|(earlier, _)| earlier.stack == state.stack);
            let (stack, is_whole) =
                earlier.map(|(_, stack)| (stack.clone(), true)).or_else(|| unwind(state)).unwrap_or_default();
            if is_whole {
                self.has_been_whole.insert(state.id);
            } else if may_stop {
                to_stop.push(state.id);
            }
            let is_of_use = is_whole || !may_stop || !self.has_been_whole.contains(&state.id);
            stacks.insert(state.id, if is_of_use { stack } else { Vec::new() });
        }
        if !to_stop.is_empty() {
            let stopped = access.threads(pid, &to_stop).unwrap_or_default();
            for state in stopped.iter().filter(|state| to_stop.contains(&state.id)) {
                // Stopped in code without tables, it would seem to have left its outer frames.
                let is_of_use = |(_, is_whole): &(_, bool)| *is_whole || !self.has_been_whole.contains(&state.id);
                let Some((stack, is_whole)) = unwind(state).filter(is_of_use) else { continue };
                if is_whole && self.has_been_whole.insert(state.id) && interpreter.is_none() {
                    self.threads.remove(&state.id);
                }
                stacks.insert(state.id, stack);
            }
        }
        let asleep = states.iter().filter(|state| state.stack.is_some() && !stacks[&state.id].is_empty());
        self.asleep = asleep.map(|state| (state.id, (state.clone(), stacks[&state.id].clone()))).collect();
        if may_stop
            && interpreter.is_none()
            && stacks.get(&pid).is_none_or(Vec::is_empty)
            && !self.threads.contains_key(&pid)
        {
            self.lack = Some("its main thread could not be stopped; a debugger or gpuwhy run may be tracing it".into());
        }
        stacks
    }

    /// With what could not be read. Without the main thread's stack there is none. The caller fills in the owner.
    pub fn finish(mut self, files: &mut Files) -> (Stacks, Option<String>) {
        let mut stacks = Stacks::default();
        let Some(mut main) = self.threads.remove(&self.space.pid) else { return (stacks, self.lack) };
        if self.has_python_run {
            main.unchanged = 0;
        }
        // Threads that run code of the program's own come before those that libraries started.
        let mut others = Vec::from_iter(self.threads.into_values());
        others.sort_by_key(|history| history.samples[0].iter().all(|frame| frame.line.is_none()));
        let (mut threads, mut indices) = (Vec::new(), HashMap::new());
        for History { samples, steady, unchanged, .. } in [main].into_iter().chain(others) {
            let mut index = |frame: Frame| {
                *indices.entry(frame).or_insert_with_key(|frame| {
                    let code = files.sources.line_of(frame, &self.space, self.started);
                    stacks.index_of(&Frame { code, ..frame.clone() })
                })
            };
            let samples = samples.into_iter().map(|stack| stack.into_iter().map(&mut index).collect()).collect();
            let thread = ThreadStacks { samples, steady, unchanged };
            if threads.len() < MOST_THREADS_KEPT && !threads.contains(&thread) {
                threads.push(thread);
            }
        }
        stacks.processes.push(ProcessStacks { threads, numbers: self.numbers, ..ProcessStacks::default() });
        (stacks, self.lack)
    }
}

/// The innermost frames of a thread that had this stack when it crashed, and is stopped. `own_id` is as in
/// [`ThreadState`], or `None` for the main thread.
pub fn crash_frames(mut space: Space, own_id: Option<i32>, stack: &Stack, started: SystemTime) -> Vec<Frame> {
    let mut files = Files::default();
    let mut python = Python::of(&mut space, &mut files).and_then(Result::ok);
    let (mut seen, _) = native(stack, true, python.as_ref().map(|python| &*python.file), &mut space, &mut files);
    seen.truncate(MOST_CRASH_FRAMES / if python.is_some() { 2 } else { 1 });
    let threads = python.as_mut().and_then(|python| python.threads(&space).ok()).unwrap_or_default();
    seen.extend(
        threads.into_iter().find(|it| own_id.is_none() || it.id == own_id).into_iter().flat_map(|it| it.frames),
    );
    let with_code = |Seen { frame, .. }| Frame { code: files.sources.line_of(&frame, &space, started), ..frame };
    seen.into_iter().take(MOST_CRASH_FRAMES).map(with_code).collect()
}
