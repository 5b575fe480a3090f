//! `gpuwhy inspect`.

use std::time::Duration;

use crate::inquiry::report_on;
use anyhow::{Context, Result, anyhow, bail, ensure};
use gpuwhy_host::{descendants, processes_with, slurm};
use gpuwhy_model::{Evidence, Report, Text, Unchecked, hostlist};

use crate::cli::{self, FailOn, Via};
use crate::destination::Destination;
use crate::inspection;
use crate::remote::Remote;

pub fn run(options: cli::Inspect) -> Result<i32> {
    let destination = Destination::stdout_or(&options.report)?;
    let here = |variables: &[String]| {
        let pids = processes_with(variables);
        ensure!(!pids.is_empty(), "no process of that job that you may look into runs here");
        inspection::of(&descendants(&pids), options.seconds)
    };
    let of_job = |id: &str| match id.split_once('_') {
        Some((array, task)) => vec![format!("SLURM_ARRAY_JOB_ID={array}"), format!("SLURM_ARRAY_TASK_ID={task}")],
        None => vec![format!("SLURM_JOB_ID={id}")],
    };
    let mut report = match (&options.job, &options.as_node) {
        (Some(id), Some(node)) => {
            let evidence = here(&[of_job(id), vec![format!("SLURMD_NODENAME={node}")]].concat())?.0;
            return Destination::private(None, false)?.evidence(evidence, true).map(|()| 0);
        }
        (Some(id), None) => match slurm::current_job(id) {
            Some(record) if record.state != "RUNNING" => {
                bail!("job {id} is {}; try gpuwhy explain --job {id}", record.state)
            }
            Some(record) => on_every_node(id, &record.nodes.unwrap_or_default(), options.seconds)?,
            None => here(&of_job(id)).context("Slurm does not know that job, or cannot be asked")?.1,
        },
        (None, _) => inspection::of(&descendants(options.pid.as_slice()), options.seconds)?.1,
    };
    options.verbosity.apply(&mut report);
    destination.report(&report)?;
    Ok(super::check::status(&report, FailOn::Warning))
}

/// The facts of one node, and the processes of all.
fn on_every_node(id: &str, nodes: &str, time: Duration) -> Result<Report> {
    let nodes = hostlist::expand(nodes).map_err(|why| anyhow!("the job's nodes: {why}"))?;
    let program = Text::new(std::env::current_exe()?);
    let words = |node: &str| {
        let arguments =
            ["inspect", "--job", id, "--as-node", node, "--seconds", &time.as_secs_f64().to_string()].map(Text::from);
        [&[program.clone()][..], &arguments].concat()
    };
    let remote = Remote {
        via: Via::Srun,
        arguments: Vec::new(),
        job: Some(id.into()),
        timeout: time + Duration::from_secs(60),
        fanout: 32,
    };
    let (mut first, mut tasks, mut unchecked) = (None::<Evidence>, Vec::new(), Vec::new());
    remote.ask(&nodes, &words, |node, reply| match reply {
        Ok(mut evidence) => {
            tasks.extend(evidence.inspection.iter_mut().flat_map(|seen| std::mem::take(&mut seen.tasks)));
            first.get_or_insert(evidence);
        }
        Err((_, why)) => unchecked.push(Unchecked { what: format!("the node {node}"), why }),
    })?;
    let mut evidence = first.with_context(|| format!("no node could be looked at: {}", unchecked[0].why))?;
    tasks.sort_by_key(|task| task.rank);
    evidence.inspection.get_or_insert_default().tasks = tasks;
    evidence.unchecked.extend(unchecked);
    let mut report = report_on(&evidence);
    report.private.names.extend(nodes.into_iter().map(gpuwhy_model::Name::Host));
    Ok(report)
}
