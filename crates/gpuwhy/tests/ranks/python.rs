//! PyTorch's ranks and workers, and every release of CPython.

use crate::support::{Sandbox, Tests};

const TORCH: &str = "namespaces root python3 ip /var/tmp/gpuwhy-wheels/complete";

pub const TESTS: Tests = &[
    ("a_user_inspects_a_torchrun_deadlock", TORCH, a_user_inspects_a_torchrun_deadlock),
    ("a_stall_at_plain_names_the_sleeping_rank", TORCH, a_stall_at_plain_names_the_sleeping_rank),
    ("a_world_size_that_is_too_big_is_named", TORCH, a_world_size_that_is_too_big_is_named),
    ("an_inherited_lock_is_told_from_openmp", TORCH, an_inherited_lock_is_told_from_openmp),
    ("every_python_is_read", "namespaces python3 ip /var/tmp/gpuwhy-ranks/complete", every_python_is_read),
];

fn a_user_inspects_a_torchrun_deadlock() {
    Sandbox::new().with_ranks(r#"
environment torch; torch_program; started 3 as_user "${torchrun[@]}" 3 train.py mismatch; job=$(pgrep -P $job)
exits 2 as_user gpuwhy inspect --pid "$job" --format json -o r.json
names collective-mismatch "rank 1 is in barrier at $(at train.py odd); ranks 0,2 wait in all_reduce at $(at train.py usual)"
json r.json '[c["ranks"] for c in r["stacks"]] == ["1", "0,2"] and "dist.barrier(" in r["causes"][0]["evidence"][0]["excerpt"]["text"]'
exits 2 gpuwhy inspect --pid "$job" --format html -o r.html
grep -F '<ul class="tree">' r.html; grep -F '<b>ranks 0,2</b>' r.html; grep -F "&lt;module&gt; ($(at train.py odd))" r.html"#);
}

fn a_stall_at_plain_names_the_sleeping_rank() {
    Sandbox::new().with_ranks(r#"
environment torch; torch_program
started 2 as_user gpuwhy run --observe plain --stall 1 -- "${torchrun[@]}" 2 train.py stalls &> said
await grep -q 'cause.rank-stalled' said
await sh -c "tr -s ' \n' ' ' < said | grep -F 'rank 1 sleeps at $(at train.py sleeps); rank 0 waits in all_reduce at $(at train.py usual)'""#);
}

fn a_world_size_that_is_too_big_is_named() {
    Sandbox::new().with_ranks(
        r#"
environment torch; torch_program; started 2 as_user "${torchrun[@]}" 2 train.py size; job=$(pgrep -P $job)
exits 2 as_user gpuwhy inspect --pid "$job" --format json -o r.json
names rendezvous-incomplete "only 2 of 3 ranks joined: ranks 0-1 wait in init_process_group at $(at train.py joins)""#,
    );
}

fn an_inherited_lock_is_told_from_openmp() {
    Sandbox::new().with_ranks(
        r#"
environment torch; torch_program; started 2 "${torchrun[@]}" 2 train.py loads; await pgrep -P "$(pid_of_rank 1)"
await inspect 2; names fork-after-init "a forked worker of rank 1 waits at $(at train.py locks) for a lock"; end_job
cat > threads.py <<'PY'
import multiprocessing, torch
def work():
    open("arrived.0", "w").close()
    torch.ones(1 << 22).exp() # computes
torch.ones(1 << 22).exp()
multiprocessing.Process(target=work).start()
PY
started 1 env OMP_NUM_THREADS=2 python threads.py
await inspect 2; names fork-after-init "waits at $(at threads.py computes) for OpenMP threads (libgomp""#,
    );
}

fn every_python_is_read() {
    Sandbox::new().with_ranks(r#"
cat > job.py <<'PY'
import sys, threading, time
def rest():
    open("arrived.0", "w").close(); time.sleep(300) # rests
threading.Thread(target=time.sleep, args=[300]).start()
rest() # calls
PY
for python in /usr/bin/python3 $fetched/{python3.{9,10,13,14,15},recorder}/bin/python; do
  started 1 "$python" job.py; inspect 0 --seconds 0.1; end_job
  json r.json "['%s@job.py:%s' % (f['function'], f['line']) for f in r['stacks'][0]['frames'] if f['line']] == ['rest@$(at job.py rests)', '<module>@$(at job.py calls)']"
done"#);
}
