//! Follows the processes of a run, and takes their facts while they can still be read.

use std::collections::HashMap;
use std::fs;
use std::ops::Range;
use std::os::unix::fs::MetadataExt;

use gpuwhy_model::{End, Fault, Fork, Level, Note, Process, Run, Text, Tool, View, Witness};

use super::book::Book;
use super::decode::Decoder;
use super::filters::Programs;
use super::limits::Bounds;
use super::status_field;
use super::stdio::Standard;
use crate::abi::Registers;
use crate::sys::ptrace;

const NOBODY: u32 = 65534;
/// So many calls are followed one by one under the command's own filters, which costs a run about a third of a second.
const MOST_SCREENED: u32 = 10_000;
const LONGEST_INSTRUCTION: usize = 15;
/// From the stack pointer, where the first access to a frame that does not fit can lie. Fortran's frames are huge.
const OWN_FRAME: Range<i64> = -(64 << 10)..4 << 30;

pub struct Recorder {
    level: Level,
    decoder: Decoder,
    book: Book,
    witness: Box<dyn Witness>,
    /// By pid.
    live: HashMap<i32, Live>,
    /// The pid of each thread.
    threads: HashMap<i32, i32>,
    screened: u32,
}

#[derive(Default)]
pub struct Live {
    pub process: Process,
    pub tool: Option<Tool>,
    pub standard: Standard,
    /// The last library that was opened, by descriptor. `/proc` would give only its real path.
    pub opened: Option<(i64, Text)>,
    pub bounds: Bounds,
    pub filters: Programs,
    /// The accelerators' nodes that it has opened since its `exec`.
    pub devices: Vec<Text>,
    /// Those that it has besides the first.
    more_threads: u32,
    fault_pc: u64,
    examined: bool,
}

/// A stopped thread, with all that a decoder may need.
pub struct Stop<'a> {
    pub tid: i32,
    /// Every call's result is seen anyway.
    pub sees_all: bool,
    pub live: &'a mut Live,
    pub book: &'a mut Book,
    pub witness: &'a mut dyn Witness,
}

impl Recorder {
    pub fn new(level: Level, root: i32, mut witness: Box<dyn Witness>) -> Recorder {
        let mut book = Book::default();
        let process = Process { id: book.next_id(), pid: root, ..Process::default() };
        let mut bounds = Bounds::default();
        bounds.update(&witness.limits(root));
        let (live, threads) = ([(root, Live { process, bounds, ..Live::default() })].into(), [(root, root)].into());
        Recorder { level, decoder: Decoder::default(), book, witness, live, threads, screened: 0 }
    }

    pub fn stopped(&mut self, tid: i32) {
        self.book.run.stops += 1;
        self.adopt(tid);
    }

    /// A new thread's first stop and its creator's report of it come in either order.
    pub fn adopt(&mut self, tid: i32) {
        if self.threads.contains_key(&tid) {
            return;
        }
        let status = fs::read(format!("/proc/{tid}/status")).unwrap_or_default();
        let number = |name| status_field(&status, name)?.parse::<i32>().ok();
        let Some(pid) = number("Tgid:").filter(|_| number("TracerPid:") != Some(0)) else { return };
        self.threads.insert(tid, pid);
        if pid == tid {
            let parent = number("PPid:").and_then(|parent| self.live.get(&parent));
            let mut live = parent.map(Live::child).unwrap_or_default();
            (live.process.id, live.process.pid) = (self.book.next_id(), pid);
            self.live.insert(pid, live);
        } else if let Some(live) = self.live.get_mut(&pid) {
            live.more_threads += 1;
        }
    }

    /// Whether the thread should stop at every call, to show which of them its own filters refuse.
    pub fn screens(&mut self, tid: i32) -> bool {
        self.screened < MOST_SCREENED && self.stop(tid).is_some_and(|stop| !stop.live.filters.is_empty())
    }

    pub fn screen(&mut self, tid: i32, entry: &Registers) {
        self.screened = self.screened.saturating_add(1);
        if let Some(mut stop) = self.stop(tid) {
            stop.screen(entry);
        }
    }

    /// Whether the call's result is wanted, which costs a second stop.
    pub fn entering(&mut self, tid: i32, entry: &Registers) -> bool {
        let call = self.decoder.identify(entry);
        if let Some(victim) = call.victim(entry) {
            let killer = self.stop(tid).map(|stop| stop.live.process.program.clone());
            self.live.get_mut(&victim).into_iter().for_each(|victim| victim.process.killed_by = killer.clone());
        }
        self.stop(tid).is_some_and(|mut stop| call.entering(&mut stop, entry))
    }

    pub fn would_take_stdio(&mut self, tid: i32, entry: &Registers) -> bool {
        let call = self.decoder.identify(entry);
        self.stop(tid).is_some_and(|mut stop| stop.live.standard.has_free() && call.is_no_redirection(&mut stop, entry))
    }

    pub fn returned(&mut self, tid: i32, entry: &Registers, result: i64) {
        let call = self.decoder.identify(entry);
        if let Some(mut stop) = self.stop(tid) {
            call.returned(&mut stop, entry, result);
        }
    }

    pub fn executed(&mut self, pid: i32, former: i32) {
        if former != pid {
            self.threads.remove(&former);
        }
        let Some(Stop { live, book, .. }) = self.stop(pid) else { return };
        let link = format!("/proc/{pid}/exe");
        let program = fs::read_link(&link).map(Text::new).unwrap_or_default();
        if lost_privilege(pid, &link) {
            let named = || Text::from_bytes(fs::read(format!("/proc/{pid}/comm")).unwrap_or_default().trim_ascii());
            book.note(Note::PrivilegeLost { program: if program.is_empty() { named() } else { program.clone() } });
        }
        live.standard.after_exec(pid, &live.process);
        live.process.record_exec(program);
        live.process.executed_after = book.last_failed();
        (live.tool, live.opened) = (Tool::of(&live.process.program), None);
        (live.devices, live.more_threads) = (Vec::new(), 0);
    }

    pub fn signalled(&mut self, tid: i32, signal: i32) {
        if signal == libc::SIGSYS && ptrace::fault_address(tid).is_some() {
            self.bad_call(tid);
        }
        if ![libc::SIGSEGV, libc::SIGBUS, libc::SIGILL, libc::SIGFPE].contains(&signal) {
            return;
        }
        let (Some(address), Some(Stop { live, witness, .. })) = (ptrace::fault_address(tid), self.stop(tid)) else {
            return;
        };
        // A JVM takes SIGSEGV all day, so that is only looked into if it proves fatal. A bus error is never routine.
        if signal != libc::SIGBUS && live.process.fault.as_ref().is_some_and(|earlier| earlier.signal == libc::SIGBUS) {
            return;
        }
        let registers = Registers::of(tid);
        live.fault_pc = registers.as_ref().map_or(0, Registers::pc);
        // With no room for the handler's frame either, the kernel sends a second SIGSEGV, which has no address.
        let is_by_the_stack = registers
            .is_some_and(|registers| OWN_FRAME.contains(&(address.wrapping_sub(registers.sp()) as i64)))
            || (address == 0 && live.process.fault.as_ref().is_some_and(|earlier| earlier.is_by_the_stack));
        let code =
            if signal == libc::SIGILL { ptrace::memory(tid, live.fault_pc, LONGEST_INSTRUCTION) } else { Vec::new() };
        let mut fault = Fault {
            step: live.process.steps,
            signal,
            address,
            touched: None,
            running: None,
            space: None,
            code,
            is_by_the_stack,
        };
        if signal == libc::SIGBUS {
            locate(&mut fault, live.fault_pc, &witness.mappings(tid));
            fault.space = fault.touched.as_ref().and_then(|(file, _)| witness.space(tid, file));
        }
        live.process.fault = Some(fault);
    }

    /// The last moment at which its memory and descriptors exist.
    pub fn exiting(&mut self, tid: i32, status: i32) {
        if End::from_wait_status(status) == End::Signal(libc::SIGSYS) {
            self.bad_call(tid);
        }
        let level = self.level;
        let Some(Stop { live, book, witness, .. }) = self.stop(tid) else { return };
        let (process, end) = (&mut live.process, End::from_wait_status(status));
        if live.examined || (!end.is_failure() && tid != process.pid) {
            return;
        }
        live.examined = end.is_failure();
        // At the level `events`, what a process had mapped is known only from looking now.
        let mappings = (level == Level::Events).then(|| witness.mappings(tid));
        let code = |mappings: &[gpuwhy_model::Mapping]| {
            let mut files: Vec<Text> = mappings.iter().filter(|m| m.executable).map(|m| m.file.clone()).collect();
            files.dedup();
            Some(files).filter(|files| !files.is_empty())
        };
        process.mapped_at_end = mappings.as_deref().and_then(code);
        if !end.is_failure() && !book.is_worth_keeping(process, live.tool) {
            return;
        }

        let mappings = mappings.unwrap_or_else(|| witness.mappings(tid));
        process.mapped_at_end = code(&mappings);
        process.arguments = witness.arguments(tid, live.tool.is_some());
        process.context = witness.context(tid);
        if end == End::Signal(libc::SIGKILL) && process.killed_by.is_none() && process.shared.is_none() {
            process.shared = witness.shared(tid, false);
        }
        process.fault.take_if(|fault| fault.signal != libc::SIGBUS && matches!(end, End::Exit(0..=127)));
        if let Some(fault) = process.fault.as_mut().filter(|fault| fault.signal != libc::SIGBUS) {
            locate(fault, live.fault_pc, &mappings);
        }
        process.error_log = super::stdio::error_log(tid).filter(|_| end.is_failure());
        let left_threads = process.forked.as_ref().is_some_and(|fork| fork.threads > 1);
        if end.is_failure() && (process.libraries.len() > 3 || left_threads) && live.tool.is_none() {
            let stack = Registers::of(tid).map(|registers| registers.stack(tid));
            process.ended_by = stack.and_then(|stack| witness.caller(tid, &stack)).map(|caller| caller.object);
        }
        live.standard.at_exit(tid, process, witness);
        if let Some(root) = fs::read_link(format!("/proc/{tid}/root")).ok().filter(|root| root.parent().is_some()) {
            process.strip_root(&root);
        }
    }

    pub fn ended(&mut self, tid: i32, status: i32) {
        if let Some(live) = self.threads.remove(&tid).and_then(|pid| self.live.get_mut(&pid)) {
            live.more_threads = live.more_threads.saturating_sub(1);
        }
        if let Some(mut live) = self.live.remove(&tid) {
            live.process.end = Some(End::from_wait_status(status));
            self.book.close(live.process);
        }
    }

    pub fn finish(&mut self) -> (Run, Vec<View>) {
        let mut running: Vec<Process> = self.live.drain().map(|(_, live)| live.process).collect();
        running.sort_by_key(|process| process.id);
        running.into_iter().for_each(|process| self.book.close(process));
        (self.book.finish(), self.witness.views())
    }

    fn bad_call(&mut self, tid: i32) {
        if let Some((registers, mut stop)) = Registers::of(tid).zip(self.stop(tid)) {
            stop.bad_call(&registers);
        }
    }

    pub fn stop(&mut self, tid: i32) -> Option<Stop<'_>> {
        let live = self.live.get_mut(self.threads.get(&tid)?)?;
        Some(Stop { tid, sees_all: self.level == Level::Deep, live, book: &mut self.book, witness: &mut *self.witness })
    }
}

impl Live {
    fn child(&self) -> Live {
        let process = Process {
            parent: Some(self.process.id),
            program: self.process.program.clone(),
            limits_set_by: self.process.limits_set_by.clone(),
            filters: self.process.filters.clone(),
            forked: Some(Fork { threads: self.more_threads + 1, devices: self.devices.clone() }),
            ..Process::default()
        };
        let (bounds, filters, devices) = (self.bounds.clone(), self.filters.clone(), self.devices.clone());
        Live { process, standard: self.standard.inherited(), bounds, filters, devices, ..Live::default() }
    }
}

fn locate(fault: &mut Fault, pc: u64, mappings: &[gpuwhy_model::Mapping]) {
    let at = |address| mappings.iter().find(|mapping| (mapping.start..mapping.end).contains(&address));
    fault.touched = at(fault.address).map(|mapping| (mapping.file.clone(), mapping.end - mapping.start));
    fault.running = at(pc).map(|mapping| mapping.file.clone());
}

/// Whether the file that a process has just executed should have given it an identity or capability that it lacks.
fn lost_privilege(pid: i32, link: &str) -> bool {
    let (user, group) = match fs::metadata(link) {
        Ok(file) => {
            ((file.mode() & 0o4000 != 0).then(|| file.uid()), (file.mode() & 0o2010 == 0o2010).then(|| file.gid()))
        }
        // A program that we may execute and not read is hidden from us. In practice that is sudo, with mode 4111.
        Err(error) => return error.kind() == std::io::ErrorKind::PermissionDenied,
    };
    let has_capabilities = rustix::fs::getxattr(link, "security.capability", &mut [0u8; 32]).is_ok();
    // Inside a user namespace, a file whose owner is not mapped shows as nobody's, and gives nothing even untraced.
    let (user, group) = (user.filter(|id| *id != NOBODY), group.filter(|id| *id != NOBODY));
    let is_nosuid =
        || rustix::fs::statvfs(link).is_ok_and(|mount| mount.f_flag.contains(rustix::fs::StatVfsMountFlags::NOSUID));
    if (user.is_none() && group.is_none() && !has_capabilities) || is_nosuid() {
        return false;
    }
    let status = fs::read(format!("/proc/{pid}/status")).unwrap_or_default();
    let effective = |name| status_field(&status, name)?.split('\t').nth(1)?.parse::<u32>().ok();
    let powerless = status_field(&status, "CapPrm:").is_some_and(|set| set.bytes().all(|digit| digit == b'0'));
    (user.is_some() && user != effective("Uid:"))
        || (group.is_some() && group != effective("Gid:"))
        || (has_capabilities && powerless)
}
