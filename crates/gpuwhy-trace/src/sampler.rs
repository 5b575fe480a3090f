//! Looks at a command that is not traced, now and then, at a fixed share of the time.

use std::time::{Duration, Instant};

use gpuwhy_model::{Process, Witness};

/// Programs have loaded their first libraries by then, and most small commands have ended.
const FIRST: Duration = Duration::from_millis(100);
/// The pause after a sample, in units of what it cost.
const IDLE_PER_SAMPLE: u32 = 200;
const LONGEST_WAIT: Duration = Duration::from_secs(2);

pub struct Sampler<'a> {
    witness: &'a mut dyn Witness,
    root: i32,
    started: Instant,
    due: Instant,
    /// The last sample.
    pub processes: Vec<Process>,
}

impl<'a> Sampler<'a> {
    pub fn new(witness: &'a mut dyn Witness, root: i32) -> Sampler<'a> {
        Sampler { witness, root, started: Instant::now(), due: Instant::now() + FIRST, processes: Vec::new() }
    }

    /// Takes a sample if one is due, and returns the time until the next.
    pub fn attend(&mut self) -> Duration {
        let now = Instant::now();
        if self.due <= now {
            // A command that is just ending shows nothing, and the sample before is then the one to keep.
            let processes = self.witness.sample(self.root);
            if processes.first().is_some_and(|first| first.id == 0) {
                self.processes = processes;
            }
            let pause = (self.started.elapsed() / 2).min(LONGEST_WAIT);
            self.due = Instant::now() + pause.max(now.elapsed() * IDLE_PER_SAMPLE);
        }
        self.due.saturating_duration_since(Instant::now())
    }

    /// Call it while the command is a zombie. See [`Witness::remains`].
    pub fn complete(&mut self, root: &mut Process) -> Option<bool> {
        let sampled = (!self.processes.is_empty()).then(|| self.processes.remove(0));
        self.witness.remains(root, sampled)
    }
}
