//! The scheduler's limits, and what it says of a job.

questions!(SchedulerFacts in scheduler {});
