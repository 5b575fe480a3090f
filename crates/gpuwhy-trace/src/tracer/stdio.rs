//! Follows descriptors 0 to 2: who closed one, and what then took it.
//!
//! Most programs close these as they exit, and shells do all the time. So a close only copies the top of the stack, and
//! that is unwound if something takes the descriptor and keeps it.

use std::fs;
use std::ops::RangeInclusive;

use gpuwhy_model::{Handle, Process, Stack, StdioChange, Text, Transition, Witness};

use super::decode::target;
use super::recorder::Stop;

use crate::abi::Registers;
use crate::status::Status;

/// Opening, mapping and closing a file, as the loader does, takes no more steps than this.
const IN_PASSING: u64 = 3;
/// Unwinding costs about as much as fifty stops.
const MOST_RECORDED: u32 = 200;
/// So many calls of a process are followed one by one while a descriptor is free. A socket that takes it later is found
/// at the next open, without its maker.
const MOST_FOLLOWED: u32 = 1000;

#[derive(Clone, Default)]
pub struct Standard {
    /// `None` for a descriptor that is what it is meant to be.
    slots: [Option<Slot>; 3],
    recorded: u32,
    followed: u32,
}

#[derive(Clone)]
struct Slot {
    closed: Act,
    taken: Option<(Act, Handle)>,
}

#[derive(Clone, Default)]
struct Act {
    step: u64,
    program: Option<Text>,
    stack: Option<Stack>,
    recorded: bool,
}

impl Standard {
    pub fn has_free(&self) -> bool {
        self.slots.iter().flatten().any(|slot| slot.taken.is_none())
    }

    pub fn was_just_freed(&self) -> bool {
        self.followed < MOST_FOLLOWED && self.has_free()
    }

    /// Says whether the call was followed for the sake of a free descriptor.
    pub fn count_call(&mut self) -> bool {
        let is_followed = self.was_just_freed();
        self.followed += u32::from(is_followed);
        is_followed
    }

    pub fn is_ordinary(&self, descriptor: usize) -> bool {
        self.slots[descriptor].is_none()
    }

    /// The observer has opened `/dev/null`, with this result. Unless that filled a gap, it must not try again.
    pub fn plugged(&mut self, result: i64) {
        match usize::try_from(result).ok().and_then(|descriptor| self.slots.get_mut(descriptor)) {
            Some(slot) => *slot = None,
            None => self.slots = Default::default(),
        }
    }

    /// For a forked child, whose own record is still empty.
    pub fn inherited(&self) -> Standard {
        let mut copy = Standard { slots: self.slots.clone(), recorded: 0, followed: 0 };
        for slot in copy.slots.iter_mut().flatten() {
            for act in std::iter::once(&mut slot.closed).chain(slot.taken.as_mut().map(|(act, _)| act)) {
                (act.step, act.recorded) = (0, false);
            }
        }
        copy
    }

    /// What is open across an `exec` is the new program's stream. `before` still describes the old program.
    pub fn after_exec(&mut self, pid: i32, before: &Process) {
        for (descriptor, slot) in self.slots.iter_mut().enumerate() {
            let program =
                slot.take().map_or(Some(before.program.clone()).filter(|p| !p.is_empty()), |slot| slot.closed.program);
            let is_closed = fs::read_link(format!("/proc/{pid}/fd/{descriptor}"))
                .is_err_and(|e| e.kind() == std::io::ErrorKind::NotFound);
            *slot = is_closed.then(|| Slot { closed: Act { program, ..Act::default() }, taken: None });
        }
    }

    /// Records what still sits on a freed descriptor, also where the close or the taking went unseen.
    pub fn at_exit(&mut self, tid: i32, process: &mut Process, witness: &mut dyn Witness) {
        for descriptor in 0..3 {
            let unseen = || Act { step: process.steps, program: Some(process.program.clone()), ..Act::default() };
            match &mut self.slots[descriptor] {
                Some(slot) if slot.taken.is_none() => {
                    slot.taken = handle(tid, descriptor).map(|handle| (unseen(), handle))
                }
                Some(_) => {}
                // What came through `exec` cannot be marked to close on it.
                slot @ None => {
                    let closed = Act { recorded: true, ..Act::default() };
                    *slot = handle(tid, descriptor)
                        .filter(|h| h.close_on_exec)
                        .map(|handle| Slot { closed, taken: Some((unseen(), handle)) });
                }
            }
            self.record(tid, descriptor, None, process, witness);
        }
    }

    fn record(
        &mut self,
        tid: i32,
        descriptor: usize,
        release: Option<Act>,
        process: &mut Process,
        witness: &mut dyn Witness,
    ) {
        let Some(Slot { closed, taken: Some((taken, handle)) }) = &mut self.slots[descriptor] else { return };
        let mut release = release;
        let acts = [(closed, Transition::Closed), (taken, Transition::Taken(handle.clone()))];
        for (act, change) in acts.into_iter().chain(release.as_mut().map(|act| (act, Transition::Released))) {
            if !std::mem::replace(&mut act.recorded, true) && self.recorded < MOST_RECORDED {
                self.recorded += 1;
                let caller = act.stack.as_ref().and_then(|stack| witness.caller(tid, stack));
                process.record_stdio(StdioChange {
                    step: act.step,
                    descriptor: descriptor as u8,
                    change,
                    program: act.program.clone(),
                    caller,
                });
            }
        }
    }
}

impl Stop<'_> {
    pub fn closed(&mut self, entry: &Registers, descriptors: RangeInclusive<u32>) {
        for descriptor in descriptors.map(|descriptor| descriptor as usize) {
            self.release(entry, descriptor);
            if self.live.standard.is_ordinary(descriptor) {
                self.live.standard.slots[descriptor] = Some(Slot { closed: self.act(entry), taken: None });
            }
        }
    }

    /// Whether this call comes from the code that freed the lowest free descriptor.
    pub fn is_by_the_closer(&mut self, entry: &Registers) -> bool {
        let Some(Slot { closed, .. }) = self.live.standard.slots.iter().flatten().find(|slot| slot.taken.is_none())
        else {
            return true;
        };
        let mut object = |stack: &Stack| self.witness.caller(self.tid, stack).map(|caller| caller.object);
        closed.stack.as_ref().is_some_and(|stack| object(stack) == object(&entry.stack(self.tid)))
    }

    /// By `dup2`, which is how a stream is put there on purpose.
    pub fn overwritten(&mut self, entry: &Registers, descriptor: usize) {
        self.release(entry, descriptor);
        self.live.standard.slots[descriptor] = None;
    }

    /// After a call that made descriptors. One that it did not make was taken by a call that is not watched.
    pub fn look_for_takers(&mut self, entry: &Registers, made: impl Fn(usize) -> bool) {
        for descriptor in 0..3 {
            let is_free = self.live.standard.slots[descriptor].as_ref().is_some_and(|slot| slot.taken.is_none());
            let Some(handle) = is_free.then(|| handle(self.tid, descriptor)).flatten() else { continue };
            let (mut act, at_once) = (self.act(entry), !may_be_passing(&handle));
            act.stack.take_if(|_| !made(descriptor));
            if let Some(slot) = &mut self.live.standard.slots[descriptor] {
                slot.taken = Some((act, handle));
            }
            // The library may be unloaded before the end, and its stack would then mean nothing.
            if at_once {
                self.live.standard.record(self.tid, descriptor, None, &mut self.live.process, self.witness);
            }
        }
    }

    fn release(&mut self, entry: &Registers, descriptor: usize) {
        let Some(Slot { taken: Some((taken, handle)), .. }) = &self.live.standard.slots[descriptor] else { return };
        if !may_be_passing(handle)
            || self.live.process.steps - taken.step > IN_PASSING
            || entry.argument(0) as usize != descriptor
        {
            let act = self.act(entry);
            self.live.standard.record(self.tid, descriptor, Some(act), &mut self.live.process, self.witness);
        }
        if let Some(slot) = &mut self.live.standard.slots[descriptor] {
            slot.taken = None;
        }
    }

    fn act(&self, entry: &Registers) -> Act {
        let process = &self.live.process;
        Act {
            step: process.steps,
            program: Some(process.program.clone()),
            stack: Some(entry.stack(self.tid)),
            recorded: false,
        }
    }
}

/// A plain file that is only read, as programs do by the hundred.
fn may_be_passing(handle: &Handle) -> bool {
    !handle.writable && handle.target.path().is_absolute() && !handle.target.is_under("/dev")
}

/// The file that stderr goes to. Not one that is appended to, which can hold the errors of earlier runs.
pub fn error_log(tid: i32) -> Option<Text> {
    let is_log = |path: &Text| {
        path.path().is_absolute()
            && !path.is_under("/dev")
            && flags(tid, 2).is_some_and(|flags| flags & libc::O_APPEND == 0)
    };
    target(tid, 2).filter(is_log)
}

fn flags(tid: i32, descriptor: usize) -> Option<i32> {
    i32::from_str_radix(Status::of_descriptor(tid, descriptor).field("flags:")?, 8).ok()
}

fn handle(tid: i32, descriptor: usize) -> Option<Handle> {
    let flags = flags(tid, descriptor)?;
    let (writable, close_on_exec) = (flags & libc::O_ACCMODE != libc::O_RDONLY, flags & libc::O_CLOEXEC != 0);
    Some(Handle { target: target(tid, descriptor as i32)?, writable, close_on_exec })
}
