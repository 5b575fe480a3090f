//! What a build wrote, and where its tools and dependencies lie.

mod cache;
mod directories;
mod fortran;
mod installed;
mod logs;

use gpuwhy_model::facts::BuildFacts;
pub use logs::read_build_logs;

use crate::{Host, toolchain};

pub(crate) fn answer(host: &Host, asked: BuildFacts) -> BuildFacts {
    BuildFacts {
        program_copies: host.each(asked.program_copies, |q| q.who, installed::programs),
        package_files: host.each(asked.package_files, |q| q.who, installed::packages),
        cmake_caches: host.each(asked.cmake_caches, |q| q.who, cache::cache),
        symbol_providers: host.each(asked.symbol_providers, |q| q.who, toolchain::providers),
        fortran_modules: host.each(asked.fortran_modules, |q| q.who, fortran::module),
    }
}
