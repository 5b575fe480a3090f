//! The toolchain's view: where the compiler and the linker that really failed look, and what they find there.

mod declarations;
mod headers;
mod links;
mod order;
mod picks;
pub mod prefixes;
mod providers;
mod tools;
mod versions;
mod whereabouts;

use gpuwhy_model::facts::{ToolchainFacts, Who};
use gpuwhy_model::{Process, Text, Tool};
pub use providers::providers;

use crate::{Host, Side};

pub fn answer(host: &Host, asked: ToolchainFacts) -> ToolchainFacts {
    ToolchainFacts {
        headers: host.each(asked.headers, |q| q.who, headers::headers),
        links: host.each(asked.links, |q| q.who, links::links),
        picks: host.each(asked.picks, |q| q.who, picks::picks),
        whereabouts: host.each(asked.whereabouts, |q| q.who, whereabouts::whereabouts),
        build_tools: host.each(asked.build_tools, |q| q.who, tools::tools),
    }
}

/// The directories that the `-I` and `-J` options of the failed compiler name.
pub fn include_options(side: &Side) -> Vec<Text> {
    let driver = Invocation::driver_above(side).or_else(|| Invocation::presumed(side).ok());
    driver.iter().flat_map(|it| [it.values("-I"), it.values("-J")]).flatten().map(|(directory, _)| directory).collect()
}

/// A command line, and the side of the process that had it.
struct Invocation<'a> {
    who: Who,
    program: Text,
    arguments: Vec<Text>,
    side: Side<'a>,
}

impl<'a> Invocation<'a> {
    fn of(side: &Side<'a>, process: &Process) -> Option<Invocation<'a>> {
        let side = Side::of(side.evidence, process.who()).ok()?;
        Some(Invocation {
            who: process.who(),
            program: process.program.clone(),
            arguments: process.arguments.clone(),
            side,
        })
    }

    /// The compiler driver at or above the process in question. Wrappers such as mpicc and ccache are above that.
    fn driver_above(side: &Side<'a>) -> Option<Invocation<'a>> {
        let parent =
            |child: &&'a Process| side.evidence.process(Who::Process(child.parent.filter(|id| *id < child.id)?));
        Invocation::of(side, std::iter::successors(side.process, parent).find(|process| is_driver(process))?)
    }

    /// For a build that was not traced: `cc`, with the options in the usual variables and in the echoed command that
    /// names the file with the error, or else the last.
    fn presumed(side: &Side<'a>) -> Result<Invocation<'a>, String> {
        let is_command = |text: &&str| {
            text.contains(" -")
                && text.split(' ').take(4).any(|word| Tool::of(&word.trim_start_matches("mpi").into()).is_some())
        };
        let commands = || side.evidence.output.tail.iter().rev().map(|line| &*line.text).filter(is_command);
        let files =
            || side.evidence.output.symptoms.iter().filter_map(|symptom| symptom.field(gpuwhy_knowledge::field::FILE));
        let echoed =
            commands().find(|line| files().any(|file| line.split(' ').any(|word| word == file))).or(commands().next());
        let typed = side
            .evidence
            .run
            .as_ref()
            .map(|run| &run.command)
            .filter(|command| command.first().and_then(Tool::of).is_some());
        let variables =
            order::FLAG_VARIABLES.iter().filter_map(|name| side.variable(name)).flat_map(|value| words(value.bytes()));
        let arguments = typed
            .cloned()
            .or(echoed.map(|line| words(line.as_bytes())))
            .unwrap_or_else(|| ["cc".into()].into_iter().chain(variables).collect());
        // The line is output, and so is data: its options are read, but the program that it names is never run.
        let program = typed.map_or_else(|| "cc".into(), |command| command[0].clone());
        let arguments = std::iter::once(program.clone()).chain(arguments.into_iter().skip(1)).collect();
        Ok(Invocation { who: Who::Shell, program, arguments, side: Side::of(side.evidence, Who::Shell)? })
    }

    fn is_cpp(&self) -> bool {
        let ends = ["++", ".cc", ".cpp", ".cxx", ".cu"];
        self.arguments.iter().any(|word| ends.iter().any(|end| word.name().ends_with(end)))
    }

    /// The values of an option such as `-I`, joined or separate, each with the way that it was written.
    fn values(&self, option: &str) -> Vec<(Text, String)> {
        let value = |(index, argument): (usize, &Text)| match argument.bytes().strip_prefix(option.as_bytes())? {
            [] => self.arguments.get(index + 1).map(|next| (next.clone(), format!("{option} {next}"))),
            joined => Some((Text::from_bytes(joined), argument.to_string())),
        };
        self.arguments.iter().enumerate().filter_map(value).collect()
    }
}

fn is_driver(process: &Process) -> bool {
    matches!(Tool::of(&process.program), Some(Tool::Driver | Tool::Clang))
        && process.arguments.get(1).is_some_and(|first| *first != "-cc1")
}

/// Splits a response file or a variable of options, with quotes and backslashes as gcc reads them.
pub fn words(text: &[u8]) -> Vec<Text> {
    let (mut all, mut word, mut quote, mut bytes) = (Vec::new(), Vec::new(), None, text.iter().copied());
    while let Some(byte) = bytes.next() {
        match (byte, quote) {
            (b'\\', _) => word.extend(bytes.next()),
            (b'\'' | b'"', None) => quote = Some(byte),
            (_, Some(open)) if open == byte => quote = None,
            (_, None) if byte.is_ascii_whitespace() => all.push(std::mem::take(&mut word)),
            _ => word.push(byte),
        }
    }
    all.into_iter().chain([word]).filter(|word| !word.is_empty()).map(Text::from_bytes).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn splits_options_with_quotes() {
        assert_eq!(super::words(b"-I'/a b'\n -L/c\\ d  \"-DX='y'\""), ["-I/a b", "-L/c d", "-DX='y'"]);
    }
}
