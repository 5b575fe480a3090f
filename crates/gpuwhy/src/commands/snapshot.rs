//! `gpuwhy snapshot`: all that `check` rests on.

use anyhow::Result;
use gpuwhy_host::describe_machine;
use gpuwhy_model::{Evidence, Survey};

use crate::cli;
use crate::destination::Destination;
use crate::inquiry::inquire_apart;

pub fn run(options: cli::Snapshot) -> Result<i32> {
    let destination = Destination::private(options.output.as_deref(), options.anonymize)?;
    destination.evidence(take()?, options.pretty)?;
    Ok(0)
}

pub fn take() -> Result<Evidence> {
    let evidence = Evidence { survey: Some(Survey { is_snapshot: true, ..Survey::default() }), ..describe_machine() };

    Ok(inquire_apart(evidence)?.0)
}
