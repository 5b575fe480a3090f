mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;

use super::caches::Cache;
use super::hints::{is_cache, is_temporary, step};
use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{graded, later_failure, strongest};
use crate::lead::{Clue, Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("cache-unwritable", include_str!("page.md"), rule).checked_by(live::check);

const AVOID: &str = "running as root leaves files there that your own user cannot replace";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    if live::from_calls(case, leads) {
        return;
    }
    let clue = clue(case);
    if !live::from_state(case, leads, clue)
        && let Some(clue) = clue
    {
        leads.add(from_message(case, clue));
    }
}

fn clue<'a>(case: &Case<'a>) -> Option<Clue<'a>> {
    let said = [
        (kind::CACHE_NOT_CREATED, Fit::Settles),
        (kind::TEMPORARY_FILE_FAILED, Fit::Usual),
        (kind::CACHE_PATH_GONE, Fit::Rare),
        (kind::JIT_STEP_FAILED, Fit::Rare),
    ];
    let full = case.has(kind::NO_SPACE) || case.has(kind::QUOTA_EXCEEDED);
    let said = case.clue(&said).filter(|_| !full);
    let refused = graded(case, kind::PATH_REFUSED, |symptom| refusal_fit(case, symptom));
    let read_only = graded(case, kind::READ_ONLY_PATH, |symptom| match symptom.field(field::PATH) {
        Some(path) if is_system(path) => None,
        path if path.is_some_and(is_scratch) || Cache::of(case, symptom).is_some() => Some(Fit::Settles),
        _ => Some(Fit::Sometimes),
    });
    let database = graded(case, kind::CACHE_DATABASE_FAILED, |symptom| match symptom.field(field::REASON)? {
        "attempt to write a readonly database" | "unable to open database file" => Some(Fit::Usual),
        "disk I/O error" => Some(Fit::Sometimes),
        _ => None,
    });
    // Start-up scripts and drivers try to write to caches, and go on without them.
    let again = [kind::PERMISSION_DENIED, kind::PATH_REFUSED, kind::READ_ONLY_PATH, kind::CACHE_NOT_CREATED];
    let writes = refused.into_iter().chain(read_only).map(|clue| {
        let raised = ["rror", "Exception"].iter().any(|word| clue.symptom.line.text.contains(word));
        if !raised && later_failure(case, clue.symptom, &again) { clue.at_most(Fit::Sometimes) } else { clue }
    });
    let writes = writes.filter(|clue| !live::is_about_own_file(case, clue.symptom));
    strongest(case, writes.chain(database).chain(said))
}

fn from_message<'a>(case: &Case<'a>, clue: Clue<'a>) -> Lead<'a> {
    let cache = Cache::or_temporary(case, clue.symptom);
    let path = clue.symptom.field(field::PATH);
    let place = path.map_or_else(|| cache.name(), str::to_owned);
    let verb = if clue.fit == Fit::Settles { "cannot be written" } else { "may not be writable" };
    let lead = Lead::from_clue(clue, &place, format!("{place} {verb}: it is missing, read-only or someone else's"));
    let own = if path.is_some_and(is_temporary) { "\"$HOME\"/.cache/gpuwhy" } else { "/var/tmp/\"$(id -u)\"" };
    let lead = match path {
        Some(path) if path.starts_with("/.") => lead
            .because("a hidden directory at the root means that HOME is unset or /", "the path")
            .fix("give the process a home", "export HOME=\"$(mktemp -d)\""),
        Some(path) if Cache::of(case, clue.symptom).is_none() && !is_temporary(path) => {
            lead.advise("point the program, or HOME, at a directory that you can write")
        }
        _ => lead.fix(format!("move {} to a directory of your own", cache.name()), cache.move_to(own)),
    };
    lead.avoid(AVOID).settle(format!("namei -l {0}; findmnt -T {0}", cache.directory(clue.symptom)))
}

/// EACCES is also what running a file on a noexec mount gives, so it matters what was being done.
fn refusal_fit<'a>(case: &Case<'a>, symptom: &'a Symptom) -> Option<Fit> {
    let path = symptom.field(field::PATH).filter(|path| !is_system(path))?;
    let text = symptom.line.text.replace(path, "").to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let creates = step(case, symptom, "create") || says(&["creat", "mkdir", "writ", "output file"]);
    if !creates && (step(case, symptom, "execute") || says(&["exec", "sh: ", "run program", "spawn"])) {
        return None;
    }
    let in_cache = Cache::of(case, symptom).is_some();
    match () {
        _ if !creates && path.contains("/bin/") => in_cache.then_some(Fit::Rare),
        // This is how mkstemp opens its file, wherever that is.
        _ if says(&["o_excl"]) && says(&[", 0600)"]) => Some(Fit::Settles),
        _ if in_cache || (creates && (is_scratch(path) || in_home(path).is_some_and(is_hidden))) => Some(Fit::Settles),
        _ if is_scratch(path) => Some(if path.ends_with(".lock") { Fit::Settles } else { Fit::Sometimes }),
        // A container run as another user has no home, and may not make one.
        _ if in_home(path) == Some("") => Some(Fit::Sometimes),
        _ => creates.then_some(if path.ends_with(".o") { Fit::Usual } else { Fit::Rare }),
    }
}

/// Caches, temporary directories, and the hidden directories that runtimes make in a home.
fn is_scratch(path: &str) -> bool {
    let marks = ["cache", "/.config", "/.local", "/.nv", "/.theano", "/.keras", "/nonexistent"];
    is_temporary(path) || is_cache(path) || path.starts_with("/.") || marks.iter().any(|mark| path.contains(mark))
}

/// The part of a path below a home directory.
fn in_home(path: &str) -> Option<&str> {
    let below = path.strip_prefix("/home/")?;
    Some(if is_hidden(below) { below } else { below.split_once('/').map_or("", |(_, rest)| rest) })
}

fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
}

/// Devices, shared memory and the system's own files are other causes' business, and Python needs no bytecode cache.
fn is_system(path: &str) -> bool {
    let places = ["/dev/", "/proc/", "/sys/", "/run/", "/etc/", "/var/cache/", "/tmp/nvidia-mps", "/tmp/.X11"];
    places.iter().any(|place| path.starts_with(place)) || path.contains("__pycache__")
}
