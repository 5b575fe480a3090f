mod live;
mod volume;

use volume::Volume;

use super::caches::Cache;
use super::hints::{is_temporary, step};
use super::place::Place;
use crate::engine::prelude::*;

pub const CAUSE: Cause = Cause::new(CauseId::DiskFull, rule)
    .beats(&[CauseId::CacheUnwritable, CauseId::JitCacheCorrupt])
    .checked_by(live::check);

pub enum Full<'a> {
    /// `seen` shows that the run wrote to `path`.
    InUse {
        volume: Volume<'a>,
        who: Who,
        path: Text,
        place: Option<Place>,
        seen: Option<Box<Statement>>,
    },
    Surveyed(Volume<'a>, Vec<Place>),
    Reported(&'a Symptom),
}

impl Fault for Full<'_> {
    fn describe(&self, case: &Case, certainty: Certainty) -> Description {
        let description = match self {
            Full::InUse { volume, who, path, place, seen } => {
                volume.describe(case, *who, path, place.clone(), seen.as_deref().cloned())
            }
            Full::Surveyed(volume, places) => live::surveyed(case, volume, places),
            Full::Reported(message) => as_reported(case, message, certainty),
        };
        description.avoid("emptying a shared directory removes the files of other jobs too")
    }
}

fn rule<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    let found = message(case);
    if let Some(found) = found {
        hypotheses.propose(found, &Full::Reported(found.symptom));
    }
    if case.is_live() {
        live::rule(case, hypotheses, found);
    }
}

fn message<'a>(case: &Case<'a>) -> Option<Match<'a>> {
    let listed = case.symptom(kind::FULL_DISK_LISTED);
    let is_disk = |symptom: &Symptom| {
        let of_the_kernel = |path: &str| ["/dev/", "/sys/", "/proc/"].iter().any(|place| path.starts_with(place));
        // These report a full table or pool with the same errno.
        let others = ["ibv_", "inotify", "watch", "cgroup", "mlx5", "fi_", "ioctl", "hugepage", "bpf", "sem_", "mq_"];
        let text = symptom.line.text.replace(symptom.field(field::PATH).unwrap_or_default(), "");
        !symptom.field(field::PATH).is_some_and(of_the_kernel)
            && !case.is_also(kind::SHM_FULL, symptom)
            && !case.is_also(kind::SYSTEM_V_FULL, symptom)
            && !others.iter().any(|word| text.contains(word))
    };
    let placed = case.graded(kind::NO_SPACE_AT, |symptom| is_disk(symptom).then_some(NearlyAlways));
    let bare = case.graded(kind::NO_SPACE, |symptom| {
        let is_placed = listed.is_some()
            || Cache::of(case, symptom).is_some()
            || case.near(kind::CACHE_NOT_CREATED, symptom).next().is_some();
        let likelihood = if case.has(kind::SHM_FULL) { Rare } else { Usual.raised_if(is_placed) };
        (is_disk(symptom) && !step(case, symptom, "share")).then_some(likelihood)
    });
    let unexplained = if listed.is_some() { NearlyAlways } else { Usual };
    let said = case.best_match(&[
        (kind::QUOTA_EXCEEDED, NearlyAlways),
        (kind::WRITE_CUT_SHORT, unexplained),
        (kind::TEMPORARY_FILE_FAILED, unexplained),
    ]);
    case.best(placed.into_iter().chain(bare).chain(said))
}

fn as_reported<'a>(case: &Case<'a>, symptom: &'a Symptom, certainty: Certainty) -> Description {
    let listed = case.symptom(kind::FULL_DISK_LISTED);
    let path = symptom.field(field::PATH).or(listed.and_then(|df| df.field(field::POINT)));
    let place = path.unwrap_or("the file being written");
    let headline = match kind::QUOTA_EXCEEDED.matches(symptom) {
        true => format!("your quota is used up on the file system of {place}"),
        false => {
            format!("the file system of {place} {}", certainty.pick("has no blocks or inodes left", "may be full"))
        }
    };
    let cache = Cache::or_temporary(case, symptom);
    let mut description = Description::new(place, headline).citing(listed);
    if Cache::of(case, symptom).is_some() || path.is_none_or(is_temporary) {
        let title = format!("move {} to a file system with room, which SCRATCH must name", cache.name());
        description = description.remedy(Remedy::new(title).command(cache.move_to("\"${SCRATCH:?}\"")));
    }
    let directory = cache.directory(symptom);
    let description = description.remedy(
        Remedy::new("see what fills it").command(format!("du -xh -d 2 {directory} 2>/dev/null | sort -h | tail")),
    );
    description.verify_command(format!("df -h {directory} . ~; df -i {directory} . ~; quota -s"))
}
