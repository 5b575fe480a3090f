//! Where the job's port was chosen, and so how to choose another.

use gpuwhy_model::Change;

use crate::engine::prelude::*;

/// What torchrun, DeepSpeed and Accelerate take unless told otherwise.
const PYTORCH_DEFAULT: u16 = 29500;
/// torchrun reads each of its options from a variable too. It does not read `MASTER_PORT`, and sets that for its ranks.
const TORCHRUN_VARIABLE: &str = "PET_MASTER_PORT";

/// The port, for a message that gives none. Other options and variables may name a server that the job only connects to.
pub fn presumed(case: &Case, is_pytorch: bool) -> Option<u16> {
    let names: &[&str] = if is_pytorch { &["--master-port", "--master_port"] } else { &["--port"] };
    let given = commands(case).flat_map(options).find(|(name, _)| names.contains(&&**name)).map(|(_, value)| value);
    let variable = if runs_torchrun(case) { TORCHRUN_VARIABLE } else { "MASTER_PORT" };
    let set = || case.variable(case.who(), variable).filter(|_| is_pytorch).map(|value| value.lossy().into_owned());
    match given.or_else(set) {
        Some(value) => value.parse().ok(),
        None => (is_pytorch && runs_torchrun(case)).then_some(PYTORCH_DEFAULT),
    }
}

pub fn another(case: &Case, port: u16, free: u16, is_pytorch: bool) -> Remedy {
    let by_variable = || {
        let change = Change::set(&variable(case, port)?, free.to_string());
        case.remedy_by(case.who(), format!("use port {free}, which is free"), [change])
    };
    by_option(case, port, free).or_else(by_variable).unwrap_or_else(|| {
        let remedy = any_other(is_pytorch);
        Remedy { title: format!("{}; {free} is free", remedy.title), ..remedy }
    })
}

pub fn any_other(is_pytorch: bool) -> Remedy {
    Remedy::new(if is_pytorch {
        "give each job a port of its own: --master-port for torchrun, --master_port for deepspeed, \
         --main_process_port for accelerate, or else MASTER_PORT or the program's own setting"
    } else {
        "give each job a port of its own, in the program's options or settings"
    })
}

/// With the whole command as it should be, if the option is in that and not in a script below it.
fn by_option(case: &Case, port: u16, free: u16) -> Option<Remedy> {
    let gives_it = |(name, value): &(String, String)| {
        value.ends_with(&format!(":{port}")) || (*value == port.to_string() && name.to_lowercase().ends_with("port"))
    };
    let (name, _) = commands(case).flat_map(options).find(gives_it)?;
    let remedy = Remedy::new(format!("use port {free}, which is free: change {name} where the job is started"));
    let command = &case.evidence.run.as_ref()?.command;
    let Some(at) = options(command).position(|option| gives_it(&option)) else { return Some(remedy) };
    let mut words = Vec::from_iter(command.iter().map(Text::quoted));
    let start = command[at + 1].lossy().strip_suffix(&port.to_string())?.to_owned();
    words[at + 1] = Text::new(format!("{start}{free}")).quoted();
    Some(remedy.command(words.join(" ")))
}

fn variable(case: &Case, port: u16) -> Option<String> {
    let variables = &case.evidence.context(case.who())?.environment.0;
    let giving =
        variables.iter().filter(|(name, value)| name.lossy().ends_with("PORT") && *value == &*port.to_string());
    let names = Vec::from_iter(giving.map(|(name, _)| name.lossy().into_owned()));
    if runs_torchrun(case) && (port == PYTORCH_DEFAULT || names.iter().any(|name| name == TORCHRUN_VARIABLE)) {
        return Some(TORCHRUN_VARIABLE.into());
    }
    names.into_iter().min_by_key(|name| name != "MASTER_PORT")
}

fn runs_torchrun(case: &Case) -> bool {
    let names = ["torchrun", "torch.distributed.run", "torch.distributed.launch"];
    commands(case).flatten().any(|word| names.contains(&&*word.name()))
}

fn commands<'a>(case: &Case<'a>) -> impl Iterator<Item = &'a [Text]> + use<'a> {
    let failing = case.failing().into_iter().map(|process| &process.arguments[..]);
    case.evidence.run.iter().map(|run| &run.command[..]).chain(failing)
}

/// Each word after the first as a value, with the name that is before its `=`, or else with the word before it.
fn options(words: &[Text]) -> impl Iterator<Item = (String, String)> {
    words.windows(2).map(|pair| match pair[1].lossy().split_once('=') {
        Some((name, value)) => (name.into(), value.into()),
        None => (pair[0].lossy().into(), pair[1].lossy().into()),
    })
}
