//! A process beside a long job. It saves evidence along the way, and looks at the job when that stalls or runs out of
//! time. The front does none of this itself, since it must stay ready to pass signals on.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::FileExt;
use std::os::unix::net::UnixStream;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use gpuwhy_host::{StackOptions, descendants, describe_machine};
use gpuwhy_logs::Scanner;
use gpuwhy_model::{Evidence, Failure, Note, Overdue, Process, Run, Text, Verdict};
use gpuwhy_trace::{Borrowed, Mailbox, Signals, Watch};

use crate::complain;
use crate::destination::Destination;
use crate::inquiry::inquire_apart;
use crate::inspection::{Look, patiently};

/// How much of the latest output the watcher can read.
const RING: u64 = 128 << 10;
const WATCHING: Duration = Duration::from_millis(500);
/// A job that is ended in a stall prints a little as it goes. One that lives longer than this has got over the stall.
const LAST_WORDS: Duration = Duration::from_secs(10);
const LONGEST_BETWEEN_SAVES: Duration = Duration::from_secs(60);

pub struct Duties<'a> {
    pub command: &'a [Text],
    pub save_to: Option<&'a Destination>,
    pub stall: Option<Duration>,
    /// Whether a stall is worth stopping threads for.
    pub stacks: bool,
    pub anonymize: bool,
}

pub struct Watcher {
    pid: i32,
    watch: Watch,
    tap: Tap,
    mailbox: Mailbox,
}

/// Relayed output on its way to the watcher: a ring, and after it the count of all bytes.
#[derive(Clone)]
pub struct Tap(Arc<(File, AtomicU64)>);

impl Tap {
    pub fn feed(&self, bytes: &[u8]) {
        let (ring, count) = &*self.0;
        let start = count.fetch_add(bytes.len() as u64, Ordering::Relaxed);
        let (before_the_end, rest) = bytes.split_at(bytes.len().min((RING - start % RING) as usize));
        for (part, at) in
            [(before_the_end, start % RING), (rest, 0), (&(start + bytes.len() as u64).to_ne_bytes(), RING)]
        {
            let _ = ring.write_all_at(part, at);
        }
    }

    fn count(&self) -> u64 {
        let mut bytes = [0; 8];
        self.0.0.read_exact_at(&mut bytes, RING).map_or(0, |()| u64::from_ne_bytes(bytes))
    }

    fn latest(&self) -> Vec<u8> {
        let count = self.count();
        let mut bytes = vec![0; count.min(RING) as usize];
        let _ = self.0.0.read_exact_at(&mut bytes, 0);
        bytes.rotate_left(if count > RING { (count % RING) as usize } else { 0 });
        bytes
    }
}

impl Watcher {
    /// Call it before any thread starts.
    pub fn start(duties: &Duties) -> io::Result<Watcher> {
        let ring = rustix::fs::memfd_create("output", rustix::fs::MemfdFlags::CLOEXEC)?;
        let (tap, mailbox, (link, its_link)) =
            (Tap(Arc::new((ring.into(), AtomicU64::new(0)))), Mailbox::new()?, UnixStream::pair()?);
        let (requests, borrowed) = gpuwhy_trace::lend()?;
        let (mut ours, outputs) = (Some(Watch { link, requests }), Outputs::find(&tap));
        let pid = gpuwhy_trace::fork(|| {
            // It ends with the front, and not with a signal that was meant for the job.
            let (_blocked, _) = (Signals::take_over(), ours.take());
            let _ = watch(duties, &outputs, &its_link, borrowed, &mailbox);
            0
        })?;
        Ok(Watcher { pid, watch: ours.ok_or(io::ErrorKind::NotConnected)?, tap, mailbox })
    }

    pub fn tap(&self) -> Tap {
        self.tap.clone()
    }

    pub fn watch(&self) -> &Watch {
        &self.watch
    }

    /// Returns what it saw last. Once it has gone, it cannot overwrite the final evidence.
    pub fn dismiss(self) -> Option<Evidence> {
        // The front reaps any child, so one that has gone may have given up its pid.
        if let Ok(None) = gpuwhy_trace::wait(self.pid, libc::WNOHANG) {
            gpuwhy_trace::send(self.pid, libc::SIGKILL);
            let _ = gpuwhy_trace::wait(self.pid, 0);
        }
        self.mailbox.take()
    }
}

/// Output to a file is not relayed, so the file itself is watched, from its length at the start.
struct Outputs<'a> {
    tap: &'a Tap,
    files: Vec<(String, u64)>,
}

impl Outputs<'_> {
    fn find(tap: &Tap) -> Outputs<'_> {
        let file = |path: &str| {
            Some((std::fs::metadata(path).ok().filter(|file| file.is_file())?.len(), std::fs::read_link(path).ok()?))
        };
        let mut files = Vec::from_iter(
            ["/proc/self/fd/1", "/proc/self/fd/2"].into_iter().filter_map(|path| Some((path, file(path)?))),
        );
        files.dedup_by(|a, b| a.1 == b.1);
        Outputs { tap, files: files.into_iter().map(|(path, (length, _))| (path.into(), length)).collect() }
    }

    fn count(&self) -> u64 {
        self.tap.count()
            + self.files.iter().filter_map(|(path, _)| std::fs::metadata(path).ok()).map(|file| file.len()).sum::<u64>()
    }

    fn scan(&self) -> gpuwhy_model::Output {
        let end_of = |(path, start): &(String, u64)| {
            let file = File::open(path).ok()?;
            let length = file.metadata().ok()?.len();
            let from = length.saturating_sub(RING).max(*start).min(length);
            let mut bytes = vec![0; (length - from) as usize];
            file.read_exact_at(&mut bytes, from).ok().map(|()| bytes)
        };
        let mut scanner = Scanner::new("the end of the output");
        self.files.iter().filter_map(end_of).chain([self.tap.latest()]).for_each(|bytes| scanner.feed(&bytes));
        scanner.finish()
    }
}

fn watch(
    duties: &Duties,
    outputs: &Outputs,
    mut link: &UnixStream,
    borrowed: Borrowed,
    mailbox: &Mailbox,
) -> io::Result<()> {
    let mut pid = [0; 4];
    link.read_exact(&mut pid)?;
    let (pid, started) = (i32::from_ne_bytes(pid), Instant::now());
    let access = Arc::new(borrowed);
    let save = |seen: Option<&Evidence>| {
        let _ = duties.save_to.map(|file| file.evidence(so_far(duties, pid, started, outputs, seen), false));
    };
    let look = |overdue| {
        let stacks = StackOptions { access: access.clone(), may_stop: duties.stacks || overdue == Overdue::TimedOut };
        let look = Look { stacks, overdue: Some(overdue) };
        patiently(WATCHING, |time| {
            let (seen, report) = look.at(&descendants(&[pid]), time)?;
            // Once one rank has timed out, a launcher may kill the others before they can save.
            if overdue == Overdue::TimedOut {
                save(Some(&seen));
            }
            Ok((seen, report))
        })
    };
    // How long a silence must last for the next look.
    let (mut count, mut changed, mut patience) = (outputs.count(), started, duties.stall);
    let (mut saved, mut next_save, mut stalled) = (None, Duration::ZERO, None);
    let mut resumed: Option<Instant> = None;
    link.set_read_timeout(Some(duties.stall.map_or(Duration::from_secs(1), |stall| {
        (stall / 4).clamp(Duration::from_millis(10), Duration::from_secs(1))
    })))?;
    loop {
        if std::mem::replace(&mut count, outputs.count()) != count {
            (changed, patience) = (Instant::now(), duties.stall);
            resumed.get_or_insert(changed);
        }
        if resumed.is_some_and(|time| time.elapsed() > LAST_WORDS) && stalled.take().is_some() {
            mailbox.put(&None::<Evidence>);
        }
        if let Some(stall) = patience.filter(|stall| changed.elapsed() >= *stall)
            && let Ok((seen, mut report)) = look(Overdue::Silent)
            && outputs.count() == count
        {
            // A job that was only quiet may hang later, without a word in between.
            let is_named = report.verdict == Verdict::CauseFound;
            if is_named || patience == duties.stall {
                report.hypotheses.clear();
                complain(format!("no output for {stall:.0?}; the job goes on. This is what it is doing:"));
                let _ = Destination::stderr(duties.anonymize).and_then(|stderr| stderr.report(&report));
            }
            patience = (!is_named).then(|| changed.elapsed() * 2);
            mailbox.put(&seen);
            (count, stalled, saved, resumed) = (outputs.count(), Some(seen), None, None);
        }
        if saved.is_none() || (saved != Some(count) && started.elapsed() >= next_save) {
            save(stalled.as_ref());
            (saved, next_save) = (Some(count), started.elapsed() + (started.elapsed() / 4).min(LONGEST_BETWEEN_SAVES));
        }
        match link.read(&mut [0]) {
            Ok(0) => return Ok(()),
            Ok(_) => {
                look(Overdue::TimedOut).into_iter().for_each(|(seen, _)| mailbox.put(&seen));
                link.write_all(&[0])?;
                // Nothing later is saved over that look.
                link.set_read_timeout(None)?;
                return link.read(&mut [0]).map(drop);
            }
            Err(_) => {}
        }
    }
}

fn so_far(duties: &Duties, pid: i32, started: Instant, outputs: &Outputs, stalled: Option<&Evidence>) -> Evidence {
    let mut evidence = Evidence {
        output: outputs.scan(),
        inspection: stalled.and_then(|seen| seen.inspection.clone()),
        ..describe_machine()
    };
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).map(Text::new).unwrap_or_default();
    evidence.run = Some(Run {
        command: duties.command.into(),
        started: std::time::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(started.elapsed()).as_nanos()
            as u64,
        rank: evidence.machine.as_ref().and_then(|machine| machine.shell.environment.rank()),
        failure: Some(Failure::Interrupted),
        processes: vec![Process { pid, program, ..Process::default() }],
        notes: vec![Note::Unfinished { seconds: started.elapsed().as_secs() }],
        ..Run::default()
    });

    // A job that is doing well is not worth a look at the machine.
    let has_complained =
        evidence.output.symptoms.iter().any(|symptom| symptom.role == gpuwhy_model::Role::Error && !symptom.soft);
    has_complained
        .then(|| inquire_apart(evidence.clone()).ok())
        .flatten()
        .map_or(evidence, |(with_facts, _)| with_facts)
}
