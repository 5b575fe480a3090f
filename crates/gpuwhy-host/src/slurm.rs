//! What Slurm says of a job or of its nodes.

use std::collections::BTreeMap;
use std::process::Command;

use gpuwhy_model::{JobRecord, Text};

use crate::deadline::output_of;

fn ask(program: &str, arguments: &[&str]) -> Option<String> {
    let mut command = Command::new(program);
    command.args(arguments);
    Some(String::from_utf8_lossy(&output_of(command)?).into_owned())
}

/// `123`, or `123_4` for a task of an array.
pub fn is_job_id(id: &str) -> bool {
    id.starts_with(|c: char| c.is_ascii_digit())
        && id.bytes().all(|byte| byte.is_ascii_digit() || b"_+".contains(&byte))
}

/// The controller forgets a job within minutes, but only it knows the output file, and not every site has accounting.
pub fn job(id: &str) -> Option<JobRecord> {
    const FIELDS: &str = "JobID,State,ExitCode,MaxRSS,ReqMem,NodeList,Elapsed,Timelimit,WorkDir";
    let (accounted, current) =
        (ask("sacct", &["-n", "-P", "-j", id, "-o", FIELDS]).and_then(|table| from_sacct(id, &table)), current_job(id));
    match (accounted, current) {
        (Some(accounted), Some(current)) => Some(JobRecord { outputs: current.outputs, ..accounted }),
        (accounted, current) => accounted.or(current),
    }
}

pub fn current_job(id: &str) -> Option<JobRecord> {
    from_scontrol(id, &ask("scontrol", &["show", "job", id]).filter(|_| is_job_id(id))?)
}

fn given(value: &str) -> Option<String> {
    (!["", "(null)", "None", "None assigned", "0", "0n", "0?"].contains(&value)).then(|| value.to_owned())
}

fn from_sacct(id: &str, table: &str) -> Option<JobRecord> {
    let rows: Vec<Vec<&str>> =
        table.lines().map(|line| line.splitn(9, '|').collect::<Vec<_>>()).filter(|row| row.len() == 9).collect();
    let [name, state, code, _, asked, nodes, elapsed, limit, directory] = rows.first()?[..] else { return None };
    let bytes = |text: &str| {
        let shift = "KMGT".find(text.chars().last()?).map_or(0, |unit| 10 * (unit + 1));
        Some((text.trim_end_matches(char::is_alphabetic).parse::<f64>().ok()? * (1u64 << shift) as f64) as u64)
    };
    Some(JobRecord {
        id: id.into(),
        source: "sacct".into(),
        cancelled_by: state.strip_prefix("CANCELLED by ").map(str::to_owned),
        state: state.split(' ').next()?.into(),
        step_out_of_memory: rows.iter().any(|row| row[1].starts_with("OUT_OF_ME")),
        reason: None,
        exit_code: given(code),
        nodes: given(nodes),
        elapsed: given(elapsed),
        time_limit: given(limit),
        memory_asked: given(asked),
        memory_used: rows.iter().filter_map(|row| bytes(row[3])).max(),
        outputs: vec![Text::from(directory).join(format!("slurm-{name}.out"))],
    })
}

fn from_scontrol(id: &str, text: &str) -> Option<JobRecord> {
    let first = text.split("\n\n").next()?;
    let field =
        |name: &str| first.split_whitespace().find_map(|word| given(word.strip_prefix(name)?.strip_prefix('=')?));
    // These have a line to themselves, and may have spaces.
    let path = |name: &str| first.lines().find_map(|line| line.trim_start().strip_prefix(name)).map(Text::from);
    let mut outputs: Vec<Text> = ["StdOut=", "StdErr="].into_iter().filter_map(path).collect();
    outputs.dedup();
    Some(JobRecord {
        id: id.into(),
        source: "scontrol".into(),
        state: field("JobState")?,
        reason: field("Reason"),
        exit_code: field("ExitCode"),
        nodes: field("NodeList"),
        elapsed: field("RunTime"),
        time_limit: field("TimeLimit"),
        memory_asked: field("MinMemoryNode"),
        outputs,
        ..JobRecord::default()
    })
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_has_the_jobs_state_and_its_largest_step() {
        let table = "7|CANCELLED by 5|0:15||4G|n[1-2]|00:10:00|01:00:00|/a|b\n7.batch|FAILED|1:0|512K||n1|00:10:00||\n7.0|OUT_OF_MEMORY|0:125|1.50G||n2|00:01:00||\n";
        let record = from_sacct("7", table).unwrap();
        assert_eq!((&*record.state, record.memory_used, record.step_out_of_memory), ("CANCELLED", Some(3 << 29), true));
        assert_eq!(record.cancelled_by.as_deref(), Some("5"));
        assert_eq!(record.outputs, ["/a|b/slurm-7.out"]);
    }
}
