mod live;

use gpuwhy_model::Mount;

use super::caches::Cache;
use super::hints::looks_shared;
use super::place::Place;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::CacheOnSharedFs, rule)
    .beats(&[CauseId::JitCacheCorrupt, CauseId::LibraryMissing, CauseId::FileLockingUnsupported])
    .checked_by(live::check);

pub enum OnShared<'a> {
    /// With the call that failed there.
    InUse(Place, &'a Mount, Option<Box<Statement>>),
    Surveyed(&'a Mount, Vec<Place>),
    Reported(&'a Symptom),
}

impl Fault for OnShared<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let description = match self {
            OnShared::InUse(place, mount, seen) => live::in_use(case, place, mount, seen.as_deref().cloned()),
            OnShared::Surveyed(mount, places) => live::surveyed(case, mount, places),
            OnShared::Reported(message) => as_reported(case, message),
        };
        description.avoid("clearing the cache helps only until several nodes compile at once again")
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = message(case);
    if let Some(found) = found {
        hypotheses.propose(found, &OnShared::Reported(found.symptom));
    }
    if case.is_live() {
        live::rule(case, hypotheses, found);
    }
}

fn message<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let in_cache = |symptom: &'a Symptom| Cache::of(case, symptom).is_some();
    let if_cache = |otherwise| move |symptom| Some(if in_cache(symptom) { NearlyAlways } else { otherwise });
    let shared = |symptom: &Symptom| symptom.field(field::PATH).is_some_and(looks_shared);
    let matches = [
        case.graded(kind::STALE_HANDLE, if_cache(Sometimes)),
        case.graded(kind::LOCK_UNSUPPORTED, |symptom| in_cache(symptom).then_some(NearlyAlways)),
        case.graded(kind::BUSY_FILE, if_cache(Sometimes)),
        case.graded(kind::CACHE_PATH_GONE, |symptom| match symptom.field(field::PATH)? {
            // The library is also absent after a build that failed.
            path if path.contains("torch_extensions") => Some(Rare),
            // A file that the process had just written was gone when it came to rename it.
            _ if shared(symptom) || symptom.line.text.contains("' -> '") => Some(NearlyAlways),
            _ => Some(Usual),
        }),
        case.graded(kind::CACHE_DATABASE_FAILED, |symptom| match symptom.field(field::REASON)? {
            "locking protocol" => Some(NearlyAlways),
            "database is locked" | "disk I/O error" => Some(Usual),
            _ => Some(Sometimes),
        }),
        case.graded(kind::DATA_UNREADABLE, |symptom| in_cache(symptom).then_some(Sometimes)),
        case.graded(kind::INVALID_LIBRARY, |symptom| in_cache(symptom).then_some(Sometimes)),
        case.graded(kind::CACHE_LOCK_WAIT, |_| Some(Rare)),
    ];
    case.best(matches.concat())
}

fn as_reported<'a>(case: &Case<'a>, message: &'a Symptom) -> Description {
    let cache = Cache::or_temporary(case, message);
    let place = if Cache::of(case, message).is_some() { cache.name() } else { "a cache or temporary directory".into() };
    let headline = format!("{place} seems to be on a network file system, where locks and renames are not reliable");
    let local = cache.move_to("/tmp/\"$(id -u)\"");
    Description::new(&place, headline)
        .remedy(Remedy::new(format!("on each node, keep {} on the local disk", cache.name())).command(local))
        .verify_command(format!("findmnt -o TARGET,FSTYPE -T {}", cache.directory(message)))
}
