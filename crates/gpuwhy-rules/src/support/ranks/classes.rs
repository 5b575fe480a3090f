//! Merges processes that are at the same place, and words where they are.

use std::collections::HashMap;
use std::mem::discriminant;

use gpuwhy_model::{Form, Frame, StackClass, Statement, Wait, Weight, fold_numbers};

use super::call::Purpose;
use super::position::{Position, State, own_frame};
use crate::engine::case::Case;

/// In a headline.
const MOST_NAMED: usize = 3;
const MOST_CITED: usize = 8;

pub struct Class<'a> {
    /// Never empty.
    pub members: Vec<Position<'a>>,
    /// Where its path parts from that of the class most like it, if that is not its own line.
    pub parts_at: Option<&'a Frame>,
}

/// The frames that tell classes apart, outermost first: down to the call, or else to the user's innermost line.
fn path<'a>(position: &Position<'a>) -> Vec<&'a Frame> {
    let own = own_frame(&position.frames, position.inside).unwrap_or(position.inside);
    let is_kept = |(at, frame): &(usize, &&Frame)| {
        *at >= own || (*at >= position.inside && position.call().is_some() && frame.line.is_some())
    };
    position.frames.iter().enumerate().filter(is_kept).map(|(_, frame)| *frame).rev().collect()
}

/// The smallest comes first.
pub fn merge<'a>(positions: impl IntoIterator<Item = Position<'a>>) -> Vec<Class<'a>> {
    // Each frame is kept once, so its address stands for it.
    let addresses = |position: &Position| Vec::from_iter(path(position).into_iter().map(std::ptr::from_ref));
    let (mut classes, mut places) = (Vec::<Class>::new(), HashMap::new());
    for position in positions {
        let doing = position.task.filter(|_| position.state == State::Elsewhere).map(|task| discriminant(&task.wait));
        let key = (addresses(&position), position.state.clone(), doing, position.rank.is_some());
        let at = *places.entry(key).or_insert_with(|| {
            classes.push(Class { members: Vec::new(), parts_at: None });
            classes.len() - 1
        });
        classes[at].members.push(position);
    }
    classes.sort_by_cached_key(|class| addresses(class.first()));
    let paths = Vec::from_iter(classes.iter().map(|class| path(class.first())));
    for (at, class) in classes.iter_mut().enumerate() {
        let neighbours = [at.checked_sub(1), Some(at + 1)].into_iter().filter_map(|other| paths.get(other?));
        let shared = neighbours.map(|other| paths[at].iter().zip(other).take_while(|(a, b)| a == b).count()).max();
        let frame = shared.and_then(|shared| paths[at].get(shared).copied());
        class.parts_at = frame.filter(|frame| frame.line.is_some() && Some(*frame) != class.first().own());
    }
    classes.sort_by_key(|class| (class.first().rank.is_none(), class.members.len(), class.first().rank));
    classes
}

/// The first few in one sentence.
pub fn headline<'c>(classes: impl IntoIterator<Item = &'c Class<'c>>) -> String {
    let classes = Vec::from_iter(classes);
    let mut parts = Vec::new();
    for class in classes.iter().take(MOST_NAMED) {
        let is_the_odd_one = parts.is_empty() && classes.len() > 1;
        parts.push(class.sentence(is_the_odd_one));
    }
    let more: usize = classes.iter().skip(MOST_NAMED).map(|class| class.members.len()).sum();
    if more > 0 {
        parts.push(format!("{more} more elsewhere"));
    }
    parts.join("; ")
}

/// Each class with its source line.
pub fn cited<'c>(classes: impl IntoIterator<Item = &'c Class<'c>>) -> Vec<Statement> {
    classes.into_iter().take(MOST_CITED).map(|class| quoting(class.sentence(false), class.first().own())).collect()
}

pub fn quoting(says: String, frame: Option<&Frame>) -> Statement {
    match frame {
        Some(Frame { file, line: Some(number), code: Some(code), .. }) => {
            let line = gpuwhy_model::Line { source: file.clone(), number: u64::from(*number), text: code.clone() };
            Statement::quoting(says, &line)
        }
        Some(Frame { file, line: Some(number), .. }) => Statement::new(says, format!("{file}:{number}")),
        _ => Statement::new(says, "its stack"),
    }
}

/// `ValueError at train.py:12`, if a traceback of a rank's own is the job's last error.
pub fn raised(case: &Case) -> Option<String> {
    let raised =
        case.ending.error.filter(|error| error.form == Form::Python && error.weight > Weight::Error)?.chain.last()?;
    let frames = Vec::from_iter(raised.frames.iter().rev());
    let place = own_frame(&frames, 0).map(|at| format!(" at {}", frames[at].place()));
    Some(format!("{}{}", raised.name, place.unwrap_or_default()))
}

/// `rank 1` or `ranks 0,2-63`.
pub fn ranks_named(numbers: impl IntoIterator<Item = u32>) -> String {
    let folded = fold_numbers(numbers);
    format!("rank{} {folded}", if folded.contains([',', '-']) { "s" } else { "" })
}

impl<'a> Class<'a> {
    pub fn first(&self) -> &Position<'a> {
        &self.members[0]
    }

    pub fn who(&self) -> String {
        let (first, several) = (self.first(), self.members.len() > 1);
        let pids = || fold_numbers(self.members.iter().filter_map(|member| member.process.owner.pid));
        match (first.rank, first.process.owner.pid, &first.process.line) {
            (Some(_), ..) => ranks_named(self.members.iter().filter_map(|member| member.rank)),
            (None, Some(_), _) => format!("pid{} {}", if several { "s" } else { "" }, pids()),
            (None, None, Some(line)) if !several => format!("the process dumped at {}", line.place()),
            (None, None, _) => gpuwhy_model::counted(self.members.len() as u64, "dumped stack"),
        }
    }

    /// ` at train.py:5, called from train.py:13`.
    fn place(&self) -> String {
        let first = self.first();
        let Some(own) = first.own() else { return String::new() };
        let mut place = format!(" at {}", own.place());
        if own.line.is_none() && !own.function.is_empty() {
            place = format!("{place} ({})", own.function);
        }
        let depth = |frame: &Frame| first.frames.iter().position(|other| *other == frame);
        match self.parts_at {
            Some(other) if depth(other) > depth(own) => format!("{place}, called from {}", other.place()),
            Some(other) => format!("{place}, by way of {}", other.place()),
            None => place,
        }
    }

    pub fn sentence(&self, is_the_odd_one: bool) -> String {
        let verb = |one: &'static str, several| if self.members.len() > 1 { several } else { one };
        let doing = match (&self.first().state, self.first().task.map(|task| &task.wait)) {
            (State::Waiting(call), _) if call.purpose == Purpose::Gpu => {
                format!("{} for the GPU", verb("waits", "wait"))
            }
            (State::Waiting(call), _) if is_the_odd_one => format!("{} in {}", verb("is", "are"), call.name),
            (State::Waiting(call), _) => format!("{} in {}", verb("waits", "wait"), call.name),
            (State::Passing, _) => verb("is moving, and was last seen", "are moving, and were last seen").into(),
            (_, Some(Wait::Timer)) => verb("sleeps", "sleep").into(),
            (_, Some(Wait::Stopped)) => verb("is stopped", "are stopped").into(),
            (_, Some(Wait::Working | Wait::Polling)) => verb("is busy", "are busy").into(),
            (_, Some(_)) => verb("is blocked", "are blocked").into(),
            (_, None) if self.first().own().is_none() => verb("is elsewhere", "are elsewhere").into(),
            (_, None) => verb("is", "are").into(),
        };
        format!("{} {doing}{}", self.who(), self.place())
    }

    /// With the frames that all its members have.
    pub fn for_report(&self) -> StackClass {
        let first = self.first();
        let same = |other: &Position| {
            let pairs = first.frames.iter().rev().zip(other.frames.iter().rev());
            pairs.take(other.steady).take_while(|(a, b)| std::ptr::eq(**a, **b)).count()
        };
        let shared = self.members.iter().map(same).min().unwrap_or(0);
        let least = match first.call() {
            Some(_) => first.inside.saturating_sub(1),
            None => own_frame(&first.frames, first.inside).unwrap_or(0),
        };
        let ranks = match first.rank {
            Some(_) => fold_numbers(self.members.iter().filter_map(|member| member.rank)),
            None => self.who(),
        };
        let frames =
            first.frames[least.min(first.frames.len() - shared)..].iter().map(|frame| (*frame).clone()).collect();
        StackClass {
            ranks,
            count: self.members.len() as u64,
            frames,
            summary: self.sentence(false),
            has_crashed: false,
        }
    }
}
