//! Programs that need privileges or ptrace work under the observer as they do alone.

use crate::support::{AS_NOBODY, LEVELS, Sandbox};

pub const TESTS: crate::Tests = &[
    ("a_setuid_helper_has_its_privilege_and_all_that_it_inherits", "root setpriv", inherits),
    ("a_helper_that_runs_outside_gets_signals_and_ends_as_it_would", "root setpriv", signals),
    ("a_setuid_helper_does_not_weaken_the_verdict", "root setpriv", verdict),
    ("no_program_leaves_a_sandbox_that_the_command_built", "root setpriv strace", sandboxed),
    ("debuggers_profilers_and_leak_sanitizer_work_anywhere_in_the_command", "strace", debuggers),
];

/// It tells its own state and does nothing else, so it is safe to leave setuid for a moment.
fn with_helper() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "helper",
        "",
        r#"#include <sys/resource.h>
        #include <sys/stat.h>
        int main(int argc, char **argv) {
            if (argc == 1) return printf("%d", geteuid()), 0;
            if (*argv[1] == 'w') return puts("waiting"), fflush(stdout), pause();
            struct rlimit files; getrlimit(RLIMIT_NOFILE, &files); char here[999], byte = 0;
            printf("%d %s [%s] %s %o %d", geteuid(), argv[0], argv[1], getenv("GIVEN"), umask(0), (int)files.rlim_cur);
            printf(" %s %d %d", getcwd(here, 999), signal(SIGUSR1, SIG_DFL) == SIG_IGN, (int)read(7, &byte, 1) * byte);
            for (int fd = 0; fd < 12; fd++) printf(" %d", fcntl(fd, F_GETFD));
            return 9;
        }"#,
    );
    sandbox.ok("chmod 4755 helper");
    sandbox
}

fn inherits() {
    let sandbox = with_helper();
    sandbox.write("job", "umask 27; ulimit -n 77; trap '' USR1; here=$PWD; cd /usr; GIVEN=yes $here/helper 'a b' 7<<< x <&-; echo \" $?\"");
    let alone = sandbox.ok(&format!("{AS_NOBODY} bash job"));
    assert!(alone.starts_with("0 ") && alone.ends_with(" 9\n"), "{alone}");
    for level in LEVELS {
        assert_eq!(sandbox.ok(&format!("{AS_NOBODY} gpuwhy run --observe {level} -- bash job")), alone, "{level}");
    }
    assert_eq!(sandbox.ok(&format!("{AS_NOBODY} gpuwhy run -- ./helper")), "0");
    assert_eq!(sandbox.ok(&format!("gpuwhy run -- {AS_NOBODY} ./helper")), "0", "root needs no no_new_privs");
}

fn signals() {
    let sandbox = with_helper();
    // `cat` ends only once no process has the pipe open.
    sandbox.write("job", "for signal in TERM KILL; do exec 3< <(exec ./helper wait); read -u 3; kill -$signal $!; wait $!; echo $?; cat <&3; done");
    assert_eq!(sandbox.ok(&format!("{AS_NOBODY} gpuwhy run -- bash job")), "143\n137\n");
}

fn verdict() {
    let sandbox = with_helper();
    sandbox.ok("echo 'int f(void) { return 0; }' | cc -shared -xc - -o libgone.so");
    sandbox.cc("app", "-L. -lgone", "int f(void); int main(void) { return f(); }").ok("rm libgone.so");
    let report = sandbox.sh(&format!("{AS_NOBODY} gpuwhy run -- sh -c './helper; ./app'")).stderr;
    assert!(report.contains("cause[library-missing]") && report.contains("ran unobserved"), "{report}");
}

fn sandboxed() {
    let sandbox = with_helper();
    for level in ["events", "calls"] {
        let run = format!("gpuwhy run --observe {level} --");
        assert_eq!(sandbox.ok(&format!("{AS_NOBODY} {run} setpriv --no-new-privs ./helper")), "65534", "{level}");
        let inside = sandbox.sh(&format!("{run} unshare --net strace -o /dev/null echo escaped"));
        assert!(inside.stdout.is_empty() && inside.stderr.contains("ptrace"), "{inside:?}");
    }
}

fn debuggers() {
    let sandbox = Sandbox::new();
    sandbox.cc("checked", "-fsanitize=address", "int main(void) { return 0; }");
    // A profiler is known by its name, and strace traces its child as py-spy does.
    sandbox.ok("cp /usr/bin/strace py-spy; cp /usr/bin/strace unknown");
    for program in ["./checked", "strace -o /dev/null true", "./py-spy -o /dev/null true"] {
        sandbox.ok(&format!(
            "gpuwhy run -- {program} && gpuwhy run -- env A=1 {program} && gpuwhy run -- sh -c '{program}; exit'"
        ));
    }
    for job in ["./unknown -o /dev/null true", "sh -c 'strace -p $$; exit'"] {
        let failed = sandbox.sh(&format!("gpuwhy run -- {job}"));
        assert!(failed.stderr.contains("needs ptrace itself") && !failed.stderr.contains("cause["), "{failed:?}");
    }
}
