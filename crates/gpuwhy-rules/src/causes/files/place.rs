//! A temporary or cache directory as one process has it: where it is, and what chose it.

use gpuwhy_model::Mount;
use gpuwhy_model::facts::RealPath;

use super::caches::{Cache, GENERAL, JVM, Location, OTHER, RUNTIMES, Sign, TEMPORARY};
use crate::engine::prelude::*;

pub const JVM_OPTION: &str = "-Djava.io.tmpdir=";
pub const XDG: &str = "XDG_CACHE_HOME";
const SHARED: [&str; 14] = [
    "nfs",
    "nfs4",
    "lustre",
    "gpfs",
    "beegfs",
    "ceph",
    "cifs",
    "smb3",
    "panfs",
    "wekafs",
    "dvs",
    "glusterfs",
    "sshfs",
    "daos",
];

#[derive(Clone)]
pub struct Place {
    pub who: Who,
    pub cache: Cache,
    /// Without links.
    pub root: Text,
    /// The variable whose value it is, or lies below.
    pub set_by: Option<String>,
}

impl Place {
    /// Where `who` keeps that cache.
    pub fn of(case: &Case, who: Who, cache: Cache) -> Option<Place> {
        let below = |name: &str, rest: &str| Some((case.variable(who, name)?.join(rest), Some(name.to_owned())));
        let temporary = |rest: &str| below("TMPDIR", rest).or(Some((Text::from("/tmp").join(rest), None)));
        let own = cache.variables.iter().filter(|name| **name != XDG).find_map(|name| below(name, ""));
        let (path, set_by) = match cache.location {
            _ if cache == JVM => Some(jvm_directory(case, who)),
            _ if own.is_some() => own,
            Location::Home(rest) => below("HOME", rest),
            Location::Xdg(rest) => below(XDG, rest).or_else(|| below("HOME", &format!(".cache/{rest}"))),
            Location::Temporary => temporary(""),
            Location::PerUser(start) => temporary(&format!("{start}{}", case.variable(who, "USER")?)),
            Location::Nowhere => None,
        }?;
        Some(Place { who, cache, root: real(case, who, &path)?.clone(), set_by })
    }

    /// Those of the runtimes that `who` had loaded or was given a variable for, then those that any program may use.
    pub fn in_use(case: &Case, who: Who) -> Vec<Place> {
        let has_variable = |cache: &Cache| cache.variables.iter().any(|n| *n != XDG && case.variable(who, n).is_some());
        let runtimes = RUNTIMES.into_iter().filter(|cache| is_loaded(case, who, cache) || has_variable(cache));
        let general = is_java(case, who).then_some(JVM).into_iter().chain([GENERAL, TEMPORARY]);
        let mut places: Vec<Place> = runtimes.chain(general).filter_map(|cache| Place::of(case, who, cache)).collect();
        let variables = case.evidence.context(who).into_iter().flat_map(|context| &context.environment.0);
        for (name, value) in variables.filter(|(name, value)| names_a_directory(&name.lossy(), value)).take(16) {
            let is_new = |root: &&Text| **root != "/" && places.iter().all(|place| place.root != **root);
            let Some(root) = real(case, who, value).filter(is_new) else { continue };
            let cache = if name.lossy().contains("CACHE") { OTHER } else { Cache { variables: &[], ..TEMPORARY } };
            places.push(Place { who, cache, root: root.clone(), set_by: Some(name.to_string()) });
        }
        places
    }

    /// The one that `path` is in, or leads to. `None` where a person chose the path, and no runtime.
    pub fn holding(case: &Case, who: Who, given: &Text) -> Option<Place> {
        // The project is where the user started. A script may have gone into a temporary directory since.
        let (path, cwd) = (real(case, who, given)?, &case.evidence.context(Who::Shell)?.cwd);
        let text = path.lossy();
        if ["-packages/", "__pycache__", "/hsperfdata_", "fontconfig"].iter().any(|mark| text.contains(mark)) {
            return None;
        }
        let marked = || {
            let cache = Cache::holding(&text).filter(|cache| *cache != GENERAL)?;
            let place = Place::of(case, who, cache).filter(|place| path.is_under(&place.root));
            place.or(Some(Place { who, cache, root: path.dir(), set_by: None }))
        };
        let mut places = Place::in_use(case, who);
        places.retain(|place| path.is_under(&place.root) || place.root.is_under(path));
        let of_a_runtime = |place: &&Place| !place.cache.is_common();
        let innermost = |place: &&Place| std::cmp::Reverse(place.root.bytes().len());
        let runtime =
            places.iter().filter(of_a_runtime).min_by_key(|p| (!is_loaded(case, who, &p.cache), innermost(p)));
        if let Some(place) = runtime.cloned().or_else(marked) {
            return Some(place);
        }
        places.extend(unknown_programs(case, who, path, cwd));
        // A project that lives under /tmp was not put there by a runtime.
        places.retain(|place| !(path.is_under(cwd) && cwd.is_under(&place.root)));
        let place = places.iter().min_by_key(|place| (place.set_by.is_none(), innermost(place)))?;
        (!was_named(case, who, path, &place.root)).then(|| place.clone())
    }

    /// The one that a message is about, going by its path, its wording or the traceback around it.
    pub fn told_of<'a>(case: &Case<'a>, who: Who, symptom: &'a Symptom) -> Option<Place> {
        match symptom.field(field::PATH) {
            Some(path) => Place::holding(case, who, &path.into()),
            None => Place::of(case, who, Cache::of(case, symptom)?),
        }
    }

    /// Whether code at `path` was made or unpacked for the run, and would follow the directory.
    pub fn holds_generated(&self, path: &Text) -> bool {
        match self.set_by.as_deref() {
            Some("HOME") if self.cache == OTHER => path.lossy().contains("cache"),
            set_by => set_by.is_some() || !self.cache.variables.is_empty(),
        }
    }

    pub fn user(&self) -> &'static str {
        if self.cache.runtime.is_empty() { "the program" } else { self.cache.runtime }
    }

    pub fn mount<'a>(&self, case: &Case<'a>) -> Option<&'a Mount> {
        case.evidence.view(self.who)?.mount_of(&self.root)
    }

    pub fn origin(&self) -> Statement {
        let why = self.set_by.as_ref().map(|name| format!(", going by {name}")).unwrap_or_default();
        Statement::new(format!("{} is {}{why}", self.cache.name(), self.root), "environment")
    }
}

pub fn real<'a>(case: &Case<'a>, who: Who, path: &Text) -> Option<&'a Text> {
    case.ask(RealPath { who, path: path.clone() })
}

/// Whether other nodes can have it mounted too.
pub fn is_shared(mount: &Mount) -> bool {
    SHARED.contains(&mount.filesystem.trim_start_matches("fuse.")) || mount.source.lossy().contains(":/")
}

pub fn is_loaded(case: &Case, who: Who, cache: &Cache) -> bool {
    let shows_it = |file: &Text| match cache.sign {
        Some(Sign::Library(name)) => file.name().starts_with(name),
        Some(Sign::Package(name)) => file.lossy().contains(&format!("-packages/{name}/")),
        None => false,
    };
    let surveyed = case.evidence.survey.iter().flat_map(|survey| &survey.mapped);
    case.evidence.process(who).into_iter().flat_map(|process| process.code()).chain(surveyed).any(shows_it)
}

fn is_java(case: &Case, who: Who) -> bool {
    let process = case.evidence.process(who);
    process.is_some_and(|process| process.name() == "java" || process.code().any(|file| file.name() == "libjvm.so"))
}

/// With the variable that can override it: only `_JAVA_OPTIONS` comes after the command line.
fn jvm_directory(case: &Case, who: Who) -> (Text, Option<String>) {
    let option = |words: &str| words.split(' ').rev().find_map(|word| word.strip_prefix(JVM_OPTION)).map(Text::from);
    let in_variable = |name: &str| option(&case.variable(who, name)?.lossy());
    let command = case.evidence.run.iter().flat_map(|run| &run.command);
    let arguments = command.chain(case.evidence.process(who).into_iter().flat_map(|process| &process.arguments));
    let late = in_variable("_JAVA_OPTIONS").or(arguments.rev().find_map(|word| option(&word.lossy())));
    let late = late.or_else(|| in_variable("JDK_JAVA_OPTIONS")).map(|path| (path, Some("_JAVA_OPTIONS".into())));
    let early = || in_variable(JVM.variables[0]).map(|path| (path, Some(JVM.variables[0].into())));
    late.or_else(early).unwrap_or(("/tmp".into(), None))
}

fn names_a_directory(name: &str, value: &Text) -> bool {
    let says_so = name.split('_').any(|word| word.starts_with("CACHE") || ["TMP", "TEMP", "TMPDIR"].contains(&word));
    says_so && value.bytes().contains(&b'/') && !value.bytes().contains(&b':')
}

/// Where programs that are not known here keep things: hidden in the home, in `/tmp`, or under the name "cache".
fn unknown_programs(case: &Case, who: Who, path: &Text, cwd: &Text) -> Vec<Place> {
    let place = |cache, root, set_by: Option<&str>| Place { who, cache, root, set_by: set_by.map(str::to_owned) };
    let home = case.variable(who, "HOME").and_then(|home| real(case, who, home)).cloned().unwrap_or("/".into());
    let mut above = path.path().ancestors().map(Text::new);
    let is_settings = |name: &str| {
        [".ssh", ".git", "history", "rc"].iter().any(|part| name.starts_with(part) || name.ends_with(part))
    };
    let hidden =
        above.clone().find(|dir| dir.dir() == home && dir.name().starts_with('.') && !is_settings(&dir.name()));
    let is_cache = |dir: &Text| dir.name().to_lowercase().contains("cache") && !cwd.is_under(dir);
    let named = above.find(|dir| is_cache(dir) && !dir.is_under("/var/cache") && !dir.is_under("/etc"));
    let fixed = ["/tmp", "/var/tmp"].into_iter().find(|dir| path.is_under(dir) && !path.is_under(cwd));
    [
        hidden
            .map(|root| place(OTHER, root, Some("HOME")))
            .filter(|place| place.root.name() != ".cache" || home == "/"),
        named.filter(|_| !path.is_under("/sys") && !path.is_under("/proc")).map(|root| place(OTHER, root, None)),
        fixed.map(|root| place(Cache { variables: &[], ..TEMPORARY }, root.into(), None)),
    ]
    .into_iter()
    .flatten()
    .collect()
}

/// Whether the command line or a search path names `path`, or a directory between it and `root`.
fn was_named(case: &Case, who: Who, path: &Text, root: &Text) -> bool {
    let cwd = case.evidence.context(who).map(|context| context.cwd.clone()).unwrap_or_default();
    let command = case.evidence.run.iter().flat_map(|run| &run.command).map(Text::lossy).collect::<Vec<_>>().join(" ");
    let words = command.split([' ', '=', '>', '\'', '"', ';']).filter(|word| !word.is_empty()).map(Text::from);
    let lists = ["PATH", "LD_LIBRARY_PATH", "PYTHONPATH"].into_iter().filter_map(|name| case.variable(who, name));
    let mut named = words.chain(lists.flat_map(Text::entries)).map(|word| cwd.join(word).tidy());
    named.any(|named| named != *root && named.is_under(root) && (path.is_under(&named) || named.is_under(path)))
}
