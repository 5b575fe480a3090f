mod live;

use super::caches::Cache;
use super::hints::{in_home, is_hidden, is_scratch, is_system, is_temporary, step};
use super::obstacle::Obstacle;
use super::place::Place;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::CacheUnwritable, rule)
    .beats(&[CauseId::OutputUnwritable])
    .checked_by(live::check)
    .leads_to(&[kind::CACHE_NOT_CREATED, kind::TEMPORARY_FILE_FAILED])
    .about(&[Topic::new(&["cache*", "tempor*", "compil*", "jit"])]);

pub enum Unwritable<'a> {
    /// With the call that was refused there.
    InUse(Place, Obstacle, Option<Box<Statement>>),
    Surveyed(Obstacle, Vec<Place>),
    Reported(&'a Symptom),
}

impl Fault for Unwritable<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Unwritable::InUse(place, obstacle, seen) => live::in_use(case, place, obstacle, seen.as_deref().cloned()),
            Unwritable::Surveyed(obstacle, places) => live::surveyed(case, obstacle, places),
            Unwritable::Reported(message) => {
                as_reported(case, message, certainty.pick("cannot be written", "may not be writable"))
            }
        };
        description.avoid("running as root leaves files there that your own user cannot replace")
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = message(case);
    live::from_calls(case, hypotheses);
    live::from_state(case, hypotheses, found);
    if let Some(found) = found {
        // Start-up scripts and drivers try to write to caches, and go on without them.
        hypotheses.propose(Hypothesis::from(found).need(Need::Probed), &Unwritable::Reported(found.symptom));
    }
}

fn message<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let said = [
        (kind::CACHE_NOT_CREATED, NearlyAlways),
        (kind::TEMPORARY_FILE_FAILED, Usual),
        (kind::CACHE_PATH_GONE, Rare),
        (kind::JIT_STEP_FAILED, Rare),
    ];
    let full = case.has(kind::NO_SPACE) || case.has(kind::QUOTA_EXCEEDED);
    let said = case.best_match(&said).filter(|_| !full);
    let refused = case.graded(kind::PATH_REFUSED, |symptom| of_a_refusal(case, symptom));
    let read_only = case.graded(kind::READ_ONLY_PATH, |symptom| match symptom.field(field::PATH) {
        Some(path) if is_system(path) => None,
        path if path.is_some_and(is_scratch) || Cache::of(case, symptom).is_some() => Some(NearlyAlways),
        _ => Some(Sometimes),
    });
    let database = case.graded(kind::CACHE_DATABASE_FAILED, |symptom| match symptom.field(field::REASON)? {
        "attempt to write a readonly database" | "unable to open database file" => Some(Usual),
        "disk I/O error" => Some(Sometimes),
        _ => None,
    });
    let writes = refused.into_iter().chain(read_only).filter(|found| !live::is_about_own_file(case, found.symptom));
    case.best(writes.chain(database).chain(said))
}

fn as_reported<'a>(case: &Case<'a>, message: &'a Symptom, verb: &str) -> Description {
    let cache = Cache::or_temporary(case, message);
    let path = message.field(field::PATH);
    let place = path.map_or_else(|| cache.name(), str::to_owned);

    let description = Description::new(&place, format!("{place} {verb}: it is missing, read-only or someone else's"));
    let own = if path.is_some_and(is_temporary) { "\"$HOME\"/.cache/gpuwhy" } else { "/var/tmp/\"$(id -u)\"" };
    let description = match path {
        Some(path) if path.starts_with("/.") => description
            .because("a hidden directory at the root means that HOME is unset or /", "the path")
            .remedy(Remedy::new("give the process a home").command("export HOME=\"$(mktemp -d)\"")),
        Some(path) if Cache::of(case, message).is_none() && !is_temporary(path) => {
            description.remedy(Remedy::new("point the program, or HOME, at a directory that you can write"))
        }
        _ => description.remedy(
            Remedy::new(format!("move {} to a directory of your own", cache.name())).command(cache.move_to(own)),
        ),
    };
    description.verify_command(format!("namei -l {0}; findmnt -T {0}", cache.directory(message)))
}

/// EACCES is also what running a file on a noexec mount gives, so it matters what was being done.
fn of_a_refusal<'a>(case: &Case<'a>, symptom: &'a Symptom) -> Option<Likelihood> {
    let path = symptom.field(field::PATH).filter(|path| !is_system(path))?;
    let text = symptom.line.text.replace(path, "").to_lowercase();
    let says = |words: &[&str]| words.iter().any(|word| text.contains(word));
    let creates = step(case, symptom, "create") || says(&["creat", "mkdir", "writ", "output file"]);
    if !creates && (step(case, symptom, "execute") || says(&["exec", "sh: ", "run program", "spawn"])) {
        return None;
    }
    let in_cache = Cache::of(case, symptom).is_some();
    // This is how mkstemp opens its file, wherever that is.
    let is_mkstemp = says(&["o_excl"]) && says(&[", 0600)"]);
    if !creates && path.contains("/bin/") {
        in_cache.then_some(Rare)
    } else if is_mkstemp || in_cache || (creates && (is_scratch(path) || in_home(path).is_some_and(is_hidden))) {
        Some(NearlyAlways)
    } else if is_scratch(path) {
        Some(Sometimes.raised_if(path.ends_with(".lock")))
    } else if in_home(path) == Some("") {
        // A container run as another user has no home, and may not make one.
        Some(Sometimes)
    } else {
        creates.then_some(if path.ends_with(".o") { Usual } else { Rare })
    }
}
