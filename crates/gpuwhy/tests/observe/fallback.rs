//! Where observing would break the command or is not allowed, gpuwhy steps back and says so.

use crate::support::Sandbox;

pub const TESTS: crate::Tests = &[
    ("without_ptrace_it_falls_back_to_plain", "", || denied("ptrace", "EPERM", "1", "plain", "ptrace is not allowed")),
    ("without_seccomp_it_falls_back_to_events", "", || {
        denied("seccomp", "EPERM", "1", "events", "filter is not allowed")
    }),
    ("a_kernel_without_spec_allow_still_gets_the_filter", "", || denied("seccomp", "EINVAL", "4", "calls", "")),
    ("the_order_of_stops_is_found_by_trying_and_not_from_the_release", "root setarch runsc", order_of_stops),
    ("a_run_whose_tracer_is_killed_is_void", "", tracer_killed),
    ("a_crash_of_the_analysis_leaves_output_and_status_alone", "", analysis_killed),
    ("without_threads_output_is_still_relayed", "", || denied("clone3", "EPERM", "1", "calls", "")),
    ("few_descriptors_do_not_stop_the_command", "prlimit", || tight("", "nofile", 7..26)),
    ("few_processes_do_not_stop_the_command", "root setpriv prlimit", || {
        tight("setpriv --reuid=61987 --regid=61987 --clear-groups", "nproc", 2..8)
    }),
];

/// Under each of these limits the command runs once, with its output and status, and there is a report.
fn tight(user: &str, limit: &str, values: std::ops::Range<u32>) {
    let sandbox = Sandbox::new();
    for value in values {
        let outcome = sandbox.sh(&format!(
            "{{ {user} prlimit --{limit}={value} gpuwhy run -- sh -c 'echo said; exit 5'; echo $? >&2; }} | cat"
        ));
        let is_reported = outcome.stderr.contains("status 5") && outcome.stderr.ends_with("\n5\n");
        assert!(outcome.stdout == "said\n" && is_reported, "{value}: {outcome:?}");
    }
    let soft_only = sandbox.sh("prlimit --nofile=8: gpuwhy run -- sh -c 'ulimit -n; exit 1'");
    assert!(soft_only.stdout == "8\n" && !soft_only.stderr.contains("plain"), "{soft_only:?}");
}

/// Runs gpuwhy under a filter that fails `call` whenever its second argument has one of `bits`, or always for ptrace.
fn denied(call: &str, errno: &str, bits: &str, level: &str, note: &str) {
    let sandbox = Sandbox::new();
    let always = i32::from(bits == "1");
    sandbox.cc(
        "deny",
        "",
        &format!(
            r#"#include <linux/filter.h>
        #include <linux/seccomp.h>
        int main(int argc, char **argv) {{
            struct sock_filter code[] = {{
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), BPF_JUMP(BPF_JMP | BPF_JEQ, SYS_{call}, 0, 3),
                BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 24), BPF_JUMP(BPF_JMP | BPF_JSET, {bits}, 0, !{always}),
                BPF_STMT(BPF_RET, SECCOMP_RET_ERRNO | {errno}), BPF_STMT(BPF_RET, SECCOMP_RET_ALLOW) }};
            struct sock_fprog program = {{6, code}};
            prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0); prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
            return execvp(argv[1], argv + 1);
        }}"#
        ),
    );
    let outcome = sandbox.sh("./deny gpuwhy run --format json -o r.json -- sh -c 'head -c 4 deny.c; exit 5'");
    assert_eq!((outcome.status, &*outcome.stdout), (5, "#def"));
    let report = sandbox.json("r.json");
    assert!(report["run"]["observer"] == level && report["notes"].to_string().contains(note), "{report}");
}

/// gVisor stops for the filter before the entry to a call, as Linux did before 4.8. This kernel does not, whatever it
/// says.
fn order_of_stops() {
    let sandbox = Sandbox::new();
    sandbox.write("job", "gpuwhy run --save /dev/stdout -- sh -c 'exec > /proc/none/x' 2> /dev/null");
    for launcher in ["setarch --uname-2.6", "runsc --root state --network=none --ignore-cgroups --platform=ptrace do"] {
        let saved = sandbox.sh(&format!("unshare --mount --net {launcher} sh job"));
        let saved: serde_json::Value = serde_json::from_str(&saved.stdout).unwrap_or_else(|_| panic!("{saved:?}"));
        let failed = saved["run"]["processes"][0]["failed_calls"].as_array().unwrap();
        let seen = Vec::from_iter(failed.iter().map(|call| format!("{} {}", call["path"], call["errno"])));
        assert_eq!(seen, [r#""/proc/none/x" "ENOENT""#], "{launcher}");
    }
}

fn tracer_killed() {
    let sandbox = Sandbox::new();
    sandbox
        .write("job", "kill -KILL $(awk '/TracerPid/ { print $2 }' /proc/$$/status); sleep 1; echo survived; exit 3");
    let filtered = sandbox.sh("gpuwhy run -- sh job; exit");
    assert!(
        filtered.status == 137 && filtered.stdout.is_empty() && filtered.stderr.contains("this run is void"),
        "{filtered:?}"
    );
    assert!(!filtered.stderr.contains("cause["), "{filtered:?}");
    let unfiltered = sandbox.sh("gpuwhy run --observe events -- sh job");
    assert!(unfiltered.status == 3 && unfiltered.stderr.contains("went on unobserved"), "{unfiltered:?}");
}

/// A full FIFO holds the analysis at its report, where it can be killed.
fn analysis_killed() {
    let outcome = Sandbox::new().sh(r#"
        mkfifo report; exec 3<>report; head -c 65536 /dev/zero >&3
        gpuwhy run --observe plain -o report -- sh -c 'echo said; exit 6' & front=$!
        while :; do for child in $(cat /proc/$front/task/$front/children); do
            grep -qs pipe_write /proc/$child/wchan && kill -KILL $child && break 2
        done; sleep 0.02; done
        wait $front"#);
    assert!(
        outcome.status == 6 && outcome.stdout == "said\n" && outcome.stderr.contains("analysis did not finish"),
        "{outcome:?}"
    );
}
