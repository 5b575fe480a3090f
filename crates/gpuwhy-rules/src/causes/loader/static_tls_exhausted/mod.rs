use gpuwhy_model::Change;
use gpuwhy_model::facts::StaticTls;

use crate::engine::prelude::*;
use crate::support::loading::{Attempt, How, attempts, dlopen, surveyed, suspects};
use crate::support::search_path::preload;

pub const CAUSE: Cause = Cause::new(CauseId::StaticTlsExhausted, rule)
    .checked_by(check)
    .beats(&[CauseId::LibraryMissing, CauseId::LibraryShadowed]);

const TUNABLE: &str = "glibc.rtld.optional_static_tls=";
/// What glibc sets aside besides the tunable's part, with the most that alignment adds.
const RESERVE: u64 = 1152 + 64;
const OPTIONAL: u64 = 512;

struct Exhausted<'a> {
    path: Option<Text>,
    /// Its need, and that of all libraries in its load.
    seen: Option<(Who, &'a StaticTls, &'a [StaticTls])>,
}

impl<'a> Exhausted<'a> {
    fn seen(who: Who, last: &'a StaticTls, all: &'a [StaticTls]) -> Exhausted<'a> {
        Exhausted { path: Some(last.path.clone()), seen: Some((who, last, all)) }
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let named = case.symptom(kind::STATIC_TLS_FULL).and_then(|symptom| symptom.field(field::PATH)).map(Text::from);
    for process in suspects(case) {
        let who = process.who();
        // The loader has the last word on whether the reserve was used up.
        let is_its_own = |name: &&Text| {
            process.libraries.is_empty() || process.libraries.iter().any(|l| l.path.name() == name.name())
        };
        let load = named.as_ref().filter(is_its_own).and_then(|name| dlopen(case, process, name.clone()));
        let said = load.and_then(|load| {
            let path = load.objects.first()?.path()?;
            Some((load.late_tls.iter().find(|tls| tls.path == *path)?, load, How::Dlopen, None))
        });
        let failed = |attempt: &Attempt<'a>| {
            let last = overflowing(case, attempt)?;
            let mapped = process.libraries.iter().find(|library| library.path == last.path);
            let stayed = mapped.is_some_and(|l| process.mapped_at_end.as_ref().is_none_or(|all| all.contains(&l.file)));
            (!stayed).then_some((last, attempt.load, attempt.how, mapped.map(|library| library.step)))
        };
        let Some((last, load, how, step)) = said.or_else(|| attempts(case, process).iter().find_map(failed)) else {
            continue;
        };
        let words = [&last.path, &load.objects[0].name].map(|name| name.name().into_owned());
        let kinds = [kind::STATIC_TLS_FULL, kind::LOAD_FAILED, kind::NO_PLATFORM, kind::NO_OPENCL_DEVICE];
        let need = if matches!(how, How::Driver { alone: false, .. }) { Need::Optional } else { Need::Required };
        let hypothesis = Hypothesis::at_step(process, step).named_by(words).leading_to(&kinds).need(need);
        hypotheses.propose(hypothesis, &Exhausted::seen(who, last, &load.late_tls));
    }
    if let Some(found) = case.best_match(&[(kind::STATIC_TLS_FULL, NearlyAlways)]) {
        hypotheses.propose(found, &Exhausted { path: named.filter(|path| path.lossy().contains(".so")), seen: None });
    }
}

fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    for attempt in surveyed(case).iter().filter(|attempt| matches!(attempt.how, How::Driver { .. })) {
        if let Some(last) = overflowing(case, attempt) {
            hypotheses.warn(Answer::Observed, &Exhausted::seen(Who::Shell, last, &attempt.load.late_tls));
        }
    }
}

fn reserve(case: &Case, who: Who) -> u64 {
    let tunables = case.variable(who, "GLIBC_TUNABLES").into_iter().flat_map(Text::entries);
    let set = tunables.filter_map(|entry| Some(entry.lossy().strip_prefix(TUNABLE)?.parse().unwrap_or(u64::MAX)));
    RESERVE.saturating_add(set.last().unwrap_or(OPTIONAL))
}

fn total(all: &[StaticTls]) -> u64 {
    all.iter().fold(0, |sum, tls| sum.saturating_add(tls.bytes))
}

/// The library of a load that cannot fit, where nothing else stops the load.
fn overflowing<'a>(case: &Case, attempt: &Attempt<'a>) -> Option<&'a StaticTls> {
    let load = attempt.load;
    let is_too_much = total(&load.late_tls) > reserve(case, attempt.who) && load.caveats.is_empty();
    let largest = load.late_tls.iter().filter(|tls| !tls.earlier).max_by_key(|tls| tls.bytes);
    largest.filter(|_| is_too_much && !load.problems.iter().any(|problem| problem.stops_load()))
}

impl Fault for Exhausted<'_> {
    fn describe(&self, case: &Case, _: Certainty) -> Description {
        let library = self.path.as_ref().map_or("a library".into(), Text::to_string);
        let headline = format!("{library} is loaded too late to get the static thread-local storage that it needs");
        let mut description = Description::new(library, headline);
        let (mut who, mut enough) = (case.who(), 65536);
        if let Some((whose, StaticTls { path, bytes, .. }, all)) = self.seen {
            (who, enough) = (whose, total(all).min(1 << 30).next_multiple_of(4096) + 16384);
            let says =
                format!("it needs {bytes} bytes, and glibc keeps about {} for all late libraries", reserve(case, who));
            description = description.because(says, path);
            if let Some(other) = all.iter().filter(|tls| tls.path != *path).max_by_key(|tls| tls.bytes) {
                description = description.because(format!("{} takes {} of them", other.path, other.bytes), &other.path);
            }
        }
        let title = "load it first, in this job only";
        let first = match (&self.path, self.seen) {
            (Some(path), Some(_)) => case.remedy_by(who, title, preload(path)),
            // A path that only the output gives is not one for gpuwhy to load.
            (Some(path), None) => {
                Some(Remedy::new(title).command(format!("LD_PRELOAD={} {}", path.quoted(), case.command())))
            }
            (None, _) => None,
        };
        let more = [Change::append("GLIBC_TUNABLES", &Text::new(format!("{TUNABLE}{enough}")))];
        description
            .remedy(first)
            .remedy(case.remedy_by(who, "or reserve more, with glibc 2.32 or later", more))
            .remedy(Remedy::new("in Python, import the package that needs it before the others"))
            .avoid("more memory does not help: the reserve is a few kilobytes, fixed when the process starts")
    }
}
