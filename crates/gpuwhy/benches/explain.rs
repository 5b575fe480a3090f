//! What `gpuwhy explain` costs: time as a ratio to grep's on the same build log, its growth, and memory.

#[path = "../tests/support/mod.rs"]
mod support;

use std::fs::File;
use std::io::{BufWriter, Write};

use support::Sandbox;

const GREP: &str = "grep -cE 'error:|undefined reference|EPERM|Xid'";
const ERROR: &str =
    "base/ib_md.c:638:25: error: ‘IBV_ACCESS_ON_DEMAND’ undeclared; did you mean ‘IBV_EXP_ACCESS_ON_DEMAND’?\n";

/// One object file's share of an autotools and CMake build. `@` becomes a changing name.
const STEP: &str = "\
make[3]: Entering directory '/dev/shm/build/UCX/1.14.1/GCCcore-12.3.0/ucx-1.14.1/src/@'
checking for struct @.flags... yes
/bin/sh ../../libtool --tag=CC --mode=compile gcc -DHAVE_CONFIG_H -I. -I../.. -I/sw/numactl/2.0.16-GCCcore-12.3.0/include -O3 -g -Wall -Werror -c -o @.lo @.c
libtool: compile:  gcc -DHAVE_CONFIG_H -I. -I../.. -I/sw/CUDA/12.1.1/include -I/sw/zlib/1.2.13-GCCcore-12.3.0/include -O3 -g -Wall -Werror -funwind-tables -Wno-missing-field-initializers -Wno-unused-parameter -Werror-implicit-function-declaration -O2 -ftree-vectorize -march=native -fno-math-errno -fPIC -MT @.lo -MD -MP -MF .deps/@.Tpo -c @.c -fPIC -DPIC -o .libs/@.o
mv -f .deps/@.Tpo .deps/@.Plo
[ 42%] Building CXX object src/CMakeFiles/solver.dir/@.cpp.o
cd /dev/shm/build/easybuild_obj/src && /sw/OpenMPI/4.1.5-GCC-12.3.0/bin/mpicxx -DUSE_CUDA -isystem /sw/Boost/1.82.0/include -std=c++17 -o @.cpp.o -c ../@.cpp
";
/// What every fourth one adds.
const WARNING: &str = "\
In file included from /sw/Boost/1.82.0/include/boost/optional.hpp:15,
                 from ../@.cpp:7:
../@.cpp: In function ‘int @(struct device*)’:
../@.cpp:212:23: warning: comparison of integer expressions of different signedness: ‘int’ and ‘size_t’ [-Wsign-compare]
  212 |     for (int i = 0; i < @.size(); i++) {
      |                     ~~^~~~~~~~~~~~
";

const TRACEBACK: &str = r#"Traceback (most recent call last):
  File "/work/task_@.py", line 12, in <module>
    load_@()
  File "/env/lib/python3.12/site-packages/plugin_@/core.py", line 40, in load_@
    import native_@
ImportError: lib@.so.1: cannot open shared object file: No such file or directory
"#;

fn main() {
    let sandbox = Sandbox::new();
    for (name, bytes) in [("80", 80_000_000), ("800", 800_000_000)] {
        write_log(&sandbox, name, bytes);
    }
    for (name, bytes) in [("tracebacks-8", 8_000_000), ("tracebacks-80", 80_000_000)] {
        write_tracebacks(&sandbox, name, bytes);
    }
    assert!(sandbox.sh("gpuwhy explain tracebacks-80").stdout.starts_with("cause[library-missing]"));
    sandbox.ok("head -49 80 > short");
    sandbox.write("short", &(sandbox.read("short") + ERROR));
    assert!(sandbox.sh("gpuwhy explain 80").stdout.starts_with("cause[header-too-old]"));

    // Wall seconds, processor seconds and peak kilobytes. Both programs write to a pipe.
    let measure = |command: &str| -> [f64; 3] {
        let outcome = sandbox.sh(&format!("TIMEFORMAT='%R %U %S'; time /usr/bin/time -qf %M {command} | cat"));
        let numbers: Vec<f64> = outcome.stderr.split_whitespace().map(|number| number.parse().unwrap()).collect();
        [numbers[1], numbers[2] + numbers[3], numbers[0]]
    };
    let median = |rounds: usize, sample: &dyn Fn() -> f64| {
        let mut values: Vec<f64> = (0..rounds).map(|_| sample()).collect();
        values.sort_by(f64::total_cmp);
        values[rounds / 2]
    };
    let wall = |command: &str| measure(command)[0];
    println!(
        "80 MB, time over grep's:    {:.2}",
        median(11, &|| wall("gpuwhy explain 80") / wall(&format!("{GREP} 80")))
    );
    println!(
        "800 MB, time over 80 MB's:  {:.1}",
        median(3, &|| wall("gpuwhy explain 800") / wall("gpuwhy explain 80"))
    );
    println!("800 MB, peak memory:        {:.0} MB", measure("gpuwhy explain 800")[2] * 1024.0 / 1e6);
    println!(
        "80 MB of tracebacks, time over 8 MB's: {:.1}",
        median(3, &|| wall("gpuwhy explain tracebacks-80") / wall("gpuwhy explain tracebacks-8"))
    );
    println!(
        "80 MB of tracebacks, peak memory:      {:.0} MB",
        measure("gpuwhy explain tracebacks-80")[2] * 1024.0 / 1e6
    );
    let hundred = "sh -c 'for i in $(seq 100); do gpuwhy explain short; done'";
    println!("50 lines, processor time:   {:.1} ms", median(5, &|| measure(hundred)[1] * 10.0));
}

/// No two are alike, and each holds a known message with a name of its own.
fn write_tracebacks(sandbox: &Sandbox, name: &str, bytes: usize) {
    let mut file = BufWriter::new(File::create(sandbox.path(name)).unwrap());
    for number in 0..bytes / (TRACEBACK.len() + 7 * TRACEBACK.matches('@').count()) {
        write!(file, "{}", TRACEBACK.replace('@', &format!("{:08x}", number * 2_654_435_761 % (1 << 32)))).unwrap();
    }
}

/// The error is in the middle, and the build goes on with its other targets, as under `make -k`.
fn write_log(sandbox: &Sandbox, name: &str, bytes: usize) {
    let (mut file, mut written) = (BufWriter::new(File::create(sandbox.path(name)).unwrap()), 0);
    for step in 0usize.. {
        let name = format!(
            "{}_{:x}",
            ["rc_verbs_ep", "mem_pool", "cuda_copy", "wireup", "topo"][step % 5],
            step * 2_654_435_761 % 99_991
        );
        let text = [STEP, if step % 4 == 0 { WARNING } else { "" }].concat().replace('@', &name);
        let is_middle = (written..written + text.len()).contains(&(bytes / 2));
        write!(file, "{text}{}", if is_middle { ERROR } else { "" }).unwrap();
        written += text.len();
        if written >= bytes {
            break;
        }
    }
    writeln!(file, "make: *** [Makefile:88: all] Error 2").unwrap();
}
