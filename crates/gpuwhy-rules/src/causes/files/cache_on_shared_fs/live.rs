//! Whether the cache in question lies on a file system that other nodes mount too.

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::facts::Who;
use gpuwhy_model::{Confidence, Errno, Mount, Statement};

use super::AVOID;
use crate::case::Case;
use crate::causes::files::caches::Use;
use crate::causes::files::place::{Place, is_shared};
use crate::causes::files::refuge::Refuge;
use crate::causes::files::signs::{RUNTIME_FAILED, seen};
use crate::causes::files::survey::{grouped, hazard, names};
use crate::lead::{Clue, Fit, Lead, Leads};
use crate::support::place::slurm_job;
use crate::support::state::{State, decide};
use crate::support::tie::{Mishap, Strength, tie};

const MOVE: &str = "on each node, keep it on the local disk";
const STALE: Errno = Errno(116);
const NO_LOCKS: Errno = Errno(37);

pub fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Option<Clue<'a>>) -> bool {
    for process in case.processes() {
        for call in process.failed_calls.iter().rev().filter(|call| [STALE, NO_LOCKS].contains(&call.errno)).take(4) {
            let Some(path) = &call.path else { continue };
            let Some(place) = Place::holding(case, process.who(), path) else { continue };
            let Some(mount) = place.mount(case) else { continue };
            let kinds = [&[kind::STALE_HANDLE, kind::LOCK_UNSUPPORTED][..], &RUNTIME_FAILED].concat();
            let tie = tie(case, Mishap { process, step: Some(call.step), words: &[path.to_string()], kinds: &kinds });
            let tie =
                if tie.said.is_none() && process.steps > call.step + 1 { tie.at_most(Strength::Loose) } else { tie };
            leads.add(tie.apply(finding(case, &place, mount, Some(seen(process, call, &format!("open {path}"))))));
        }
    }
    leads.leads.iter().any(|lead| lead.finding.severity.is_none())
        || decide(case, leads, clue, || clue.map_or(State::Unknown, |clue| state(case, clue)))
}

fn state<'a>(case: &Case<'a>, clue: Clue<'a>) -> State<'a> {
    let (who, symptom) = (case.who(), clue.symptom);
    // A local file system gives these next to never, whatever its mount says.
    let is_remote_error = [kind::STALE_HANDLE, kind::LOCK_UNSUPPORTED].iter().any(|kind| kind.matches(symptom));
    let told = Place::told_of(case, who, symptom);
    let is_guess = told.is_none();
    let on_shared = |place: &Place| place.mount(case).is_some_and(is_shared) && case.file(who, &place.root).is_some();
    let guess =
        || Place::in_use(case, who).into_iter().find(on_shared).filter(|_| symptom.field(field::PATH).is_none());
    let Some((mount, place)) = told.or_else(guess).and_then(|place| Some((place.mount(case)?, place))) else {
        return State::Unknown;
    };
    if !is_shared(mount) && !is_remote_error {
        return State::Sound(format!("{} is on {}, which is local", place.root, mount.filesystem));
    }
    let mut lead = finding(case, &place, mount, None);
    // Damaged and missing entries have other causes too, and a stale handle may be one of the job's data.
    let is_clear = match is_guess {
        true => {
            kind::LOCK_UNSUPPORTED.matches(symptom) || (is_remote_error && place.cache.name() != "the cache directory")
        }
        false => is_remote_error || kind::BUSY_FILE.matches(symptom) || clue.fit >= Fit::Usual,
    };
    if !is_clear {
        lead.finding.confidence = Confidence::Possible;
    }
    State::wrong(lead)
}

fn mounted(mount: &Mount) -> Statement {
    let option = ["nolock", "noflock", "localflock"].into_iter().find(|option| mount.has(option));
    let option = option.map(|option| format!(", with {option}")).unwrap_or_default();
    let says = format!("{} is {} from {}{option}", mount.point, mount.filesystem, mount.source);
    Statement::new(says, "/proc/PID/mountinfo")
}

fn finding<'a>(case: &Case, place: &Place, mount: &Mount, seen: Option<Statement>) -> Lead<'a> {
    let verb = if is_shared(mount) { "is" } else { "seems to be" };
    let headline = format!(
        "{}, {}, {verb} on a shared file system, where locks and renames are not reliable",
        place.cache.name(),
        place.root
    );
    let lead = Lead::new(Confidence::Observed, &mount.point, headline).stating(seen);
    let lead = lead.stating([place.origin()]).stating(is_shared(mount).then(|| mounted(mount)));
    let refuge = if is_shared(mount) { Refuge::Off(mount) } else { Refuge::Any };
    place.moved(case, lead, MOVE, refuge).avoid(AVOID).settle(format!("findmnt -T {}", place.root.quoted()))
}

/// Nearly every cluster has its homes on one, so this is worth a warning only in a job, or where someone chose it.
pub fn check<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let in_job = slurm_job(case, Who::Shell).or(case.variable(Who::Shell, "PBS_JOBID")).is_some();
    let shared = |place: &Place| {
        let is_raced_for = !place.cache.runtime.is_empty() && [Use::Code, Use::Data].contains(&place.cache.usage);
        let is_chosen = place.set_by.as_deref() != Some("HOME");
        place.mount(case).filter(|mount| is_shared(mount) && is_raced_for && (in_job || is_chosen))
    };
    for (mount, places) in grouped(case, shared) {
        let headline =
            format!("{} is shared between nodes, which race for the entries of {}", mount.point, names(&places));
        let lead = Lead::new(Confidence::Observed, &mount.point, headline).stating([mounted(mount)]);
        let mut lead = hazard(case, lead, &places, MOVE, Refuge::Off(mount)).avoid(AVOID);
        lead.finding.severity = None;
        leads.add(lead);
    }
}
