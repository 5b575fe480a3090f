mod connection_stalled;
mod filesystem_unresponsive;
mod job_cancelled;
mod job_launch_failed;
mod job_rejected;
mod lock_held;
mod mpi_slots_exhausted;
mod node_failure;
mod preempted;
mod time_limit;

use gpuwhy_model::Layer;
use gpuwhy_model::facts::Who;

use crate::engine::case::Case;
use crate::engine::cause::Cause;
use crate::support::place::slurm_job;

pub const CAUSES: &[Cause] = &[
    time_limit::CAUSE,
    preempted::CAUSE,
    node_failure::CAUSE,
    job_cancelled::CAUSE,
    job_rejected::CAUSE,
    job_launch_failed::CAUSE,
    mpi_slots_exhausted::CAUSE,
    filesystem_unresponsive::CAUSE,
    lock_held::CAUSE,
    connection_stalled::CAUSE,
];

pub fn picture(case: &Case) -> Vec<Layer> {
    let Some(id) = slurm_job(case, Who::Shell) else { return Vec::new() };
    let part = |label: &str, name| {
        case.variable(Who::Shell, name).map(|value| format!(", {label} {value}")).unwrap_or_default()
    };
    let parts = [("partition", "SLURM_JOB_PARTITION"), ("on", "SLURM_JOB_NODELIST"), ("GPUs", "SLURM_JOB_GPUS")];
    vec![Layer::new("job", format!("Slurm {id}{}", parts.map(|(label, name)| part(label, name)).concat()))]
}
