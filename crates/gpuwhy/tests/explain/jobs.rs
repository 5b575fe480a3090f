//! Arrays and folders of independent jobs, and the records of PBS and LSF.

use serde_json::{Value, json};

use crate::report;
use crate::support::{Sandbox, Tests};

pub const TESTS: Tests = &[
    (
        "an_array_is_grouped_by_outcome_and_cause_in_every_format",
        "",
        an_array_is_grouped_by_outcome_and_cause_in_every_format,
    ),
    (
        "jobs_are_told_from_ranks_and_a_flag_overrules_the_guess",
        "",
        jobs_are_told_from_ranks_and_a_flag_overrules_the_guess,
    ),
    ("fail_on_failure_counts_a_failure_with_no_cause", "", fail_on_failure_counts_a_failure_with_no_cause),
    ("pbs_and_lsf_give_records_of_jobs_and_arrays", "", pbs_and_lsf_give_records_of_jobs_and_arrays),
];

const ENDINGS: &str = r#"good() { echo 'Training complete'; }
late() { echo 'slurmstepd: error: *** JOB 81 ON n01 CANCELLED AT 2025-01-02T03:04:05 DUE TO TIME LIMIT ***'; }
raised() { printf 'Traceback (most recent call last):\n  File "fit.py", line 9, in <module>\n%s\n' "$1"; }
lost() { raised 'RuntimeError: [gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4711'; }"#;

fn groups(report: &Value) -> Value {
    let groups = report["jobs"].as_array().into_iter().flatten();
    groups.map(|group| json!([group["members"], group["count"], group["outcome"], group["cause"]])).collect()
}

fn an_array_is_grouped_by_outcome_and_cause_in_every_format() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!(r#"{ENDINGS}; mkdir a; printf '#!/bin/sh\n#SBATCH -a 1-20\n' > a/fit.sh
for i in {{1..20}}; do good > a/fit-81_$i.out; : > a/fit-81_$i.err; done
for i in 2 3 4 11; do late > a/fit-81_$i.err; done
for i in 5 7 9; do raised "KeyError: 'gene $i'" > a/fit-81_$i.err; done; raised 'ValueError: no rows' > a/fit-81_20.err"#));
    let found = report(&sandbox, "explain a");
    let expected = json!([
        ["81_[1,6,8,10,12-19]", 12, "succeeded", null],
        ["81_[2-4,11]", 4, "failed", "time-limit"],
        ["81_[5,7,9]", 3, "failed", null],
        ["81_20", 1, "failed", null]
    ]);
    assert_eq!((groups(&found), &found["causes"][0]["id"]), (expected, &json!("time-limit")));
    assert_eq!((&found["jobs"][3]["error"]["source"], &found["unchecked"]), (&json!("a/fit-81_20.err"), &json!([])));
    for format in ["text", "markdown", "html", "json"] {
        let text = sandbox.sh(&format!("gpuwhy explain a --format {format}")).stdout.replace('\\', "");
        for part in ["81_[5,7,9]", "ValueError: no rows", "sbatch --array=2-5,7,9,11,20 a/fit.sh"] {
            assert!(text.contains(part), "{part}\n{text}");
        }
    }
}

fn jobs_are_told_from_ranks_and_a_flag_overrules_the_guess() {
    for (names, endings, are_jobs) in [
        ("slurm-7.out slurm-9.out", "late lost", true),
        ("fit.o71.1 fit.o71.2", "late lost", true),
        ("run1/log run2/log run3/log", "late late true", true),
        ("ana.log ben.log eva.log", "good late good", true),
        ("out-4711_0.log out-4711_1.log out-4711_2.log", "late late late", true),
        ("out-4711_0.log out-4711_1.log out-4711_2.log", "lost late lost", false),
        ("fit-20250102_0900.log fit-20250102_1000.log", "good late", false),
        ("rank0.log rank1.log rank2.log", "good late good", false),
        ("n01.log n02.log n03.log", "late late true", false),
        ("slurm-7.out slurm-7.err", "good late", false),
        ("build.log test.log dmesg", "good late good", false),
    ] {
        let sandbox = Sandbox::new();
        for (name, ending) in names.split(' ').zip(endings.split(' ')) {
            sandbox.ok(&format!("{ENDINGS}; mkdir -p $(dirname all/{name}); {{ echo start; {ending}; }} > all/{name}"));
        }
        let is_grouped = |options: &str| report(&sandbox, &format!("explain all {options}"))["jobs"].is_array();
        assert_eq!(is_grouped(""), are_jobs, "{names}: {endings}");
        assert!(!is_grouped("--as ranks") && is_grouped("--as jobs") != names.ends_with(".err"), "{names}");
    }
}

fn fail_on_failure_counts_a_failure_with_no_cause() {
    let sandbox = Sandbox::new();
    sandbox.ok(&format!(
        "{ENDINGS}; good > slurm-1.out; good > slurm-2.out; raised KeyError > slurm-3.out; echo step > open"
    ));
    let status = |words: &str| sandbox.sh(&format!("gpuwhy explain {words}")).status;
    assert_eq!(["slurm-3.out", "slurm-*"].map(status), [0, 0]);
    let strictly =
        ["slurm-3.out", "slurm-*", "slurm-[12].out", "open"].map(|files| status(&format!("--fail-on failure {files}")));
    assert_eq!(strictly, [2, 2, 0, 0]);
    sandbox.ok(&format!("{ENDINGS}; cp slurm-3.out slurm-4.out; late > slurm-5.out"));
    assert_eq!(status("slurm-*"), 2, "a smaller group has a cause");
}

/// The records are written from the manuals of OpenPBS and LSF. Only the stand-ins are on PATH.
fn pbs_and_lsf_give_records_of_jobs_and_arrays() {
    let sandbox = Sandbox::new();
    let here = sandbox.path("").display().to_string();
    let task = |id: &str, rest: &str| {
        format!(
            "Job Id: {id}.pbs\n    Join_Path = oe\n    Output_Path = login:{here}fit.\n\to71.^array_index^\n    {rest}\n\n"
        )
    };
    let array = [
        task("71[]", "job_state = F"),
        task("71[1]", "job_state = X\n    Exit_status = 0"),
        task("71[2]", "job_state = X\n    Exit_status = -29"),
        task("71[3]", "job_state = X\n    Exit_status = 1"),
    ];
    let row = |index: &str, state: &str, why: &str| json!({"JOBID": "91", "JOBINDEX": index, "STAT": state, "EXIT_REASON": why, "SUB_CWD": here, "OUTPUT_FILE": "fit.o71.%I"});
    let rows = [
        row("1", "DONE", ""),
        row("2", "EXIT", "TERM_MEMLIMIT: job killed after reaching LSF memory usage limit"),
        row("3", "EXIT", ""),
    ];
    sandbox
        .write("71[]", &array.concat())
        .write("71[2].pbs", &array[2])
        .write("91", &json!({"RECORDS": rows}).to_string());
    sandbox.write(
        "72",
        &task(
            "72",
            "job_state = Q\n    comment = Can Never Run: Insufficient amount of resource: ngpus (R: 9 A: 4 T: 4)",
        ),
    );
    sandbox.ok(&format!(r#"{ENDINGS}; raised KeyError > fit.o71.3; echo step | tee fit.o71.1 > fit.o71.2
printf '#!/bin/sh\nexec /bin/cat "$4"\n' > .bin/qstat; printf '#!/bin/sh\nexec /bin/cat "$5"\n' > .bin/bjobs; chmod +x .bin/qstat .bin/bjobs"#));
    let of = |id: &str| report(&sandbox, &format!("PATH=$PWD/.bin explain --job '{id}'"));
    for (id, array, cause, again) in
        [("71[]", 71, "time-limit", "for i in 2 3; do qsub"), ("91", 91, "oom-killed", "brequeue -e '91[2-3]'")]
    {
        let (found, task) = (of(id), |task| format!("{array}_{task}"));
        let expected =
            json!([[task(2), 1, "failed", cause], [task(1), 1, "succeeded", null], [task(3), 1, "failed", null]]);
        assert_eq!(groups(&found), expected);
        assert!(found["jobs"][2]["error"]["text"].as_str().unwrap().contains("KeyError"));
        assert!(found["resubmit"]["command"].as_str().unwrap().starts_with(again));
    }
    assert!(of("71[2].pbs")["causes"][0]["remedies"][0]["title"].as_str().unwrap().contains("qsub -l walltime"));
    assert_eq!(of("72")["causes"][0]["id"], "job-rejected");
}
