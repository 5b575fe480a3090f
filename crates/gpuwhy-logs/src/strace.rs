//! Turns strace's text into the processes and events that the tracer records.

mod calls;
mod syntax;

use std::collections::{HashMap, VecDeque};

use gpuwhy_model::{End, Failure, Level, Process, Run, Text, push_keeping_ends};
use syntax::{Body, Entry};

use crate::clean::{Cleaned, clean};
use crate::wrapping::Numbered;

const NOTICE: &str = "strace: Process ";
const MOST_LIVE: usize = 8192;
const MOST_KEPT: usize = 128;
const MOST_FAILURES: usize = 24;
/// A failed call that more successful ones than this follow was got over.
const RECENT: u64 = 40;

#[derive(Default)]
pub struct Trace {
    /// By pid. Until a trace names pids, its one process is here under the `unnamed` pid.
    live: HashMap<i32, Live>,
    /// The pid of each thread.
    threads: HashMap<i32, i32>,
    /// The start of each thread's call that has yet to be resumed.
    unfinished: HashMap<i32, String>,
    /// The start of a line whose rest is on the next.
    interrupted: String,
    ended: Vec<Live>,
    started: u32,
    is_split: bool,
    unnamed: i32,
    /// The pid that the `unnamed` process has turned out to have.
    real_pid: Option<i32>,
    /// The latest failed calls of this file: the process, its step then, and the line.
    failures: VecDeque<(i32, u64, u64, Cleaned)>,
}

#[derive(Default)]
struct Live {
    process: Process,
    descriptors: HashMap<i64, Text>,
    /// Standard descriptors that were closed, and whether something has taken each since.
    freed: HashMap<u8, bool>,
}

/// Whether a block of lines is mostly strace's, by a sample from its end.
pub fn fills(block: &[u8]) -> bool {
    let sample = block.rsplit(|&byte| byte == b'\n').take(12);
    sample
        .filter(|line| {
            memchr::memmem::find(line, b" = ").is_some() && syntax::parse(&String::from_utf8_lossy(line)).is_some()
        })
        .count()
        >= 3
}

impl Trace {
    /// `strace -ff` writes `NAME.PID`.
    pub fn begin_file(&mut self, name: &str) {
        let pid = name.trim_end_matches(".gz").rsplit_once('.').and_then(|(_, pid)| pid.parse().ok());
        self.is_split |= pid.is_some();
        (self.unnamed, self.real_pid) = (pid.unwrap_or(-1 - self.started as i32), pid);
    }

    /// Records strace's lines, and puts in their place what the traced program printed.
    pub fn take_from(&mut self, lines: Vec<Numbered<Cleaned>>) -> Vec<Numbered<Cleaned>> {
        let (mut output, mut next) = (Vec::new(), 0);
        while let Some((number, line)) = lines.get(next) {
            // A mailer may have wrapped the call.
            let most = if line.text.contains('(') { 4.min(lines.len() - next) } else { 1 };
            let joined =
                |count: usize| Vec::from_iter(lines[next..next + count].iter().map(|(_, line)| &*line.text)).join(" ");
            let is_whole =
                |(_, line): &Numbered<Cleaned>| syntax::parse(&line.text).is_some() || line.text.contains(NOTICE);
            let wrapped = (2..=most)
                .take_while(|count| !lines[next..next + count].iter().any(is_whole))
                .find(|count| syntax::parse(&joined(*count)).is_some());
            let whole = wrapped.map(|count| Cleaned { text: joined(count), ..line.clone() });
            match self.read(*number, whole.as_ref().unwrap_or(line)) {
                Some(printed) => output.extend(printed.into_iter().map(|line| (*number, line))),
                None => output.push((*number, line.clone())),
            }
            next += wrapped.unwrap_or(1);
        }
        output
    }

    /// `None` if the line is not strace's.
    fn read(&mut self, number: u64, line: &Cleaned) -> Option<Vec<Cleaned>> {
        // On stderr, strace's own notice lands in the middle of a call's line.
        if let Some((start, _)) = line.text.split_once(NOTICE) {
            self.interrupted = start.to_owned();
            return Some(Vec::new());
        }
        let whole = std::mem::take(&mut self.interrupted) + &line.text;
        let Entry { pid, body } = syntax::parse(&whole).or_else(|| syntax::parse(&line.text))?;
        let tid = self.thread(pid, matches!(body, Body::Resumed(_)));
        let pid = self.threads.get(&tid).copied().unwrap_or(tid);
        let text = match body {
            Body::Call(text) => text.to_owned(),
            Body::Unfinished(start) => {
                if self.unfinished.len() < MOST_LIVE {
                    self.unfinished.insert(tid, start.to_owned());
                }
                return Some(Vec::new());
            }
            Body::Resumed(rest) => self.unfinished.remove(&tid).unwrap_or_default() + rest,
            Body::Ended(end) => {
                self.end(tid, pid, end);
                return Some(Vec::from_iter(matches!(end, End::Signal(_)).then(|| line.clone())));
            }
            Body::Signal => return Some(Vec::new()),
        };
        let Some(call) = syntax::call(&text) else { return Some(Vec::new()) };
        if call.is_clone() {
            self.adopt(pid, call.result as i32, text.contains("CLONE_THREAD"));
        }
        if tid != pid {
            self.revive(pid);
        }
        let Some(live) = self.process(pid) else { return Some(Vec::new()) };
        if let Some(text) = live.record(&call) {
            let failure = (pid, live.process.steps, number, Cleaned { text, ..line.clone() });
            self.failures.push_back(failure);
            self.failures.drain(..self.failures.len().saturating_sub(MOST_FAILURES));
        }
        Some(call.printed().iter().flat_map(|bytes| clean(bytes)).collect())
    }

    /// The failed calls that no process got over, with English errors and descriptors as paths, to be read as messages.
    pub fn last_failures(&mut self) -> Vec<(u64, Cleaned)> {
        let process = |pid| {
            self.live.get(&pid).or(self.ended.iter().rfind(|gone| gone.process.pid == pid)).map(|live| &live.process)
        };
        let is_last = |pid, step: u64| {
            process(pid).is_some_and(|p| p.end != Some(End::Exit(0)) && p.steps.saturating_sub(step) <= RECENT)
        };
        let last = self
            .failures
            .iter()
            .filter(|(pid, step, ..)| is_last(*pid, *step))
            .map(|(_, _, number, line)| (*number, line.clone()))
            .collect();
        self.failures.clear();
        last
    }

    pub fn finish(mut self) -> Option<Run> {
        let mut rest: Vec<Live> = self.live.into_values().filter(|live| is_eventful(&live.process)).collect();
        rest.sort_by_key(|live| live.process.id);
        rest.into_iter().for_each(|live| drop(push_keeping_ends(&mut self.ended, live, MOST_KEPT)));
        let mut processes: Vec<Process> = self.ended.into_iter().map(|live| live.process).collect();
        // Files are read one after another, which says nothing of what followed what.
        processes.iter_mut().filter(|_| self.is_split).for_each(|process| process.followed_by = None);
        let run = Run {
            level: Level::Deep,
            failure: Some(Failure::Status),
            started_processes: self.started,
            ..Run::default()
        };
        (self.started > 0).then_some(Run { processes, ..run })
    }

    /// On stderr, strace leaves the pid off while there is only one process.
    fn thread(&mut self, pid: Option<i32>, is_resuming: bool) -> i32 {
        let Some(pid) = pid else { return self.unnamed };
        if self.real_pid == Some(pid) {
            return self.unnamed;
        }
        if self.threads.contains_key(&pid) || self.live.contains_key(&pid) {
            return pid;
        }
        // A child can speak before its parent's `clone` returns.
        let cloning = self
            .unfinished
            .iter()
            .filter(|(_, call)| ["clone", "fork", "vfork"].iter().any(|name| call.starts_with(name)));
        match cloning.map(|(tid, call)| (*tid, call.contains("CLONE_THREAD"))).min().filter(|_| !is_resuming) {
            Some((parent, is_thread)) => {
                self.adopt(self.threads.get(&parent).copied().unwrap_or(parent), pid, is_thread)
            }
            None if self.real_pid.is_none() && self.live.contains_key(&self.unnamed) => {
                self.real_pid = Some(pid);
                return self.unnamed;
            }
            None => {}
        }
        pid
    }

    fn adopt(&mut self, parent: i32, child: i32, is_thread: bool) {
        if child <= 0
            || self.live.contains_key(&child)
            || self.threads.contains_key(&child)
            || self.ended.iter().any(|gone| gone.process.pid == child)
        {
            return;
        }
        if is_thread {
            self.threads.extend((self.threads.len() < MOST_LIVE).then_some((child, parent)));
            return;
        }
        let Some(from) = self.process(parent) else { return };
        let inherited = (from.process.id, from.process.program.clone(), from.descriptors.clone(), from.freed.clone());
        if let Some(live) = self.process(child) {
            (live.process.parent, live.process.program) = (Some(inherited.0), inherited.1);
            (live.descriptors, live.freed) = (inherited.2, inherited.3);
        }
    }

    /// With a file for each thread, a thread's calls are read after its process has ended.
    fn revive(&mut self, pid: i32) {
        if let Some(index) =
            self.ended.iter().rposition(|gone| gone.process.pid == pid).filter(|_| !self.live.contains_key(&pid))
        {
            self.live.insert(pid, self.ended.remove(index));
        }
    }

    fn process(&mut self, pid: i32) -> Option<&mut Live> {
        if !self.live.contains_key(&pid) && self.live.len() < MOST_LIVE {
            self.live.insert(
                pid,
                Live { process: Process { id: self.started, pid, ..Process::default() }, ..Live::default() },
            );
            self.started += 1;
        }
        self.live.get_mut(&pid)
    }

    fn end(&mut self, tid: i32, pid: i32, end: End) {
        self.unfinished.remove(&tid);
        if tid != pid {
            self.threads.remove(&tid);
        } else if let Some(mut live) = self.live.remove(&pid) {
            (live.process.end, live.process.followed_by) = (Some(end), Some(self.started));
            if is_eventful(&live.process) {
                push_keeping_ends(&mut self.ended, live, MOST_KEPT);
            }
        }
    }
}

fn is_eventful(process: &Process) -> bool {
    process.id == 0 || process.failed() || !process.failed_calls.is_empty() || !process.stdio.is_empty()
}
