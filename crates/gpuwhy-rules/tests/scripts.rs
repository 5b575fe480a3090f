//! A script goes on after a failed step, and may then exit with 0.

use gpuwhy_model::{Evidence, JobOutcome, JobRecord, Report};
use gpuwhy_rules::diagnose;

const UNSTARTED: &str = "./mesh: error while loading shared libraries: libgsl.so.27: cannot open shared object file: No such file or directory\n";

fn work() -> String {
    (0..300).map(|step| format!("step {step} energy -1.{step}\n")).collect()
}

fn explain(log: &str, state: Option<&str>) -> Report {
    let mut scanner = gpuwhy_logs::Scanner::new("log");
    scanner.feed(log.as_bytes());
    let job = state.map(|state| JobRecord { state: state.into(), ..JobRecord::default() });
    diagnose(&Evidence { output: scanner.finish(), job, ..Evidence::default() }).report
}

fn confident(report: &Report) -> Option<&str> {
    report.causes.first().filter(|cause| cause.is_confident()).map(|cause| &*cause.id)
}

#[test]
fn a_failed_load_is_the_cause_of_what_follows_from_it_however_late() {
    let failed = format!("ERROR: Unable to locate a modulefile for 'gsl/2.4'\n{}", work());
    assert_eq!(confident(&explain(&(failed.clone() + UNSTARTED), None)), Some("module-load-failed"));
    let report = explain(&(failed + "ERROR: the time step fell below its minimum\n"), None);
    assert_eq!((confident(&report), &*report.hazards[0].id), (None, "module-load-failed"));
}

#[test]
fn a_step_that_never_started_is_the_cause_of_the_file_that_the_next_one_misses() {
    let missed = "Traceback (most recent call last):\n  File \"solve.py\", line 2, in <module>\n    open(name)\n\
                  FileNotFoundError: [Errno 2] No such file or directory: 'mesh.dat'\n";
    assert_eq!(confident(&explain(&format!("{UNSTARTED}{missed}"), None)), Some("library-missing"));
}

#[test]
fn a_status_of_0_does_not_hide_the_error() {
    let report = explain(&format!("{UNSTARTED}finished\n"), Some("COMPLETED"));
    assert_eq!((report.outcome, confident(&report)), (Some(JobOutcome::Failed), Some("library-missing")));
    for state in [None, Some("COMPLETED")] {
        let report = explain(&format!("{}job.sh: line 9: gnuplot: command not found\nJob finished\n", work()), state);
        assert_eq!((report.outcome, confident(&report)), (Some(JobOutcome::Succeeded), None));
        assert!(report.error.unwrap().text.contains("gnuplot") && report.notes[0].contains("set -e"));
    }
    assert!(explain(&format!("{UNSTARTED}{}Job finished\n", work()), Some("COMPLETED")).error.is_none());
}
