//! Chooses which ended processes to keep, so that a run of any length takes bounded memory.

use std::collections::{BTreeSet, HashSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::mem::discriminant;

use gpuwhy_model::{Errno, Note, Process, Run, Text, Tool, push_keeping_ends};

const MOST_FAILED: usize = 96;
const MOST_OTHERS: usize = 32;
/// Of one kind.
const MOST_NOTES: usize = 4;
/// Of headers, created files and kinds of process.
const MOST_NAMES: usize = 8192;
/// All that is kept of failed processes, since one alone can have megabytes of arguments and headers.
const MOST_BYTES: usize = 6 << 20;

#[derive(Default)]
pub struct Book {
    pub run: Run,
    /// Each with its place in the order of ending.
    failed: Vec<(u32, Process)>,
    others: Vec<(u32, Process)>,
    root: Option<Process>,
    closed: u32,
    dropped: u64,
    headers: BTreeSet<Text>,
    kinds: HashSet<u64>,
}

impl Book {
    pub fn next_id(&mut self) -> u32 {
        self.run.started_processes += 1;
        self.run.started_processes - 1
    }

    pub fn last_failed(&self) -> Option<u32> {
        self.failed.last().map(|(_, process)| process.id)
    }

    pub fn note(&mut self, note: Note) {
        let alike = self.run.notes.iter().filter(|other| discriminant(*other) == discriminant(&note));
        if !self.run.notes.contains(&note) && alike.count() < MOST_NOTES {
            self.run.notes.push(note);
        }
    }

    pub fn created_in_shm(&mut self, path: Text) {
        if self.run.shm_created.len() < MOST_NAMES && self.run.shm_created.last() != Some(&path) {
            self.run.shm_created.push(path);
        }
    }

    pub fn removed(&mut self, path: Text, program: &Text) {
        if path.is_under("/dev/shm")
            && self.run.shm_removed.len() < MOST_NAMES
            && self.run.shm_created.iter().rev().any(|created| *created == path)
        {
            self.run.shm_removed.push((path, program.clone()));
        }
    }

    /// Of a process that succeeded. A worker can pass its error to its parent and exit 0, and a conflict among
    /// libraries matters even then, so one of each kind is kept.
    pub fn is_worth_keeping(&mut self, process: &Process, tool: Option<Tool>) -> bool {
        let is_driver = matches!(tool, Some(Tool::Driver | Tool::Clang));
        // A build starts thousands of these, and they have nothing to tell unless they fail.
        if process.id != 0 && !is_driver && (tool.is_some() || process.name().rsplit('-').next() == Some("as")) {
            return false;
        }
        let mut kind = DefaultHasher::new();
        (&process.program, process.code().collect::<Vec<_>>(), process.misses.len(), process.stdio.len())
            .hash(&mut kind);
        process.failed_calls.iter().for_each(|call| (&call.call, call.errno.0).hash(&mut kind));
        let eventful = process.code().count() > 3 || !process.misses.is_empty() || is_driver || has_trouble(process);
        process.id == 0 || (eventful && self.kinds.len() < MOST_NAMES && self.kinds.insert(kind.finish()))
    }

    pub fn close(&mut self, mut process: Process) {
        self.closed += 1;
        process.followed_by = process.end.map(|_| self.run.started_processes);
        // A search goes on until it finds the name, so its last attempt is the file.
        let found = process.headers.chunk_by(|a, b| a.name() == b.name()).filter_map(<[Text]>::last);
        let room = MOST_NAMES.saturating_sub(self.headers.len());
        let new: Vec<Text> = found.filter(|path| !self.headers.contains(path)).take(room).cloned().collect();
        self.headers.extend(new);

        if process.id == 0 {
            // The names of a user's data are kept only where they may explain a failure.
            if process.end.is_some() && !process.failed() {
                (process.inputs, process.outputs) = Default::default();
            }
            self.root = Some(process);
        } else if process.failed() {
            self.dropped +=
                u64::from(push_keeping_ends(&mut self.failed, (self.closed, process), MOST_FAILED).is_some());
            self.dropped += trim(&mut self.failed, MOST_BYTES);
        } else if process.context.is_some() || has_trouble(&process) {
            (process.headers, process.inputs, process.outputs) = Default::default();
            push_keeping_ends(&mut self.others, (self.closed, process), MOST_OTHERS);
            trim(&mut self.others, MOST_BYTES / 2);
        }
    }

    pub fn finish(&mut self) -> Run {
        let Book { mut run, mut failed, others, root, dropped, headers, .. } = std::mem::take(self);
        failed.extend(others);
        failed.sort_by_key(|(order, _)| *order);
        run.processes = failed.into_iter().map(|(_, process)| process).chain(root).collect();
        if run.processes.iter().any(Process::failed) {
            run.headers = headers.into_iter().collect();
        }
        run.notes.extend((dropped > 0).then_some(Note::Dropped { processes: dropped }));
        run
    }
}

fn has_trouble(process: &Process) -> bool {
    let serious = [Errno::EPERM, Errno::EACCES, Errno::ENOSPC, Errno::EDQUOT, Errno::EROFS];
    process.fault.is_some()
        || !process.stdio.is_empty()
        || !process.shortages.is_empty()
        || !process.denials.is_empty()
        || process.forked.as_ref().is_some_and(|fork| !fork.devices.is_empty())
        || process.failed_calls.iter().any(|call| serious.contains(&call.errno))
}

/// Drops from the middle until the list fits, and returns how many went.
fn trim(list: &mut Vec<(u32, Process)>, most: usize) -> u64 {
    let weight = |(_, process): &(u32, Process)| {
        let variables =
            process.context.iter().flat_map(|context| &context.environment.0).flat_map(|(name, value)| [name, value]);
        let texts = process.arguments.iter().chain(&process.headers).chain(process.code()).chain(variables);
        texts.map(|text| text.bytes().len() + 48).sum::<usize>()
    };
    let (mut total, mut dropped): (usize, _) = (list.iter().map(weight).sum(), 0);
    while total > most && list.len() > 2 {
        total -= weight(&list.remove((list.len() / 4).max(1)));
        dropped += 1;
    }
    dropped
}
