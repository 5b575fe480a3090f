//! The job's scripts, and remedies that add or replace one of their lines.
//!
//! The line to paste edits the script. An experiment and `fix` must leave the script alone, so they have bash run the
//! new line at that place, from a file that `BASH_ENV` names.

use gpuwhy_model::facts::{JobScripts, Script, SetupCommand};
use gpuwhy_model::{Change, Content, Usage};

use crate::engine::prelude::*;
use crate::support::changes::directory;

pub fn scripts<'a>(case: &Case<'a>) -> &'a [Script] {
    let mut named = Vec::from_iter(case.all_symptoms().filter_map(|it| it.field(field::SCRIPT)).map(Text::from));
    named.dedup();
    named.truncate(4);
    case.ask(JobScripts { named }).map_or(&[], Vec::as_slice)
}

/// One command of a script.
#[derive(Clone, Copy)]
pub struct Step<'a> {
    pub script: &'a Script,
    pub command: &'a SetupCommand,
}

pub fn steps<'a>(case: &Case<'a>) -> impl DoubleEndedIterator<Item = Step<'a>> + use<'a> {
    scripts(case).iter().flat_map(|script| script.setup.iter().map(move |command| Step { script, command }))
}

/// The calls of `module`, each with its arguments. `ml NAME` loads, and `ml -NAME` unloads. Setting
/// `MODULEPATH` counts as `module use`.
pub fn module_steps<'a>(case: &Case<'a>) -> Vec<(Step<'a>, Vec<String>)> {
    const VERBS: [&str; 10] = ["load", "add", "unload", "purge", "reset", "restore", "swap", "switch", "use", "list"];
    let arguments = |step: Step<'a>| {
        let (first, rest) = step.command.words.split_first()?;
        let has_verb = rest.iter().any(|word| VERBS.contains(&&**word));
        let arguments = match &**first {
            "ml" if !has_verb => match rest.first()?.strip_prefix('-') {
                Some(name) => vec!["unload".into(), name.into()],
                None => [&["load".into()], rest].concat(),
            },
            "ml" | "module" => rest.to_vec(),
            _ => {
                let list = step.command.words.iter().find_map(|word| word.strip_prefix("MODULEPATH="))?;
                ["use"].into_iter().chain(list.split(':')).map(String::from).collect()
            }
        };
        Some((step, arguments))
    };
    steps(case).filter_map(arguments).collect()
}

#[derive(Clone, Copy, PartialEq)]
pub enum Edit {
    Before,
    Instead,
    After,
}

impl Step<'_> {
    pub fn statement(&self, says: &str) -> Statement {
        let says = format!("{} {says} `{}`", self.script.name(), self.command.words.join(" "));
        Statement::new(says, self.script.place(self.command.first_line))
    }

    /// Whether it comes before the line that a shell's message names.
    pub fn precedes(&self, message: Option<&Symptom>) -> bool {
        let place = message.and_then(|it| it.field(field::SCRIPT).zip(it.number(field::LINE)));
        place.is_none_or(|(script, line)| {
            Text::from(script).name() != self.script.name() || self.command.last_line < line
        })
    }

    /// `None` where there is no file to edit. Nothing in `line` may come from output alone.
    pub fn remedy(&self, case: &Case, edit: Edit, line: &str) -> Option<Remedy> {
        let SetupCommand { first_line: first, last_line: last, is_alone, .. } = self.command;
        let edit = if edit == Edit::Instead && !is_alone { Edit::Before } else { edit };
        let (path, name) = (self.script.path.as_ref()?, self.script.name());
        let (address, place) = match edit {
            Edit::Before => (format!("{first}i"), format!("before line {first}")),
            Edit::Instead if first == last => (format!("{first}c"), format!("in place of line {first}")),
            Edit::Instead => (format!("{first},{last}c"), format!("in place of lines {first} to {last}")),
            Edit::After => (format!("{last}a"), format!("after line {last}")),
        };
        let effect = format!("`{line}` {place} of {name}");
        let program = Text::new(format!("{address} {}", line.replace('\\', r"\\")));
        let remedy =
            Remedy::new(format!("put {effect}")).command(format!("sed -i {} {}", program.quoted(), path.quoted()));
        Some(Remedy { changes: Vec::from_iter(self.as_if_edited(case, edit, line, effect)), ..remedy })
    }

    fn as_if_edited(&self, case: &Case, edit: Edit, line: &str, effect: String) -> Option<Change> {
        let (path, who) = (self.script.path.as_ref()?, self.script.who);
        self.script.shell.as_ref().filter(|shell| *shell == "bash")?;
        let number = if edit == Edit::After { self.command.last_line + 1 } else { self.command.first_line };
        // The old command is skipped, once, by a function of its name.
        let old = &self.command.words[0];
        if edit == Edit::Instead && old.contains('=') {
            return None;
        }
        let skip = format!("; _gpuwhy=$(declare -f {old} || true); {old}() {{ unset -f {old}; eval \"$_gpuwhy\"; }}");
        let skip = if edit == Edit::Instead { &skip } else { "" };
        let action = format!(
            r#"if [[ ${{BASH_SOURCE-}} == "$0" && $LINENO -ge {number} ]]; then trap - DEBUG; {line}{skip}; fi"#
        );
        let earlier = case.variable(who, "BASH_ENV").map(|file| format!("[ ! -f {0} ] || . {0}\n", file.quoted()));
        // A scheduler runs a copy of the script, so it is known by its contents.
        let text = format!(
            "{}if [ -f \"$0\" ] && cmp -s \"$0\" {}; then trap {} DEBUG; fi",
            earlier.unwrap_or_default(),
            path.quoted(),
            Text::new(action).quoted()
        );
        let name = Text::from("bash-env");
        directory(
            case,
            who,
            "script",
            vec![Content::File { name: name.clone(), text }],
            "BASH_ENV",
            Usage::File { name, effect },
        )
    }
}

/// A script goes on after a set-up command that failed. Many do without what it would have set up, so it counts only
/// where the last error is one that follows from it, however much later that comes.
pub fn failed_setup<'a>(case: &Case<'a>, found: Match<'a>, is_of_python: bool) -> Hypothesis<'a> {
    const CONSEQUENCES: [Kind; 17] = [
        kind::COMMAND_NOT_FOUND,
        kind::LIBRARY_NOT_FOUND,
        kind::VERSION_NOT_FOUND,
        kind::UNDEFINED_SYMBOL,
        kind::HEADER_NOT_FOUND,
        kind::LINK_LIBRARY_NOT_FOUND,
        kind::DEPENDENCY_NOT_FOUND,
        kind::COMPILER_NOT_FOUND,
        kind::COMPILER_TOO_OLD,
        kind::BUILD_TOOL_TOO_OLD,
        kind::REQUIRED_PACKAGE_ABSENT,
        kind::MODULE_FILE_REJECTED,
        kind::JIT_TOOL_NOT_FOUND,
        kind::PYTHON_MODULE_MISSING,
        kind::PYTHON_NAME_MISSING,
        kind::PYTHON_PACKAGE_WANTED,
        kind::ACTIVATION_FAILED,
    ];
    // The system's own Python is often too old to read the program.
    let is_unreadable = is_of_python && case.ending.error.is_some_and(|error| error.text().contains("SyntaxError"));
    let hypothesis = Hypothesis::from(found).need(Need::Probed).lasting().degrading().leading_to(&CONSEQUENCES);
    hypothesis.named_by(is_unreadable.then_some("SyntaxError"))
}
