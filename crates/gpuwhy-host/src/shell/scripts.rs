//! Finds the scripts of a run: its command, what its shells were given, and what those source or call by a path.

use std::collections::VecDeque;

use gpuwhy_model::facts::{JobScripts, Script, SetupCommand, Who};
use gpuwhy_model::{Text, is_shell};

use super::syntax::{self, Command};
use crate::{Answer, Side, interpreter_of};

const MOST_SCRIPTS: usize = 8;
const MOST_TRIED: usize = 64;
const MOST_SETUP: usize = 64;
const SETS_UP: [&str; 7] = ["module", "ml", "conda", "mamba", "micromamba", "source", "."];

/// How a script came to be read.
struct Start {
    text: Result<String, Text>,
    who: Who,
    /// The shell that was told to read it, whatever its first line says.
    shell: Option<String>,
    cwd: Text,
    is_sourced: bool,
}

pub fn of_the_job(side: &Side, question: &JobScripts) -> Answer<JobScripts> {
    let command = side.evidence.run.iter().flat_map(|run| &run.command).cloned();
    let mut queue = VecDeque::from_iter(started_by(side, &Vec::from_iter(command), Who::Shell, &side.context.cwd));
    let mut failed = Vec::from_iter(side.evidence.processes().iter().filter(|it| it.failed() && it.context.is_some()));
    failed.sort_by_key(|process| process.id);
    for process in failed.into_iter().filter(|it| is_shell(&it.name())) {
        let own = Side::of(side.evidence, process.who())?;
        queue.extend(started_by(&own, &process.arguments, process.who(), &own.context.cwd));
    }
    let named = |it| Start {
        text: Err(side.absolute(it)),
        who: Who::Shell,
        shell: None,
        cwd: side.context.cwd.clone(),
        is_sourced: false,
    };
    queue.extend(question.named.iter().map(named));

    let mut scripts: Vec<Script> = Vec::new();
    for _ in 0..MOST_TRIED {
        let Some(start) = queue.pop_front().filter(|_| scripts.len() < MOST_SCRIPTS) else { break };
        let own = Side { root: side.root.clone(), ..Side::of(side.evidence, start.who)? };
        let mut cwd = start.cwd.clone();
        let Some((script, commands)) = read(&own, start) else { continue };
        if scripts.iter().any(|known| known.path == script.path && known.setup == script.setup) {
            continue;
        }
        for Command { words, .. } in commands {
            match &words[..] {
                [first, directory] if first == "cd" && !directory.contains('$') => cwd = cwd.join(directory),
                [first, file, ..] if first == "source" || first == "." => {
                    let file = cwd.join(file);
                    // The set-up scripts of conda and of modules are long, and are not the job's.
                    if own.root.metadata(&file).is_ok_and(|it| it.len() < 4096) && file.dir().name() != "profile.d" {
                        queue.push_back(Start {
                            text: Err(file),
                            who: script.who,
                            shell: script.shell.clone(),
                            cwd: cwd.clone(),
                            is_sourced: true,
                        });
                    }
                }
                _ => queue.extend(started_by(&own, &Vec::from_iter(words.iter().map(Text::new)), script.who, &cwd)),
            }
        }
        scripts.push(script);
    }
    Ok(scripts)
}

/// The script that a command line runs, directly or behind launchers.
fn started_by(side: &Side, words: &[Text], who: Who, cwd: &Text) -> Option<Start> {
    if let Some(at) = words.iter().position(|word| is_shell(&word.name())) {
        let (shell, rest) = (Some(words[at].name().into_owned()), &words[at + 1..]);
        let is_option = |word: &&Text| word.bytes().starts_with(b"-") || **word == "pipefail";
        let is_inline =
            rest.iter().take_while(is_option).any(|it| it.lossy().ends_with('c') && !it.lossy().starts_with("--"));
        let given = rest.iter().find(|word| !is_option(word))?;
        let text = if is_inline { Ok(given.lossy().into_owned()) } else { Err(cwd.join(given)) };
        return Some(Start { text, who, shell, cwd: cwd.clone(), is_sourced: false });
    }
    let is_launched =
        words.first().is_some_and(|it| ["srun", "sbatch", "mpirun", "mpiexec", "exec", "env"].contains(&&*it.name()));
    let is_script = |word: &&Text| {
        let start = side.root.read(cwd.join(word), 5).unwrap_or_default();
        start.starts_with(b"#!") || start.starts_with("\u{feff}#!".as_bytes()) || word.name().ends_with(".sh")
    };
    let called = words.iter().take(if is_launched { words.len() } else { 1 }).find(is_script)?;
    Some(Start { text: Err(cwd.join(called)), who, shell: None, cwd: cwd.clone(), is_sourced: false })
}

fn read(side: &Side, Start { text, who, shell, is_sourced, .. }: Start) -> Option<(Script, Vec<Command>)> {
    let path = text.as_ref().err().map(Text::tidy);
    let text = match text {
        Ok(text) => text,
        Err(file) => String::from_utf8_lossy(&side.root.read(file, 256 << 10).ok()?).into_owned(),
    };
    if text.contains('\0') {
        return None;
    }
    let shebang = text.trim_start_matches('\u{feff}').lines().next().and_then(|line| line.strip_prefix("#!"));
    let named = shebang.into_iter().flat_map(str::split_whitespace).map(|word| Text::new(word).name().into_owned());
    let is_executed = shell.is_none();
    let shell =
        shell.or_else(|| if shebang.is_some() { named.take(2).find(|it| is_shell(it)) } else { Some("sh".into()) });

    // The kernel reads the first line of any script, and only a shell minds the others.
    let matters = |number: u64, line: &str| match shebang.filter(|_| number == 1) {
        Some(_) => is_executed,
        None => shell.is_some() && !line.trim_start().starts_with('#'),
    };
    let first_crlf = (1..).zip(text.split('\n')).find(|(number, line)| line.ends_with('\r') && matters(*number, line));
    let interpreter = path.as_ref().filter(|_| is_executed).and_then(|path| interpreter_of(&side.root, path));
    let commands = if shell.is_some() { syntax::commands(side, &text) } else { Vec::new() };
    let sets_up = |it: &&Command| {
        SETS_UP.contains(&&*it.words[0])
            || it.words.iter().take(3).any(|it| ["PATH=", "MODULEPATH="].iter().any(|start| it.starts_with(start)))
    };
    let setup = commands.iter().filter(sets_up).take(MOST_SETUP).map(|it| SetupCommand {
        first_line: it.first_line,
        last_line: it.last_line,
        words: it.words.clone(),
        is_alone: it.is_alone,
        is_in_subshell: it.is_in_subshell,
    });
    let script = Script {
        path,
        who,
        absent_interpreter: interpreter
            .filter(|it| !it.bytes().ends_with(b"\r") && !side.root.is_file(side.absolute(it))),
        is_sourced,
        has_bom: text.starts_with('\u{feff}'),
        first_crlf: first_crlf.map(|(number, _)| number),
        setup: setup.collect(),
        shell,
    };
    Some((script, commands))
}
