//! What logs hold of each rank's state: its stacks, and how far it has got among a group's collectives.

use serde::{Deserialize, Serialize};

use crate::{Line, Stacks};

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Dumps {
    /// It also holds the frames of the collectives.
    pub stacks: Stacks,
    pub progress: Vec<Progress>,
}

/// One rank in one group, by a watchdog's lines, a Flight Recorder dump or NCCL's RAS.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Progress {
    /// A dump's is only what the name of its file suggests.
    pub rank: Option<u32>,
    /// RAS gives a large set of ranks without their numbers.
    pub unnamed: u32,
    /// `None` where the line does not say.
    pub group: Option<String>,
    pub world_size: Option<u32>,
    /// The number of the last collective that it has launched.
    pub launched: Option<u64>,
    /// The first that it has not finished.
    pub awaited: Option<u64>,
    /// Its source does not say whether its last has finished.
    pub may_be_unfinished: bool,
    /// It was taken of a job that may have been at work, where ranks are a step apart all the time.
    pub is_snapshot: bool,
    /// That one or else the last, and a few before it.
    pub collectives: Vec<Collective>,
    /// For a dump, its file and line 0.
    pub line: Line,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Collective {
    pub number: u64,
    pub name: String,
    /// Of its input, in elements.
    pub size: Option<u64>,
    /// Where it was called, innermost first.
    pub frames: Vec<u32>,
}

impl Dumps {
    /// Of processes, and of ranks in groups.
    pub const MOST: usize = 1 << 16;

    pub fn is_empty(&self) -> bool {
        self.stacks.is_empty() && self.progress.is_empty()
    }

    pub fn append(&mut self, mut other: Dumps) {
        if self.stacks.processes.len().max(self.progress.len()) < Dumps::MOST {
            let renumber = self.stacks.join(other.stacks);
            other.progress.iter_mut().flat_map(|it| &mut it.collectives).for_each(|it| renumber(&mut it.frames));
            self.progress.append(&mut other.progress);
        }
    }
}
