//! Reads a snapshot or a saved run that was named on the command line.

use std::fs::File;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use gpuwhy_model::Evidence;

/// `output` is where the report will go, which must not be this file.
pub fn read(path: &Path, output: Option<&Path>) -> Result<Evidence> {
    let is_output = output
        .and_then(|output| output.canonicalize().ok())
        .is_some_and(|output| path.canonicalize().ok() == Some(output));
    ensure!(!is_output, "--output would overwrite {}, which is to be read", path.display());
    File::open(path).and_then(gpuwhy_logs::read_evidence).with_context(|| format!("cannot read {}", path.display()))
}
