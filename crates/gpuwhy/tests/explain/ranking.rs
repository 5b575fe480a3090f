//! The first real error beats its echoes, and an ambiguous one gives candidates.

use crate::support::Sandbox;
use crate::{answer, report};

pub const TESTS: crate::Tests = &[
    ("the_rank_with_the_real_error_is_named_and_its_victims_counted", "", ranks),
    ("of_one_file_a_rank_the_earliest_error_wins", "", files),
    ("the_earliest_error_wins_among_thousands_of_files", "", many_files),
    ("an_ambiguous_message_gives_candidates_with_commands", "", candidates),
    ("a_pasted_fact_settles_a_message", "", pasted),
    ("statuses_follow_the_verdict", "", statuses),
];

const ECHO: &str = "RuntimeError: [../gloo/transport/tcp/pair.cc:534] Connection closed by peer [10.0.0.2]:4711";
const REAL: &str = "ImportError: libhdf5.so.200: cannot open shared object file: No such file or directory";

fn ranks() {
    let sandbox = Sandbox::new();
    sandbox.write("log", &format!("0: {ECHO}\n1: {ECHO}\n5: {REAL}\n2: {ECHO}\n4: {REAL}\n"));
    let text = sandbox.sh("gpuwhy explain log").stdout;
    assert!(text.starts_with("cause[library-missing]") && text.contains("log:3 | ImportError"), "{text}");
    assert!(
        text.contains(
            "rank 5 failed first, and 1 other rank failed the same way; the errors of 3 other ranks only follow"
        ) && !text.contains("closed by peer"),
        "{text}"
    );
}

fn files() {
    let sandbox = Sandbox::new();
    sandbox.ok("mkdir -p job/node");
    sandbox.write("job/rank0.log", &format!("2026-01-02 03:04:09 {ECHO}\n"));
    sandbox.write(
        "job/rank1.log",
        "2026-01-02 03:04:08 app: /lib64/libc.so.6: version `GLIBC_2.34' not found (required by app)\n",
    );
    sandbox.write("job/node/rank2.log", &format!("2026-01-02 03:04:05 {REAL}\n"));
    for paths in ["job", "job/rank*.log job/node/*"] {
        let report = report(&sandbox, &format!("explain {paths}"));
        assert_eq!(answer(&report), "library-missing libhdf5.so.200 likely");
        assert!(
            report["causes"][0]["evidence"]
                .to_string()
                .contains("job/node/rank2.log failed first; the errors of 2 other ranks"),
            "{report}"
        );
    }
}

fn many_files() {
    let sandbox = Sandbox::new();
    sandbox.ok("mkdir job");
    let later = "2026-01-02 03:09:05 app: /lib64/libc.so.6: version `GLIBC_2.34' not found (required by app)\n";
    (0..2100).for_each(|rank| _ = sandbox.write(&format!("job/{rank}"), if rank < 1100 { later } else { "started\n" }));
    sandbox.write("job/2090", &format!("2026-01-02 03:04:05 {REAL}\n"));
    assert_eq!(answer(&report(&sandbox, "explain job")), "library-missing libhdf5.so.200 likely");
}

fn candidates() {
    let report =
        report(&Sandbox::new(), "echo 'cudaMalloc: all CUDA-capable devices are busy or unavailable' | explain -");
    let causes = report["causes"].as_array().unwrap();
    assert!(report["verdict"] == "candidates" && (2..=3).contains(&causes.len()));
    assert!(causes.iter().all(|cause| cause["confidence"] == "possible" && cause["settle"].is_string()));
}

fn pasted() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "OSError: /home/ana/lib/utils.so: failed to map segment from shared object\n");
    assert_eq!(answer(&report(&sandbox, "explain log")), "noexec-mount /home/ana/lib possible");
    for mount in ["nfs:/home on /home type nfs4 (rw,noexec,relatime)", "nfs:/home  /home  nfs4  defaults,noexec  0 0"] {
        assert_eq!(
            answer(&report(&sandbox, &format!("echo '{mount}' | cat log - | explain -"))),
            "noexec-mount /home likely"
        );
    }
}

fn statuses() {
    let sandbox = Sandbox::new();
    let status = |log: &str| sandbox.sh(&format!("echo \"{log}\" | gpuwhy explain -")).status;
    assert_eq!(["all done", "KeyError: 'lr'", "Bus error", REAL].map(status), [0, 0, 1, 2]);
}
