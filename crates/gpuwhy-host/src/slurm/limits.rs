//! What the partitions, the QOS and a user's accounts allow one job.

use gpuwhy_model::JobResource::{self, *};
use gpuwhy_model::facts::{Account, JobQuota, Partition, QuotaScope, SchedulerLimits};
use gpuwhy_model::{gpus, mebibytes, minutes};

use super::{field, given};
use crate::scheduler::ask;

/// `None` if Slurm cannot be asked.
pub fn limits(user: Option<&str>) -> Option<SchedulerLimits> {
    let mut limits = SchedulerLimits::default();
    let partitions = ask("scontrol", &["-o", "show", "partition"])?;
    let nodes = ask("sinfo", &["-h", "-e", "-o", "%R|%c|%m|%G|%D|%f"]).unwrap_or_default();
    partitions.lines().for_each(|line| add_partition(&mut limits, line, &rows(&nodes)));

    let configuration = ask("scontrol", &["show", "config"]).unwrap_or_default();
    let setting = |name| configuration.lines().find_map(|line| Some(line.strip_prefix(name)?.split_once("= ")?.1));
    let size = setting("MaxArraySize ").and_then(|size| size.parse::<u64>().ok()?.checked_sub(1));
    add(&mut limits, &QuotaScope::Cluster, [(ArrayIndex, size)]);
    if let Some((user, cluster)) = user.zip(setting("ClusterName ")) {
        add_accounting(&mut limits, &format!("user={user}"), &format!("cluster={cluster}"));
    }
    if !setting("AccountingStorageEnforce ").is_some_and(|enforced| enforced.contains("limits")) {
        limits.quotas.retain(|quota| matches!(quota.scope, QuotaScope::Cluster | QuotaScope::Partition(_)));
    }
    Some(limits)
}

fn rows(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split('|').collect()).collect()
}

fn list(text: &str) -> impl Iterator<Item = String> {
    text.split(',').filter(|item| *item != "ALL").filter_map(given)
}

fn add(limits: &mut SchedulerLimits, scope: &QuotaScope, quotas: impl IntoIterator<Item = (JobResource, Option<u64>)>) {
    let quota = |(resource, most): (_, Option<_>)| Some(JobQuota { scope: scope.clone(), resource, most: most? });
    limits.quotas.extend(quotas.into_iter().filter_map(quota));
}

/// `nodes` has a row for each kind of node in each partition.
fn add_partition(limits: &mut SchedulerLimits, line: &str, nodes: &[Vec<&str>]) {
    let Some(name) = field(line, "PartitionName") else { return };
    let nodes = Vec::from_iter(nodes.iter().filter(|row| row.len() == 6 && row[0] == name));
    let number = |name| field(line, name)?.parse::<u64>().ok();
    let largest = |column: usize| nodes.iter().filter_map(|row| row[column].parse().ok()).max();
    let counts = nodes.iter().map(|row| (gpus(row[3]).unwrap_or(0), row[4].parse().unwrap_or(1)));
    let quotas = [
        (Time, field(line, "MaxTime").and_then(|time| minutes(&time))),
        (Nodes, number("MaxNodes")),
        (Nodes, number("TotalNodes")),
        (CpusPerNode, number("MaxCPUsPerNode")),
        (CpusPerNode, largest(1)),
        (Cpus, number("TotalCPUs")),
        (MemoryPerNode, number("MaxMemPerNode")),
        (MemoryPerNode, largest(2)),
        (GpusPerNode, counts.clone().map(|(gpus, _)| gpus).max()),
        (Gpus, counts.map(|(gpus, nodes)| gpus.saturating_mul(nodes)).reduce(u64::saturating_add)),
    ];
    add(limits, &QuotaScope::Partition(name.clone()), quotas);

    let distinct = |all: Vec<String>| Vec::from_iter(std::collections::BTreeSet::from_iter(all));
    let model = |gres: String| Some(gres.strip_prefix("gpu:")?.split('(').next()?.split_once(':')?.0.to_owned());
    let partition = Partition {
        runs_jobs: field(line, "State").as_deref() == Some("UP"),
        qos: field(line, "QoS"),
        allowed_accounts: list(&field(line, "AllowAccounts").unwrap_or_default()).collect(),
        allowed_qos: list(&field(line, "AllowQos").unwrap_or_default()).collect(),
        gpu_types: distinct(nodes.iter().flat_map(|row| list(row[3])).filter_map(model).collect()),
        features: distinct(nodes.iter().flat_map(|row| list(row[5])).collect()),
        name,
    };
    let is_default = field(line, "Default").as_deref() == Some("YES");
    limits.partitions.insert(if is_default { 0 } else { limits.partitions.len() }, partition);
}

fn add_accounting(limits: &mut SchedulerLimits, user: &str, cluster: &str) -> Option<()> {
    const QUOTAS: &str = "MaxWall,MaxTRESPerNode,MaxTRES,GrpTRES";
    let show = |words: &[&str]| ask("sacctmgr", &[&["-n", "-P", "show"], words].concat());
    let accounts = show(&["assoc", user, cluster, &format!("format=Account,QOS,DefaultQOS,MaxSubmit,{QUOTAS}")])?;
    let usual = show(&["user", user, cluster, "format=DefaultAccount"]).unwrap_or_default();
    for row in rows(&accounts) {
        // A further row of an account is for one partition.
        if let [name, qos, default, ref quotas @ ..] = row[..]
            && limits.accounts.iter().all(|account| account.name != name)
        {
            let mut qos = Vec::from_iter(list(qos));
            qos.sort_by_key(|name| (name != default, name != "normal"));
            let at = if name == usual.trim() { 0 } else { limits.accounts.len() };
            limits.accounts.insert(at, Account { name: name.into(), qos });
            add_quotas(limits, QuotaScope::Account(name.into()), quotas);
        }
    }
    for row in rows(&show(&["qos", &format!("format=Name,MaxSubmitPU,{QUOTAS},MaxTRESPU,MaxTRESPA")])?) {
        add_quotas(limits, QuotaScope::Qos(row[0].into()), &row[1..]);
    }
    Some(())
}

/// No job can have more than all of a user's or a group's jobs may have together, so those totals count too.
fn add_quotas(limits: &mut SchedulerLimits, scope: QuotaScope, columns: &[&str]) {
    let [queued, time, per_node, totals @ ..] = columns else { return };
    let value = |list: &str, name| list.split(',').find_map(|it| Some(it.strip_prefix(name)?.to_owned()));
    let count = |list: &str, name| value(list, name)?.parse().ok();
    let memory = |list: &str| mebibytes(&value(list, "mem=")?);
    add(limits, &scope, [(QueuedJobs, queued.parse().ok()), (Time, minutes(time))]);
    let (cpus, gpus) = (count(per_node, "cpu="), count(per_node, "gres/gpu="));
    add(limits, &scope, [(CpusPerNode, cpus), (GpusPerNode, gpus), (MemoryPerNode, memory(per_node))]);
    for list in totals {
        let (nodes, cpus, gpus) = (count(list, "node="), count(list, "cpu="), count(list, "gres/gpu="));
        add(limits, &scope, [(Nodes, nodes), (Cpus, cpus), (Gpus, gpus), (Memory, memory(list))]);
    }
}
