//! Limits, cgroups, and the calls that the kernel refuses.

use serde::{Deserialize, Serialize};

use super::{Question, Who};
use crate::{Errno, Shared, Text};

questions! {
    LimitFacts in limits {
        quotas: Quotas,
        call_trials: TrialOf,
        cpu_quotas: CpuQuota,
    }
}

/// The cgroups of a process as they are now, and its user's threads where few are allowed.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Quotas {
    pub who: Who,
}

impl Question for Quotas {
    type Answer = Shared;

    fn topic(&self) -> String {
        "cgroups".into()
    }
}

/// The tightest quota of processor time among a process's cgroups: in whole processors, and the file that sets it.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct CpuQuota {
    pub who: Who,
}

impl Question for CpuQuota {
    type Answer = Option<(u64, Text)>;

    fn topic(&self) -> String {
        "cgroups".into()
    }
}

/// Whether a seccomp filter on gpuwhy itself refuses one of [`crate::SUSPECT_CALLS`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct TrialOf {
    pub call: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Trial {
    Allowed,
    Refused(Errno),
    Killed,
}

impl Question for TrialOf {
    type Answer = Trial;

    fn topic(&self) -> String {
        format!("whether {} is allowed", self.call)
    }
}
