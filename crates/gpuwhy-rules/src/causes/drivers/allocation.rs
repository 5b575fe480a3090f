//! What a Slurm job was given, from the variables that Slurm sets in it.

use gpuwhy_model::Text;

use super::view::GpuView;
use crate::support::place::slurm_job;

/// Those that list the GPUs come first.
const GRANTS: [&str; 7] = [
    "SLURM_STEP_GPUS",
    "SLURM_JOB_GPUS",
    "SLURM_GPUS_ON_NODE",
    "SLURM_GPUS",
    "SLURM_GPUS_PER_NODE",
    "SLURM_GPUS_PER_TASK",
    "SLURM_SHARDS_ON_NODE",
];

/// The job's GPUs, by their numbers on the node.
pub fn granted<'a>(view: &GpuView<'a>) -> Option<&'a Text> {
    GRANTS[..2].iter().find_map(|name| view.case.variable(view.who, name))
}

pub fn is_in_job(view: &GpuView) -> bool {
    let others = ["PBS_JOBID", "LSB_JOBID", "FLUX_JOB_ID"];
    slurm_job(view.case, view.who).is_some() || others.iter().any(|name| view.case.variable(view.who, name).is_some())
}

/// The id of the job, if it shows no GPU.
pub fn job_without_gpu<'a>(view: &GpuView<'a>) -> Option<&'a Text> {
    let counts = |name: &&str| view.case.variable(view.who, name).is_some_and(|count| *count != "0");
    slurm_job(view.case, view.who).filter(|_| granted(view).is_none() && !GRANTS[2..].iter().any(counts))
}
