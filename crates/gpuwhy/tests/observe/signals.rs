//! Signals, job control, statuses and the time limit.

use std::os::unix::process::ExitStatusExt;

use crate::support::{LEVELS, Sandbox};

pub const TESTS: crate::Tests = &[
    ("the_status_or_fatal_signal_is_the_commands", "", status),
    ("a_signal_arrives_once_whether_sent_to_us_or_to_the_group", "setsid", once),
    ("ctrl_c_arrives_once_and_ctrl_z_stops_the_job", "python3", terminal_keys),
    ("ctrl_c_gets_no_report_unless_a_file_is_asked_for", "python3", interrupted),
    ("our_own_time_limit_is_not_taken_for_the_schedulers", "", own_timeout),
    ("an_ignored_sigchld_does_not_interrupt_epoll_wait", "", epoll),
    ("a_daemon_outlives_us_and_keeps_working", "", daemon),
    ("sigterm_ends_gpuwhy_wherever_it_waits_after_the_command", "", term_afterwards),
    ("the_time_limit_ends_the_whole_tree", "", timeout),
];

/// Takes its signals with `sigwaitinfo`, which ptrace does not see, and writes them down until SIGUSR2.
const COUNTER: &str = r#"int main(void) {
    sigset_t set; sigemptyset(&set); int wanted[] = {SIGINT, SIGTERM, SIGUSR2, SIGRTMIN + 1};
    for (int i = 0; i < 4; i++) sigaddset(&set, wanted[i]);
    sigprocmask(SIG_BLOCK, &set, 0); setbuf(stdout, 0); puts("ready");
    for (int s; (s = sigwaitinfo(&set, 0)) != SIGUSR2;) if (s > 0) printf("got %d\n", s);
    for (struct timespec wait = {0, 200000000}; sigtimedwait(&set, 0, &wait) > 0;) puts("got more");
}"#;
const AWAIT: &str = "await() { until grep -qs \"$1\" \"$2\"; do sleep 0.02; done; }";

fn status() {
    let sandbox = Sandbox::new();
    for level in LEVELS {
        let end = |script| {
            sandbox.command("gpuwhy").args(["run", "--observe", level, "sh", "-c", script]).output().unwrap().status
        };
        assert_eq!([end("exit 0").code(), end("exit 42").code()], [Some(0), Some(42)]);
        assert_eq!(
            [end("kill -KILL $$").signal(), end("kill -PIPE $$").signal(), end("kill -35 $$").signal()],
            [Some(9), Some(13), Some(35)]
        );
    }
}

fn once() {
    let sandbox = Sandbox::new();
    sandbox.cc("count", "", COUNTER);
    for level in ["plain", "calls"] {
        // Real-time signals queue, so a second delivery would show.
        let script = format!(
            "{AWAIT}; rm -f out; setsid gpuwhy run --observe {level} -- ./count > out & p=$!; await ready out
             kill -35 -- -$p; await 'got 35' out; kill -TERM $p; await 'got 15' out; kill -USR2 $p; wait $p; cat out"
        );
        assert_eq!(sandbox.ok(&script), "ready\ngot 35\ngot 15\n", "{level}");
    }
}

fn terminal_keys() {
    let sandbox = Sandbox::new();
    sandbox.cc("count", "", COUNTER).write(
        "keys.py",
        r#"
import os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp("bash", ["bash", "--norc", "-i"])
def after(keys, word):
    os.write(terminal, keys)
    seen = b""
    while word not in seen:
        seen += os.read(terminal, 4096)
    return seen
after(f"gpuwhy run --observe {sys.argv[1]} -- ./count\n".encode(), b"ready")
seen = after(b"\x03", b"got 2")
seen += after(b"\x1a", b"Stopped")
seen += after(b"kill -USR2 %1; fg; echo status=$?=$((6*7))\n", b"=42")
print(seen.count(b"got "), b"status=0=" in seen)
"#,
    );
    LEVELS.iter().for_each(|level| assert_eq!(sandbox.ok(&format!("python3 keys.py {level}")), "1 True\n", "{level}"));
}

fn interrupted() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "keys.py",
        r#"
import contextlib, os, pty, sys
pid, terminal = pty.fork()
if pid == 0:
    os.execvp("gpuwhy", ["gpuwhy", "run", *sys.argv[1:], "--", "python3", "-c", "import time; print('ready'); time.sleep(200)"])
seen = b""
while b"ready" not in seen:
    seen += os.read(terminal, 4096)
os.write(terminal, b"\x03")
with contextlib.suppress(OSError):
    while more := os.read(terminal, 4096):
        seen += more
print(seen.decode().split()[-1])
"#,
    );
    assert_eq!(sandbox.ok("python3 keys.py"), "KeyboardInterrupt\n");
    sandbox.ok("python3 keys.py --format json --output r.json");
    let report = sandbox.json("r.json");
    assert!(report["outcome"] == "cancelled" && report["causes"][0]["id"] == "job-cancelled", "{report}");
}

fn own_timeout() {
    let sandbox = Sandbox::new();
    let job = "trap 'echo forrtl: error \\(78\\): process killed \\(SIGTERM\\); exit 1' TERM; sleep 200 & wait";
    sandbox.write("job", job);
    let outcome = sandbox.sh("gpuwhy run --timeout 2 --format json --output r.json -- sh job");
    assert!(outcome.status == 124 && outcome.stdout.contains("SIGTERM"), "{outcome:?}");
    let report = sandbox.json("r.json");
    assert!(report["causes"][0].is_null() && report["ruled_out"][0].is_null(), "{report}");
}

fn epoll() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "poll",
        "",
        r#"int main(void) {
        if (!fork()) { usleep(100000); _exit(0); }
        struct epoll_event event; return epoll_wait(epoll_create1(0), &event, 1, 400) < 0 ? errno : 0;
    }"#,
    );
    // On aarch64 the call cannot be restarted; see docs/observing.md.
    let expected = |level: &str| if cfg!(target_arch = "aarch64") && level != "plain" { 4 } else { 0 };
    LEVELS.iter().for_each(|level| {
        assert_eq!(sandbox.sh(&format!("gpuwhy run --observe {level} -- ./poll")).status, expected(level))
    });
}

fn daemon() {
    let sandbox = Sandbox::new();
    sandbox.write("start", &format!("{AWAIT}; (await go gate; cat gate) &"));
    for level in LEVELS {
        // The daemon opens a file and writes to the relayed pipe only after gpuwhy has returned.
        let script = format!(
            "rm -f gate; {{ gpuwhy run --observe {level} -- bash start; echo returned; echo go > gate; }} | cat"
        );
        assert_eq!(sandbox.ok(&script), "returned\ngo\n", "{level}");
    }
}

fn timeout() {
    let sandbox = Sandbox::new();
    for level in ["plain", "calls"] {
        let outcome = sandbox.sh(&format!(
            "gpuwhy run --observe {level} --timeout 1 -- sh -c '(trap \"\" TERM; exec sleep 900) & echo $!; wait'"
        ));
        assert!(outcome.status == 124 && outcome.stderr.contains("--timeout"), "{outcome:?}");
        sandbox
            .ok(&format!("while grep -qs '^State:.[^Z]' /proc/{}/status; do sleep 0.02; done", outcome.stdout.trim()));
    }
}

/// A full FIFO holds up the report, and then the command's own last output.
fn term_afterwards() {
    let sandbox = Sandbox::new();
    sandbox.write("job", "echo last words; echo $$ > pid; exit 6");
    for (option, redirection) in [("-o full", ""), ("", "> full")] {
        let script = format!(
            "rm -f full pid; mkfifo full; exec 3<> full; head -c 65536 /dev/zero >&3
             gpuwhy run {option} -- sh job {redirection} & front=$!
             until [ -s pid ] && [ ! -e /proc/$(< pid) ]; do sleep 0.02; done; kill $front; wait $front"
        );
        assert_eq!(sandbox.sh(&script).status, 6, "{option}");
    }
}
