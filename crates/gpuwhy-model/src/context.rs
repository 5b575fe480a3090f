//! What surrounds one process: its variables, user, limits and mounts.

use serde::{Deserialize, Serialize};

use crate::Text;

/// The surroundings of a process, read from that process.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Context {
    pub cwd: Text,
    pub environment: Environment,
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
    pub limits: Vec<Limit>,
    /// Index into [`crate::Evidence::views`].
    pub view: usize,
    /// The state of its `/dev/shm` at that moment.
    pub shm: Option<Space>,
    pub used: Used,
    /// Its effective capabilities, as a bit mask.
    pub capabilities: Option<u64>,
    /// Whether those count only inside a user namespace, and so lift no limit.
    pub in_user_namespace: bool,
    /// How many seccomp filters it has, gpuwhy's included. Before Linux 5.9, any number shows as 1.
    pub filters: u32,
    /// The text of `/proc/PID/cgroup`.
    pub cgroup: String,
    /// How many processors its affinity allows.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub processors: Option<u64>,
}

/// How much a process has of what limits count. Memory is in bytes.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Used {
    pub threads: u64,
    /// The room in its descriptor table, which grows by doubling and never shrinks.
    pub descriptor_slots: u64,
    /// Counted only where the table is large enough to reach the limit.
    pub descriptors: Option<u64>,
    pub addresses: u64,
    pub peak_addresses: u64,
    pub data: u64,
    /// Locked, or pinned by a driver.
    pub locked: u64,
    pub peak_resident: u64,
}

/// One controller's view of a cgroup.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Cgroup {
    pub controller: Controller,
    pub directory: Text,
    /// Bytes or tasks; `None` is unlimited.
    pub max: Option<u64>,
    pub current: Option<u64>,
    /// Processes killed, or forks refused, since it was made.
    pub hits: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Controller {
    Memory,
    Pids,
}

/// Variables in their original order. A list, because names need not be UTF-8.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Environment(pub Vec<(Text, Text)>);

/// A process's place among the ranks that its launcher started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Membership {
    /// What gives the rank, and so tells the launcher.
    pub variable: &'static str,
    pub rank: u32,
    pub world_size: Option<u32>,
    pub local_size: Option<u32>,
}

impl Environment {
    pub fn rank(&self) -> Option<u32> {
        self.membership().map(|membership| membership.rank)
    }

    /// The innermost launcher's comes first: a batch script, and all that it starts, has `SLURM_PROCID=0`.
    pub fn membership(&self) -> Option<Membership> {
        let launchers = [
            ("RANK", "WORLD_SIZE", "LOCAL_WORLD_SIZE"),
            ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_SIZE"),
            ("PMIX_RANK", "SLURM_STEP_NUM_TASKS", ""),
            ("PMI_RANK", "PMI_SIZE", "MPI_LOCALNRANKS"),
            ("SLURM_PROCID", "SLURM_STEP_NUM_TASKS", ""),
        ];
        let number = |name| self.get(name)?.lossy().parse().ok();
        launchers.into_iter().find_map(|(variable, world, local)| {
            Some(Membership { variable, rank: number(variable)?, world_size: number(world), local_size: number(local) })
        })
    }

    /// The value of a variable that is set and not empty.
    pub fn get(&self, name: &str) -> Option<&Text> {
        self.0.iter().find(|(key, _)| *key == name).map(|(_, value)| value).filter(|value| !value.is_empty())
    }
}

/// A resource limit; `None` is unlimited.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Limit {
    /// As `prlimit` names it: `as`, `nofile`, `memlock`.
    pub name: String,
    pub soft: Option<u64>,
    pub hard: Option<u64>,
}

impl Limit {
    pub fn named<'a>(limits: &'a [Limit], name: &str) -> Option<&'a Limit> {
        limits.iter().find(|limit| limit.name == name)
    }
}

/// The file system as some processes see it. View 0 is gpuwhy's own.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct View {
    pub mounts: Vec<Mount>,
    /// Whether these processes have System V objects of their own, which gpuwhy cannot list.
    pub foreign_ipc: bool,
    /// Where this view's root can be reached while the observer lives. Never part of a saved file.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub handle: Option<Text>,
}

impl View {
    /// The mount that holds `path`, which must be free of links.
    pub fn mount_of(&self, path: &Text) -> Option<&Mount> {
        let on_the_way = || self.mounts.iter().filter(|mount| path.is_under(&mount.point));
        let is_known = |id| self.mounts.iter().any(|mount| mount.id == id);
        let depth = |mount: &&Mount| mount.point.bytes().len();
        // Descend as the kernel does. The longest prefix is not enough: a later mount can cover an earlier, deeper one.
        let mut here = on_the_way().filter(|m| m.parent == m.id || !is_known(m.parent)).max_by_key(depth)?;
        for _ in &self.mounts {
            match on_the_way().filter(|m| m.parent == here.id && m.id != here.id).min_by_key(depth) {
                Some(next) => here = next,
                None => break,
            }
        }
        Some(here)
    }
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
#[serde(default)]
pub struct Mount {
    pub id: u32,
    pub parent: u32,
    pub point: Text,
    pub source: Text,
    pub filesystem: String,
    /// Those of the mount, then those of the file system.
    pub options: Vec<String>,
}

impl Mount {
    /// Whether another machine or a daemon stands behind it, so that it can stop answering.
    pub fn has_a_server(&self) -> bool {
        let remote =
            ["nfs", "nfs4", "lustre", "gpfs", "beegfs", "ceph", "cifs", "smb3", "panfs", "wekafs", "afs", "9p", "fuse"];
        remote.contains(&self.filesystem.split('.').next().unwrap_or_default())
    }

    pub fn has(&self, option: &str) -> bool {
        self.options.iter().any(|known| known == option)
    }
}

/// Room on a file system. Where it does not count inodes, `inodes` is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Space {
    pub bytes: u64,
    pub bytes_free: u64,
    pub inodes: u64,
    pub inodes_free: u64,
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_later_mount_covers_an_earlier_deeper_one() {
        let mount = |id, parent, point: &str| Mount { id, parent, point: point.into(), ..Mount::default() };
        let mounts = vec![mount(2, 1, "/"), mount(3, 2, "/a/b"), mount(4, 2, "/a"), mount(5, 4, "/a")];
        let view = View { mounts, ..View::default() };
        let id = |path: &str| view.mount_of(&path.into()).map(|mount| mount.id);
        assert_eq!([id("/a/b/c"), id("/ab"), id("relative")], [Some(5), Some(2), None]);
    }
}
