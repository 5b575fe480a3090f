//! `gpuwhy diff`.

use anyhow::{Result, ensure};
use gpuwhy_model::Verdict;

use crate::cli::{self, FailOn};
use crate::destination::Destination;
use crate::saved;

pub fn run(options: cli::Diff) -> Result<i32> {
    let read = |path: &std::path::Path| -> Result<_> {
        let evidence = saved::read(path, options.report.output.as_deref())?;
        ensure!(evidence.machine.is_some(), "{} holds no machine's facts", path.display());
        Ok(evidence)
    };
    let (good, bad) = (read(&options.good)?, read(&options.bad)?);
    let destination = Destination::stdout_or(&options.report)?;
    [&good, &bad].into_iter().for_each(|evidence| destination.learn(gpuwhy_model::Private::of(evidence)));
    let comparison = gpuwhy_rules::compare::diff(&good, &bad);
    destination.report(&comparison)?;
    Ok(super::check::status(&comparison.report, FailOn::Warning)
        .max(i32::from(comparison.report.verdict != Verdict::Ok)))
}
