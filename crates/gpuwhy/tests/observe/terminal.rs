//! On a terminal the command behaves as it does alone, though its output goes through a pty.

use crate::support::Sandbox;

pub const TESTS: crate::Tests = &[
    ("on_a_terminal_the_last_words_are_not_lost", "python3", last_words),
    ("a_job_outlives_its_terminal", "python3", closed),
    ("a_pager_gets_its_keys", "python3 less", pager),
    ("what_is_typed_ahead_is_left_for_the_shell", "python3", typed_ahead),
    ("a_prompt_on_dev_tty_comes_after_earlier_output", "python3", prompt),
    ("the_terminal_gets_the_same_bytes_in_any_mode", "python3", same_bytes),
];

/// `start(words)` runs a command on a terminal of its own, and `until(word)` reads from that.
const DRIVER: &str = r#"
import os, pty, sys, time
def start(*words):
    global child, terminal
    child, terminal = pty.fork()
    if not child: os.execvpe(words[0], words, {**os.environ, "TERM": "xterm"})
def until(*words):
    seen = b""
    while not all(word in seen for word in words): seen += os.read(terminal, 4096)
    return seen
run = ["gpuwhy", "run", "--observe", sys.argv[1], "--"]
"#;

fn at(levels: &[&str], sandbox: &Sandbox, script: &str) {
    sandbox.write("drive.py", &format!("{DRIVER}{script}"));
    for level in levels {
        sandbox.ok(&format!("timeout 100 python3 drive.py {level}"));
    }
}

fn last_words() {
    let sandbox = Sandbox::new();
    sandbox.cc("last", "", r#"#include <termios.h>
        int main(void) {
            struct winsize size; ioctl(1, TIOCGWINSZ, &size); struct termios modes; tcgetattr(1, &modes);
            modes.c_lflag &= ~ECHO; tcsetattr(1, TCSANOW, &modes); printf("KeyError: %d columns\n", size.ws_col); abort();
        }"#);
    sandbox.write(
        "terminal.py",
        r#"
import os, subprocess, termios
master, slave = os.openpty()
termios.tcsetwinsize(slave, (20, 77))
subprocess.run("gpuwhy run -o report -- ./last".split(), stdin=slave, stdout=slave, stderr=slave)
print(os.read(master, 99), bool(termios.tcgetattr(slave)[3] & termios.ECHO))
"#,
    );
    assert_eq!(sandbox.ok("python3 terminal.py"), "b'KeyError: 77 columns\\r\\n' False\n");
    assert!(sandbox.read("report").contains("output:1 | KeyError: 77 columns"));
}

fn closed() {
    let script = r#"
job = "trap '' HUP; echo ready; until [ -e go ]; do sleep 0.02; done; for i in $(seq 9000); do echo step $i of the job; done; rm go"
start(*run, "bash", "-c", job); until(b"ready"); os.close(terminal); open("go", "w")
while os.path.exists("go"): time.sleep(0.02)
"#;
    at(&["plain", "calls"], &Sandbox::new(), script);
}

fn pager() {
    let script = r#"
os.system("seq 200 > numbers")
start(*run, "less", "numbers"); until(b"numbers"); os.write(terminal, b"G"); until(b"(END)"); os.write(terminal, b"q")
assert os.waitpid(child, 0)[1] == 0
"#;
    at(&["plain", "calls"], &Sandbox::new(), script);
}

fn typed_ahead() {
    let script = r#"
start("sh", "-c", '"$@"; read next; echo "shell got $next"', "sh", *run, "sh", "-c", "echo ready; read one; sleep 0.5; echo job got $one")
until(b"ready"); os.write(terminal, b"first\nsecond\n"); until(b"job got first", b"shell got second")
"#;
    at(&["plain", "calls"], &Sandbox::new(), script);
}

fn prompt() {
    let sandbox = Sandbox::new();
    sandbox.cc("ask", "", r#"int main(void) { for (int i = 0; i < 200; i++) { puts("said"); dprintf(open("/dev/tty", O_WRONLY), "asked\n"); } puts("end"); }"#);
    at(
        &["calls", "deep"],
        &sandbox,
        r#"start(*run, "./ask"); assert until(b"end").split() == [b"said", b"asked"] * 200 + [b"end"]"#,
    );
}

fn same_bytes() {
    let script = r#"
job = ["sh", "-c", r"printf 'a\nb\r\n'; read x; stty -onlcr <&1; printf 'c\nd\r\n'; read x; stty onlcr <&1; stty -g <&1; echo end"]
def seen(*words):
    start(*words); parts = []
    for word in b"b\r\r\n", b"d\r\n": parts.append(until(word)); os.write(terminal, b"\x04")
    return parts + until(b"end").split()[:1]
assert seen(*job) == seen(*run, *job)
"#;
    at(&["plain", "calls"], &Sandbox::new(), script);
}
