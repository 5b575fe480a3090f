//! The shell text of a repair. It suits any POSIX shell, also under `set -eu`, and can be sourced twice.

use gpuwhy_model::{Change, Text, is_variable_name, printable, separator, ulimit};

use crate::modules;

/// The start of every file that gpuwhy may add to.
pub const MARK: &str = "# Written by gpuwhy fix.";

const LIST_EDITOR: &str = r#"# _gpuwhy_edit NAME remove|first|last SEPARATOR ENTRY edits a list, and leaves its other entries alone.
_gpuwhy_edit() {
  eval "_gpuwhy=\${$1-}"
  _gpuwhy=$3$_gpuwhy$3
  while case $_gpuwhy in *"$3$4$3"*) true ;; *) false ;; esac; do
    _gpuwhy=${_gpuwhy%%"$3$4$3"*}$3${_gpuwhy#*"$3$4$3"}
  done
  _gpuwhy=${_gpuwhy#"$3"}
  _gpuwhy=${_gpuwhy%"$3"}
  case $2 in
    first) _gpuwhy=$4${_gpuwhy:+$3}$_gpuwhy ;;
    last) _gpuwhy=$_gpuwhy${_gpuwhy:+$3}$4 ;;
  esac
  if [ -n "$_gpuwhy" ]; then export "$1=$_gpuwhy"; else unset "$1"; fi
  unset _gpuwhy
}
"#;

/// Between single quotes every byte stands for itself, in shells that lack `$'…'` too.
fn word(text: &Text) -> Vec<u8> {
    if text.quoted().as_bytes() == text.bytes() {
        return text.bytes().into();
    }
    let pieces: Vec<&[u8]> = text.bytes().split(|byte| *byte == b'\'').collect();
    [b"'", &pieces.join(&br"'\''"[..])[..], b"'"].concat()
}

/// The lines that make `change`; none if no line can.
pub fn lines(change: &Change) -> Vec<u8> {
    let line = |start: String, value: &Text| [start.as_bytes(), &word(value), b"\n"].concat();
    let Some(name) = change.variable() else {
        return match change {
            Change::Limit { name, soft } => (ulimit(name, *soft) + "\n").into(),
            _ => modules::line(change).map(|line| line + "\n").unwrap_or_default().into(),
        };
    };
    let gap = if separator(name) == b' ' { "' '" } else { ":" };
    let edit = |how: &str, entry: &Text| line(format!("_gpuwhy_edit {name} {how} {gap} "), entry);
    let making = match change {
        // It may be on a disk of the node's own.
        Change::Directory { path, contents, .. } if contents.is_empty() => line("mkdir -p -m 700 ".into(), path),
        _ => Vec::new(),
    };
    let setting = match change.pointing() {
        _ if !is_variable_name(name) => Vec::new(),
        Change::Set { value, .. } => line(format!("export {name}="), &value),
        Change::Remove { entry, .. } => edit("remove", &entry),
        Change::Prepend { entry, .. } => edit("first", &entry),
        Change::Append { entry, .. } => edit("last", &entry),
        _ => format!("unset {name}\n").into(),
    };
    [making, setting].concat()
}

/// `existing` with one more repair at its end.
pub fn extended(existing: &[u8], title: &str, lines: &[u8]) -> Vec<u8> {
    let has = |text: &[u8], part: &str| text.windows(part.len()).any(|window| window == part.as_bytes());
    let mut text = existing.to_vec();
    match existing.last() {
        None => text.extend(format!("{MARK} Source it before the job; gpuwhy undo takes it back.\n").bytes()),
        Some(b'\n') => {}
        Some(_) => text.push(b'\n'),
    }
    for (name, function) in [("_gpuwhy_edit", LIST_EDITOR), ("_gpuwhy_module", modules::FUNCTION)] {
        if has(lines, &format!("{name} ")) && !has(existing, &format!("{name}() {{")) {
            text.extend(format!("\n{function}").bytes());
        }
    }
    text.extend(format!("\n# {}\n", printable(title).replace('\n', " ")).bytes());
    [&text, lines].concat()
}

pub fn wrapper(gpuwhy: &Text) -> Vec<u8> {
    let head = format!("#!/bin/sh\n{MARK} It runs a command with descriptors 0 to 2 kept open.\nexec ");
    [head.as_bytes(), &word(gpuwhy), b" run --with keep-stdio -- \"$@\"\n"].concat()
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn shells_that_source_it_twice_get_what_the_experiment_had() {
        let directory = tempfile::tempdir().unwrap();
        let pieces = ["/a", "/a b", "'", "\"", "\n", "$(touch x)", "`touch x`", "*", "\\", "\u{1b}", "é"];
        let mut random = fastrand::Rng::with_seed(7);
        for round in 0..120 {
            let mut entry = || Text::new([0, 1].map(|_| pieces[random.usize(..pieces.len())]).concat());
            let (chosen, other) = (entry(), entry());
            let value = Text::new(
                [format!("{0}:{1}:{0}", chosen.lossy(), other.lossy()), other.lossy().into(), String::new()]
                    [round / 4 % 3]
                    .clone(),
            );
            let change =
                [Change::remove, Change::prepend, Change::append, |name: &str, value: &Text| Change::set(name, value)]
                    [round % 4]("LIST", &chosen);
            std::fs::write(directory.path().join("env"), extended(b"", "a\ntouch x", &lines(&change))).unwrap();
            let script = r#"set -eu; . ./env; . ./env; printf %s "${LIST-unset}"; ! test -e x"#;
            let mut shell = Command::new(["sh", "bash"][round / 12 % 2]);
            let output = shell.args(["-c", script]).env("LIST", &value).current_dir(&directory).output().unwrap();
            assert!(output.status.success(), "{change:?}: {output:?}");
            assert_eq!(
                Text::from_bytes(output.stdout),
                change.applied_to(Some(&value)).unwrap_or("unset".into()),
                "{change:?}"
            );
        }
    }
}
