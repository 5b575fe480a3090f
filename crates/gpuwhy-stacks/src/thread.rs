//! One thread's stack, and what stays the same in it from one sample to the next.

use gpuwhy_model::{Frame, Stack};

use crate::space::{Files, Space};
use crate::unwind::{Cursor, Step, Variables};

const MOST_FRAMES: usize = 128;
const MOST_SAMPLES: usize = 4;

#[derive(Clone)]
pub struct Seen {
    pub frame: Frame,
    pub variables: Variables,
}

/// The native frames, innermost first, and whether they reach the thread's start.
///
/// Below Python's frames only those of extensions and libraries are given: the interpreter's own say nothing.
pub fn native(
    stack: &Stack,
    has_registers: bool,
    interpreter: Option<&str>,
    space: &mut Space,
    files: &mut Files,
) -> (Vec<Seen>, bool) {
    let (mut cursor, mut seen) = (Cursor::new(stack, has_registers), Vec::new());
    for _ in 0..MOST_FRAMES {
        let frames = space.frames_at(cursor.address(), cursor.is_call, files).to_vec();
        let is_the_interpreters = interpreter.is_some() && frames.iter().any(|it| it.object.as_deref() == interpreter);
        if is_the_interpreters && frames.iter().any(|frame| frame.function.starts_with("_PyEval_EvalFrame")) {
            return (seen, true);
        }
        let step = cursor.step(space, files);
        let variables = cursor.variables(space, if let Step::Caller(caller) = &step { Some(caller) } else { None });
        let frames = frames.into_iter().filter(|_| !is_the_interpreters);
        seen.extend(frames.map(|frame| Seen { frame, variables: variables.clone() }));
        match step {
            Step::Caller(caller) => cursor = caller,
            Step::Outermost => return (seen, true),
            Step::Lost => return (seen, false),
        }
    }
    (seen, true)
}

pub struct History {
    first: Vec<Seen>,
    /// The latest first.
    pub samples: Vec<Vec<Frame>>,
    pub steady: usize,
    pub unchanged: usize,
}

impl History {
    pub fn new(first: Vec<Seen>) -> History {
        let frames = first.iter().map(|seen| seen.frame.clone()).collect();
        History { steady: first.len(), unchanged: first.len(), samples: vec![frames], first }
    }

    pub fn add(&mut self, now: Vec<Seen>) {
        let pairs = || self.first.iter().rev().zip(now.iter().rev());
        self.steady = pairs().take(self.steady).take_while(|(a, b)| a.frame == b.frame).count();
        let most = self.steady.min(self.unchanged);
        self.unchanged = pairs().take(most).take_while(|(a, b)| a.variables.agree(&b.variables)).count();
        let frames = Vec::from_iter(now.into_iter().map(|seen| seen.frame));
        self.samples.retain(|earlier| *earlier != frames);
        self.samples.insert(0, frames);
        self.samples.truncate(MOST_SAMPLES);
    }
}
