//! After the fact: what py-spy, faulthandler, gdb and the Flight Recorder really write.

use crate::support::{Sandbox, Tests};

const FETCHED: &str = "namespaces python3 ip /var/tmp/gpuwhy-ranks/complete";

pub const TESTS: Tests = &[
    ("pasted_python_stacks_are_merged", FETCHED, pasted_python_stacks_are_merged),
    ("pasted_gdb_stacks_are_merged", "namespaces python3 ip mpicc gdb", pasted_gdb_stacks_are_merged),
    ("flight_recorder_dumps_are_compared_under_any_names", FETCHED, flight_recorder),
    ("a_pickle_is_only_data", "namespaces python3 ip", a_pickle_is_only_data),
];

fn pasted_python_stacks_are_merged() {
    Sandbox::new().with_ranks(r#"
PATH=$fetched/recorder/bin:$PATH; torch_program; started 3 "${torchrun[@]}" 3 train.py mismatch; sleep 1
expected="rank 1 is in barrier at $(at train.py odd); ranks 0,2 wait in all_reduce at $(at train.py usual)"
dump() { for rank in 0 1 2; do echo "== rank $rank"; py-spy dump --pid "$(pid_of_rank $rank)" "$@"; done; }
dump --locals > once; exits 1 gpuwhy explain once --format json -o r.json; json r.json "'$expected' in r['causes'][0]['headline']"
{ dump; dump; } > twice; exits 2 gpuwhy explain twice --format json -o r.json; names collective-mismatch "$expected"
mkdir by; for rank in 0 1 2; do kill -USR1 "$(pid_of_rank $rank)"; await grep -q module stack.$rank; cp stack.$rank by/rank$rank.txt; done
exits 1 gpuwhy explain by --format json -o r.json; json r.json "'$expected' in r['causes'][0]['headline']"
cat by/* | exits 1 gpuwhy explain - --format json -o r.json; json r.json '[c["count"] for c in r["stacks"]] == [1, 2]'"#);
}

fn pasted_gdb_stacks_are_merged() {
    Sandbox::new().with_ranks(r#"
c_program mpicc -g; started 3 mpirun -n 3 ./solver stalls
for how in bt 'thread apply all bt'; do
  for rank in 0 1 2; do echo "rank $rank:"; gdb -nx -batch -iex 'set debuginfod enabled off' -p "$(pid_of_rank $rank)" -ex "$how" 2>&1; done > pasted
  exits 1 gpuwhy explain pasted --format json -o r.json
  json r.json "r['causes'][0]['id'] == 'rank-stalled' and all(it in r['causes'][0]['headline'] for it in ['rank 2 is at $(at solver.c polls)', 'ranks 0-1 wait in MPI_Allreduce'])"
done"#);
}

fn flight_recorder() {
    Sandbox::new().with_ranks(r#"
PATH=$fetched/recorder/bin:$PATH; torch_program; mkdir dumps; export TORCH_FR_BUFFER_SIZE=100
BRIEF=trace_ "${torchrun[@]}" 3 train.py mismatch &> /dev/null; exits 2 gpuwhy explain dumps --format json -o r.json
names collective-mismatch "rank 1 launched barrier (collective 2) at $(at train.py odd); ranks 0,2 launched all_reduce (collective 2) at $(at train.py usual)"
rm dumps/*; BRIEF=job7-rank "${torchrun[@]}" 3 train.py stalls &> /dev/null; exits 2 gpuwhy explain dumps --format json -o r.json
names rank-stalled 'rank 1 got no further than all_reduce (collective 1)'
cd dumps; mv job7-rank0 a; mv job7-rank1 b; gzip < job7-rank2 > c.gz; exits 2 gpuwhy explain a b c.gz --format json -o r.json; names rank-stalled 'the rank of b'
head -c 300 a > cut; exits 3 gpuwhy explain cut 2> said; grep 'cut short' said"#);
}

fn a_pickle_is_only_data() {
    Sandbox::new().with_ranks(r#"
/usr/bin/python3 - <<'PY'
import os, pickle
class Runs:
    def __reduce__(self): return os.mkdir, ("ran",)
bomb = ["x" * 1000] * 100
for _ in range(8): bomb = [bomb] * 100
for name, entries in [("runs", [Runs()]), ("bomb", bomb), ("huge", ["x" * (65 << 20)]), ("odd", [7])]:
    pickle.dump({"pg_config": {}, "entries": entries}, open(name, "wb"))
open("deep", "wb").write(b"\x80\x02X\x09\0\0\0pg_config" + b"\x85" * 10**6 + b".")
PY
for refusal in 'runs:more than plain data' 'bomb:over 256 MiB' 'huge:over 64 MiB' 'odd:damaged' 'deep:nested too deeply'; do
  (ulimit -v 2000000; exits 3 gpuwhy explain "${refusal%%:*}" 2> said); grep "Flight Recorder dump was not read.*${refusal#*:}" said
done; [ ! -e ran ]"#);
}
