//! A lock that is a file's mere existence. A job that is killed leaves it behind.

use super::AVOID;
use crate::engine::prelude::*;

struct LockFile {
    path: Text,
    /// Whether it is known to be there still.
    is_seen: bool,
}

pub fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let Some(found) = case.best_match(&[(kind::LOCK_FILE_EXISTS, NearlyAlways)]) else { return };
    // R names only the library that its lock lies in.
    let within = found.symptom.field(field::DIRECTORY).map(|directory| Text::from(directory).join("00LOCK*"));
    let Some(path) = found.symptom.field(field::PATH).map(Text::from).or(within) else { return };
    let is_seen = case.file(case.who(), &path).is_some();
    let answer = if is_seen { Answer::Confirms } else { Answer::Silent };
    hypotheses.propose(Hypothesis::from(found).answer(answer).only_as_cause(), &LockFile { path, is_seen });
}

impl Fault for LockFile {
    fn describe(&self, _: &Case, _: Certainty) -> Description {
        let LockFile { path, is_seen } = self;
        let aside = is_seen.then(|| format!("mv {0} {0}.stale", path.quoted()));
        Description::new(path, format!("another process has made the lock {path}, or was killed and left it behind"))
            .stating(is_seen.then(|| Statement::new(format!("{path} is still there"), "file system")))
            .remedy(Remedy::new("let the other job finish, or give each job a directory of its own"))
            .remedy(Remedy { command: aside, ..Remedy::new("if no job on any node is using it, move it aside") })
            .avoid(AVOID)
    }
}
