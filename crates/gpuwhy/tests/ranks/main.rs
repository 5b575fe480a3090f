//! Jobs that hang, on real PyTorch, Open MPI, MPICH and Slurm: which rank, and which line.

#[path = "../support/mod.rs"]
mod support;

mod crashes;
mod dumps;
mod harmless;
mod mpi;
mod obstacles;
mod python;

fn main() -> std::process::ExitCode {
    support::run_tables(&[crashes::TESTS, dumps::TESTS, harmless::TESTS, mpi::TESTS, obstacles::TESTS, python::TESTS])
}
