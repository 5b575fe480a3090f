//! Shows a lasting change, asks before making it, and reports what became of it.

use std::fs::File;
use std::io::{self, BufRead, BufReader, IsTerminal, Write};

use anyhow::Result;
use gpuwhy_model::{Report, SCHEMA};
use gpuwhy_remedy::repair::Journal;
use serde::Serialize;

use crate::cli::{Consent, Format, Reporting};
use crate::destination::{Destination, Reportable};
use crate::render::Block;
use crate::{complain, render};

const NOT_DONE: i32 = 2;

/// What `fix`, `undo` and `shm clean` report.
#[derive(Default, Serialize)]
pub struct Action {
    pub done: bool,
    /// Its number in the journal.
    pub id: Option<u32>,
    /// What was done, or would have been.
    pub steps: Vec<String>,
    pub says: String,
    /// The line that puts the repair to use.
    pub usage: Option<String>,
}

#[derive(Serialize)]
struct Whole<'a> {
    #[serde(skip_serializing_if = "Option::is_none")]
    schema: Option<u32>,
    #[serde(flatten)]
    diagnosis: Option<&'a Report>,
    action: &'a Action,
}

impl Reportable for Whole<'_> {
    fn document(&self) -> Vec<Block> {
        [self.diagnosis.map(Report::document).unwrap_or_default(), render::action(self.action)].concat()
    }
}

/// Text appears as things happen, so that it has been read before the question. Other forms come whole, at the end.
pub struct Dialogue {
    to: Destination,
    is_on_screen: bool,
    steps: Vec<(String, String)>,
}

pub fn journal(to_write: bool) -> Journal {
    Journal::open(to_write, &|| complain("waiting for another gpuwhy to finish its repair"))
}

impl Dialogue {
    pub fn new(options: &Reporting) -> Result<Dialogue> {
        let is_on_screen = options.format == Format::Text && options.output.is_none();
        Ok(Dialogue { to: Destination::stdout_or(options)?, is_on_screen, steps: Vec::new() })
    }

    /// The diagnosis, before anything is proposed.
    pub fn show(&self, report: &Report) -> Result<()> {
        self.to.learn(report.private.clone());
        if self.to.format == Format::Text {
            self.to.report(report).and_then(|()| self.say(|_| "\n".into()))
        } else {
            Ok(())
        }
    }

    fn say(&self, text: impl FnOnce(usize) -> String) -> Result<()> {
        if self.to.format == Format::Text { self.to.text(text) } else { Ok(()) }
    }

    /// Each step is a line, and any text that it writes. Returns why not, if it is not to be done.
    pub fn propose(
        &mut self,
        heading: &str,
        steps: Vec<(String, String)>,
        consent: &Consent,
    ) -> Result<Option<&'static str>> {
        self.steps = steps;
        let text = |width| render::steps(heading, &self.steps, width);
        self.say(text)?;
        if consent.dry_run || consent.yes {
            return Ok(consent.dry_run.then_some("this was a dry run"));
        }
        // stdin may be meant for the command.
        let terminal = if io::stdin().is_terminal() { "/proc/self/fd/0" } else { "/dev/tty" };
        let Ok(answers) = File::open(terminal).or_else(|_| File::open("/dev/tty")) else {
            return Ok(Some("there is no terminal to ask on; add --yes"));
        };
        if !self.is_on_screen {
            let screen = Destination::stderr(false)?;
            screen.learn(self.to.known());
            screen.text(text)?;
        }
        let (_, mut answer) = (write!(io::stderr(), "Go ahead? [y/N] "), String::new());
        BufReader::new(answers).read_line(&mut answer)?;
        Ok((!["y", "yes"].contains(&answer.trim().to_lowercase().as_str())).then_some("you declined"))
    }

    /// Returns the exit status.
    pub fn end(self, mut action: Action, diagnosis: Option<&Report>) -> Result<i32> {
        action.steps = self.steps.into_iter().map(|(line, _)| line).collect();
        let whole = Whole { schema: diagnosis.is_none().then_some(SCHEMA), diagnosis, action: &action };
        let reported = match self.to.format {
            Format::Text => self.to.report(&Whole { diagnosis: None, ..whole }),
            _ => self.to.report(&whole),
        };
        match reported {
            // The status must tell that something was changed.
            Err(error) if action.done => complain(format!("{error:#}")),
            other => other?,
        }
        Ok(if action.done { 0 } else { NOT_DONE })
    }
}

impl Action {
    pub fn not_done(why: impl ToString) -> Action {
        Action { says: why.to_string(), ..Action::default() }
    }

    pub fn done(id: Option<u32>, says: impl Into<String>) -> Action {
        Action { done: true, id, says: says.into(), ..Action::default() }
    }
}
