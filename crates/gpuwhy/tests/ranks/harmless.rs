//! Taking stacks raises no false alarm, and leaves the job as it was.

use crate::support::{Sandbox, Tests};

const MPI: &str = "namespaces python3 ip mpicc /usr/lib/python3/dist-packages/mpi4py /var/tmp/gpuwhy-wheels/complete";

pub const TESTS: Tests = &[
    ("healthy_collectives_get_no_confident_cause", MPI, || healthy("./solver works -1")),
    ("healthy_checkpoints_get_no_confident_cause", MPI, || healthy("./solver saves -1")),
    ("healthy_mpi4py_gets_no_confident_cause", MPI, || healthy("/usr/bin/python3 ring.py passes")),
    ("healthy_pytorch_gets_no_confident_cause", MPI, || healthy("train.py saves")),
    ("no_call_is_interrupted_and_no_signal_is_lost", "namespaces python3 ip cc", no_call_is_interrupted),
    (
        "a_thread_is_resumed_when_gpuwhy_is_killed",
        "namespaces python3 ip cc",
        a_thread_is_resumed_when_gpuwhy_is_killed,
    ),
];

/// Each look is long enough for a confident answer. The C program checks its own sums.
fn healthy(job: &str) {
    let count = std::env::var("GPUWHY_INSPECTIONS").unwrap_or("1".into());
    Sandbox::new().with_ranks(&format!(
        r#"
c_program mpicc -g -O2; mpi4py_program; launcher=(mpirun -n)
if [[ '{job}' = train* ]]; then environment torch; torch_program; launcher=("${{torchrun[@]}}"); fi
started 3 "${{launcher[@]}}" 3 {job} > out
for _ in {{1..{count}}}; do
  gpuwhy inspect --pid $job --stacks --seconds 4 --format json -o r.json || [ $? = 1 ]
  json r.json 'r["verdict"] != "cause-found" and sum(c["count"] for c in r["stacks"]) == 3'
done
[[ '{job}' = *.py* ]] || {{ touch stop; wait $job; grep -x 'every sum was right' out; }}"#
    ));
}

fn no_call_is_interrupted() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "job",
        "-g -O0",
        r#"
#include <string.h>
static _Atomic long caught; static int ends[2]; static char large[1 << 20];
static void count(int signal) { caught++; }
static void *polls(void *unused) { struct epoll_event event; int set = epoll_create(1);
  for (;;) if (epoll_wait(set, &event, 1, 1) < 0) _exit(3); }
static void *writes(void *unused) { if (write(ends[1], large, sizeof large)) _exit(4); return 0; }
static void *sleeps(void *unused) { sleep(999); _exit(5); }
int main(void) {
  pthread_t thread; long sent = 0; signal(SIGRTMIN, count); if (pipe(ends)) return 1;
  pthread_create(&thread, 0, polls, 0); pthread_create(&thread, 0, writes, 0); pthread_create(&thread, 0, sleeps, 0);
  fclose(fopen("arrived.0", "w"));
  while (access("stop", F_OK)) { raise(SIGRTMIN); sent++; }
  return caught == sent ? 0 : 6;
}"#,
    );
    sandbox.with_ranks(r#"
started 1 ./job; for _ in {1..20}; do inspect 0 --stacks --seconds 0.05; done; json r.json '"job.c" in r["stacks"][0]["summary"]'
touch stop; wait $job; rm stop
for level in plain calls; do
  started 1 gpuwhy run --observe $level --stall 0.1 --stacks -- ./job 2> said; await grep -q 'at job.c' said; touch stop; wait $job; rm stop
done"#);
}

/// With more threads than processors, some are held while others have yet to stop.
fn a_thread_is_resumed_when_gpuwhy_is_killed() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "job",
        "-g",
        r#"
static void *spins(void *unused) { for (;;); return 0; }
int main(void) { pthread_t thread; for (int n = 0; n < 8; n++) pthread_create(&thread, 0, spins, 0);
  fclose(fopen("arrived.0", "w")); spins(0); }"#,
    );
    sandbox.with_ranks(r#"
started 1 nice ./job
is_held() { grep -qs '^State:.t' /proc/$job/task/*/status; }
setsid sh -c "while :; do gpuwhy inspect --pid $job --stacks --seconds 0.01; done" > /dev/null & looker=$!
# SIGSTOP catches it with a thread in its hands.
until kill -STOP -- -$looker && is_held && sleep 0.1 && is_held; do kill -CONT -- -$looker || true; sleep 0.00$((RANDOM % 9 + 1)); done
kill -KILL -- -$looker; await eval '! is_held'; await eval "! grep -qs '^TracerPid:.[1-9]' /proc/$job/task/*/status"
grep -q '^State:.R' /proc/$job/status"#);
}
