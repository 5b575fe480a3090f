//! What a login sets up, and a job's script may lack: paths, aliases and the `module` function.

use gpuwhy_model::Text;
use gpuwhy_model::facts::{ModuleSetup, SetBy, Setter};

use super::syntax::{self, Command};
use crate::{Answer, Side, modules, owner};

const OWN_FILES: [&str; 7] =
    [".bashrc", ".bash_profile", ".bash_login", ".profile", ".bash_aliases", ".zshrc", ".zshenv"];

/// The user's start-up files, then those of the active conda environment, each command with its file.
fn commands(side: &Side) -> Vec<(Text, Command)> {
    let own = side.variable("HOME").into_iter().flat_map(|home| OWN_FILES.map(|name| home.join(name)));
    let activating = side.active_environments().flat_map(|prefix| side.root.list(prefix.join("etc/conda/activate.d")));
    let read = |file: Text| syntax::commands(side, &side.text(&file)).into_iter().map(move |it| (file.clone(), it));
    own.chain(activating).flat_map(read).collect()
}

pub fn definition(side: &Side, name: &str) -> Option<(Text, u64)> {
    let defines = |words: &[String]| match words {
        [keyword, word, ..] if keyword == "alias" || keyword == "function" => {
            word.split(['=', '(']).next() == Some(name)
        }
        [word, ..] => word.strip_suffix("()") == Some(name),
        [] => false,
    };
    commands(side).into_iter().find(|(_, it)| defines(&it.words)).map(|(file, it)| (file, it.first_line))
}

pub fn setter(side: &Side, SetBy { variable, entry, .. }: &SetBy) -> Answer<SetBy> {
    let entry = entry.tidy();
    let module = modules::loaded(side).into_iter().rfind(|module| module.entries(variable).any(|it| *it == entry));
    let adds = |word: &String| {
        let value = word.strip_prefix(variable.as_str()).and_then(|rest| rest.strip_prefix('='));
        value.is_some_and(|value| {
            value.split([':', '{', '}']).any(|it| Text::new(it.trim_end_matches('$')).tidy() == entry)
        })
    };
    let by_its_name =
        || Some(Setter::Module { name: owner::module_by_name(side, &entry)?, file: "LOADEDMODULES".into() });
    let line = || commands(side).into_iter().find(|(_, it)| it.words.iter().take(2).any(adds));
    Ok(module
        .map(|module| Setter::Module { name: module.name, file: module.file })
        .or_else(by_its_name)
        .or_else(|| line().map(|(file, it)| Setter::Line { file, number: it.first_line }))
        .or_else(|| side.active_environments().find(|it| entry.is_under(it)).cloned().map(Setter::Environment)))
}

/// A login's own script also sets `MODULEPATH`, so it is the better one only where that is missing.
pub fn module_setup(side: &Side, _: &ModuleSetup) -> Answer<ModuleSetup> {
    let is_of_modules = |file: &Text| ["lmod", "modules"].iter().any(|word| file.lossy().to_lowercase().contains(word));
    let of_the_installation = side.variable("MODULESHOME").map(|home| home.join("init/sh"));
    let sourced = commands(side).into_iter().filter(|(_, it)| ["source", "."].contains(&&*it.words[0]));
    let sourced = sourced.filter_map(|(_, it)| it.words.get(1).map(Text::new));
    let of_logins = side.root.list("/etc/profile.d").into_iter().filter(|file| file.name().ends_with(".sh"));
    let of_logins = sourced.chain(of_logins).filter(is_of_modules);
    let first = of_the_installation.clone().filter(|_| side.variable("MODULEPATH").is_some());
    Ok(first.into_iter().chain(of_logins).chain(of_the_installation).find(|file| side.root.is_file(file)))
}
