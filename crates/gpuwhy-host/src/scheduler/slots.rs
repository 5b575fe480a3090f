//! Counts a launcher's slots as Open MPI does: by `--host`, a host file, the batch job, or else this machine's cores.

use std::collections::BTreeSet;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{SlotSource, Slots, SlotsOf};

use crate::{Answer, Side};

pub fn of(side: &Side, question: &SlotsOf) -> Answer<SlotsOf> {
    let option = |names: &[&str]| {
        let is_named =
            |word: &Text| word.lossy().strip_prefix('-').is_some_and(|it| names.contains(&it.trim_matches('-')));
        question.command.windows(2).find(|pair| is_named(&pair[0])).map(|pair| &pair[1])
    };
    let slots = |count: Option<u64>, source| count.map(|count| Slots { count, source });
    let file = option(&["hostfile", "machinefile"]).or(side.variable("OMPI_MCA_orte_default_hostfile"));
    Ok(if let Some(hosts) = option(&["H", "host"]) {
        let count = |host: &str| host.split_once(':').map_or(Some(1), |(_, count)| number(count));
        slots(hosts.lossy().split(',').map(count).sum(), SlotSource::HostOption)
    } else if let Some(file) = file {
        slots(in_host_file(&side.text(side.absolute(file))), SlotSource::HostFile(file.clone()))
    } else if ["SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID", "NSLOTS"].iter().any(|name| side.variable(name).is_some()) {
        allocated(side)
    } else {
        slots(cores(side).filter(|_| !question.command.is_empty()), SlotSource::Cores)
    })
}

fn number(text: &str) -> Option<u64> {
    text.parse::<u32>().ok().map(u64::from)
}

/// A host that is named once and without a number has a slot for each of its cores, which is not known here.
fn in_host_file(text: &str) -> Option<u64> {
    let lines = text.lines().filter_map(|line| line.split('#').next()).map(str::trim).filter(|it| !it.is_empty());
    let lines = Vec::from_iter(lines);
    let mut repeated = lines.clone();
    repeated.sort_unstable();
    let repeated = BTreeSet::from_iter(repeated.windows(2).filter(|pair| pair[0] == pair[1]).map(|pair| pair[0]));
    let count = |line: &&str| match line.split_whitespace().find_map(|word| word.strip_prefix("slots=")) {
        Some(count) => number(count),
        None => repeated.contains(line).then_some(1),
    };
    lines.iter().map(count).sum::<Option<u64>>().filter(|count| *count > 0)
}

fn allocated(side: &Side) -> Option<Slots> {
    // As in `4(x2),3`.
    let nodes = |part: &str| match part.trim_end_matches(')').split_once("(x") {
        Some((tasks, nodes)) => Some(number(tasks)? * number(nodes)?),
        None => number(part),
    };
    ["SLURM_TASKS_PER_NODE", "SLURM_NTASKS", "LSB_DJOB_NUMPROC", "NSLOTS", "PBS_NODEFILE"].into_iter().find_map(
        |name| {
            let value = side.variable(name)?;
            let count = match name {
                "PBS_NODEFILE" => side.text(value).lines().count() as u64,
                _ => value.lossy().split(',').map(nodes).try_fold(0u64, |sum, count| sum.checked_add(count?))?,
            };
            (count > 0).then(|| Slots { count, source: SlotSource::Allocation(name.into()) })
        },
    )
}

/// Hardware threads do not count. Nothing is said where a cpuset or an affinity mask leaves only some.
fn cores(side: &Side) -> Option<u64> {
    let siblings = |cpu| side.text(format!("/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list"));
    let threads = Vec::from_iter((0..).map(siblings).take_while(|list| !list.is_empty()));
    let usable = rustix::thread::sched_getaffinity(None).ok()?.count() as usize;
    (usable == threads.len()).then(|| BTreeSet::from_iter(threads).len() as u64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_file_is_counted_only_where_it_says_all() {
        let files = ["a slots=3 # b slots=9\n\nb slots=2 max_slots=8", "a\na\nb\nb", "a slots=2\nb", ""];
        assert_eq!(files.map(in_host_file), [Some(5), Some(4), None, None]);
    }
}
