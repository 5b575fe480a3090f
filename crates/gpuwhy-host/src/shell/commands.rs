//! Looks for a command in the places where people install things, within a fixed budget.

use std::collections::VecDeque;

use gpuwhy_model::facts::{CommandCopies, CommandElsewhere, NoCommand, Who};
use gpuwhy_model::{Text, is_shell};

use super::{startup, syntax};
use crate::python::environments_of_the_user;
use crate::spelling::is_typo;
use crate::toolchain::prefixes;
use crate::{Answer, Side};

const ENOUGH: usize = 3;
/// Directories looked at below each starting point, and how deep.
const EACH: usize = 400;
const DEPTH: u8 = 3;
const BUILT_IN: [&str; 9] = ["echo", "export", "source", "printf", "unset", "exit", "module", "local", "ulimit"];

pub fn elsewhere(side: &Side, question: &CommandElsewhere) -> Answer<CommandElsewhere> {
    let name = &*question.name;
    let on_path =
        side.variable("PATH").into_iter().flat_map(Text::entries).flat_map(|it| side.root.list(side.absolute(&it)));
    let on_path = Vec::from_iter(on_path);
    let is_versioned = |file: &&Text| {
        let version = file.name().strip_prefix(name).map(|rest| rest.trim_start_matches('-').to_owned());
        version.is_some_and(|it| !it.is_empty() && it.chars().all(|c| c.is_ascii_digit() || c == '.'))
    };
    let mut names = BUILT_IN.into_iter().map(String::from).chain(on_path.iter().map(|file| file.name().into_owned()));
    // `pyhton` is a slip also where there is only `python3`.
    let is_similar = |other: &String| {
        let bare = other.trim_end_matches(|c: char| c.is_ascii_digit() || c == '.' || c == '-');
        name.len() > 3 && [other.as_str(), bare].iter().any(|it| is_typo(name.as_bytes(), it.as_bytes()))
    };
    let mut found = CommandCopies {
        copies: copies(side, name),
        versioned: on_path.iter().filter(is_versioned).find(|file| side.is_program(file)).cloned(),
        similar: names.find(is_similar),
        defined_at: startup::definition(side, name),
        ..CommandCopies::default()
    };
    if let Some((script, number)) = &question.called_at {
        let text = side.text(side.absolute(script));
        found.is_line_unseen = text.is_empty() && !is_shell(&script.name());
        let commands = syntax::commands(side, &text);
        let mut there = commands.iter().filter(|it| (it.first_line..=it.last_line).contains(number));
        let defines = |it: &syntax::Command| match &it.words[..] {
            [keyword, function, ..] if keyword == "function" => function.trim_end_matches("()") == name,
            [function, rest @ ..] => {
                *function == format!("{name}()") || (function == name && rest.starts_with(&["()".into()]))
            }
            [] => false,
        };
        let called = there.find(|it| it.words.iter().any(|word| word == name));
        found.mistake = match called.map(|it| &it.words[..]) {
            Some([_, second, ..]) if second.starts_with('=') => Some(NoCommand::Assignment),
            Some([first, second, ..]) if second == name && first.ends_with('=') => Some(NoCommand::Assignment),
            Some([first, second, ..]) if second == name && first.starts_with('$') => Some(NoCommand::Argument),
            _ if name.starts_with('-') => Some(NoCommand::Argument),
            _ if commands.iter().any(|it| it.first_line > *number && defines(it)) => {
                Some(NoCommand::FunctionDefinedLater)
            }
            _ => None,
        };
        // Redirections count too, so this goes by the line itself.
        let line = (1..).zip(text.lines()).find(|(at, _)| at == number).map_or("", |(_, line)| line);
        let words = line
            .split([' ', '>', '<', '=', '"', '\''])
            .filter(|word| !word.contains('$') && word.rsplit_once('.').is_some_and(|(_, ending)| ending.len() <= 5));
        found.files = words.take(8).map(|word| Text::new(word).name().into_owned()).collect();
    }
    Ok(found)
}

pub fn copies(side: &Side, name: &str) -> Vec<Text> {
    let home = side.variable("HOME").cloned().unwrap_or_default();
    let paths = [side.variable("PATH"), side.evidence.variable(Who::Shell, "PATH")];
    let mut places = Vec::from_iter(paths.into_iter().flatten().flat_map(Text::entries).map(|it| side.absolute(&it)));
    places.push(side.context.cwd.clone());
    places.extend([".local/bin", "bin", ".cargo/bin"].map(|directory| home.join(directory)));
    places.extend(["/usr/local/bin", "/usr/bin", "/bin", "/usr/sbin", "/sbin"].map(Text::from));
    places.extend(environments_of_the_user(side).iter().map(|prefix| prefix.join("bin")));

    let mut copies: Vec<Text> = Vec::new();
    let mut try_in = |directory: Text| {
        let file = directory.join(name);
        if side.is_program(&file) && copies.iter().all(|known| side.real(known) != side.real(&file)) {
            copies.push(file.tidy());
        }
        copies.len() >= ENOUGH
    };
    let installed = prefixes::all(side).into_iter().map(|prefix| prefix.join("bin"));
    let starts = [side.context.cwd.clone(), home].into_iter();
    let below = starts.filter(|start| start.dir() != Text::default()).flat_map(|start| below(side, start));
    places.into_iter().chain(installed).chain(below).any(&mut try_in);
    copies
}

/// The directories a few levels down that may hold programs. Hidden ones and package caches are left out.
fn below(side: &Side, start: Text) -> Vec<Text> {
    let (mut queue, mut found) = (VecDeque::from([(start, 0)]), Vec::new());
    while let Some((directory, depth)) = queue.pop_front().filter(|_| found.len() < EACH) {
        let is_open = depth < DEPTH && !["bin", "lib", "include", "share"].contains(&&*directory.name());
        let entries = side.root.reach(&directory).and_then(std::fs::read_dir).ok().filter(|_| is_open);
        let entries =
            entries.into_iter().flatten().flatten().take(EACH).filter(|it| it.file_type().is_ok_and(|it| it.is_dir()));
        let mut entries = Vec::from_iter(entries.map(|entry| directory.join(entry.file_name())));
        entries.retain(|entry| !entry.name().starts_with('.') && entry.name() != "pkgs");
        entries.sort();
        queue.extend(entries.into_iter().rev().map(|entry| (entry, depth + 1)));
        found.extend([directory.join("bin"), directory]);
    }
    found
}
