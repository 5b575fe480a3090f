//! Snapshots of whole reports, so that a change to the rules shows all that it does.
//!
//! `logs` diagnoses each cause's log cases, and `lab` the evidence that the lab recorded, which `privacy` checks first.
//! `outline` writes a report down without the renderers.
//!
//! `INSTA_UPDATE=always cargo test -p gpuwhy-rules --test snapshots [NAME]` accepts what changed; read it in `git
//! diff`.

mod lab;
mod logs;
mod outline;
mod privacy;
#[path = "../../../gpuwhy/tests/lab/scenario.rs"]
mod scenario;

use std::path::Path;
use std::process::ExitCode;

use libtest_mimic::Arguments;

fn main() -> ExitCode {
    libtest_mimic::run(&Arguments::from_args(), logs::tests().into_iter().chain(lab::tests()).collect()).exit_code()
}

/// Compares `text` with `folder/name.snap`.
fn assert_snapshot(folder: &Path, name: &str, text: &str) {
    insta::with_settings!({ snapshot_path => folder, prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, text);
    });
}
