//! Looks at a running process tree, for `inspect` and for `run --stall`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use gpuwhy_host::{ProcWitness, describe_from, inspect};
use gpuwhy_model::{Evidence, Report, Witness};
use gpuwhy_trace::apart;

use crate::inquiry::{ANALYSIS_LIMIT, inquire};

/// Hazards are looked for from the side of the process that has loaded most.
pub fn of(pids: &[i32], time: Duration) -> Result<(Evidence, Report)> {
    let look = || -> Result<_, String> {
        let mut witness = ProcWitness::default();
        let main =
            pids.iter().take(64).rev().max_by_key(|pid| witness.mappings(**pid).len()).ok_or("it has no process")?;
        let mut evidence = describe_from(*main, &mut witness)?;
        inspect(&mut evidence, pids, time);
        if evidence.inspection.as_ref().is_none_or(|seen| seen.tasks.is_empty()) {
            return Err("it ended while it was being looked at".into());
        }

        let report = inquire(&mut evidence);
        Ok((evidence, report))
    };
    apart(ANALYSIS_LIMIT + time, look).context("looking at it did not finish")?.map_err(|why| anyhow!(why))
}
