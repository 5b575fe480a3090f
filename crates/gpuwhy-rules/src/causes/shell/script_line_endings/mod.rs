use gpuwhy_model::facts::Script;
use gpuwhy_model::{Failure, is_shell};

use super::scripts::scripts;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::ScriptLineEndings, rule).beats(&[
    CauseId::CommandMissing,
    CauseId::JobRejected,
    CauseId::OutputUnwritable,
    CauseId::ModuleLoadFailed,
    CauseId::ModuleNotLoaded,
    CauseId::EnvironmentNotActivated,
]);

enum Misread<'a> {
    Seen(&'a Script, &'a Text),
    Reported(Option<&'a str>),
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = case.best_match(&[(kind::STRAY_CHARACTER, NearlyAlways)]);
    let unstarted = case.best_match(&[(kind::INTERPRETER_NOT_FOUND, Sometimes)]);
    let failure = case.evidence.run.as_ref().and_then(|run| run.failure);
    let has_a_shell = case.processes().iter().any(|process| process.failed() && is_shell(&process.name()));
    let is_suspect = found.is_some() || has_a_shell || failure == Some(Failure::NotStarted);
    let all = if is_suspect { scripts(case) } else { &[] };
    // A shell goes on after a byte order mark, unless it is the wrong shell for the script.
    let faulty = all.iter().find(|it| it.first_crlf.is_some()).or_else(|| all.iter().find(|it| it.has_bom));
    match faulty.and_then(|script| Some((script, script.path.as_ref()?))) {
        Some((script, path)) => {
            let is_named = case.ending.error.is_some_and(|error| error.text().contains(&script.name()));
            let hypothesis = match found.or(unstarted) {
                // Every line of such a script is misread, so any later error follows from it.
                _ if script.first_crlf.is_some() && case.ending.error.is_some() => Hypothesis::the_error(),
                _ if is_named => Hypothesis::the_error(),
                Some(found) => Hypothesis::from(found).need(Need::Probed),
                None if script.first_crlf.is_some() || failure == Some(Failure::NotStarted) => Hypothesis::recorded(),
                None => return,
            };
            hypotheses.propose(hypothesis.answer(Answer::Confirms), &Misread::Seen(script, path));
        }
        None => {
            let Some(found) = found.or(unstarted.filter(|_| !case.is_live())) else { return };
            hypotheses
                .propose(Hypothesis::from(found).lasting(), &Misread::Reported(found.symptom.field(field::SCRIPT)));
        }
    }
}

impl Fault for Misread<'_> {
    fn describe(&self, _: &Case, certainty: Certainty) -> Description {
        let convert = |file: String| {
            Remedy::new("convert it, and set your editor to Unix line endings")
                .command(format!(r"sed -i 's/\r$//; 1s/^\xef\xbb\xbf//' {file}"))
        };
        match *self {
            Misread::Seen(script, path) => {
                let name = script.name();
                let (headline, says, line) = match script.first_crlf {
                    Some(line) => (
                        format!("{name} has Windows line endings, so the last word of each line is misread"),
                        "this line ends in a carriage return",
                        line,
                    ),
                    None => (
                        format!("{name} starts with a byte order mark, which hides its #! line"),
                        "it starts with the bytes EF BB BF",
                        1,
                    ),
                };
                Description::new(path, headline).because(says, script.place(line)).remedy(convert(path.quoted()))
            }
            Misread::Reported(script) => {
                // A scheduler's copy is not the file to mend.
                let script = script.filter(|it| !it.contains("spool") && !it.ends_with("/bash") && *it != "bash");
                let (name, file) = (
                    script.unwrap_or("the job's script"),
                    script.map_or("SCRIPT".into(), |it| Text::from(it).quoted()),
                );
                let has = certainty.pick("has", "may have");
                Description::new(name, format!("{name} {has} Windows line endings, or a byte order mark"))
                    .verify_command(format!("file {file}"))
                    .remedy(convert(file))
            }
        }
    }
}
