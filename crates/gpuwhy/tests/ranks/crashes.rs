//! The rank that failed first is the headline.

use crate::support::{Sandbox, Tests};

const WHEELS: &str = "namespaces python3 ip /var/tmp/gpuwhy-wheels/complete";

pub const TESTS: Tests = &[
    ("a_crashed_rank_is_given_with_its_line", "namespaces python3 ip mpicc", a_crashed_rank_is_given_with_its_line),
    ("a_crash_in_an_extension_names_its_package", WHEELS, a_crash_in_an_extension_names_its_package),
    ("a_rank_that_raised_or_was_killed_is_the_headline", WHEELS, a_rank_that_raised_or_was_killed_is_the_headline),
];

fn a_crashed_rank_is_given_with_its_line() {
    Sandbox::new().with_ranks(r#"
c_program mpicc -g; exits 139 gpuwhy run --format json -o r.json -- mpirun -n 3 ./solver crashes &> log
says "rank 1 crashed with SIGSEGV in scale at $(at solver.c crashes)"
json r.json 'r["failed_rank"] == 1 and [f["function"] for f in r["stacks"][0]["frames"][:2]] == ["scale", "main"] and "values[3] *= 2" in str(r["evidence"])'
gpuwhy explain log --format json -o r.json || [ $? = 1 ]; says 'rank 1 crashed with SIGSEGV'"#);
}

fn a_crash_in_an_extension_names_its_package() {
    Sandbox::new().with_ranks(r#"
environment numpy==1.26.4; cat > view.py <<'PY'
import numpy
wild = numpy.lib.stride_tricks.as_strided(numpy.ones(1), (9,), (1 << 40,))
print(wild.sum()) # sums
PY
exits 139 gpuwhy run --format json -o r.json -- python -X faulthandler view.py &> log
says 'crashed with SIGSEGV' "called from $(at view.py sums)"; json r.json '"belongs to the package numpy 1.26.4" in str(r["evidence"])'
gpuwhy explain log --format json -o r.json || [ $? = 1 ]; says "called from $(at view.py sums)"; json r.json '"the package numpy" in str(r["evidence"])'"#);
}

fn a_rank_that_raised_or_was_killed_is_the_headline() {
    Sandbox::new().with_ranks(r#"
environment torch; torch_program; exits 1 gpuwhy run --format json -o r.json -- "${torchrun[@]}" 2 train.py raises 2> /dev/null
says "rank 1 raised ValueError at $(at train.py raises)"
started 2 gpuwhy run --format json -o r.json --save saved.json -- "${torchrun[@]}" 2 train.py stalls &> log; kill -KILL "$(pid_of_rank 1)"; exits 1 wait $job
says 'rank 1 was killed by SIGKILL'; gpuwhy explain saved.json > said || [ $? = 1 ]; head -n 1 said | grep '^failed: rank 1 was killed'
gpuwhy explain log --format json -o r.json || [ $? = 1 ]; says 'rank 1 was killed by SIGKILL'"#);
}
