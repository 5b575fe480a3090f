//! Reads the command's output without changing how the command writes it.
//!
//! A program buffers by what its descriptor is, and behind a pipe its last words are lost when it crashes. So a file is
//! left alone and read back, a terminal is stood in for by a pty, and only the rest goes through a pipe.

mod flush;
mod relay;
mod terminal;

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd, RawFd};
use std::sync::{Arc, Weak, mpsc};
use std::thread::{self, JoinHandle};

pub use flush::Flush;
use relay::{Destination, Ends, Relay};
use rustix::fs::{FileType, OFlags};

use crate::Inherited;
use crate::sys::process;

/// Takes the output as it comes. It should be quick, since a full pipe holds the command up.
pub trait Sink: Send + 'static {
    fn feed(&mut self, bytes: &[u8]);

    /// Takes output that went to a file, after the command has ended.
    fn read_back(&mut self, bytes: &[u8]) {
        self.feed(bytes);
    }
}

/// stdout or stderr, or both where they are the same thing, which keeps their lines in order.
pub struct Channel {
    name: &'static str,
    descriptors: Vec<RawFd>,
    route: Route,
}

/// With all the descriptors that relaying needs, so that nothing can fail once the command runs.
pub struct Channels {
    pub list: Vec<Channel>,
    /// For the first terminal among them.
    pub flush: Option<Flush>,
    ending: Option<(PipeReader, PipeWriter)>,
}

enum Route {
    File { start: u64 },
    Relayed { commands_end: OwnedFd, relay: Relay },
}

pub struct Captured<S> {
    sink: Option<S>,
    /// The descriptor of a file that has yet to be read back, and where the command began to write.
    file: Option<(RawFd, u64)>,
}

pub struct Relays<S> {
    files: Vec<Captured<S>>,
    threads: Vec<JoinHandle<(Option<S>, Option<Relay>)>>,
    /// Those that got no thread. The front's own loop serves them.
    unattended: Vec<(Option<S>, Option<Relay>)>,
    /// Each pty's master, and the terminal that it stands in for.
    terminals: Vec<Weak<Ends>>,
    flush: Option<Flush>,
    /// Closing the writer tells the relays that the command has ended.
    ending: Option<(Arc<PipeReader>, PipeWriter)>,
}

/// Without `relays`, only output that goes to a file is read.
pub fn open(inherited: &Inherited, relays: bool) -> io::Result<Channels> {
    let (stdout, stderr) = (io::stdout(), io::stderr());
    let mut channels: Vec<Channel> = Vec::new();
    let (mut previous, mut flush) = (None, None);
    for (name, ours) in [("stdout", stdout.as_fd()), ("stderr", stderr.as_fd())] {
        let number = ours.as_raw_fd();
        let flags = rustix::fs::fcntl_getfl(ours).unwrap_or(OFlags::RDONLY);
        if inherited.closed[number as usize] || flags & OFlags::RWMODE == OFlags::RDONLY {
            continue;
        }
        let stat = rustix::fs::fstat(ours)?;
        let identity = Some((stat.st_dev, stat.st_ino));
        if let Some(shared) = channels.last_mut().filter(|_| std::mem::replace(&mut previous, identity) == identity) {
            shared.name = "output";
            shared.descriptors.push(number);
            continue;
        }
        previous = identity;
        let is_null = stat.st_rdev == rustix::fs::makedev(1, 3);
        let relayed = |from: OwnedFd, commands_end: OwnedFd, destination, requests| -> io::Result<Route> {
            let relay = Relay::new(Ends { from, to: ours.try_clone_to_owned()? }, destination, requests);
            Ok(Route::Relayed { commands_end, relay })
        };
        let route = match FileType::from_raw_mode(stat.st_mode) {
            FileType::RegularFile if flags.contains(OFlags::APPEND) => Route::File { start: stat.st_size as u64 },
            FileType::RegularFile => Route::File { start: rustix::fs::tell(ours).unwrap_or(0) },
            _ if !relays => continue,
            // Any other device has ways of its own, and a terminal without a pty to stand in for it stays as it is.
            FileType::CharacterDevice | FileType::BlockDevice if !is_null => {
                let Ok((stand_in, master, slave)) = terminal::StandIn::new(ours) else { continue };
                let (asking, requests) = flush.is_none().then(flush::pair).transpose()?.unzip();
                flush = flush.or(asking);
                relayed(master, slave, Destination::Terminal(stand_in), requests)?
            }
            _ => {
                let (reader, writer) = io::pipe()?;
                relayed(
                    reader.into(),
                    writer.into(),
                    if is_null { Destination::Null } else { Destination::Stream },
                    None,
                )?
            }
        };
        channels.push(Channel { name, descriptors: vec![number], route });
    }
    Ok(Channels { list: channels, flush, ending: relays.then(io::pipe).transpose()? })
}

impl Channel {
    /// For the command, just before `exec`.
    pub fn attach(&self) {
        if let Route::Relayed { commands_end, .. } = &self.route {
            self.descriptors.iter().for_each(|descriptor| process::duplicate(commands_end.as_raw_fd(), *descriptor));
        }
    }
}

impl<S: Sink> Relays<S> {
    pub fn start(Channels { list, flush, ending }: Channels, sink: impl Fn(&str) -> S) -> Relays<S> {
        let ending = ending.map(|(ended, running)| (Arc::new(ended), running));
        let mut relays = Relays {
            files: Vec::new(),
            threads: Vec::new(),
            unattended: Vec::new(),
            terminals: Vec::new(),
            flush,
            ending,
        };
        for Channel { name, descriptors, route } in list {
            let sink = Some(sink(name));
            match route {
                Route::File { start } => relays.files.push(Captured { sink, file: Some((descriptors[0], start)) }),
                Route::Relayed { relay, .. } => {
                    relays.terminals.extend(relay.terminal());
                    relays.hand_to_thread(sink, relay);
                }
            }
        }
        relays
    }

    fn hand_to_thread(&mut self, sink: Option<S>, relay: Relay) {
        let (give, take) = mpsc::sync_channel::<(Option<S>, Relay)>(1);
        let ended = self.ending.as_ref().map(|(ended, _)| ended.clone());
        let work = move || {
            take.recv().ok().zip(ended).map_or((None, None), |((sink, relay), ended)| relay.run(sink, ended.as_fd()))
        };
        match thread::Builder::new().spawn(work) {
            Ok(thread) => {
                let _ = give.send((sink, relay));
                self.threads.push(thread);
            }
            Err(_) => self.unattended.push((sink, Some(relay))),
        }
    }

    /// When one of these is readable, call `attend`.
    pub fn unattended(&self) -> impl Iterator<Item = BorrowedFd<'_>> {
        self.unattended.iter().flat_map(|(_, relay)| relay).flat_map(Relay::sources)
    }

    pub fn attend(&mut self) {
        for (sink, relay) in &mut self.unattended {
            relay.take_if(|relay| !relay.once(sink));
        }
    }

    /// Passes the terminal's new size on, and says whether there is a pty.
    pub fn resize(&self) -> bool {
        for ends in self.terminals.iter().filter_map(Weak::upgrade) {
            terminal::copy_size(ends.to.as_fd(), ends.from.as_fd());
        }
        !self.terminals.is_empty()
    }

    /// Waits until the terminal has the output and the modes that the command has given it.
    pub fn flush(&mut self) {
        self.attend();
        self.flush.iter().filter(|_| !self.threads.is_empty()).for_each(Flush::wait);
    }

    pub fn finish(self) -> Vec<Captured<S>> {
        let ended = self.ending.map(|(ended, _)| ended);
        let drain = |(sink, relay): (_, Option<Relay>)| match relay.zip(ended.as_ref()) {
            Some((relay, ended)) => relay.run(sink, ended.as_fd()),
            None => (sink, None),
        };
        let joined = self.threads.into_iter().map(|thread| thread.join().unwrap_or((None, None)));
        let finished: Vec<_> = joined.chain(self.unattended.into_iter().map(drain)).collect();
        let mut captured = self.files;
        for (sink, still_open) in finished {
            captured.push(Captured { sink, file: None });
            still_open.into_iter().for_each(Relay::detach);
        }
        captured
    }
}

impl<S: Sink> Captured<S> {
    /// The sink, once it has been fed all the output.
    pub fn complete(self) -> io::Result<S> {
        let mut sink = self.sink.ok_or_else(|| io::Error::other("reading it crashed, which is a bug in gpuwhy"))?;
        if let Some((descriptor, start)) = self.file {
            // Our own descriptor may be write-only, and its offset is the command's too.
            let mut file = File::open(format!("/proc/self/fd/{descriptor}"))?;
            let length = file.metadata()?.len();
            let start = file.seek(io::SeekFrom::Start(if start <= length { start } else { 0 }))?;
            let (mut file, mut buffer) = (file.take(length - start), vec![0; 1 << 16]);
            while let count @ 1.. = file.read(&mut buffer)? {
                sink.read_back(&buffer[..count]);
            }
        }
        Ok(sink)
    }
}
