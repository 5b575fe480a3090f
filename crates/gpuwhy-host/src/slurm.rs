//! What Slurm says of its jobs, its limits and its nodes.

mod limits;
mod records;

use std::collections::BTreeMap;

pub(crate) use limits::limits;
pub use records::current_job;
pub(crate) use records::{current_jobs, jobs};

use crate::scheduler::ask;

fn given(value: &str) -> Option<String> {
    (!["", "(null)", "N/A", "None", "None assigned", "0", "0n"].contains(&value)).then(|| value.to_owned())
}

/// In what `scontrol show` prints.
fn field(text: &str, name: &str) -> Option<String> {
    text.split_whitespace().find_map(|word| word.strip_prefix(name)?.strip_prefix('=')).and_then(given)
}

/// Each node's state and a partition that it is in. `None` if Slurm cannot be asked.
pub fn nodes() -> Option<BTreeMap<String, (String, String)>> {
    let table = ask("sinfo", &["-h", "-N", "-o", "%N %T %P"])?;
    let mut nodes = BTreeMap::new();
    for line in table.lines() {
        if let [name, state, partition] = line.split_whitespace().collect::<Vec<_>>()[..]
            && (partition.ends_with('*') || !nodes.contains_key(name))
        {
            nodes.insert(name.to_owned(), (state.to_owned(), partition.trim_end_matches('*').to_owned()));
        }
    }
    Some(nodes)
}
