//! Starts the command: attach first, then install the filter, then `exec`. Each step that fails lowers the level.

use std::io::{self, Read, Write};
use std::os::unix::net::UnixStream;

use gpuwhy_model::{Errno, Level, Note, Text, Witness};
use rustix::process::{PTracer, Pid};

use crate::output::{Channel, Channels, Flush};
use crate::room::Room;
use crate::sys::signal::Signals;
use crate::sys::{process, seccomp};
use crate::tracer::Tracer;
use crate::{Job, abi, filter};

pub struct Launched {
    pub pid: i32,
    pub level: Level,
    pub lowered: Option<Note>,
    pub not_started: Option<Errno>,
    /// What the kernel executed, where that could still be read.
    pub program: Option<Text>,
    pub tracer: Option<Tracer>,
}

/// What the child reports before `exec` closes its pipe, each with an errno.
const NOT_ATTACHED: u8 = 0;
const NOT_FILTERED: u8 = 1;
const NOT_EXECUTED: u8 = 2;

/// Without a witness the level is `plain`. After an error the command has not been started.
pub fn launch(
    job: &Job,
    signals: &Signals,
    room: &Room,
    channels: &Channels,
    witness: Option<impl Witness + 'static>,
) -> io::Result<Launched> {
    let mut level = if witness.is_some() { job.level } else { Level::Plain };
    let (mut reports, mut report_to) = io::pipe()?;
    let mut lowered = None;
    let (mut tracer, mut handshake) = (None, None);
    if let Some(witness) = witness.filter(|_| level > Level::Plain) {
        let (ours, theirs) = UnixStream::pair()?;
        let flush = channels.flush.as_ref().map(Flush::try_clone).transpose()?;
        let requests = job.watch.map(|watch| watch.requests.try_clone()).transpose()?;
        tracer = Some(Tracer::start(level, job.keeps_stdio, theirs, flush, requests, witness)?);
        handshake = Some(ours);
    }
    let tracer_pid = tracer.as_ref().and_then(|tracer| Pid::from_raw(tracer.pid));

    let forked = process::fork(|| {
        let mut report = |what, error: io::Error| {
            drop(report_to.write_all(&[what, error.raw_os_error().unwrap_or(libc::EIO) as u8]))
        };
        match handshake.as_ref().zip(tracer_pid).map(|(handshake, tracer)| be_attached(handshake, tracer)) {
            Some(Err(error)) => report(NOT_ATTACHED, error),
            // Without a tracer, the filter would make every watched call fail.
            Some(Ok(())) if level == Level::Calls => match seccomp::install(&filter::program(abi::native())) {
                Ok(()) => seccomp::probe(),
                Err(error) => report(NOT_FILTERED, error),
            },
            _ => {}
        }
        channels.list.iter().for_each(Channel::attach);
        signals.restore();
        room.restore();
        let error = process::execute(&job.command);
        let status = if error.kind() == io::ErrorKind::NotFound { 127 } else { 126 };
        report(NOT_EXECUTED, error);
        status
    });
    drop((report_to, handshake));
    let pid = forked.inspect_err(|_| tracer.take().into_iter().for_each(Tracer::abandon))?;

    let (mut said, mut not_started) = (Vec::new(), None);
    let _ = reports.read_to_end(&mut said);
    for &[what, errno] in said.as_chunks().0 {
        let errno = Errno(errno.into());
        let (to, why) = match what {
            NOT_ATTACHED => (Level::Plain, "ptrace is not allowed here"),
            NOT_FILTERED => (Level::Events, "a seccomp filter is not allowed here"),
            _ => {
                not_started = Some(errno);
                continue;
            }
        };
        (level, lowered) = (to, Some(Note::Lowered { to, why: format!("{why} ({errno})") }));
    }
    let program = std::fs::read_link(format!("/proc/{pid}/exe")).ok().filter(|_| not_started.is_none()).map(Text::new);
    Ok(Launched { pid, level, lowered, not_started, program, tracer: tracer.filter(|_| level > Level::Plain) })
}

fn be_attached(mut handshake: &UnixStream, tracer: Pid) -> io::Result<()> {
    // Yama lets only ancestors attach, and the tracer is a sibling. Without Yama this fails, and is not needed.
    let _ = rustix::process::set_ptracer(PTracer::ProcessID(tracer));
    handshake.write_all(&std::process::id().to_ne_bytes())?;
    let mut errno = [0];
    handshake.read_exact(&mut errno)?;
    if errno == [0] { Ok(()) } else { Err(io::Error::from_raw_os_error(errno[0].into())) }
}
