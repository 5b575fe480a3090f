mod live;
mod locks;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::{Symptom, Text};

use super::caches::Cache;
use super::hints::is_cache;
use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{even_if_exception, graded, near, strongest};
use crate::lead::{Clue, Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("jit-cache-corrupt", include_str!("page.md"), rule)
    .beats(&["library-missing", "wrong-architecture", "lock-held"])
    .checked_by(live::check);

const AVOID: &str = "deleting the lock of a running job lets two builds write the same files";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let clue = clue(case);
    if !(case.is_live() && (locks::rule(case, leads) || live::rule(case, leads, clue)))
        && let Some(clue) = clue
    {
        from_message(case, leads, clue);
    }
}

fn clue<'a>(case: &Case<'a>) -> Option<Clue<'a>> {
    // Ranks that race for an entry see the same half-written files, and the next run may not.
    let alone = |symptom: &Symptom| symptom.speakers.is_empty() && !case.has(kind::STALE_HANDLE);
    let damaged = |symptom: &Symptom| if alone(symptom) { Fit::Settles } else { Fit::Usual };
    let in_cache = |field: gpuwhy_model::Field, symptom: &Symptom| symptom.field(field).is_some_and(is_cache);
    let just_read = |symptom: &'a Symptom| {
        near(case, kind::CACHE_CODE_RUNNING, symptom).any(|frame| frame.line.number.abs_diff(symptom.line.number) <= 16)
    };
    let clues = [
        graded(case, kind::CACHE_ENTRY_BAD, |symptom| Some(damaged(symptom))),
        graded(case, kind::DATA_UNREADABLE, |symptom| just_read(symptom).then(|| damaged(symptom))),
        graded(case, kind::INVALID_LIBRARY, |symptom| in_cache(field::PATH, symptom).then(|| damaged(symptom))),
        // Runtimes also log a wait for a build that is going well. A stack is taken only when the wait does not end.
        graded(case, kind::CACHE_LOCK_WAIT, |symptom| {
            Some(if symptom.field(field::RUNTIME).is_some() { damaged(symptom) } else { Fit::Sometimes })
        }),
        graded(case, kind::CACHE_DATABASE_FAILED, |symptom| match symptom.field(field::REASON)? {
            "database disk image is malformed" | "file is not a database" => Some(Fit::Usual),
            _ => Some(Fit::Rare),
        }),
        // An entry that another machine or another version built.
        graded(case, kind::UNDEFINED_SYMBOL, |symptom| in_cache(field::BY, symptom).then_some(Fit::Usual)),
        graded(case, kind::VERSION_NOT_FOUND, |symptom| in_cache(field::BY, symptom).then_some(Fit::Usual)),
        graded(case, kind::CACHE_PATH_GONE, |_| Some(Fit::Sometimes)),
    ];
    strongest(case, clues.concat())
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Clue<'a>) {
    let symptom = clue.symptom;
    let cache = Cache::of(case, symptom);
    let name = cache.map_or_else(|| "the runtime's cache".into(), |cache| cache.name());
    let locked = kind::CACHE_LOCK_WAIT.matches(symptom);
    let headline = match locked {
        true => format!("a lock that an interrupted build left in {name} seems to block this one"),
        false => format!("{name} seems to hold a damaged or foreign entry"),
    };
    let mut lead = Lead::from_clue(clue, &name, headline).citing(near(case, kind::CACHE_CODE_RUNNING, symptom).last());
    if let Some(cache) = cache {
        let fresh = cache.move_to("\"$HOME\"/.cache/gpuwhy");
        lead = lead.fix("start from an empty cache", &fresh).settle(format!("{fresh} && {}", case.command()));
    }
    lead = match symptom.field(field::PATH).filter(|path| path.starts_with('/')).map(Text::from) {
        Some(path) => lead.fix("move that entry aside, once no job uses it", format!("mv {0} {0}.bad", path.quoted())),
        None if locked => lead.advise("once no build is running, remove the lock file in the cache"),
        None => lead.advise("move the old cache aside, once no job uses it"),
    };
    let lead = lead.avoid(AVOID);
    leads.add(if kind::DATA_UNREADABLE.matches(symptom) { even_if_exception(case, lead) } else { lead });
}
