//! Chooses a level that will not break the command.

use gpuwhy_host::{is_privileged, user_of_ptrace};
use gpuwhy_model::{Level, Note, Text};

use crate::cli::Observe;

/// They are setuid, or start a helper that is.
const PRIVILEGED: [&str; 13] = [
    "sudo",
    "su",
    "doas",
    "pkexec",
    "newgrp",
    "sg",
    "apptainer",
    "singularity",
    "podman",
    "enroot",
    "shifter",
    "nvidia-modprobe",
    "ssh",
];
/// They run a command that is among their arguments.
const WRAPPERS: [&str; 12] = [
    "env", "time", "timeout", "nice", "nohup", "stdbuf", "taskset", "numactl", "prlimit", "setsid", "mpirun", "mpiexec",
];

/// A level that the user asked for is used as it is.
pub fn choose(asked: Option<Observe>, command: &[Text], program: Option<&Text>) -> (Level, Option<Note>) {
    match asked {
        Some(Observe::Plain) => (Level::Plain, None),
        Some(Observe::Events) => (Level::Events, None),
        Some(Observe::Calls) => (Level::Calls, None),
        Some(Observe::Deep) => (Level::Deep, None),
        None => match obstacle(command, program) {
            Some(why) => (Level::Plain, Some(Note::Lowered { to: Level::Plain, why })),
            None => (Level::Calls, None),
        },
    }
}

fn obstacle(command: &[Text], program: Option<&Text>) -> Option<String> {
    let words = if WRAPPERS.contains(&&*command[0].name()) { command } else { &command[..1] };
    let among = |names: &[&str]| words.iter().map(Text::name).find(|name| names.contains(&&**name));
    let privileged = among(&PRIVILEGED).filter(|_| !rustix::process::geteuid().is_root());
    if let Some(name) = privileged.or(program.filter(|file| is_privileged(file)).map(Text::name)) {
        return Some(format!("{name} would lose its privileges under ptrace"));
    }
    let tracer = among(&["gpuwhy"]).or_else(|| program.and_then(user_of_ptrace).map(Into::into));
    tracer.map(|name| format!("{name} needs ptrace itself"))
}
