//! Taking the stacks of 64 ranks, beside py-spy and gdb on the same processes; and merging those of 10,000 saved runs.

#[path = "../tests/support/mod.rs"]
mod support;

use support::{Sandbox, median};

/// `ours` and `theirs` are shell lines; `theirs` is run for each rank's `$pid`. The ranks yield while they spin.
fn race(name: &str, job: &str, ours: &str, theirs: &str) {
    let times = Sandbox::new().with_ranks(&format!(
        r#"
c_program mpicc -g; mpi4py_program; PATH=$PATH:$fetched/recorder/bin; started 64 nice -n 19 mpirun -n 64 {job} mismatch
for _ in 1 2 3; do
  start=$EPOCHREALTIME; inspect 1 --seconds 0.1 {ours}; middle=$EPOCHREALTIME
  for rank in {{0..63}}; do pid=$(< arrived.$rank); {theirs} &> theirs; done
  echo "$start $middle $EPOCHREALTIME"
  json r.json '[c["count"] for c in r["stacks"]] == [1, 63]'; grep -q -e ring.py -e solver.c theirs
done"#
    ));
    let rounds = times.lines().map(|line| Vec::from_iter(line.split(' ').map(|time| time.parse::<f64>().unwrap())));
    let (ours, ratios) = rounds.map(|at| (at[1] - at[0], (at[2] - at[1]) / (at[1] - at[0]))).unzip();
    println!("64 ranks: {:.2} s; {name} takes {:.1} times as long", median(ours), median(ratios));
}

fn merge() {
    let sandbox = Sandbox::new();
    sandbox.with_ranks(
        "c_program mpicc -g
mpirun -n 3 gpuwhy run --observe plain --timeout 2 --save 'real%r.json' -o /dev/null -- ./solver mismatch &> /dev/null || true",
    );
    let real = [0, 1].map(|rank| sandbox.json(&format!("real{rank}.json")));
    let [few, many] = [1000, 10_000].map(|count| {
        sandbox.ok(&format!("mkdir {count}"));
        for rank in 0..count {
            let (mut saved, host) = (real[usize::from(rank == 1)].clone(), format!("gpu{:04}", rank / 8));
            (saved["hostname"], saved["run"]["rank"]) = (host.clone().into(), rank.into());
            let task = &mut saved["inspection"]["tasks"][0];
            (task["host"], task["rank"], task["pid"]) = (host.clone().into(), rank.into(), (rank + 2).into());
            task["world_size"] = count.into();
            saved["inspection"]["stacks"]["processes"][0]["owner"] =
                serde_json::json!({"host": host, "rank": rank, "pid": rank + 2});
            sandbox.write(&format!("{count}/rank{rank}.json"), &saved.to_string());
        }
        sandbox.sh(&format!("/usr/bin/time -q -o used -f '%e %M' gpuwhy explain {count} --format json -o r.json"));
        assert_eq!(sandbox.json("r.json")["stacks"][1]["ranks"], format!("0,2-{}", count - 1));
        let used: Vec<f64> = sandbox.read("used").split_whitespace().map(|number| number.parse().unwrap()).collect();
        println!("{count:>6} saved runs: {:.1} s, {:.0} MB", used[0], used[1] * 1024.0 / 1e6);
        used[0]
    });
    println!("ten times as many take {:.1} times as long", many / few);
}

fn main() {
    // `inspect` takes native frames too, and several samples.
    let python = "/usr/bin/python3 ring.py";
    race("py-spy with native frames", python, "", "py-spy dump --native --pid $pid");
    race("py-spy without them", python, "", "py-spy dump --nonblocking --pid $pid");
    race(
        "gdb",
        "./solver",
        "--stacks",
        "gdb -nx -batch -iex 'set debuginfod enabled off' -p $pid -ex 'thread apply all bt'",
    );
    merge();
}
