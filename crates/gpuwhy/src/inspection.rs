//! Looks at a running process tree, for `inspect`, `run --stall` and `run --timeout`.

use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use gpuwhy_host::{ProcWitness, StackOptions, describe_from, inspect};
use gpuwhy_model::{Evidence, Inspection, Overdue, Report, Unchecked, Witness};
use gpuwhy_trace::{Signals, apart, only_apart};

use crate::inquiry::{ANALYSIS_LIMIT, inquire};

pub struct Look {
    pub stacks: StackOptions,
    pub overdue: Option<Overdue>,
}

impl Look {
    /// Hazards are looked for from the side of the process that has loaded most.
    pub fn at(&self, pids: &[i32], time: Duration) -> Result<(Evidence, Report)> {
        let look = |stacks: Option<StackOptions>| -> Result<Evidence, String> {
            let mut witness = ProcWitness::default();
            let main = pids.iter().take(64).rev().max_by_key(|pid| witness.mappings(**pid).len());
            let mut evidence = describe_from(*main.ok_or("it has no process")?, &mut witness)?;
            if stacks.is_none() {
                evidence.unchecked.push(Unchecked { what: "the stacks".into(), why: "reading them failed".into() });
            }
            inspect(&mut evidence, pids, time, stacks);
            let seen = evidence.inspection.as_mut().filter(|seen| !seen.tasks.is_empty());
            seen.ok_or("it ended while it was being looked at")?.overdue = self.overdue;
            Ok(evidence)
        };
        let diagnose = |stacks| {
            // Ctrl-Z must not stop this process while it holds a thread of the job.
            let blocked = Signals::take_over();
            let evidence = look(stacks);
            blocked.iter().for_each(Signals::restore);
            evidence.map(|mut evidence| {
                let report = inquire(&mut evidence);
                (evidence, report)
            })
        };
        let limit = ANALYSIS_LIMIT + time;
        let result =
            only_apart(limit, || diagnose(Some(self.stacks.clone()))).or_else(|| apart(limit, || diagnose(None)));
        result.context("looking at it did not finish")?.map_err(|why| anyhow!(why))
    }
}

/// A short look, and a long one if that shows ranks which may hang.
pub fn patiently(short: Duration, look: impl Fn(Duration) -> Result<(Evidence, Report)>) -> Result<(Evidence, Report)> {
    let first = look(short)?;
    let may_hang = !first.1.causes.first().is_some_and(|best| best.is_confident()) && gpuwhy_rules::may_hang(&first.0);
    Ok(if may_hang { look(Inspection::LONG_ENOUGH).unwrap_or(first) } else { first })
}
