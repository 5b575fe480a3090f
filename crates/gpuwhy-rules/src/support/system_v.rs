//! Whether a run ran into a limit of System V IPC, and what was using it up.

use gpuwhy_model::facts::{Group, Hold, Pool, SystemVCensus};
use gpuwhy_model::{Action, Errno, counted, size};

use crate::engine::prelude::*;

pub struct Sort {
    pub noun: &'static str,
    /// Its option of `ipcs` and `ipcrm`.
    pub option: &'static str,
    action: Action,
    call: &'static str,
    /// The sysctls that limit the number of objects, their sum and each one's size.
    pub limits: [&'static str; 3],
}

pub static SORTS: [Sort; 3] = [
    Sort {
        noun: "shared memory segment",
        option: "-m",
        action: Action::GetSegment,
        call: "shmget",
        limits: ["kernel.shmmni", "kernel.shmall", "kernel.shmmax"],
    },
    Sort {
        noun: "semaphore set",
        option: "-s",
        action: Action::GetSemaphores,
        call: "semget",
        limits: ["SEMMNI in kernel.sem", "SEMMNS in kernel.sem", "SEMMSL in kernel.sem"],
    },
    Sort {
        noun: "message queue",
        option: "-q",
        action: Action::GetQueue,
        call: "msgget",
        limits: ["kernel.msgmni"; 3],
    },
];

pub struct Exhaustion<'a> {
    pub who: Who,
    pub sort: &'static Sort,
    pub pool: &'a Pool,
    pub bound: Bound,
    pub wanted: u64,
    pub seen: Vec<Statement>,
    pub hypothesis: Hypothesis<'a>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Objects,
    Sum,
    Each,
    /// The key that the program must create is taken.
    Key(i32),
}

pub fn exhaustion<'a>(case: &Case<'a>) -> Option<Exhaustion<'a>> {
    let kinds = [kind::SYSTEM_V_FULL, kind::SHM_FULL, kind::NO_SPACE];
    let mut found = Vec::new();
    for (process, sort) in case.processes().iter().flat_map(|process| SORTS.iter().map(move |sort| (process, sort))) {
        let refusals = [Errno::ENOSPC, Errno::EINVAL, Errno::EEXIST];
        let call =
            process.failed_calls.iter().rfind(|call| call.action == sort.action && refusals.contains(&call.errno));
        let names_call = |symptom: &gpuwhy_model::Symptom| symptom.field(field::CALL) == Some(sort.call);
        let blind = case.level() < gpuwhy_model::Level::Calls && process.id == 0;
        if call.is_none()
            && !(blind && (case.symptoms(kind::SYSTEM_V_FULL).any(names_call) || case.has(kind::NO_SPACE)))
        {
            continue;
        }
        let (who, errno) = (process.who(), call.map_or(Errno::ENOSPC, |call| call.errno));
        let key = call.and_then(|call| call.key).filter(|_| errno == Errno::EEXIST);
        let Some(census) = case.ask(SystemVCensus { who, singled_out: Vec::from_iter(key) }) else { continue };
        let pool = match sort.action {
            Action::GetSegment => &census.segments,
            Action::GetSemaphores => &census.semaphores,
            _ => &census.queues,
        };
        let wanted = call.and_then(|call| call.size).unwrap_or(1);
        let all = || pool.groups.iter();
        let share = |used: u64, most: u64| used as f64 / most.max(1) as f64;
        let of_objects = share(all().map(|group| group.objects).sum::<u64>() + 1, pool.most_objects);
        let of_sum = share(all().map(|group| group.amount).sum::<u64>().saturating_add(wanted), pool.most_amount);
        let bound = match (errno, key) {
            (Errno::EEXIST, Some(key)) if pool.singled_out.contains(&(key, Hold::Unheld)) => Bound::Key(key),
            (Errno::EINVAL, _) if wanted > pool.most_amount_each => Bound::Each,
            (Errno::ENOSPC, _) if call.is_none() && of_objects <= 1.0 && of_sum <= 1.0 => continue,
            (Errno::ENOSPC, _) if of_sum > of_objects => Bound::Sum,
            (Errno::ENOSPC, _) => Bound::Objects,
            _ => continue,
        };
        let hypothesis = call.map_or(Hypothesis::in_process(process), |call| Hypothesis::at_step(process, call.step));
        let hypothesis = hypothesis.named_by([sort.call]).leading_to(&kinds);
        // Creating exclusively and then opening what exists is an idiom.
        let is_idiom = matches!(bound, Bound::Key(_)) && call.is_some_and(|call| process.steps > call.step);
        let hypothesis = if is_idiom { hypothesis.need(Need::Optional).only_as_cause() } else { hypothesis };
        let says = |_| format!("{} could not get a System V {} ({}: {errno})", process.name(), sort.noun, sort.call);
        let seen = Vec::from_iter(call.map(says).map(|says| Statement::new(says, "trace")));
        found.push((process, Exhaustion { who, sort, pool, bound, wanted, seen, hypothesis }));
    }
    found.into_iter().min_by_key(|(process, _)| !case.ended_the_command(process)).map(|(_, found)| found)
}

impl<'a> Exhaustion<'a> {
    pub fn groups(&self, hold: Hold) -> impl Iterator<Item = &'a Group> + use<'a> {
        self.pool.groups.iter().filter(move |group| group.hold == hold)
    }

    /// The limit that was reached, with its value.
    pub fn limit(&self) -> String {
        let amount = |n| if self.sort.action == Action::GetSegment { size(n) } else { counted(n, "semaphore") };
        let [objects, sum, each] = self.sort.limits;
        match self.bound {
            Bound::Objects | Bound::Key(_) => {
                format!("{objects} allows {}", counted(self.pool.most_objects, self.sort.noun))
            }
            Bound::Sum => format!("{sum} allows {} in all", amount(self.pool.most_amount)),
            Bound::Each => format!(
                "{each} allows {}, and it asked for {}",
                amount(self.pool.most_amount_each),
                amount(self.wanted)
            ),
        }
    }

    /// Whether the run would have had room without the objects in the state `hold`.
    pub fn is_down_to(&self, hold: Hold) -> bool {
        let measure = |group: &Group| if self.bound == Bound::Sum { group.amount } else { group.objects };
        let (most, wanted) = match self.bound {
            Bound::Key(_) => return hold == Hold::Unheld,
            Bound::Each => return false,
            Bound::Sum => (self.pool.most_amount, self.wanted),
            Bound::Objects => (self.pool.most_objects, 1),
        };
        let freed: u64 = self.groups(hold).map(measure).sum();
        let others: u64 = self.pool.groups.iter().filter(|group| group.hold != Hold::ThisRun).map(measure).sum();
        let room = most.saturating_sub(others);
        freed > 0 && wanted <= room.saturating_add(freed) && freed >= room / 2
    }
}
