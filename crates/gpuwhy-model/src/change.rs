//! One narrow change to a command's surroundings: what an experiment tries, a remedy shows, and `fix` makes.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::Text;
use crate::python::Install;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(tag = "change", rename_all = "kebab-case")]
pub enum Change {
    Set {
        variable: String,
        value: Text,
    },
    Unset {
        variable: String,
    },
    /// Takes one entry out of a list.
    Remove {
        variable: String,
        entry: Text,
    },
    Prepend {
        variable: String,
        entry: Text,
    },
    Append {
        variable: String,
        entry: Text,
    },
    /// A directory of gpuwhy's own, and the variable that leads to it. An experiment uses a temporary one beside it.
    Directory {
        path: Text,
        contents: Vec<Content>,
        variable: String,
        usage: Usage,
        /// The user and group that it is for, where root's command goes on as another user.
        #[serde(default, skip_serializing_if = "Option::is_none")]
        owner: Option<(u32, u32)>,
    },
    /// A soft limit, by `prlimit`'s name; `None` is unlimited.
    Limit {
        name: String,
        soft: Option<u64>,
    },
    /// An empty `/dev/shm` in a private namespace: as large as the present one, or `roomy`, half of the memory.
    FreshShm {
        roomy: bool,
    },
    /// System V objects of its own: under the present limits, or `roomy`, the kernel's defaults.
    FreshIpc {
        roomy: bool,
    },
    /// Puts a directory first in a library's RUNPATH, so that it finds `library` there. Only `fix --unsafe` does this.
    Runpath {
        file: Text,
        directory: Text,
        library: Text,
    },
    /// Replaces a small file's contents. Only `fix --unsafe` does this.
    Rewrite {
        file: Text,
        text: String,
    },
    /// A standard descriptor that was closed is reopened on `/dev/null` before a library can take it.
    KeepStdio,
    /// Only with `--allow-install`.
    Install(Install),
    /// A call of the site's `module` command. With both names it is a swap.
    Module {
        unload: Option<String>,
        load: Option<String>,
    },
}

/// Something in a directory of gpuwhy's own. The name is relative, and may have directories in it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Content {
    Link { name: Text, target: Text },
    File { name: Text, text: String },
}

/// How a directory goes into its variable.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Usage {
    Value,
    /// As the first entry of a list, after a prefix such as `-L`.
    First(String),
    /// As the last entry of a list, after a prefix such as `-Djava.io.tmpdir=`.
    Last(String),
    /// The variable names one file in it, which has this effect.
    File {
        name: Text,
        effect: String,
    },
}

static KEYWORDS: [(&str, Change); 5] = [
    ("keep-stdio", Change::KeepStdio),
    ("fresh-shm", Change::FreshShm { roomy: false }),
    ("roomy-shm", Change::FreshShm { roomy: true }),
    ("fresh-ipc", Change::FreshIpc { roomy: false }),
    ("roomy-ipc", Change::FreshIpc { roomy: true }),
];

impl Content {
    /// `None` if it would lead out of the directory.
    pub fn name(&self) -> Option<&Text> {
        let (Content::Link { name, .. } | Content::File { name, .. }) = self;
        let stays_inside = name.path().components().all(|part| matches!(part, std::path::Component::Normal(_)));
        (stays_inside && !name.is_empty()).then_some(name)
    }
}

/// The name of a private directory. Two jobs' repairs must not share one unless they want the same in it.
pub fn private_name(leaf: &str, contents: &impl fmt::Debug) -> String {
    let hash = format!("{contents:?}").bytes().fold(0u32, |hash, byte| hash.wrapping_mul(31).wrapping_add(byte.into()));
    format!("{leaf}-{hash:08x}")
}

/// What parts the entries of a variable that is a list.
pub fn separator(variable: &str) -> u8 {
    let has_words = ["FLAGS", "OPTIONS", "_OPTS"].iter().any(|end| variable.ends_with(end));
    if has_words || ["LIBS", "LDLIBS"].contains(&variable) { b' ' } else { b':' }
}

/// Whether a shell can assign to it.
pub fn is_variable_name(name: &str) -> bool {
    let is_word = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    is_word && name.starts_with(|first: char| !first.is_ascii_digit())
}

/// The shell line that sets a soft limit. `prlimit` stands in where shells disagree on the option or its unit.
pub fn ulimit(name: &str, soft: Option<u64>) -> String {
    let options =
        [("nofile", 'n', 1), ("memlock", 'l', 1024), ("as", 'v', 1024), ("data", 'd', 1024), ("stack", 's', 1024)];
    let value = |unit: u64| soft.map_or("unlimited".into(), |soft| (soft / unit).to_string());
    match options.into_iter().find(|option| option.0 == name) {
        Some((_, option, unit)) => format!("ulimit -S -{option} {}", value(unit)),
        None => format!("prlimit --pid $$ {}", Text::new(format!("--{name}={}:", value(1))).quoted()),
    }
}

impl Change {
    pub fn set(variable: &str, value: impl AsRef<std::ffi::OsStr>) -> Change {
        Change::Set { variable: variable.into(), value: Text::new(value) }
    }

    pub fn unset(variable: &str) -> Change {
        Change::Unset { variable: variable.into() }
    }

    pub fn remove(variable: &str, entry: &Text) -> Change {
        Change::Remove { variable: variable.into(), entry: entry.clone() }
    }

    pub fn prepend(variable: &str, entry: &Text) -> Change {
        Change::Prepend { variable: variable.into(), entry: entry.clone() }
    }

    pub fn append(variable: &str, entry: &Text) -> Change {
        Change::Append { variable: variable.into(), entry: entry.clone() }
    }

    pub fn variable(&self) -> Option<&str> {
        match self {
            Change::Set { variable, .. }
            | Change::Unset { variable }
            | Change::Remove { variable, .. }
            | Change::Prepend { variable, .. }
            | Change::Append { variable, .. }
            | Change::Directory { variable, .. } => Some(variable),
            Change::Install(_) => Some("PYTHONPATH"),
            _ => None,
        }
    }

    pub fn needs_namespace(&self) -> bool {
        matches!(self, Change::FreshShm { .. } | Change::FreshIpc { .. })
    }

    /// Whether it alters a file that gpuwhy did not make.
    pub fn edits_a_file(&self) -> bool {
        matches!(self, Change::Runpath { .. } | Change::Rewrite { .. })
    }

    /// The shell line for a `Module`. `None` also for a name that the command would take for an option.
    pub fn module_command(&self) -> Option<String> {
        let (verb, names) = match self {
            Change::Module { unload: Some(old), load: Some(new) } => ("swap", vec![old, new]),
            Change::Module { unload: Some(old), load: None } => ("unload", vec![old]),
            Change::Module { unload: None, load: Some(new) } => ("load", vec![new]),
            _ => return None,
        };
        let words = Vec::from_iter(names.iter().map(|name| Text::new(name).quoted()));
        names
            .iter()
            .all(|name| !name.is_empty() && !name.starts_with('-'))
            .then(|| format!("module {verb} {}", words.join(" ")))
    }

    /// Its word for `run --with`, if no shell line can make it.
    pub fn keyword(&self) -> Option<&'static str> {
        KEYWORDS.iter().find(|(_, change)| change == self).map(|(word, _)| *word)
    }

    /// Reads an argument of `run --with`.
    pub fn parse(text: &Text) -> Result<Change, String> {
        if let Some((_, change)) = KEYWORDS.iter().find(|(word, _)| text == word) {
            return Ok(change.clone());
        }
        let at = text.bytes().iter().position(|byte| *byte == b'=');
        let head = String::from_utf8_lossy(&text.bytes()[..at.unwrap_or(text.bytes().len())]);
        let value = at.map(|at| Text::from_bytes(&text.bytes()[at + 1..]));
        let (verb, name) = head.split_once(':').unwrap_or(("set", &head));
        let module = |unload: Option<&str>, load: Option<&str>| {
            let change = Change::Module { unload: unload.map(String::from), load: load.map(String::from) };
            change.module_command().map(|_| change)
        };
        match (verb, value) {
            ("module", None) => module(None, Some(name)),
            ("unload", None) => module(Some(name), None),
            ("swap", Some(new)) => module(Some(name), Some(&new.lossy())),
            _ if !is_variable_name(name) => None,
            ("set", Some(value)) => Some(Change::set(name, value)),
            ("unset", None) => Some(Change::unset(name)),
            ("remove", Some(entry)) => Some(Change::remove(name, &entry)),
            ("prepend", Some(entry)) => Some(Change::prepend(name, &entry)),
            ("append", Some(entry)) => Some(Change::append(name, &entry)),
            ("limit", Some(soft)) if soft == "unlimited" => Some(Change::Limit { name: name.into(), soft: None }),
            ("limit", Some(soft)) => soft.lossy().parse().ok().map(|soft| Change::Limit { name: name.into(), soft: Some(soft) }),
            _ => None,
        }
        .ok_or_else(|| {
            let words = KEYWORDS.each_ref().map(|(word, _)| *word).join(", ");
            format!("expected NAME=VALUE, unset:NAME, remove:NAME=ENTRY, prepend:NAME=ENTRY, append:NAME=ENTRY, limit:NAME=NUMBER, module:NAME, unload:NAME, swap:OLD=NEW, or one of {words}")
        })
    }

    /// What remains of a `Directory` or an `Install` once it exists; any other change as it is.
    pub fn pointing(&self) -> Change {
        if let Change::Install(install) = self {
            return Change::prepend("PYTHONPATH", &install.path());
        }
        let Change::Directory { path, variable, usage, .. } = self else { return self.clone() };
        let entry = |prefix: &str| Text::from_bytes([prefix.as_bytes(), path.bytes()].concat());
        match usage {
            Usage::Value => Change::set(variable, path),
            Usage::File { name, .. } => Change::set(variable, path.join(name)),
            Usage::First(prefix) => Change::prepend(variable, &entry(prefix)),
            Usage::Last(prefix) => Change::append(variable, &entry(prefix)),
        }
    }

    /// The variable's value after the change; `None` is unset. Making a change twice is the same as making it once.
    pub fn applied_to(&self, value: Option<&Text>) -> Option<Text> {
        let separator = separator(self.variable()?);
        let without = |entry: &Text| -> Vec<&[u8]> {
            let entries = value.filter(|value| !value.is_empty()).into_iter();
            let entries = entries.flat_map(|value| value.bytes().split(move |byte| *byte == separator));
            entries.filter(|other| *other != entry.bytes()).collect()
        };
        let pointing = self.pointing();
        let entries = match &pointing {
            Change::Set { value, .. } => return Some(value.clone()),
            Change::Remove { entry, .. } => without(entry),
            Change::Prepend { entry, .. } => [vec![entry.bytes()], without(entry)].concat(),
            Change::Append { entry, .. } => [without(entry), vec![entry.bytes()]].concat(),
            _ => Vec::new(),
        };
        Some(Text::from_bytes(entries.join(&separator))).filter(|value| !value.is_empty())
    }
}

impl fmt::Display for Change {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Change::Set { variable, value } => write!(f, "{variable}={value}"),
            Change::Unset { variable } => write!(f, "{variable} unset"),
            Change::Remove { variable, entry } => write!(f, "{entry} taken out of {variable}"),
            Change::Prepend { variable, entry } => write!(f, "{entry} first in {variable}"),
            Change::Append { variable, entry } => write!(f, "{entry} added to {variable}"),
            Change::Module { .. } => f.write_str(&self.module_command().unwrap_or_default()),
            Change::Directory { usage: Usage::File { effect, .. }, .. } => f.write_str(effect),
            Change::Directory { contents, variable, path, .. } => match &contents[..] {
                [] => write!(f, "{variable} pointing at an empty directory below {}", path.dir()),
                [Content::Link { target, .. }] => write!(f, "{target} put first through {variable}"),
                _ => write!(f, "{variable} pointing at a private directory below {}", path.dir()),
            },
            Change::Limit { name, soft: Some(soft) } => write!(f, "the soft limit {name} at {soft}"),
            Change::Limit { name, soft: None } => write!(f, "no soft limit {name}"),
            Change::FreshShm { roomy: false } => f.write_str("an empty /dev/shm of the same size"),
            Change::FreshShm { roomy: true } => f.write_str("a roomy /dev/shm of its own"),
            Change::FreshIpc { roomy: false } => f.write_str("an empty IPC namespace"),
            Change::FreshIpc { roomy: true } => f.write_str("an IPC namespace with the kernel's default limits"),
            Change::Runpath { file, directory, .. } => write!(f, "{directory} first in the RUNPATH of {file}"),
            Change::Rewrite { file, .. } => write!(f, "{file} corrected"),
            Change::Install(install) => install.fmt(f),
            Change::KeepStdio => f.write_str("descriptors 0 to 2 kept open"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_every_form_of_a_change_and_no_other() {
        let parse = |text: &str| Change::parse(&text.into()).ok();
        assert_eq!(parse("A=b:c=d"), Some(Change::set("A", "b:c=d")));
        assert_eq!(parse("remove:PATH=/a"), Some(Change::remove("PATH", &"/a".into())));
        assert_eq!(parse("limit:nofile=64"), Some(Change::Limit { name: "nofile".into(), soft: Some(64) }));
        assert_eq!(parse("roomy-shm").unwrap().keyword(), Some("roomy-shm"));
        assert_eq!(parse("swap:gcc/9=gcc/12").unwrap().to_string(), "module swap gcc/9 gcc/12");
        assert_eq!(["module:", "module:--force", "swap:a"].map(parse), [const { None }; 3]);
        assert_eq!(["A", "=b", "unset:A=b", "limit:as=much", "a b=c", ""].map(parse), [const { None }; 6]);
    }

    #[test]
    fn lists_are_edited_by_entry_and_only_once() {
        let twice = |change: Change, value: Option<&str>| {
            let once = change.applied_to(value.map(Text::from).as_ref());
            assert_eq!(change.applied_to(once.as_ref()), once);
            once.map(|value| value.to_string())
        };
        assert_eq!(twice(Change::remove("PATH", &"/a".into()), Some("/a:/ab::/a")).unwrap(), "/ab:");
        assert_eq!(twice(Change::remove("PATH", &"/a".into()), Some("/a")), None);
        assert_eq!(twice(Change::prepend("PATH", &"/b".into()), Some("/a:/b")).unwrap(), "/b:/a");
        assert_eq!(twice(Change::prepend("PATH", &"/b".into()), Some("")).unwrap(), "/b");
        assert_eq!(twice(Change::append("LDFLAGS", &"-L/b".into()), Some("-L/a:x")).unwrap(), "-L/a:x -L/b");
    }
}
