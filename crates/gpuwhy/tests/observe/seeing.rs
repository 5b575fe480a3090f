//! What each level records, and at what cost in stops.

use serde_json::Value;

use crate::support::{LEVELS, Sandbox};

pub const TESTS: crate::Tests = &[
    ("a_probe_that_failed_before_the_program_started_is_not_blamed", "", probe_before_exec),
    ("a_late_rank_that_its_launcher_ends_is_not_blamed", "", late_rank),
    ("the_command_inherits_exactly_what_we_did", "", inherits),
    ("each_level_sees_more_than_the_one_below", "", levels),
    ("threads_and_grandchildren_are_followed", "", || follows("")),
    ("32_bit_children_are_followed", "32-bit", || follows("-m32")),
    ("exec_from_a_thread_is_followed", "", exec_from_thread),
    ("a_loop_of_read_write_and_ioctl_makes_no_stops", "", no_stops),
    ("a_data_loaders_sockets_and_pipes_make_no_stops", "", loader_stops),
    ("no_stop_is_lost_among_many_threads", "", many_threads),
    ("the_command_never_sees_or_loses_a_binding_to_processors", "", bindings),
    ("limits_and_variables_are_the_failing_grandchilds", "prlimit", grandchild),
    ("ten_thousand_failing_children_leave_bounded_evidence", "", many_children),
];

fn processes(evidence: &Value) -> &Vec<Value> {
    evidence["run"]["processes"].as_array().unwrap()
}

/// Closed and extra descriptors, ignored and blocked signals, variables (so no LD_DEBUG_OUTPUT), umask and stdin.
fn inherits() {
    let sandbox = Sandbox::new();
    sandbox.cc("state", "", r#"int main(void) {
        int open[10]; for (int fd = 0; fd < 10; fd++) open[fd] = fcntl(fd, F_GETFD) >= 0;
        FILE *out = fopen("state.txt", "w"); sigset_t mask; sigprocmask(0, 0, &mask);
        for (int fd = 0; fd < 10; fd++) fprintf(out, "fd %d: %d\n", fd, open[fd]);
        for (int s = 1; s < 32; s++) { struct sigaction a; sigaction(s, 0, &a); fprintf(out, "%d: %p %d\n", s, a.sa_handler, sigismember(&mask, s)); }
        for (char **v = environ; *v; v++) if (**v != '_') fprintf(out, "%s\n", *v);
    }"#);
    for (before, after) in
        [("", ""), ("--ignore-signal=PIPE,CHLD --block-signal=USR1", "<&- >&- 2>&- 7</dev/null"), ("", ">&-")]
    {
        let state =
            |wrapper: &str| sandbox.ok(&format!("env {before} {wrapper} ./state {after}; cat state.txt; rm state.txt"));
        let native = state("");
        LEVELS.iter().for_each(|level| {
            assert_eq!(state(&format!("gpuwhy run --observe {level} --")), native, "{level} {after}")
        });
    }
    assert_eq!(sandbox.ok("echo typed | gpuwhy run -- cat"), "typed\n");
}

fn levels() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "crash",
        "",
        r#"int main(void) { open("/proc/1/x/y", O_WRONLY); chdir("/dev/null"); fchdir(99); *(volatile int *)8 = 1; }"#,
    );
    for (index, level) in LEVELS.iter().enumerate() {
        sandbox.sh(&format!("gpuwhy run --observe {level} --save e.json -- sh -c './crash; exit 3'"));
        let evidence = sandbox.json("e.json");
        let first = &processes(&evidence)[0];
        let failed = |name: &str| first["failed_calls"].as_array().unwrap().iter().any(|call| call["call"] == name);
        let seen = [true, first["fault"]["address"] == 8, failed("openat"), failed("fchdir")];
        assert_eq!((seen, &evidence["run"]["level"]), ([0, 1, 2, 3].map(|from| index >= from), &Value::from(*level)));
    }
}

fn follows(flags: &str) {
    let sandbox = Sandbox::new();
    sandbox.cc("deep", flags, r#"
        void *work(void *_) { fclose(stdin); open("taken", O_CREAT | O_RDWR, 0600); open("/proc/none/file", O_WRONLY); exit(4); }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, work, 0); pause(); }"#);
    for level in ["calls", "deep"] {
        assert_eq!(
            sandbox
                .sh(&format!("gpuwhy run --observe {level} --save e.json -- sh -c 'sh -c \"./deep; exit\"; exit'"))
                .status,
            4
        );
        let evidence = sandbox.json("e.json");
        let process = &processes(&evidence)[0];
        let call = process["failed_calls"].as_array().unwrap().last().unwrap();
        assert_eq!([&call["path"], &call["errno"], &call["action"]], ["/proc/none/file", "ENOENT", "write"]);
        assert_eq!((&process["end"]["exit"], &process["parent"]), (&Value::from(4), &Value::from(1)));
        let closer = &process["stdio"][0]["caller"];
        assert_eq!([&closer["object"], &closer["via"]], [sandbox.path("deep").to_str().unwrap(), "fclose"]);
    }
}

fn exec_from_thread() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "swap",
        "",
        r#"void *work(void *_) { execlp("ls", "ls", "/none", NULL); return 0; }
        int main(void) { pthread_t thread; pthread_create(&thread, 0, work, 0); pause(); }"#,
    );
    for level in &LEVELS[1..] {
        assert_eq!(sandbox.sh(&format!("gpuwhy run --observe {level} --save e.json -- ./swap")).status, 2);
        assert_eq!(processes(&sandbox.json("e.json"))[0]["arguments"][1], "/none");
    }
}

fn no_stops() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "loop",
        "",
        r#"int main(int argc, char **argv) {
        int fd = open("/dev/zero", O_RDWR), n; char byte;
        for (int i = atoi(argv[1]); i > 0; i--) {
            read(fd, &byte, 1); write(fd, &byte, 1); ioctl(fd, FIONREAD, &n); close(dup(fd));
            munmap(mmap(0, 4096, PROT_READ, MAP_PRIVATE, fd, 0), 4096);
        }
    }"#,
    );
    let stops = |level: &str, turns: u32| {
        sandbox.ok(&format!("gpuwhy run --observe {level} --save e.json -- ./loop {turns}"));
        sandbox.json("e.json")["run"]["stops"].as_u64().unwrap()
    };
    assert_eq!(stops("calls", 1000), stops("calls", 0));
    assert!(stops("deep", 1000) > 14_000);
}

fn loader_stops() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "batches",
        "",
        r#"#include <sys/socket.h>
        int main(int argc, char **argv) {
        int file = memfd_create("batch", 0), ends[2];
        for (int i = atoi(argv[1]); i > 0; i--) {
            close(socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0)); close(fcntl(file, F_DUPFD_CLOEXEC, 0));
            if (pipe(ends) || close(ends[0]) || close(ends[1]) || ftruncate(file, i)) return 1;
        }
    }"#,
    );
    let stops = |turns: u32| {
        sandbox.ok(&format!("gpuwhy run --save e.json -- ./batches {turns}"));
        sandbox.json("e.json")["run"]["stops"].as_u64().unwrap()
    };
    assert_eq!(stops(1000), stops(0));
}

/// With so many, the tracer learns of stops from SIGCHLD, and signals that arrive together merge.
fn many_threads() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "crowd",
        "",
        r#"pthread_barrier_t all;
        void *work(void *_) {
            for (int i = 0; i < 20; i++) { pthread_barrier_wait(&all); close(open("/etc/passwd", O_RDONLY)); }
            return 0;
        }
        int main(void) {
            pthread_t threads[300]; pthread_barrier_init(&all, 0, 300);
            for (int i = 0; i < 300; i++) pthread_create(threads + i, 0, work, 0);
            for (int i = 0; i < 300; i++) pthread_join(threads[i], 0);
        }"#,
    );
    sandbox.ok("gpuwhy run --save e.json -- ./crowd");
    assert!(sandbox.json("e.json")["run"]["stops"].as_u64().unwrap() > 6000);
}

/// After a row of opens, at which the tracer hands over on one processor, it looks at its binding in every way.
fn bindings() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "bound",
        "",
        r#"#include <assert.h>
        #include <string.h>
        cpu_set_t all, one, now;
        void opens(void) { for (int i = 0; i < 5; i++) close(open("/etc/passwd", O_RDONLY)); }
        int has(cpu_set_t *set) { return !sched_getaffinity(0, sizeof now, &now) && CPU_EQUAL(&now, set); }
        char *listed(char *text) {
            int file = open("/proc/self/status", O_RDONLY); text[read(file, text, 4095)] = 0; close(file);
            return strtok(strstr(text, "Cpus_allowed:"), "\n");
        }
        int main(void) {
            static char first[4096], later[4096]; int status; char *list = listed(first);
            sched_getaffinity(0, sizeof all, &all); CPU_SET(sched_getcpu(), &one);
            for (int i = 0; i < 500; i++) {
                opens(); assert(has(&all));
                opens(); assert(!strcmp(list, listed(later)));
                opens(); if (!fork()) _exit(!has(&all));
                wait(&status); assert(!status);
                opens(); sched_setaffinity(0, sizeof one, &one); opens(); assert(has(&one));
                sched_setaffinity(0, sizeof all, &all);
            }
        }"#,
    );
    sandbox.ok("gpuwhy run -- ./bound");
}

fn grandchild() {
    let sandbox = Sandbox::new();
    sandbox.sh("gpuwhy run --save e.json -- sh -c 'cd /usr; ONLY_HERE=1 prlimit --nofile=77 false; exit'");
    let evidence = sandbox.json("e.json");
    let context = &processes(&evidence)[0]["context"];
    assert!(context["limits"].as_array().unwrap().iter().any(|limit| limit["name"] == "nofile" && limit["soft"] == 77));
    assert!(context["environment"].as_array().unwrap().contains(&serde_json::json!(["ONLY_HERE", "1"])));
    assert_eq!(context["cwd"], "/usr");
}

fn many_children() {
    let sandbox = Sandbox::new();
    sandbox.cc(
        "spawn",
        "",
        "int main(void) { for (int i = 0; i < 10000; i++) { if (!vfork()) _exit(1); wait(0); } return 9; }",
    );
    assert_eq!(sandbox.sh("gpuwhy run --save e.json -- ./spawn").status, 9);
    let evidence = sandbox.json("e.json");
    assert_eq!(evidence["run"]["started_processes"], 10_001);
    assert!(processes(&evidence).len() < 200 && evidence["run"]["notes"][0]["note"] == "dropped");
}

/// Apptainer forks the container's process, asks its helpers for their usage, and only then executes the program.
fn probe_before_exec() {
    let sandbox = Sandbox::new();
    sandbox.write("forked_first", "mkfifo go; (read _ < go; exec cat nothing) & ls --bogus; echo > go; wait $!");
    sandbox.write("same_process", "ls --bogus; exec cat nothing");
    for script in ["forked_first", "same_process"] {
        let report = sandbox.sh(&format!("gpuwhy run -- sh {script}")).stderr;
        assert!(report.contains("cat exited with status 1"), "{report}");
    }
}

fn late_rank() {
    let sandbox = Sandbox::new();
    let late = "(read _ < go; exec sh -c 'kill $$') &";
    sandbox.write("launcher", &format!("mkfifo go; {late} cat nothing; echo > go; wait; exit 1"));
    let report = sandbox.sh("gpuwhy run -- sh launcher").stderr;
    assert!(report.contains("cat exited with status 1"), "{report}");
}
