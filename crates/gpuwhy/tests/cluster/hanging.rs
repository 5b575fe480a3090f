//! Jobs that hang, are killed, or never use the GPU.

use crate::support::{Sandbox, Tests};

pub const TESTS: Tests = &[
    (
        "one_mpi_rank_on_a_lock_is_named_and_a_busy_job_is_not",
        "namespaces python3 mpicc mpirun ip",
        one_mpi_rank_on_a_lock_is_named_and_a_busy_job_is_not,
    ),
    (
        "a_healthy_job_is_never_stopped_and_gets_no_cause",
        "namespaces python3 strace",
        a_healthy_job_is_never_stopped_and_gets_no_cause,
    ),
    ("a_process_on_a_dead_mount_is_named", "namespaces python3 root /dev/fuse", a_process_on_a_dead_mount_is_named),
    (
        "an_ownerless_lock_file_and_a_silent_peer_are_named",
        "namespaces python3 ip",
        an_ownerless_lock_file_and_a_silent_peer_are_named,
    ),
    (
        "a_stall_is_reported_and_the_job_goes_on_but_not_past_its_timeout",
        "namespaces python3",
        a_stall_is_reported_and_the_job_goes_on_but_not_past_its_timeout,
    ),
    (
        "evidence_survives_when_gpuwhy_is_killed_with_the_job",
        "namespaces python3",
        evidence_survives_when_gpuwhy_is_killed_with_the_job,
    ),
    (
        "a_program_that_never_opened_a_gpu_is_told_why",
        "namespaces python3 root /etc/OpenCL/vendors/pocl.icd /usr/include/CL/cl.h",
        a_program_that_never_opened_a_gpu_is_told_why,
    ),
];

fn one_mpi_rank_on_a_lock_is_named_and_a_busy_job_is_not() {
    Sandbox::new().cluster(r#"
build_mpi_program; mpicc -x c - -o solver <<< '#include <mpi.h>
#include <sys/file.h>
int main(void) { int rank; MPI_Init(0, 0); MPI_Comm_rank(MPI_COMM_WORLD, &rank); if (rank == 1) flock(open("mesh.h5", O_RDWR), LOCK_EX);
  for (;;) MPI_Barrier(MPI_COMM_WORLD); }'
flock -o mesh.h5 sleep 100 & holder=$!; await grep -q FLOCK /proc/locks; mpirun -n 3 ./solver & await grep -q -e '->' /proc/locks
exits 2 gpuwhy inspect --pid $! --format json -o r.json
json r.json 'r["causes"][0]["id"] == "lock-held" and r["causes"][0]["subject"].endswith("/mesh.h5") and "flock (pid '$holder')" in r["summary"]'
json r.json '"rank 1" in r["causes"][0]["evidence"][-1]["says"] and "differs" in r["causes"][0]["evidence"][-1]["says"]'
kill $holder; await sh -c "! grep -q -e '->' /proc/locks"; gpuwhy inspect --pid $! --format json -o r.json
json r.json 'not r["causes"] and sorted(p["rank"] for p in r["processes"] if p["wait"]["on"] in ("working", "polling")) == [0, 1, 2]'
json r.json '"spin while they wait" in r["notes"][0]'"#);
}

fn a_healthy_job_is_never_stopped_and_gets_no_cause() {
    Sandbox::new().cluster(r#"
touch -d '1 day ago' uv.lock; python3 -c 'while True: sum(range(9999))' | cat & sleep 100 &
strace -f -qq -o calls -e trace=ptrace,kill,tgkill -e signal=none gpuwhy inspect --pid $$ --format json -o r.json
json r.json 'r["verdict"] == "ok" and {"working", "pipe", "timer", "child"} <= {p["wait"]["on"] for p in r["processes"]}'
exits 1 grep -P '(ptrace|kill)\((?!.*SIGKILL)' calls; exits 3 gpuwhy inspect --pid 4194304"#);
}

fn a_process_on_a_dead_mount_is_named() {
    Sandbox::new().cluster(
        r#"
mkdir data; exec 9<> /dev/fuse; mount -i -n -t fuse -o fd=9,rootmode=40000,user_id=0,group_id=0 filer:/export data
cat data/input 9>&- & await grep -q fuse /proc/$!/wchan; exits 2 gpuwhy inspect --pid $! --format json -o r.json 9>&-
json r.json 'r["causes"][0]["id"] == "filesystem-unresponsive" and "filer:/export" in str(r["causes"][0])'"#,
    );
}

fn an_ownerless_lock_file_and_a_silent_peer_are_named() {
    Sandbox::new().cluster(r#"
mkdir build; touch -d '1 hour ago' build/lock
python3 -c 'import os, time
open("up", "w")
while os.path.exists(os.path.join(os.getcwd(), "build", "lo" + "ck")): time.sleep(0.1)' & await test -e up
exits 2 gpuwhy inspect --pid $! --format json -o r.json; json r.json 'r["causes"][0]["subject"].endswith("/build/lock")'
echo $$ > build/lock; touch -d '1 hour ago' build/lock; gpuwhy inspect --pid $!
ip link set lo up; python3 -c 'import socket
server = socket.create_server(("127.0.0.1", 29500), backlog=0); all = [socket.create_connection(("127.0.0.1", 29500)) for _ in range(9)]' &
await grep -qE ' 02 .* 0000000[2-9] ' /proc/net/tcp; exits 2 gpuwhy inspect --pid $! --format json -o r.json
json r.json '(r["causes"][0]["id"], r["causes"][0]["subject"]) == ("connection-stalled", "127.0.0.1:29500")'"#);
}

fn a_stall_is_reported_and_the_job_goes_on_but_not_past_its_timeout() {
    Sandbox::new().cluster(r#"
flock -o db sleep 100 & holder=$!; await grep -q FLOCK /proc/locks
exits 124 gpuwhy run --timeout 0.5 --format json -o r.json -- flock db true; json r.json 'r["causes"][0]["id"] == "lock-held"'
gpuwhy run --observe plain --stall 0.3 -- sh -c 'echo start; flock db echo finished' 2>&1 | cat > said & await grep -q 'cause.lock-held' said
kill $holder; wait $!; grep -x finished said
gpuwhy run --stall 5 -- sh -c 'for _ in 1 2 3; do echo step; sleep 0.1; done' > said 2>&1; exits 1 grep gpuwhy said"#);
}

fn evidence_survives_when_gpuwhy_is_killed_with_the_job() {
    Sandbox::new().cluster(r#"
setsid gpuwhy run --observe plain --save saved.json -- sh -c 'echo "ERROR: Unexpected bus error encountered in worker"; sleep 100' > >(cat > /dev/null) &
await grep -qs 'bus error' saved.json; kill -KILL -- -$!; gpuwhy explain saved.json --format json -o r.json || true
json r.json '"killed with it" in r["notes"][0] and "bus error" in str(r)'"#);
}

fn a_program_that_never_opened_a_gpu_is_told_why() {
    Sandbox::new().cluster(r#"
only_pocl; build_scale; gpuwhy run -- ./scale
exits 1 gpuwhy run --expect-gpu --format json -o r.json -- ./scale; json r.json 'not r["causes"] and r["run"]["failure"] == "no-gpu"'
echo libnvidia-opencl.so.1 > /etc/OpenCL/vendors/nvidia.icd; exits 1 gpuwhy run --expect-gpu --format json -o r.json --save saved.json -- ./scale
json r.json 'r["verdict"] == "cause-found" and r["causes"][0]["id"] == "icd-broken" and "nvidia.icd" in r["summary"]'
exits 2 gpuwhy explain saved.json; exits 1 gpuwhy run --expect-gpu -- true 2> said; grep 'never asked for a GPU' said
cuda_app job <<< 'CK(cuInit)'; gpuwhy run --expect-gpu -- ./job; exits 125 gpuwhy run --expect-gpu --observe plain -- ./job"#);
}
