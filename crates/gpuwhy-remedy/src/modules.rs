//! Loads and unloads modules with the site's own `module` command.

use std::env;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, bail};
use gpuwhy_model::{Change, Environment, Text, module_product};

/// A shell that was not started by a login may have only the variables of the module system, and not its function.
pub const FUNCTION: &str = r#"# _gpuwhy_module is the module command, also in a shell that lacks that function.
_gpuwhy_module() {
  if command -v module > /dev/null; then module "$@"; return; fi
  _gpuwhy=$("${LMOD_CMD:-${MODULES_CMD:-modulecmd}}" sh "$@") && eval "$_gpuwhy"
}
"#;
/// Those that the shell itself keeps up to date.
const OF_THE_SHELL: [&str; 4] = ["_", "SHLVL", "PWD", "OLDPWD"];

/// A shell that passes our variables on. dash drops the functions that bash exports, and `module` is one.
pub fn shell() -> &'static str {
    let has_functions = env::vars_os().any(|(name, _)| name.as_encoded_bytes().starts_with(b"BASH_FUNC_"));
    if has_functions { "bash" } else { "/bin/sh" }
}

/// The line that makes a change with [`FUNCTION`]. A swap is made in two steps, since it fails once its old module is
/// gone, and an earlier change or an earlier reading of the same file may have seen to that.
pub fn line(change: &Change) -> Option<String> {
    match change.clone() {
        Change::Module { unload: unload @ Some(_), load: load @ Some(_) } => {
            let (first, second) = (Change::Module { unload, load: None }, Change::Module { unload: None, load });
            Some(format!("{} && {}", line(&first)?, line(&second)?))
        }
        _ => Some(format!("_gpuwhy_{}", change.module_command()?)),
    }
}

/// Our variables as they would be after these changes, without those that the shell sets for itself.
pub fn variables_after(changes: &[Change]) -> Result<Environment> {
    let lines =
        changes.iter().map(|change| line(change).context("that is no module's name")).collect::<Result<Vec<_>>>()?;
    let steps = String::from_iter(lines.iter().map(|line| format!("{{ {line}; }} >&2 || exit\n")));
    let script = format!("{FUNCTION}{steps}exec /usr/bin/env -0");
    let output =
        Command::new(shell()).args(["-c", &script]).stdin(Stdio::null()).output().context("cannot start a shell")?;
    if !output.status.success() {
        let said = String::from_utf8_lossy(&output.stderr);
        let words = Vec::from_iter(said.split_whitespace().take(30)).join(" ");
        bail!("{} failed: {words}", Vec::from_iter(changes.iter().map(Change::to_string)).join("; "));
    }
    let split = |entry: &[u8]| {
        let at = entry.iter().position(|byte| *byte == b'=')?;
        Some((Text::from_bytes(&entry[..at]), Text::from_bytes(&entry[at + 1..])))
    };
    let variables = output.stdout.split(|byte| *byte == 0).filter_map(split);
    Ok(Environment(variables.filter(|(name, _)| !OF_THE_SHELL.contains(&&*name.lossy())).collect()))
}

/// The same as changes to our variables.
pub fn as_variables(changes: &[Change]) -> Result<Vec<Change>> {
    let after = variables_after(changes)?.0;
    let before = env::vars_os().map(|(name, _)| name.to_string_lossy().into_owned());
    let gone =
        before.filter(|name| !OF_THE_SHELL.contains(&&**name) && after.iter().all(|(other, _)| *other != &**name));
    let gone =
        Vec::from_iter(gone.filter(|name| gpuwhy_model::is_variable_name(name)).map(|name| Change::unset(&name)));
    let new = after.iter().filter(|(name, value)| env::var_os(name).map(Text::new).as_ref() != Some(value));
    Ok(gone.into_iter().chain(new.map(|(name, value)| Change::set(&name.lossy(), value))).collect())
}

/// The changes that lead from the modules in `bad` to those in `good`: first what goes, then the rest in its order.
pub fn between(good: &[Text], bad: &[Text]) -> Vec<Change> {
    let only_in = |list: &[Text], other: &[Text]| {
        Vec::from_iter(list.iter().filter(|it| !other.contains(it)).map(Text::to_string))
    };
    let (new, mut old) = (only_in(good, bad), only_in(bad, good));
    let mut in_place_of =
        |name: &str| old.iter().position(|it| module_product(it) == module_product(name)).map(|at| old.remove(at));
    let loads =
        Vec::from_iter(new.into_iter().map(|name| Change::Module { unload: in_place_of(&name), load: Some(name) }));
    old.into_iter().rev().map(|name| Change::Module { unload: Some(name), load: None }).chain(loads).collect()
}
