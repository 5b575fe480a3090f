//! What `/proc` shows of a command that is not traced: samples while it runs, and what is left of it as a zombie.

use std::fs;

use gpuwhy_model::{Context, Environment, Library, Process, Text};

use crate::proc::{self, Status};

const MOST_PROCESSES: usize = 16;
/// Children are listed by the thread that made them, and nearly all are the first few threads'.
const MOST_THREADS: usize = 8;
/// Of `/proc/PID/comm`.
const LONGEST_NAME: usize = 15;

/// `root` and the first processes below it, parents first. They are numbered from 0.
pub fn sample(root: i32) -> Vec<Process> {
    let (mut pids, mut next) = (vec![root], 0);
    while let Some(pid) = pids.get(next).filter(|_| pids.len() < MOST_PROCESSES) {
        let threads = fs::read_dir(format!("/proc/{pid}/task")).into_iter().flatten().flatten().take(MOST_THREADS);
        let lists = Vec::from_iter(threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))));
        pids.extend(lists.iter().flat_map(|list| list.split_whitespace()).flat_map(str::parse::<i32>));
        next += 1;
    }
    (0..).zip(pids).take(MOST_PROCESSES).filter_map(|(id, pid)| Some(Process { id, ..one(pid)? })).collect()
}

fn one(pid: i32) -> Option<Process> {
    let link = |process: &str, name: &str| fs::read_link(format!("/proc/{process}/{name}")).ok();
    let process = pid.to_string();
    let program = link(&process, "exe")?;
    let mappings = proc::mappings(&fs::read(format!("/proc/{pid}/maps")).ok()?);
    let mut code =
        Vec::from_iter(mappings.into_iter().filter(|it| it.executable && it.file.path() != program).map(|it| it.file));
    code.dedup();
    let sampled = Process {
        pid,
        program: Text::new(&program),
        arguments: proc::strings(&fs::read(format!("/proc/{pid}/cmdline")).ok()?).collect(),
        libraries: code.into_iter().map(|file| Library { step: 0, path: file.clone(), file }).collect(),
        context: Some(proc::context(&process).filter(|context| !context.environment.0.is_empty())?),
        ..Process::default()
    };
    // Its paths mean other files in a container, and all is void if it has executed another program meanwhile.
    let is_here = ["ns/mnt", "root"].iter().all(|name| link(&process, name) == link("self", name));
    (is_here && link(&process, "exe")? == program).then_some(sampled)
}

/// Completes the record of a command that has ended and has not been reaped. `sampled` is the last that was seen of it.
/// Says whether it had children.
///
/// A zombie still has its name, user, limits and filters. So launchers that set these and then execute the program,
/// such as `prlimit`, `setpriv` and a shell's `ulimit`, are seen through however short the run was.
pub fn remains(process: &mut Process, sampled: Option<Process>) -> Option<bool> {
    let pid = process.pid.to_string();
    let name = fs::read(format!("/proc/{pid}/comm")).ok()?.trim_ascii_end().to_vec();
    let is_named = |word: &Text| word.name().bytes().take(LONGEST_NAME).eq(name.iter().copied());
    // A program may have renamed itself, so only a name among its arguments shows that it executed another.
    let executed = process.arguments.iter().rposition(is_named).filter(|at| *at > 0).and_then(|at| {
        let file = crate::find_program(&process.arguments[at])?;
        crate::interpreter_of(&Default::default(), &file).is_none().then_some((file, at))
    });
    let (mut before, sampled) =
        (proc::context("self")?, sampled.filter(|it| executed.as_ref().is_none_or(|(file, _)| it.program == *file)));
    match (sampled, executed) {
        (Some(sampled), _) => *process = Process { end: process.end, ..sampled },
        (None, Some((program, at))) => {
            apply_env(&process.arguments[..at], &mut before.environment);
            (process.program, process.arguments) = (program, process.arguments[at..].into());
        }
        (None, None) => {}
    }
    let known = process.context.take().unwrap_or(Context { used: Default::default(), ..before });
    let status = Status::of(&pid)?;
    process.context = Some(Context { shm: proc::space("/dev/shm"), ..status.overriding(&pid, known)? });

    let stat = fs::read_to_string(format!("/proc/{pid}/stat")).ok()?;
    let faults_of_children = stat.rsplit_once(") ")?.1.split(' ').nth(8)?;
    Some(faults_of_children != "0")
}

/// Does what `env` did, if that is among the launchers. A zombie has no variables left.
fn apply_env(launchers: &[Text], Environment(variables): &mut Environment) {
    let mut words = launchers.iter().skip_while(|word| word.name() != "env").skip(1);
    while let Some(word) = words.next() {
        let (name, value) = match word.bytes().iter().position(|byte| *byte == b'=') {
            Some(at) => (Text::from_bytes(&word.bytes()[..at]), Some(Text::from_bytes(&word.bytes()[at + 1..]))),
            None if *word == "-u" => (words.next().cloned().unwrap_or_default(), None),
            None => return,
        };
        variables.retain(|(other, _)| *other != name);
        variables.extend(value.map(|value| (name, value)));
    }
}
