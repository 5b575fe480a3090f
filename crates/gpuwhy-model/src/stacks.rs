//! The stacks of a job's processes, whether they were read from memory or from a log.
//!
//! Thousands of ranks run the same few hundred frames, so each frame is kept once, and a stack is a list of indices.

use std::collections::{BTreeMap, HashMap};

use serde::{Deserialize, Serialize};

use crate::{Line, Speaker};

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Frame {
    /// The source file. For native code without line tables, the same as `object`.
    pub file: String,
    pub line: Option<u32>,
    /// Empty where the code has no symbol.
    pub function: String,
    /// For native code: its program or library. Empty where a pasted stack does not name that.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub object: Option<String>,
    /// For a call in native code without line tables: its address, as `addr2line` takes it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub address: Option<u64>,
    /// The text of the line, unless the file has changed since the process started.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub code: Option<String>,
}

impl Frame {
    pub fn python(function: impl Into<String>, file: impl Into<String>, line: Option<u32>) -> Frame {
        Frame { function: function.into(), file: file.into(), line, ..Frame::default() }
    }

    pub fn file_name(&self) -> &str {
        self.file.rsplit('/').next().unwrap_or_default()
    }

    /// `train.py:41`; without line tables, `solver+0x11a9`.
    pub fn place(&self) -> String {
        match (self.line, self.address) {
            (Some(line), _) => format!("{}:{line}", self.file_name()),
            (None, Some(address)) => format!("{}+{address:#x}", self.file_name()),
            (None, None) => self.file_name().into(),
        }
    }
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Stacks {
    frames: Vec<Frame>,
    pub processes: Vec<ProcessStacks>,
    /// Of `frames`, as far as they have been added to since they were read.
    #[serde(skip)]
    indices: HashMap<Frame, u32>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ProcessStacks {
    pub owner: Speaker,
    /// The main thread comes first.
    pub threads: Vec<ThreadStacks>,
    /// What the main thread's Python frames call `rank`, `world_size` and the like.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub numbers: BTreeMap<String, u32>,
    /// In a log: where its dump begins.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub line: Option<Line>,
    /// In a log: how often it was dumped.
    pub dumps: u32,
    /// In a log: it was dumped as it crashed, and the first thread is the one that did.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_crashed: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct ThreadStacks {
    /// A few of the different stacks that it was seen with, the latest first. In each the innermost frame is first.
    pub samples: Vec<Vec<u32>>,
    /// So many of the outermost frames were at the same place in all samples.
    pub steady: usize,
    /// So many of those also had the same variables.
    pub unchanged: usize,
}

/// Ranks with equal stacks.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct StackClass {
    /// Such as `0,2-63`. Processes without a rank are given as `pid 17`.
    pub ranks: String,
    pub count: u64,
    /// Innermost first.
    pub frames: Vec<Frame>,
    /// Such as `ranks 0,2-63 wait in all_reduce at train.py:37`.
    pub summary: String,
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub has_crashed: bool,
}

impl StackClass {
    pub fn is_of_ranks(&self) -> bool {
        self.ranks.starts_with(|c: char| c.is_ascii_digit())
    }
}

impl Stacks {
    pub fn is_empty(&self) -> bool {
        self.processes.is_empty()
    }

    pub fn index_of(&mut self, frame: &Frame) -> u32 {
        if self.indices.is_empty() {
            self.indices = self.frames.iter().cloned().zip(0..).collect();
        }
        self.indices.get(frame).copied().unwrap_or_else(|| {
            let index = self.frames.len() as u32;
            self.indices.insert(frame.clone(), index);
            self.frames.push(frame.clone());
            index
        })
    }

    pub fn all_frames(&self) -> &[Frame] {
        &self.frames
    }

    /// An index that a damaged file has no frame for is left out.
    pub fn frames(&self, stack: &[u32]) -> Vec<&Frame> {
        stack.iter().filter_map(|index| self.frames.get(*index as usize)).collect()
    }

    pub fn append(&mut self, other: Stacks) {
        drop(self.join(other));
    }

    /// Returns what gives a stack of `other` its indices here.
    pub(crate) fn join(&mut self, mut other: Stacks) -> impl Fn(&mut Vec<u32>) + use<> {
        let indices = Vec::from_iter(other.frames.iter().map(|frame| self.index_of(frame)));
        let renumber = move |stack: &mut Vec<u32>| {
            stack.retain_mut(|index| indices.get(*index as usize).map(|new| *index = *new).is_some());
        };
        let threads = other.processes.iter_mut().flat_map(|process| &mut process.threads);
        threads.flat_map(|thread| &mut thread.samples).for_each(&renumber);
        self.processes.append(&mut other.processes);
        renumber
    }
}

/// `0,2-63`.
pub fn fold_numbers(numbers: impl IntoIterator<Item = u32>) -> String {
    let mut numbers = Vec::from_iter(numbers);
    numbers.sort();
    numbers.dedup();
    let range = |run: &[u32]| match run {
        [first, .., last] => format!("{first}-{last}"),
        _ => run[0].to_string(),
    };
    Vec::from_iter(numbers.chunk_by(|a, b| a + 1 == *b).map(range)).join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn one_rank(functions: &[&str]) -> Stacks {
        let mut stacks = Stacks::default();
        let stack = functions.iter().map(|name| stacks.index_of(&Frame::python(*name, "a.py", None))).collect();
        let thread = ThreadStacks { samples: vec![stack], ..ThreadStacks::default() };
        stacks.processes.push(ProcessStacks { threads: vec![thread], ..ProcessStacks::default() });
        serde_json::from_str(&serde_json::to_string(&stacks).unwrap()).unwrap()
    }

    #[test]
    fn joined_stacks_keep_each_frame_once() {
        let mut all = one_rank(&["load", "main"]);
        all.append(one_rank(&["barrier", "step", "main"]));
        let second = all.frames(&all.processes[1].threads[0].samples[0]);
        assert_eq!(Vec::from_iter(second.iter().map(|frame| &*frame.function)), ["barrier", "step", "main"]);
        assert_eq!(all.frames.len(), 4);
    }

    #[test]
    fn folds_numbers() {
        assert_eq!(fold_numbers([5, 0, 3, 2, 4, 3, u32::MAX]), "0,2-5,4294967295");
    }
}
