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

/// Caches, temporary directories, and the hidden directories that runtimes make in a home.
pub fn is_scratch(path: &str) -> bool {
    let marks = ["cache", "/.config", "/.local", "/.nv", "/.theano", "/.keras", "/nonexistent"];
    is_temporary(path) || is_cache(path) || path.starts_with("/.") || marks.iter().any(|mark| path.contains(mark))
}

/// The part of a path below a home directory.
pub fn in_home(path: &str) -> Option<&str> {
    let below = path.strip_prefix("/home/")?;
    Some(if is_hidden(below) { below } else { below.split_once('/').map_or("", |(_, rest)| rest) })
}

pub fn is_hidden(name: &str) -> bool {
    name.starts_with('.')
}

/// Devices, shared memory and the system's own files are other causes' business, and Python needs no bytecode cache.
pub fn is_system(path: &str) -> bool {
    let places = ["/dev/", "/proc/", "/sys/", "/run/", "/etc/", "/var/cache/", "/tmp/nvidia-mps", "/tmp/.X11"];
    places.iter().any(|place| path.starts_with(place)) || path.contains("__pycache__")
}
