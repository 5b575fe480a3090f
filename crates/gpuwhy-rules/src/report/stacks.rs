//! Where the processes of a running job are, for its report.

use gpuwhy_model::{StackClass, Statement, Wait};

use crate::engine::case::Case;
use crate::support::ranks::classes::{merge, quoting};
use crate::support::ranks::position::{self, Position, own_frame};
use crate::support::waiting::Family;

const MOST_CLASSES: usize = 64;

/// Beside ranks, launchers and shells are left out. The largest class stays, however many others there are.
pub fn classes(case: &Case) -> Vec<StackClass> {
    let mut all = position::all(case, &Family::of(case));
    let has_ranks = all.iter().any(|position| position.rank.is_some());
    let is_of_interest = |it: &Position| match it.task {
        Some(task) if it.rank.is_none() && !it.has_own_line() => !has_ranks && task.wait != Wait::Child,
        _ => true,
    };
    all.retain(is_of_interest);
    let mut classes = merge(all);
    if let Some(largest) = (MOST_CLASSES..classes.len()).max_by_key(|at| classes[*at].members.len()) {
        classes.swap(MOST_CLASSES - 1, largest);
    }
    classes.iter().take(MOST_CLASSES).map(|class| class.for_report()).collect()
}

/// The first few classes that are at a line of the user's.
pub fn with_lines(classes: &[StackClass]) -> impl Iterator<Item = Statement> {
    let has_ranks = classes.iter().any(StackClass::is_of_ranks);
    let cite = |class: &StackClass| {
        let frames = Vec::from_iter(&class.frames);
        let own = own_frame(&frames, 0).map(|at| frames[at]).filter(|frame| frame.line.is_some())?;
        Some(quoting(class.summary.clone(), Some(own)))
    };
    classes.iter().filter(move |class| class.is_of_ranks() || !has_ranks).take(3).filter_map(cite)
}
