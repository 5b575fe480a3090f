//! What cannot be read is said, and the rest is given.

use crate::support::{Sandbox, Tests};

pub const TESTS: Tests = &[
    ("a_stripped_program_gets_addresses_and_its_debug_file_lines", "namespaces python3 ip mpicc addr2line", stripped),
    ("an_unknown_python_and_an_edited_script_are_not_guessed_at", "namespaces python3 ip", unknown_python),
    ("processes_that_end_or_cannot_be_stopped_are_no_obstacle", "namespaces python3 ip cc strace", unstoppable),
];

fn stripped() {
    Sandbox::new().with_ranks(r#"
c_program mpicc -g; objcopy --only-keep-debug solver solver.debug; objcopy --strip-all --add-gnu-debuglink=solver.debug solver; mv solver.debug kept
started 3 mpirun -n 3 ./solver mismatch; inspect 2 --stacks; names collective-mismatch 'rank 1 is in MPI_Barrier at solver+0x'
addr2line -e kept "$(grep -o -m1 'solver+0x[0-9a-f]*' r.json | head -n 1 | cut -d+ -f2)" | grep "$(at solver.c odd)"
mv kept solver.debug; rm solver; cp /bin/true solver; inspect 1 --stacks --seconds 0.2
json r.json "'$(at solver.c odd)' in r['stacks'][0]['summary']""#);
}

fn unknown_python() {
    Sandbox::new().with_ranks(r#"
cat > job.py <<'PY'
import ctypes, sys, time
if sys.argv[1:]:
    with open("/proc/self/mem", "r+b", 0) as memory:
        memory.seek(ctypes.addressof(ctypes.c_int.in_dll(ctypes.pythonapi, "Py_Version")) + 2); memory.write(b"\x63")
open("arrived.0", "w").close(); time.sleep(300)
PY
started 1 /usr/bin/python3 job.py 3.99; inspect 0 --seconds 0.1; end_job
json r.json '"3.99" in r["unchecked"][0]["why"] and any("sleep" in f["function"] for f in r["stacks"][0]["frames"])'
started 1 /usr/bin/python3 job.py; inspect 0 --seconds 0.1; json r.json '"time.sleep" in r["stacks"][0]["frames"][-1]["code"]'
sed -i '1i # A new line.' job.py; inspect 0 --seconds 0.1; json r.json '"code" not in r["stacks"][0]["frames"][-1]'"#);
}

fn unstoppable() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "parent",
        "-g -O2",
        "int main(void) { if (!vfork()) { close(creat(\"arrived.0\", 0600)); pause(); } return 0; }",
    );
    sandbox.with_ranks(
        r#"
started 1 ./parent; inspect 0 --stacks --seconds 0.1; end_job
json r.json '"kernel" in [p["wait"]["on"] for p in r["processes"]] and "vfork" in str(r["stacks"])'
started 1 sh -c 'touch arrived.0; while :; do /usr/bin/python3 -c pass; done'; inspect 0 --stacks --seconds 0.5; end_job
json r.json '[p["name"] for p in r["processes"]] == ["sh"] and not r["unchecked"]'
started 1 strace -o /dev/null sh -c 'touch arrived.0; while :; do :; done'; inspect 0 --stacks --seconds 0.1
json r.json '"could not be stopped" in r["unchecked"][0]["why"]'"#,
    );
}
