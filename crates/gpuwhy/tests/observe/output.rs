//! The command's output arrives unchanged, and is read all the same.

use crate::support::Sandbox;

pub const TESTS: crate::Tests = &[
    ("lines_of_ranks_that_share_a_pipe_stay_whole", "python3", whole_lines),
    ("a_file_is_left_alone_and_read_back", "", file),
    ("pipes_carry_every_byte_in_order", "", pipes),
    ("a_closed_pipe_ends_the_command_quietly", "", closed_pipe),
    ("an_error_amid_much_output_is_found", "", much_output),
    ("fails_if_matches_lines_as_they_are_shown", "", fails_if),
];

fn whole_lines() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "rank.py",
        "import os\nfor step in range(3000): os.write(1, b'<%d %s>\\n' % (step, b'x' * (step % 300)))",
    );
    for level in ["plain", "calls"] {
        let ranks = format!("for rank in 0 1 2 3; do gpuwhy run --observe {level} -- python3 rank.py & done; wait");
        // The reader starts late, so that every relay has more than a pipe takes at once.
        assert_eq!(sandbox.ok(&format!("({ranks}) | (sleep 0.5; grep -cx '<[0-9]* x*>')")), "12000\n", "{level}");
    }
}

fn file() {
    let sandbox = Sandbox::new();
    sandbox.sh("echo 'IndexError: of an earlier job' > log; gpuwhy run -o report -- sh -c 'test -f /dev/stdout && echo KeyError: now; false' >> log");
    assert_eq!(sandbox.read("log"), "IndexError: of an earlier job\nKeyError: now\n");
    assert!(sandbox.read("report").contains("KeyError: now") && !sandbox.read("report").contains("earlier"));
}

fn pipes() {
    let sandbox = Sandbox::new();
    sandbox.ok("head -c 3000000 /dev/urandom > data; gpuwhy run -- cat data | cmp - data");
    let apart = sandbox.sh("gpuwhy run -- sh -c 'echo out; echo err >&2'");
    assert_eq!([apart.stdout, apart.stderr], ["out\n", "err\n"]);
    let together = "sh -c 'for i in $(seq 300); do echo $i; echo e$i >&2; done' 2>&1";
    assert_eq!(sandbox.ok(&format!("gpuwhy run -- {together}")), sandbox.ok(together));
}

fn closed_pipe() {
    let outcome = Sandbox::new().sh("gpuwhy run -- yes | head -1; echo ${PIPESTATUS[0]}");
    assert_eq!([outcome.stdout, outcome.stderr], ["y\n141\n", ""]);
}

fn much_output() {
    let sandbox = Sandbox::new();
    let noise = "yes step | head -c 4000000; head -c 4000000 /dev/zero; echo";
    sandbox.write("job", &format!("{noise}; echo 'x: libz.so.9: cannot open shared object file'; {noise}; exit 1"));
    assert_eq!(sandbox.ok("gpuwhy run -o report -- sh job | wc -c").trim(), "16000047");
    assert!(sandbox.read("report").contains("stdout:800002 | x: libz.so.9"), "{}", sandbox.read("report"));
}

fn fails_if() {
    let sandbox = Sandbox::new();
    for redirect in ["", "> log"] {
        let status = |script: &str| {
            sandbox.sh(&format!("gpuwhy run --fails-if '^loss: nan$' -- sh -c \"{script}\" {redirect}")).status
        };
        assert_eq!(
            [status("echo loss: 3"), status(r"printf 'a\nloss: \033[31mnan\033[0m'"), status("echo loss: nan; exit 7")],
            [0, 1, 7]
        );
    }
}
