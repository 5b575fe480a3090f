//! What a Slurm job was given, from the variables that Slurm sets in it.

use gpuwhy_model::{Text, hostlist};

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

/// The id of the job, if this is the shell of `salloc` on a node that is not one of the job's. Slurm tells that shell
/// nothing of the job's GPUs.
pub fn job_elsewhere<'a>(view: &GpuView<'a>) -> Option<&'a Text> {
    let variable = |name| view.case.variable(view.who, name);
    let nodes = hostlist::expand(&variable("SLURM_JOB_NODELIST")?.lossy()).ok()?;
    let is_here = |node: &String| node.split('.').next() == view.case.evidence.hostname.split('.').next();
    slurm_job(view.case, view.who).filter(|_| variable("SLURMD_NODENAME").is_none() && !nodes.iter().any(is_here))
}

/// The id of the job, if it shows no GPU.
pub fn job_without_gpu<'a>(view: &GpuView<'a>) -> Option<&'a Text> {
    let counts = |name: &&str| view.case.variable(view.who, name).is_some_and(|count| *count != "0");
    let shows_none = granted(view).is_none() && !GRANTS[2..].iter().any(counts);
    slurm_job(view.case, view.who).filter(|_| shows_none && job_elsewhere(view).is_none())
}
