//! `run --prove`, `run --with`, `bisect`, `fix`, `undo` and `shm`, on the real binary.

#[path = "../support/mod.rs"]
mod support;

mod bisect;
mod crashes;
mod fix;
mod founding;
mod install;
mod modules;
mod prove;
mod shm;

fn main() -> std::process::ExitCode {
    support::run_tables(&[
        bisect::TESTS,
        crashes::TESTS,
        fix::TESTS,
        founding::TESTS,
        install::TESTS,
        modules::TESTS,
        prove::TESTS,
        shm::TESTS,
    ])
}
