//! What can be compared between machines, and how much each difference matters.

mod profile;
mod tally;

use gpuwhy_model::{
    Comparison, Difference, Evidence, Finding, Report, SCHEMA, Situation, Unchecked, counted, is_path_list, suspicion,
};
pub(crate) use profile::Profile;
pub use tally::Tally;

use crate::diagnose;
use crate::engine::case::Case;

/// Most suspect first, each with why it can break a job.
const KINDS: [(&str, &str); 12] = [
    ("driver", "a job needs the driver's module and libraries to agree, and to be new enough for its CUDA"),
    ("device", "a job cannot use a GPU that is missing, or whose node it may not open"),
    ("library", "programs load this copy, and another may lack a version or symbol that they need"),
    ("header", "builds read this copy, and another may lack a name that they use"),
    ("mount", "runtimes write and run code there, and noexec, read-only or small mounts stop them"),
    ("limit", "pinned memory, threads and descriptors run out at the limit"),
    ("rdma", "all nodes of a job need one RDMA stack, and ports that are up"),
    ("software", "a job finds this one first"),
    ("path-entry", "it changes which copy of a library, program or package is found"),
    ("path-order", "the first copy along the list wins"),
    ("variable", "runtimes and builds read their settings from the environment"),
    ("system", "drivers and their modules are built for one kernel and one distribution"),
];

fn explained(difference: Difference) -> Difference {
    let why = KINDS.iter().find(|(kind, _)| *kind == difference.kind).map(|(_, why)| (*why).to_owned());
    Difference { why, ..difference }
}

fn weight(difference: &Difference) -> (u8, usize, u8) {
    let place = KINDS.iter().position(|(kind, _)| *kind == difference.kind).unwrap_or(KINDS.len());
    let by_name = if difference.kind.starts_with("path") || difference.kind == "variable" {
        suspicion(&difference.name)
    } else {
        0
    };
    // A variable that no runtime is known to read comes after everything.
    (u8::from(by_name == suspicion("")), place, by_name)
}

fn list_differences(whole: Difference) -> Vec<Difference> {
    let [good, bad] =
        [&whole.good, &whole.bad].map(|list| Vec::from_iter(list.iter().flat_map(|list| list.split(':'))));
    let entry = |entry: &&str| {
        let [good, bad] = [&good, &bad].map(|list| list.contains(entry).then(|| (*entry).to_owned()));
        (good != bad).then(|| Difference::new("path-entry", &whole.name, good, bad))
    };
    let mut found: Vec<Difference> = bad.iter().chain(&good).filter_map(entry).collect();
    found.dedup();
    if !good.iter().filter(|entry| bad.contains(entry)).eq(bad.iter().filter(|entry| good.contains(entry))) {
        found.push(Difference { kind: "path-order".into(), ..whole });
    }
    found
}

pub fn diff(good: &Evidence, bad: &Evidence) -> Comparison {
    let ([was, is], [before, after]) =
        ([good, bad].map(|one| Profile::of(&Case::new(one))), [good, bad].map(|one| diagnose(one).report));
    let unknown: Vec<&str> = was.unknown.union(&is.unknown).copied().collect();
    let keys = was.traits.keys().chain(is.traits.keys().filter(|key| !was.traits.contains_key(key)));
    let mut differences = Vec::new();
    for key @ (kind, name) in keys.filter(|(kind, _)| !unknown.contains(kind)) {
        let difference = Difference::new(kind, name, was.traits.get(key).cloned(), is.traits.get(key).cloned());
        match difference.good == difference.bad {
            true => {}
            false if *kind == "variable" && is_path_list(name) => differences.extend(list_differences(difference)),
            false => differences.push(difference),
        }
    }
    differences.sort_by_key(weight);

    let is_new =
        |found: &Finding| before.hazards.iter().all(|old| (&old.id, &old.subject) != (&found.id, &found.subject));
    let hazards: Vec<Finding> = after.hazards.into_iter().filter(is_new).collect();
    let unchecked = (!unknown.is_empty()).then(|| Unchecked {
        what: format!("differences in {}", unknown.join(", ")),
        why: "a snapshot lacks those facts".into(),
    });
    let count = counted(differences.len() as u64, "difference");
    let summary = match good.hostname == bad.hostname {
        true => format!("{count} on {}", bad.hostname),
        false => format!("{} has {count} from {}", bad.hostname, good.hostname),
    };
    let mut report =
        Report { schema: SCHEMA, hazards, unchecked: unchecked.into_iter().collect(), ..Report::default() };
    report.conclude_saying(
        if differences.is_empty() { Situation::NothingFailed } else { Situation::Differences },
        summary,
    );
    Comparison { report, differences: differences.into_iter().map(explained).collect() }
}
