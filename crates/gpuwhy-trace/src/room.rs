//! Starts the command even where gpuwhy's own limits leave little room, by doing without one helper after another.

use std::io;

use gpuwhy_model::{Level, Note, Witness};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};

use crate::launch::{Launched, launch};
use crate::output::{self, Channels};
use crate::sentinel::Sentinel;
use crate::sys::signal::Signals;
use crate::{Inherited, Job};

/// Enough for the front and the tracer.
const DESCRIPTORS: u64 = 96;

/// Lifts a low soft limit on descriptors while it lives. It holds the limit that the command must get.
pub struct Room(Option<Rlimit>);

impl Room {
    pub fn make() -> Room {
        let given = getrlimit(Resource::Nofile);
        let wider = Rlimit { current: Some(given.maximum.unwrap_or(u64::MAX).min(DESCRIPTORS)), ..given };
        let is_low = given.current.is_some_and(|soft| soft < DESCRIPTORS);
        Room((is_low && setrlimit(Resource::Nofile, wider).is_ok()).then_some(given))
    }

    pub fn restore(&self) {
        let _ = self.0.map(|given| setrlimit(Resource::Nofile, given));
    }

    pub fn start(
        &self,
        job: &Job,
        inherited: &Inherited,
        signals: &Signals,
        witness: impl Witness + 'static,
    ) -> io::Result<(Launched, Sentinel, Channels)> {
        let attempt = |with_sentinel: bool, with_relays: bool, witness: Option<_>| {
            let sentinel = if with_sentinel { Sentinel::start()? } else { Sentinel::default() };
            let channels = output::open(inherited, with_relays)?;
            io::Result::Ok((launch(job, signals, self, &channels, witness)?, sentinel, channels))
        };
        let error = match attempt(true, true, Some(witness)) {
            Ok(started) => return Ok(started),
            Err(error) => error,
        };
        let mut why = format!("gpuwhy is itself short of processes or descriptors ({error})");
        let mut started = attempt(true, true, None).or_else(|_| attempt(false, true, None)).or_else(|_| {
            why += ", and reads the command's output only if that goes to a file";
            attempt(false, false, None)
        })?;
        started.0.lowered = Some(Note::Lowered { to: Level::Plain, why });
        Ok(started)
    }
}

impl Drop for Room {
    fn drop(&mut self) {
        self.restore();
    }
}
