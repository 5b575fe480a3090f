//! Answers each stop: tells the recorder, and resumes the thread towards the next stop that is wanted.

use std::collections::HashMap;
use std::panic::{AssertUnwindSafe, catch_unwind};

use gpuwhy_model::Level;
use libc::{
    PTRACE_EVENT_CLONE, PTRACE_EVENT_EXEC, PTRACE_EVENT_EXIT, PTRACE_EVENT_FORK, PTRACE_EVENT_SECCOMP,
    PTRACE_EVENT_STOP, PTRACE_EVENT_VFORK,
};

use super::decode::Interest;
use super::handover::Handover;
use super::recorder::Recorder;
use crate::abi::Registers;
use crate::outside::Departure;
use crate::status::Status;
use crate::sys::ptrace;

const CALL_STOP: i32 = libc::SIGTRAP | 0x80;

pub struct Session {
    keeps_stdio: bool,
    order: Order,
    handover: Option<Handover>,
    /// `None` once the command has ended.
    recorder: Option<Recorder>,
    threads: HashMap<i32, Thread>,
}

/// Which of a watched call's two first stops comes first. Linux changed that in 4.8, and gVisor did not follow,
/// whatever release it claims. So the first watched call is [`crate::sys::seccomp::probe`], which changes the register
/// of the result once it has been made.
#[derive(Clone, Copy, PartialEq)]
enum Order {
    Unknown,
    EntryFirst,
    FilterFirst,
}

#[derive(Default)]
struct Thread {
    /// What its next call stop is, unless that is the entry to a new call.
    call: Option<Call>,
    /// The filter has stopped it, and the entry to the same call is still to come.
    is_before_entry: bool,
    departure: Option<Departure>,
}

enum Call {
    /// The exit of a call whose result is of no interest.
    Ignored,
    /// With the registers at its entry.
    Awaited(Registers),
    /// Another call is being made in this one's place. Should that return, this one is made again.
    Replaced(Registers),
}

impl Session {
    pub fn new(level: Level, keeps_stdio: bool, recorder: Recorder) -> Session {
        let order = if level == Level::Calls { Order::Unknown } else { Order::EntryFirst };

        Session { keeps_stdio, order, handover: None, recorder: Some(recorder), threads: HashMap::new() }
    }

    pub fn thread_count(&self) -> usize {
        self.threads.len()
    }

    /// Whether the thread that was last resumed waits for this very processor.
    pub fn is_handing_over(&self) -> bool {
        self.handover.as_ref().is_some_and(Handover::is_staying)
    }

    /// From now on, stops are only resumed.
    pub fn stop_recording(&mut self) -> Option<Recorder> {
        self.stop_handing_over();
        self.recorder.take()
    }

    fn stop_handing_over(&mut self) {
        self.handover.take().iter_mut().for_each(Handover::leave);
    }

    pub fn handle(&mut self, tid: i32, status: i32) {
        self.handover.iter_mut().for_each(|handover| handover.stopped(tid));
        let mut thread = self.threads.remove(&tid).unwrap_or_default();
        if libc::WIFSTOPPED(status) {
            self.stopped(tid, &mut thread, status);
            self.threads.insert(tid, thread);
        } else {
            self.record(|recorder| recorder.ended(tid, status));
        }
    }

    fn stopped(&mut self, tid: i32, thread: &mut Thread, status: i32) {
        let (event, signal) = (status >> 16, libc::WSTOPSIG(status));
        let message = || ptrace::event_message(tid).unwrap_or(0) as i32;
        let mut deliver = 0;
        self.record(|recorder| recorder.stopped(tid));
        match (event, signal) {
            (0, CALL_STOP) => self.at_call(tid, thread),
            // A call that has been replaced is not the program's.
            (PTRACE_EVENT_SECCOMP, _) if matches!(thread.call, Some(Call::Replaced(_))) => {}
            (PTRACE_EVENT_SECCOMP, _) => {
                thread.call = match self.order {
                    Order::Unknown => Registers::of(tid).map(Call::Awaited),
                    _ => self.entering(tid, thread, Registers::of(tid)),
                };
                thread.is_before_entry = self.order == Order::FilterFirst && thread.call.is_some();
            }
            (PTRACE_EVENT_FORK | PTRACE_EVENT_VFORK | PTRACE_EVENT_CLONE, _) => {
                self.record(|recorder| recorder.adopt(message()));
                thread.call = self.steps(tid).then_some(Call::Ignored);
            }
            (PTRACE_EVENT_EXEC, _) => {
                // The thread that called `exec` has taken over the leader's id.
                let former = message();
                self.threads.remove(&former);
                let departure = self.record(|recorder| recorder.executed(tid, former)).flatten();
                let call = (departure.is_some() || self.steps(tid)).then_some(Call::Ignored);
                *thread = Thread { call, departure, is_before_entry: false };
            }
            (PTRACE_EVENT_EXIT, _) => {
                self.record(|recorder| recorder.exiting(tid, message()));
            }
            (PTRACE_EVENT_STOP, libc::SIGSTOP | libc::SIGTSTP | libc::SIGTTIN | libc::SIGTTOU) => {
                return ptrace::listen(tid);
            }
            (0, _) => {
                deliver = signal;
                self.record(|recorder| recorder.signalled(tid, signal));
                undo_interruption(tid, signal);
            }
            _ => {}
        }
        let at_call = thread.call.is_some() || thread.departure.is_some() || self.steps(tid);
        let resume = || ptrace::resume(tid, at_call, deliver);
        match &mut self.handover {
            Some(handover)
                if matches!((event, signal), (PTRACE_EVENT_SECCOMP | PTRACE_EVENT_EXEC, _) | (0, CALL_STOP)) =>
            {
                handover.resume(tid, resume)
            }
            _ => resume(),
        }
    }

    fn at_call(&mut self, tid: i32, thread: &mut Thread) {
        if std::mem::take(&mut thread.is_before_entry) {
            return;
        }
        let result = || Registers::of(tid).map(|exit| exit.result());
        match thread.call.take() {
            Some(Call::Awaited(entry)) if self.order == Order::Unknown => {
                let has_returned = result() != Some(entry.result());
                self.order = if has_returned { Order::EntryFirst } else { Order::FilterFirst };
                // It relies on the filter's stop being the last before the call is made.
                self.handover = has_returned.then(Handover::new).flatten();
            }
            Some(Call::Ignored) => {}
            Some(Call::Awaited(entry)) => {
                result().map(|result| self.record(|recorder| recorder.returned(tid, &entry, result)));
            }
            Some(Call::Replaced(entry)) => {
                self.record(|recorder| recorder.replacement_returned(tid, result().unwrap_or(-1)));
                entry.repeat(tid);
            }
            None => {
                let entry = Registers::of(tid);
                let is_filtered = entry.as_ref().and_then(|entry| self.record(|recorder| recorder.stepped(tid, entry)));
                // The filter's stop follows, unless another filter refuses the call.
                let is_too_early = is_filtered == Some(true) && thread.departure.is_none();
                thread.call = if is_too_early { Some(Call::Ignored) } else { self.entering(tid, thread, entry) };
            }
        }
    }

    fn entering(&mut self, tid: i32, thread: &mut Thread, entry: Option<Registers>) -> Option<Call> {
        let Some(entry) = entry else { return self.steps(tid).then_some(Call::Ignored) };
        if let Some(departure) = thread.departure.take() {
            if departure.begin(tid, entry.clone()).is_some() {
                return Some(Call::Replaced(entry));
            }
            self.record(|recorder| recorder.replacement_returned(tid, -1));
        }
        let would_take_stdio =
            self.keeps_stdio && self.record(|recorder| recorder.would_take_stdio(tid, &entry)) == Some(true);
        if would_take_stdio && entry.clone().open_null_instead(tid).is_some() {
            return Some(Call::Replaced(entry));
        }
        let interest = self.record(|recorder| recorder.entering(tid, &entry)).unwrap_or(Interest::UNKNOWN);
        // A thread with a real-time priority would keep the tracer from the one processor that it has.
        if ["sched_setscheduler", "sched_setattr"].contains(&entry.name()) {
            self.stop_handing_over();
        }
        if interest.may_see_binding {
            self.handover.iter_mut().for_each(|handover| handover.beware_of(tid));
        }
        match interest.wants_result {
            true => Some(Call::Awaited(entry)),
            false => self.steps(tid).then_some(Call::Ignored),
        }
    }

    /// Whether the thread stops at every call.
    fn steps(&mut self, tid: i32) -> bool {
        self.recorder.as_mut().is_some_and(|recorder| recorder.steps(tid))
    }

    fn record<T>(&mut self, work: impl FnOnce(&mut Recorder) -> T) -> Option<T> {
        let recorder = self.recorder.as_mut()?;
        catch_unwind(AssertUnwindSafe(|| work(recorder))).ok()
    }
}

/// The kernel drops an ignored signal, unless the process is traced. Then it wakes `epoll_wait` and its like with
/// EINTR.
fn undo_interruption(tid: i32, signal: i32) {
    let Some(registers) = Registers::of(tid).filter(Registers::is_interrupted) else { return };
    let status = Status::of(tid);
    let is_in = |set| status.mask(set) >> (signal - 1) & 1 == 1;
    let ignored_by_default = [libc::SIGCHLD, libc::SIGURG, libc::SIGWINCH].contains(&signal);
    if is_in("SigIgn:") || (ignored_by_default && !is_in("SigCgt:")) {
        registers.restart(tid);
    }
}
