mod collective_mismatch;
mod rank_stalled;
mod rendezvous_incomplete;

use crate::engine::cause::{Cause, CauseId};

pub const CAUSES: &[Cause] = &[rank_stalled::CAUSE, collective_mismatch::CAUSE, rendezvous_incomplete::CAUSE];

/// What ends a job that hangs.
const ENDS_OF_A_HANG: &[CauseId] = &[CauseId::TimeLimit, CauseId::JobCancelled];
/// A log seldom says where the ranks were. The next run will.
const WATCH_AGAIN: &str = "gpuwhy run --observe plain --stall 300 --stacks -- COMMAND";
