mod live;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;

use super::caches::Cache;
use super::hints::looks_shared;
use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{even_if_exception, graded, strongest};
use crate::lead::{Clue, Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("cache-on-shared-fs", include_str!("page.md"), rule)
    .beats(&["jit-cache-corrupt", "library-missing"])
    .checked_by(live::check);

const AVOID: &str = "clearing the cache helps only until several nodes compile at once again";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let clue = clue(case);
    if !(case.is_live() && live::rule(case, leads, clue))
        && let Some(clue) = clue
    {
        from_message(case, leads, clue);
    }
}

fn clue<'a>(case: &Case<'a>) -> Option<Clue<'a>> {
    let in_cache = |symptom: &'a Symptom| Cache::of(case, symptom).is_some();
    let if_cache = |otherwise| move |symptom| Some(if in_cache(symptom) { Fit::Settles } else { otherwise });
    let shared = |symptom: &Symptom| symptom.field(field::PATH).is_some_and(looks_shared);
    let clues = [
        graded(case, kind::STALE_HANDLE, if_cache(Fit::Sometimes)),
        graded(case, kind::LOCK_UNSUPPORTED, if_cache(Fit::Usual)),
        graded(case, kind::BUSY_FILE, if_cache(Fit::Sometimes)),
        graded(case, kind::CACHE_PATH_GONE, |symptom| match symptom.field(field::PATH)? {
            // The library is also absent after a build that failed.
            path if path.contains("torch_extensions") => Some(Fit::Rare),
            // A file that the process had just written was gone when it came to rename it.
            _ if shared(symptom) || symptom.line.text.contains("' -> '") => Some(Fit::Settles),
            _ => Some(Fit::Usual),
        }),
        graded(case, kind::CACHE_DATABASE_FAILED, |symptom| match symptom.field(field::REASON)? {
            "locking protocol" => Some(Fit::Settles),
            "database is locked" | "disk I/O error" => Some(Fit::Usual),
            _ => Some(Fit::Sometimes),
        }),
        graded(case, kind::DATA_UNREADABLE, |symptom| in_cache(symptom).then_some(Fit::Sometimes)),
        graded(case, kind::INVALID_LIBRARY, |symptom| in_cache(symptom).then_some(Fit::Sometimes)),
        graded(case, kind::CACHE_LOCK_WAIT, |_| Some(Fit::Rare)),
    ];
    strongest(case, clues.concat())
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Clue<'a>) {
    let cache = Cache::or_temporary(case, clue.symptom);
    let place =
        if Cache::of(case, clue.symptom).is_some() { cache.name() } else { "a cache or temporary directory".into() };
    let headline = format!("{place} seems to be on a network file system, where locks and renames are not reliable");
    let local = cache.move_to("/tmp/\"$(id -u)\"");
    let lead = Lead::from_clue(clue, &place, headline)
        .fix(format!("on each node, keep {} on the local disk", cache.name()), local)
        .avoid(AVOID)
        .settle(format!("findmnt -o TARGET,FSTYPE -T {}", cache.directory(clue.symptom)));
    leads.add(even_if_exception(case, lead));
}
