//! The two inputs that are one JSON document: gpuwhy's saved evidence, and Jupyter notebooks.

use std::io::{self, BufReader, Read};

use encoding_rs_io::DecodeReaderBytesBuilder;
use gpuwhy_model::Evidence;
use serde::Deserialize;

const LARGEST_EVIDENCE: u64 = 64 << 20;
/// Most of a large notebook is images, which are skipped without being held.
const LARGEST_NOTEBOOK: u64 = 256 << 20;

/// Without white space, a byte order mark, or the zeros of UTF-16.
fn squeezed(start: &[u8]) -> String {
    start.iter().filter(|byte| byte.is_ascii_graphic()).map(|byte| char::from(*byte)).collect()
}

fn decoded(reader: impl Read) -> impl Read {
    DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(reader)
}

pub fn is_evidence(start: &[u8]) -> bool {
    let start = squeezed(start);
    [r#"{"schema":"#, r#"{"facts":"#].iter().any(|first_key| start.starts_with(first_key))
}

/// Reads a snapshot or a saved run, also one that an editor or PowerShell gave a byte order mark.
pub fn read_evidence(reader: impl Read) -> io::Result<Evidence> {
    let mut json = Vec::new();
    decoded(reader).take(LARGEST_EVIDENCE + 1).read_to_end(&mut json)?;
    if json.len() as u64 > LARGEST_EVIDENCE {
        return Err(io::Error::other("it is over 64 MiB, which is too large for gpuwhy's evidence"));
    }
    let mut evidence = Evidence::from_json(&json).map_err(io::Error::other)?;
    crate::timeline::restore(&mut evidence);
    Ok(evidence)
}

/// Jupyter sorts the keys. Colab starts with the format, and Kaggle with the metadata, as a line of a JSON log may too.
pub fn is_notebook(start: &[u8]) -> bool {
    let start = squeezed(start);
    let names_a_kernel = start.contains(r#""kernelspec":{"#) || start.contains(r#""language_info":{"#);
    start.starts_with(r#"{"cells":["#)
        || start.starts_with(r#"{"nbformat"#)
        || (start.starts_with(r#"{"metadata":{"#) && names_a_kernel)
}

#[derive(Deserialize)]
struct Notebook {
    cells: Vec<Cell>,
}

#[derive(Deserialize)]
struct Cell {
    execution_count: Option<u64>,
    #[serde(default)]
    outputs: Vec<CellOutput>,
}

/// A stream has `text`, a result has `data`, and an error has the rest.
#[derive(Deserialize)]
struct CellOutput {
    text: Option<Multiline>,
    data: Option<Data>,
    ename: Option<String>,
    evalue: Option<String>,
    traceback: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Data {
    #[serde(rename = "text/plain")]
    plain: Option<Multiline>,
}

#[derive(Deserialize)]
#[serde(untagged)]
enum Multiline {
    Whole(String),
    /// Each has its own line end.
    Lines(Vec<String>),
}

impl CellOutput {
    fn into_text(self) -> String {
        if let Some(traceback) = self.traceback.filter(|lines| !lines.is_empty()) {
            return traceback.join("\n");
        }
        if let Some(name) = self.ename.filter(|name| !name.is_empty()) {
            return format!("{name}: {}", self.evalue.unwrap_or_default());
        }
        match self.text.or(self.data.and_then(|data| data.plain)) {
            Some(Multiline::Whole(text)) => text,
            Some(Multiline::Lines(lines)) => lines.concat(),
            None => String::new(),
        }
    }
}

/// What a notebook's cells printed, in the order that they were executed. Their source is left out.
pub fn notebook_log(reader: impl Read) -> io::Result<String> {
    let mut reader = decoded(reader).take(LARGEST_NOTEBOOK);
    let notebook: Notebook = serde_json::from_reader(BufReader::new(&mut reader)).map_err(|error| {
        if error.is_io() {
            error.into()
        } else if reader.limit() == 0 {
            io::Error::other("it is a notebook of over 256 MiB; send the output of the cell that failed")
        } else {
            io::Error::other(format!("it is a damaged notebook: {error}"))
        }
    })?;
    // A cell with no count was still running, or ran under an earlier kernel. It stays behind the cell above it.
    let mut count = 0;
    let mut cells = Vec::from_iter(notebook.cells.into_iter().map(|cell| {
        count = cell.execution_count.unwrap_or(count);
        (count, cell.outputs)
    }));
    cells.sort_by_key(|(count, _)| *count);

    let mut log = String::new();
    for output in cells.into_iter().flat_map(|(_, outputs)| outputs) {
        log += &output.into_text();
        if !log.is_empty() && !log.ends_with('\n') {
            log.push('\n');
        }
    }
    if log.is_empty() {
        return Err(io::Error::other("it is a notebook that was saved without outputs"));
    }
    Ok(log)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gives_the_outputs_in_the_order_of_execution() {
        let notebook = br#"{"metadata": {"kernelspec": {}}, "cells": [
            {"cell_type": "markdown", "source": "Error: not output"},
            {"execution_count": 9, "source": ["raise"], "outputs": [
                {"output_type": "stream", "text": ["loading\n", "50%"]},
                {"output_type": "error", "ename": "KeyError", "evalue": "1", "traceback": ["a\nb", "KeyError: 1"]}]},
            {"execution_count": 2, "outputs": [{"data": {"image/png": "AAAA", "text/plain": "<Figure>"}}]},
            {"execution_count": null, "outputs": [{"ename": "OSError", "evalue": "gone", "traceback": []}]}]}"#;
        assert!(is_notebook(notebook) && !is_notebook(br#"{"metadata": {"pod": "a"}, "message": "started"}"#));
        assert_eq!(notebook_log(&notebook[..]).unwrap(), "<Figure>\nOSError: gone\nloading\n50%\na\nb\nKeyError: 1\n");
    }
}
