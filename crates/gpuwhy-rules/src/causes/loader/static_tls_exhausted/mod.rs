use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::{StaticTls, Who};
use gpuwhy_model::{Change, Confidence, Text};

use crate::Cause;
use crate::case::Case;
use crate::lead::{Fit, Lead, Leads};
use crate::support::loading::{Attempt, How, attempts, dlopen, surveyed, suspects};
use crate::support::search_path::preload;
use crate::support::tie::{Mishap, Strength, tie};

pub const CAUSE: Cause = Cause::new("static-tls-exhausted", include_str!("page.md"), rule)
    .checked_by(check)
    .beats(&["library-missing", "library-shadowed"]);

const AVOID: &str = "more memory does not help: the reserve is a few kilobytes, fixed when the process starts";
const TUNABLE: &str = "glibc.rtld.optional_static_tls=";
/// What glibc sets aside besides the tunable's part, with the most that alignment adds.
const RESERVE: u64 = 1152 + 64;
const OPTIONAL: u64 = 512;

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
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
        let tie = tie(case, Mishap { process, step, words: &words, kinds: &kinds });
        let is_optional = matches!(how, How::Driver { alone: false, .. }) && tie.said.is_none();
        let lead = finding(case, who, last, &load.late_tls);
        leads.add(tie.at_most(if is_optional { Strength::None } else { Strength::Firm }).apply(lead));
    }
    if leads.is_empty() {
        from_message(case, leads);
    }
}

fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    for attempt in surveyed(case).iter().filter(|attempt| matches!(attempt.how, How::Driver { .. })) {
        if let Some(last) = overflowing(case, attempt) {
            leads.add(finding(case, Who::Shell, last, &attempt.load.late_tls));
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

fn finding<'a>(case: &Case<'a>, who: Who, last: &StaticTls, all: &[StaticTls]) -> Lead<'a> {
    let StaticTls { path, bytes, .. } = last;
    let headline = format!("{path} is loaded too late to get the static thread-local storage that it needs");
    let says = format!("it needs {bytes} bytes, and glibc keeps about {} for all late libraries", reserve(case, who));
    let mut lead = Lead::new(Confidence::Observed, path, headline).because(says, path);
    if let Some(other) = all.iter().filter(|tls| tls.path != *path).max_by_key(|tls| tls.bytes) {
        lead = lead.because(format!("{} takes {} of them", other.path, other.bytes), &other.path);
    }
    let enough = Text::new(format!("{TUNABLE}{}", total(all).min(1 << 30).next_multiple_of(4096) + 16384));
    lead.cure(case, who, "load it first, in this job only", preload(path))
        .cure(case, who, "or reserve more, with glibc 2.32 or later", [Change::append("GLIBC_TUNABLES", &enough)])
        .avoid(AVOID)
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let Some(clue) = case.clue(&[(kind::STATIC_TLS_FULL, Fit::Settles)]) else { return };
    let path = clue.symptom.field(field::PATH).filter(|path| path.contains(".so"));
    let library = path.unwrap_or("a library");
    let headline = format!("{library} was loaded too late to get the static thread-local storage that it needs");
    let mut lead = Lead::from_clue(clue, library, headline);
    if let Some(path) = path {
        lead = lead.fix("load it first", format!("LD_PRELOAD={} {}", Text::from(path).quoted(), case.command()));
    }
    let reserve = format!("GLIBC_TUNABLES=glibc.rtld.optional_static_tls=65536 {}", case.command());
    let lead = lead
        .advise("import the package that needs it before the others")
        .fix("or reserve more, with glibc 2.32 or later", reserve)
        .avoid(AVOID);
    leads.add(lead);
}
