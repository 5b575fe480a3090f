mod binutils_too_old;
mod cuda;
mod header_library_mismatch;
mod header_missing;
mod header_shadowed;
mod header_too_old;
mod host_compiler_unsupported;
mod link_library_missing;

mod packages;

mod reorder;
mod toolkit_mismatch;
mod tools;
mod vendor_names;

pub use tools::picture;

use crate::engine::cause::Cause;

pub const CAUSES: &[Cause] = &[
    header_shadowed::CAUSE,
    header_too_old::CAUSE,
    header_missing::CAUSE,
    header_library_mismatch::CAUSE,
    link_library_missing::CAUSE,
    host_compiler_unsupported::CAUSE,
    toolkit_mismatch::CAUSE,
    binutils_too_old::CAUSE,
];
