//! Records from LSF's `bjobs`.

use gpuwhy_model::{JobRecord, Text};
use serde_json::Value;

use super::{ask, in_order};

const FIELDS: &str = "jobid jobindex stat exit_code exit_reason pend_reason first_host sub_cwd output_file error_file";
/// Releases give the name of the reason, or its sentence, or both.
const ENDINGS: [(&str, &str, &str); 6] = [
    ("TERM_RUNLIMIT", "run time limit", "TIMEOUT"),
    ("TERM_CPULIMIT", "CPU usage limit", "TIMEOUT"),
    ("TERM_MEMLIMIT", "memory usage limit", "OUT_OF_MEMORY"),
    ("TERM_PREEMPT", "preemption", "PREEMPTED"),
    ("_OWNER", "by owner", "CANCELLED"),
    ("_ADMIN", "administrator", "CANCELLED"),
];

pub fn jobs(id: &str) -> Vec<JobRecord> {
    let text = ask("bjobs", &["-a", "-json", "-o", FIELDS, id.trim_end_matches("[]")]).unwrap_or_default();
    let answer: Value = serde_json::from_str(&text).unwrap_or_default();
    in_order(answer["RECORDS"].as_array().into_iter().flatten().filter_map(record).collect())
}

fn record(row: &Value) -> Option<JobRecord> {
    let field = |name: &str| row[name].as_str().filter(|value| !["", "-"].contains(value));
    let (job, task, why) = (field("JOBID")?, field("JOBINDEX").unwrap_or("0"), field("EXIT_REASON").unwrap_or(""));
    let ending = ENDINGS.iter().find(|(name, words, _)| why.contains(name) || why.contains(words));
    let state = match field("STAT")? {
        "DONE" => "COMPLETED",
        "EXIT" => ending.map_or("FAILED", |(.., state)| state),
        "PEND" | "PSUSP" => "PENDING",
        _ => "RUNNING",
    };
    let home = std::env::var("HOME").unwrap_or_default();
    let directory = Text::new(field("SUB_CWD").unwrap_or_default().replace("$HOME", &home));
    let path = |name| Some(directory.join(field(name)?.replace("%J", job).replace("%I", task)));
    let mut outputs = Vec::from_iter(["OUTPUT_FILE", "ERROR_FILE"].into_iter().filter_map(path));
    outputs.dedup();
    Some(JobRecord {
        id: if task == "0" { job.into() } else { format!("{job}_{task}") },
        source: "bjobs".into(),
        state: state.into(),
        reason: field("PEND_REASON").map(str::to_owned),
        exit_code: field("EXIT_CODE").map(str::to_owned),
        nodes: field("FIRST_HOST").map(str::to_owned),
        outputs,
        ..JobRecord::default()
    })
}
