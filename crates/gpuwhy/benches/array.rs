//! How the time that `gpuwhy explain` takes grows with the number of an array's outputs.

#[path = "../tests/support/mod.rs"]
mod support;

use std::time::Instant;

use support::{Sandbox, median};

const ENDINGS: [&str; 4] = [
    "slurmstepd: error: *** JOB @ ON n01 CANCELLED AT 2025-01-02T03:04:05 DUE TO TIME LIMIT ***\n",
    "slurmstepd: error: Detected 1 oom_kill event in StepId=@.batch. Some of the step tasks have been OOM Killed.\n",
    "Traceback (most recent call last):\n  File \"fit.py\", line 9, in <module>\nKeyError: 'sample_@'\n",
    "Training complete\n",
];

fn main() {
    let sandbox = Sandbox::new();
    let work: String = (0..50).map(|step| format!("epoch 1 step {step} loss 0.{}\n", 900 - step)).collect();
    for count in [1000, 10_000] {
        sandbox.ok(&format!("mkdir {count}"));
        for task in 0..count {
            let ending = ENDINGS[(task % 10).min(3)].replace('@', &task.to_string());
            sandbox.write(&format!("{count}/slurm-81_{task}.out"), &format!("{work}{ending}"));
        }
    }
    let seconds = |count: u64| {
        let start = Instant::now();
        sandbox.sh(&format!("gpuwhy explain {count} --format json -o r.json"));
        let (time, report) = (start.elapsed().as_secs_f64(), sandbox.json("r.json"));
        let counts = report["jobs"].as_array().unwrap().iter().map(|group| group["count"].as_u64().unwrap());
        assert_eq!(Vec::from_iter(counts), [7, 1, 1, 1].map(|tenths| tenths * count / 10));
        time
    };
    let rounds = [(); 3].map(|()| (seconds(1000), seconds(10_000)));
    println!("10,000 outputs, time:              {:.1} s", median(rounds.map(|(_, many)| many).into()));
    println!("10,000 outputs, time over 1,000's: {:.1}", median(rounds.map(|(few, many)| many / few).into()));
}
