//! The scheduler's limits, and what a job asks of it.

use serde::{Deserialize, Serialize};

use super::{Question, Who};
use crate::{JobResource, Submission, Text};

questions! {
    SchedulerFacts in scheduler {
        submissions: SubmissionOf,
        scheduler_limits: SchedulerLimitsOf,
        slots: SlotsOf,
    }
}

/// What a command of Slurm asks for, with its variables and its script's `#SBATCH` lines.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SubmissionOf {
    pub who: Who,
    pub command: Vec<Text>,
}

impl Question for SubmissionOf {
    type Answer = Submission;

    fn topic(&self) -> String {
        "what the job asks for".into()
    }
}

/// What Slurm allows the user.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SchedulerLimitsOf {
    pub who: Who,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct SchedulerLimits {
    /// The default comes first.
    pub partitions: Vec<Partition>,
    /// The user's, with the default first. There are none without accounting.
    pub accounts: Vec<Account>,
    pub quotas: Vec<JobQuota>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Partition {
    pub name: String,
    /// Whether it is up.
    pub runs_jobs: bool,
    /// One whose limits hold for all its jobs.
    pub qos: Option<String>,
    /// Empty where all are allowed.
    pub allowed_accounts: Vec<String>,
    pub allowed_qos: Vec<String>,
    pub gpu_types: Vec<String>,
    pub features: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Account {
    pub name: String,
    /// The default comes first.
    pub qos: Vec<String>,
}

/// The most that one job can have of something.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct JobQuota {
    pub scope: QuotaScope,
    pub resource: JobResource,
    pub most: u64,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum QuotaScope {
    Cluster,
    Partition(String),
    Qos(String),
    Account(String),
}

impl Question for SchedulerLimitsOf {
    type Answer = SchedulerLimits;

    fn topic(&self) -> String {
        "Slurm's limits".into()
    }
}

/// How many ranks a launcher has room for. `command` is empty where the launcher was not seen.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct SlotsOf {
    pub who: Who,
    pub command: Vec<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Slots {
    pub count: u64,
    pub source: SlotSource,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum SlotSource {
    HostFile(Text),
    HostOption,
    /// With the variable that tells.
    Allocation(String),
    Cores,
}

impl Question for SlotsOf {
    type Answer = Option<Slots>;

    fn topic(&self) -> String {
        "the launcher's slots".into()
    }
}
