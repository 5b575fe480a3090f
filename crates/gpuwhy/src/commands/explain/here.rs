//! Treats logs as the output of a run on this machine.

use anyhow::Result;
use gpuwhy_host::{describe_machine, forbid_programs};
use gpuwhy_logs::Origin;
use gpuwhy_model::JobOutcome;
use gpuwhy_model::{End, Evidence, Failure, Process, Report, Run, Text, counted, is_per_session};

use crate::inquiry::inquire_apart;

pub fn settle(logs: Evidence, origin: Origin) -> Result<Report> {
    // Programs and search paths now come from the log.
    forbid_programs();
    // The rules ask about a process, so this shell stands in for one that ended as the log says.
    let failed = logs.output.timeline.as_ref().is_none_or(|timeline| timeline.outcome != JobOutcome::Succeeded);
    let stand_in = || {
        let process = Process { end: Some(End::Exit(failed.into())), ..Process::default() };
        Run { failure: failed.then_some(Failure::Status), processes: vec![process], ..Run::default() }
    };
    let mut evidence = Evidence {
        run: Some(logs.run.unwrap_or_else(stand_in)),
        output: logs.output,
        job: logs.job,
        ..describe_machine()
    };
    let (mut notes, mut taken) = (Vec::new(), 0);
    if let Some((machine, run)) = evidence.machine.as_mut().zip(evidence.run.as_mut()) {
        // Nothing that is here now was made by that run.
        run.started = u64::MAX;
        for (name, value) in origin.variables.iter().filter(|(name, _)| !is_per_session(name)) {
            machine.shell.environment.0.retain(|(other, _)| *other != name.as_str());
            machine.shell.environment.0.push((Text::new(name), Text::new(value)));
            taken += 1;
        }
    }
    gpuwhy_host::read_build_logs(&mut evidence);
    if taken > 0 {
        notes.push(format!(
            "{} as the log records, and the rest as this shell has",
            counted(taken, "variable") + " taken"
        ));
    }
    let short = |name: &str| name.split('.').next().unwrap_or_default().to_lowercase();
    if let Some(other) =
        origin.hosts.first().filter(|_| origin.hosts.iter().all(|host| short(host) != short(&evidence.hostname)))
    {
        notes.push(format!(
            "the log names the host {other}, and this is {}: its facts may differ from these",
            evidence.hostname
        ));
    }

    let mut report = inquire_apart(evidence)?.1;
    report.notes.extend(notes);
    Ok(report)
}
