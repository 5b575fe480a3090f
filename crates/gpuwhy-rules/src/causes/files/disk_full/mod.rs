mod live;
mod volume;

use gpuwhy_knowledge::{field, kind};
use gpuwhy_model::Symptom;

use super::caches::Cache;
use super::hints::{is_temporary, step};
use crate::Cause;
use crate::case::Case;
use crate::causes::loader::clues::{graded, near, same_line, strongest};
use crate::lead::{Clue, Fit, Lead, Leads};

pub const CAUSE: Cause = Cause::new("disk-full", include_str!("page.md"), rule)
    .beats(&["cache-unwritable", "jit-cache-corrupt"])
    .checked_by(live::check);

const AVOID: &str = "emptying a shared directory removes the files of other jobs too";

fn rule<'a>(case: &Case<'a>, leads: &mut Leads<'a>) {
    let clue = clue(case);
    if !(case.is_live() && live::rule(case, leads, clue))
        && let Some(clue) = clue
    {
        from_message(case, leads, clue);
    }
}

fn clue<'a>(case: &Case<'a>) -> Option<Clue<'a>> {
    let listed = case.symptom(kind::FULL_DISK_LISTED);
    let is_disk = |symptom: &Symptom| {
        let of_the_kernel = |path: &str| ["/dev/", "/sys/", "/proc/"].iter().any(|place| path.starts_with(place));
        // These report a full table or pool with the same errno.
        let others = ["ibv_", "inotify", "watch", "cgroup", "mlx5", "fi_", "ioctl", "hugepage", "bpf", "sem_", "mq_"];
        let text = symptom.line.text.replace(symptom.field(field::PATH).unwrap_or_default(), "");
        !symptom.field(field::PATH).is_some_and(of_the_kernel)
            && !same_line(case, kind::SHM_FULL, symptom)
            && !same_line(case, kind::SYSTEM_V_FULL, symptom)
            && !others.iter().any(|word| text.contains(word))
    };
    let placed = graded(case, kind::NO_SPACE_AT, |symptom| is_disk(symptom).then_some(Fit::Settles));
    let bare = graded(case, kind::NO_SPACE, |symptom| match () {
        _ if !is_disk(symptom) || step(case, symptom, "share") => None,
        _ if case.has(kind::SHM_FULL) => Some(Fit::Rare),
        _ if near(case, kind::CACHE_NOT_CREATED, symptom).next().is_some() => Some(Fit::Settles),
        _ if listed.is_some() || Cache::of(case, symptom).is_some() => Some(Fit::Settles),
        _ => Some(Fit::Usual),
    });
    let unexplained = if listed.is_some() { Fit::Settles } else { Fit::Usual };
    let said = case.clue(&[
        (kind::QUOTA_EXCEEDED, Fit::Settles),
        (kind::WRITE_CUT_SHORT, unexplained),
        (kind::TEMPORARY_FILE_FAILED, unexplained),
    ]);
    strongest(case, placed.into_iter().chain(bare).chain(said))
}

fn from_message<'a>(case: &Case<'a>, leads: &mut Leads<'a>, clue: Clue<'a>) {
    let (symptom, listed) = (clue.symptom, case.symptom(kind::FULL_DISK_LISTED));
    let path = symptom.field(field::PATH).or(listed.and_then(|df| df.field(field::POINT)));
    let place = path.unwrap_or("the file being written");
    let headline = match clue.fit {
        _ if kind::QUOTA_EXCEEDED.matches(symptom) => format!("your quota is used up on the file system of {place}"),
        Fit::Settles => format!("the file system of {place} has no blocks or inodes left"),
        _ => format!("the file system of {place} may be full"),
    };
    let cache = Cache::or_temporary(case, symptom);
    let mut lead = Lead::from_clue(clue, place, headline).citing(listed);
    if Cache::of(case, symptom).is_some() || path.is_none_or(is_temporary) {
        let title = format!("move {} to a file system with room, which SCRATCH must name", cache.name());
        lead = lead.fix(title, cache.move_to("\"${SCRATCH:?}\""));
    }
    let directory = cache.directory(symptom);
    let lead = lead.fix("see what fills it", format!("du -xh -d 2 {directory} 2>/dev/null | sort -h | tail"));
    leads.add(lead.avoid(AVOID).settle(format!("df -h {directory} . ~; df -i {directory} . ~; quota -s")));
}
