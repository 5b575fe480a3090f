//! The interpreter's frames, through py-spy. It is never allowed to stop the process.

use std::collections::BTreeMap;
use std::ops::Range;

use gpuwhy_model::{Frame, Mapping};
use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};

use crate::space::{Files, Space};
use crate::thread::Seen;
use crate::unwind::Variables;

/// Frames come and go while they are read.
const ATTEMPTS: usize = 4;
const MOST_STATE_BYTES: u64 = 8 << 20;
/// The only variables whose values are kept.
const NUMBERS: [&str; 2] = ["rank", "world_size"];

pub struct Python {
    spy: PythonSpy,
    /// The interpreter's file.
    pub file: String,
    /// Its own static variables.
    state: Option<Range<u64>>,
}

pub struct Thread {
    /// As the process knows it, from Python 3.11 on.
    pub id: Option<i32>,
    /// Innermost first.
    pub frames: Vec<Seen>,
    pub numbers: BTreeMap<String, u32>,
}

impl Python {
    /// `None` if the process is not Python, and an error if it cannot be read.
    pub fn of(space: &mut Space, files: &mut Files) -> Option<Result<Python, String>> {
        let named = |start: &str| space.mappings().iter().find(|it| it.file.name().starts_with(start)).cloned();
        let Mapping { start, file, .. } = named("libpython3.").or_else(|| named("python"))?;
        let config = Config {
            blocking: LockingStrategy::NonBlocking,
            full_filenames: true,
            collect_thread_names: false,
            dump_locals: 1,
            ..Config::default()
        };
        read_process_memory::read_through(space.pid, space.memory.clone());
        let spy = PythonSpy::new(space.pid, &config).or_else(|_| PythonSpy::new(space.pid, &config));
        let state = space.object_at(start, files).and_then(|(object, address)| {
            let (range, moved_by) = (object.variables.clone()?, start.wrapping_sub(address));
            Some(range.start.wrapping_add(moved_by)..range.end.wrapping_add(moved_by))
        });
        let unknown =
            |error| format!("{file} is starting or ending, or is a Python that gpuwhy does not know ({error})");
        Some(spy.map_err(unknown).map(|spy| Python { spy, file: file.to_string(), state }))
    }

    /// The main thread comes first.
    pub fn threads(&mut self, space: &Space) -> Result<Vec<Thread>, String> {
        read_process_memory::read_through(space.pid, space.memory.clone());
        let mut failure = String::new();
        for attempt in 1..=ATTEMPTS {
            self.spy.config.dump_locals = u64::from(attempt < ATTEMPTS);
            match self.spy.get_stack_traces() {
                Ok(traces) => return Ok(traces.into_iter().rev().map(thread).collect()),
                Err(error) => failure = format!("its Python frames could not be read ({error})"),
            }
        }
        Err(failure)
    }

    /// It changes as Python code runs, and so stands in for a module's variables, which py-spy does not give.
    pub fn checksum(&self, space: &Space) -> Option<u32> {
        let state = self.state.as_ref()?;
        let length = state.end.checked_sub(state.start)?.min(MOST_STATE_BYTES);
        space.read(state.start, length as usize).map(|bytes| crc32fast::hash(&bytes))
    }
}

fn thread(trace: StackTrace) -> Thread {
    let seen = |frame: &py_spy::Frame| {
        let mut checksum = crc32fast::Hasher::new();
        for local in frame.locals.iter().flatten() {
            checksum.update(&local.addr.to_ne_bytes());
            // A counter may get the address that it had before. Other threads may change what a container holds.
            checksum
                .update(local.repr.as_deref().filter(|it| it.parse::<f64>().is_ok()).unwrap_or_default().as_bytes());
        }
        Seen {
            frame: Frame::python(&frame.name, &frame.filename, u32::try_from(frame.line).ok().filter(|line| *line > 0)),
            variables: frame.locals.as_ref().map(|_| Variables::of_checksum(checksum.finalize())).unwrap_or_default(),
        }
    };
    Thread {
        id: trace.os_thread_id.map(|id| id as i32),
        frames: trace.frames.iter().map(seen).collect(),
        numbers: numbers(&trace.frames),
    }
}

/// A library's `rank` may be that within a group, so the outermost is kept. Of the others, the innermost is. A forked worker also has its parent's frames, which are not about itself.
fn numbers(frames: &[py_spy::Frame]) -> BTreeMap<String, u32> {
    let own = frames.iter().take_while(|frame| !frame.filename.ends_with("multiprocessing/process.py"));
    let mut numbers = BTreeMap::new();
    for frame in own {
        for local in frame.locals.iter().flatten() {
            let is_spawned = local.name == "i"
                && frame.name == "_wrap"
                && frame.filename.ends_with("torch/multiprocessing/spawn.py");
            let name = NUMBERS.into_iter().find(|name| *name == local.name).or(is_spawned.then_some("spawned_as"));
            let name = name.filter(|name| *name == "rank" || !numbers.contains_key(*name));
            numbers.extend(name.map(String::from).zip(local.repr.as_ref().and_then(|value| value.parse().ok())));
        }
    }
    numbers
}
