//! Leftovers that have not made anything fail yet.

use gpuwhy_model::facts::{Family, Group, Hold, Pool, ShmCensus, SystemVCensus};
use gpuwhy_model::{Space, counted, size};

use super::Leak;
use super::description::{clearing, of_family};
use crate::engine::prelude::*;
use crate::support::shm::{SHM, is_leftover};
use crate::support::system_v::{SORTS, Sort};

/// Shares of what there is: leftovers are worth a warning from the first, and all that is used is critical from the
/// second.
const NOTABLE: f64 = 0.25;
const FULL: f64 = 0.9;
/// So many files show a leak, however much room is left.
const MANY: u64 = 1000;
/// Another user's files are taken for leftovers once none has been written for this many seconds.
const STALE: u64 = 7 * 86_400;

fn share(part: u64, whole: u64) -> f64 {
    if whole == 0 { 0.0 } else { part as f64 / whole as f64 }
}

pub fn check<'a>(case: &Case<'a>, hypotheses: &mut Hypotheses<'_, 'a>) {
    if let Some(files) = files(case) {
        hypotheses.warn(
            if files.left[0].hold == Hold::Unheld { Answer::Observed } else { Answer::Suggests },
            &Leak::Files(files),
        );
    }
    let Some(census) = case.ask(SystemVCensus { who: Who::Shell, singled_out: Vec::new() }) else { return };
    for (pool, sort) in [&census.segments, &census.semaphores, &census.queues].into_iter().zip(&SORTS) {
        hypotheses.survey(objects(pool, sort).map(Leak::Objects));
    }
}

pub struct Files<'a> {
    left: Vec<&'a Family>,
    files: u64,
    bytes: u64,
    space: Space,
    is_critical: bool,
}

pub struct Objects {
    sort: &'static Sort,
    count: u64,
    /// The share of the limit.
    taken: f64,
    is_critical: bool,
}

fn files<'a>(case: &Case<'a>) -> Option<Files<'a>> {
    case.file(Who::Shell, SHM)?;
    let census = case.ask(ShmCensus { who: Who::Shell, singled_out: Vec::new() })?;
    let is_left = |family: &&Family| match family.hold {
        Hold::Unheld => is_leftover(family),
        Hold::Unknown => family.maker.is_some() && family.newest > STALE,
        _ => false,
    };
    let left: Vec<&Family> = census.families.iter().filter(is_left).collect();
    let (files, bytes) = left.iter().fold((0, 0), |sum, family| (sum.0 + family.files, sum.1 + family.bytes));
    let space = census.space;
    let taken = share(bytes, space.bytes).max(share(files, space.inodes));
    let used =
        share(space.bytes - space.bytes_free, space.bytes).max(share(space.inodes - space.inodes_free, space.inodes));
    left.first().filter(|main| taken >= NOTABLE || (files >= MANY && main.maker.is_some()))?;
    Some(Files { left, files, bytes, space, is_critical: used >= FULL && taken >= NOTABLE })
}

impl Files<'_> {
    pub fn describe(&self, case: &Case) -> Description {
        let Files { ref left, files, bytes, space, is_critical } = *self;
        let headline = format!("earlier processes left {} ({}) behind in {SHM}", counted(files, "file"), size(bytes));
        let room = format!(
            "{} of {} and {} of {} inodes are free",
            size(space.bytes_free),
            size(space.bytes),
            space.inodes_free,
            space.inodes
        );

        let description = Description::new(SHM, headline)
            .stating(left.iter().take(3).map(|family| of_family(family)))
            .because(room, "statfs");
        clearing(case, Who::Shell, description, left[0]).critical_if(is_critical)
    }
}

fn objects(pool: &Pool, sort: &'static Sort) -> Option<Objects> {
    let measure = |wanted: &dyn Fn(&Group) -> bool| {
        let groups = || pool.groups.iter().filter(|group| wanted(group));
        let count = groups().map(|group| group.objects).sum();
        (count, share(count, pool.most_objects).max(share(groups().map(|group| group.amount).sum(), pool.most_amount)))
    };
    let ((count, taken), (_, used)) = (measure(&|group| group.hold == Hold::Unheld), measure(&|_| true));
    (taken >= NOTABLE).then_some(Objects { sort, count, taken, is_critical: used >= FULL })
}

impl Objects {
    pub fn describe(&self) -> Description {
        let Objects { sort: Sort { noun, limits: [number, sum, _], .. }, count, taken, is_critical } = *self;
        let what = counted(count, &format!("System V {noun}"));
        Description::new(format!("System V {noun}s"), format!("earlier processes left {what} behind"))
            .because(
                format!(
                    "they take {:.0}% of what {number} or {sum} allows, and their last users are gone",
                    taken * 100.0
                ),
                "/proc/sysvipc",
            )
            .remedy(
                Remedy::new("remove those that no process can still be using").command("gpuwhy shm clean --discard"),
            )
            .critical_if(is_critical)
    }
}
