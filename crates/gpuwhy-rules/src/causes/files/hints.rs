//! What a message alone says about a file and its place.

use super::caches::Cache;
use crate::engine::prelude::*;

pub fn is_cache(path: &str) -> bool {
    Cache::holding(path).is_some()
}

pub fn is_temporary(path: &str) -> bool {
    path.split('/').any(|part| ["tmp", "temp", "tmpdir"].contains(&part))
}

/// Whether the path starts where sites usually mount a network or parallel file system.
pub fn looks_shared(path: &str) -> bool {
    let marks = ["nfs", "lustre", "gpfs", "beegfs", "ceph", "weka", "panfs", "fsx", "efs", "shared", "global"];
    path.split('/').take(3).any(|part| marks.iter().any(|mark| part.contains(mark)))
}

/// Whether a Python traceback shows that the failing call was to `create`, `execute` or `share` something.
pub fn step<'a>(case: &Case<'a>, symptom: &'a Symptom, what: &str) -> bool {
    case.near(kind::PYTHON_FILE_STEP, symptom).any(|frame| frame.field(field::STEP) == Some(what))
}
