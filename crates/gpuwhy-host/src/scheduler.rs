//! The scheduler's limits, and what it says of a job.

use gpuwhy_model::facts::SchedulerFacts;

use crate::Host;

pub(crate) fn answer(_: &Host, questions: SchedulerFacts) -> SchedulerFacts {
    questions
}
