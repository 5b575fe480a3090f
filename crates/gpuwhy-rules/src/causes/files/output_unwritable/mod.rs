mod live;
mod messages;

use self::messages::Told;
use super::obstacle::{ABSENT, Obstacle};
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::OutputUnwritable, rule);

const WRITING: Topic = Topic::new(&["writ*", "output*", "creat*", "sav*"]).unless(&["input", "read", "reading"]);

enum Unwritable<'a> {
    /// With the call that was refused, if that was seen.
    Seen {
        path: Text,
        directory: Text,
        obstacle: Obstacle,
        call: Option<Box<Statement>>,
    },
    Reported(Told<'a>),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    live::from_calls(case, hypotheses);
    let Some(told) = messages::best(case) else { return };
    // A failed attempt to create the file would have been seen.
    if told.is_guess && live::saw_all_calls(case) {
        return;
    }
    // Scripts go on after a `mkdir` or a `cp` that failed.
    let hypothesis = Hypothesis::from(told.found).need(Need::Probed).named_by([&told.path]).about(WRITING);
    hypotheses.consult(hypothesis.clone().only_as_cause(), || live::look(case, &told));
    hypotheses.propose(hypothesis, &Unwritable::Reported(told));
}

impl Fault for Unwritable<'_> {
    fn describe(&self, _: &Case, certainty: Certainty) -> Description {
        let make = |directory: &Text| {
            let dash = if directory.bytes().starts_with(b"-") { "-- " } else { "" };
            Remedy::new("make the directory before the job runs")
                .command(format!("mkdir -p {dash}{}", directory.quoted()))
        };
        let elsewhere = Remedy::new("have the job write to a directory of your own");
        let (description, directory) = match self {
            Unwritable::Seen { path, directory, obstacle: Obstacle { at, is, detail }, call } => {
                let verb = certainty.pick("cannot be written", "may be an output that cannot be written");
                let description = Description::new(
                    at,
                    format!("{path} {verb}: {} {is}", if at == path { "it".into() } else { at.to_string() }),
                )
                .stating(call.as_deref().cloned())
                .stating(detail.clone());
                let description = match &**is {
                    ABSENT => description.remedy(make(directory)),
                    _ if *at == "/" || (is.starts_with(ABSENT) && at.dir() == "/") => description
                        .remedy(Remedy::new(
                            "check the path: a variable at its start may be empty, or its file system not mounted here",
                        ))
                        .remedy(elsewhere),
                    "is not writable" => description
                        .remedy(Remedy::new("it is yours, so allow yourself to write there").command(format!(
                            "chmod u+w{} {}",
                            if at == directory { "x" } else { "" },
                            at.quoted()
                        )))
                        .remedy(elsewhere),
                    _ => description.remedy(elsewhere),
                };
                (description, directory)
            }
            Unwritable::Reported(Told { path, directory, reason, frame, .. }) => {
                let (why, remedy) = match *reason {
                    "Permission denied" => ("it or its directory is not yours to write to", elsewhere),
                    "Read-only file" => ("its file system is read-only", elsewhere),
                    "Not a directory" => ("a part of its path is not a directory", elsewhere),
                    _ => ("the directory for it does not exist", make(directory)),
                };
                let verb = certainty.pick("cannot be written", "may be an output that cannot be written");
                (Description::new(path, format!("{path} {verb}: {why}")).citing(*frame).remedy(remedy), directory)
            }
        };
        description
            .avoid("chmod 777 lets every user change your results, and does not help where the directory is not yours")
            .verify_command(format!("namei -l -- {0}; findmnt -T {0}", directory.quoted()))
    }
}
