//! Records from `qstat -f`, of OpenPBS, PBS Professional and Torque.

use gpuwhy_model::{JobRecord, Text};

use super::{ask, in_order};

pub fn jobs(id: &str) -> Vec<JobRecord> {
    // To PBS, -x means finished jobs too. To Torque it means XML.
    let text = ask("qstat", &["-f", "-t", "-x", id]).filter(|text| text.contains("Job Id: "));
    let text = text.or_else(|| ask("qstat", &["-f", "-t", id])).unwrap_or_default().replace("\n\t", "");
    in_order(text.split("Job Id: ").skip(1).filter_map(record).collect())
}

fn record(text: &str) -> Option<JobRecord> {
    let field = |name: &str| text.lines().find_map(|line| line.trim().strip_prefix(name)?.strip_prefix(" = "));
    let own_id = text.lines().next().filter(|id| !id.contains("[]"))?.trim();
    let id = own_id.split('.').next()?.replace('[', "_").replace(']', "");
    let (status, comment) = (field("Exit_status").or(field("exit_status")), field("comment").unwrap_or_default());
    // The negative statuses are JOB_EXEC_* in OpenPBS's src/include/job.h.
    let (state, reason) = match (field("job_state")?, status) {
        ("Q" | "H" | "W" | "T", _) => ("PENDING", Some(comment).filter(|comment| !comment.is_empty())),
        ("F" | "X" | "C", Some("0")) => ("COMPLETED", None),
        ("F" | "X" | "C", Some("-28" | "-29")) => ("TIMEOUT", None),
        ("F" | "X" | "C", Some("-26" | "-27")) => ("OUT_OF_MEMORY", None),
        ("F" | "X" | "C", Some("-1" | "-2")) => ("FAILED", Some("JobLaunchFailure")),
        ("F" | "X" | "C", _) if comment.contains("terminated by") => ("CANCELLED", None),
        ("F" | "X" | "C", Some(_)) => ("FAILED", None),
        // It was deleted before it ran.
        ("F" | "X" | "C", None) => ("CANCELLED", None),
        _ => ("RUNNING", None),
    };
    let task = id.split_once('_').map_or("", |(_, task)| task);
    let path = |name| Some(Text::new(field(name)?.split_once(':')?.1.replace("^array_index^", task)));
    let (output, error) = (path("Output_Path"), path("Error_Path"));
    let outputs = match field("Join_Path") {
        Some("eo") => [error, None],
        Some("oe") => [output, None],
        _ => [output, error],
    };
    Some(JobRecord {
        own_id: Some(own_id.into()),
        source: "qstat".into(),
        state: state.into(),
        reason: reason.map(str::to_owned),
        exit_code: status.map(str::to_owned),
        nodes: field("exec_host").and_then(|hosts| hosts.split('/').next()).map(str::to_owned),
        elapsed: field("resources_used.walltime").map(str::to_owned),
        time_limit: field("Resource_List.walltime").map(str::to_owned),
        memory_asked: field("Resource_List.mem").map(str::to_owned),
        outputs: outputs.into_iter().flatten().collect(),
        id,
        ..JobRecord::default()
    })
}
