//! The reports on all the logs in a cause's folder go into that folder's `reports.snap`.

use std::fs;
use std::path::{Path, PathBuf};

use gpuwhy_model::Evidence;
use libtest_mimic::Trial;

use crate::outline::outline;

pub fn tests() -> Vec<Trial> {
    let sections = entries(&Path::new(env!("CARGO_MANIFEST_DIR")).join("src/causes"));
    let folders = sections.iter().filter(|path| path.is_dir()).flat_map(|section| entries(section));
    let test = |folder: PathBuf| {
        Trial::test(format!("logs::{}", name(&folder)), move || {
            crate::assert_snapshot(&folder, "reports", &reports(&folder));
            Ok(())
        })
    };
    folders.filter(|path| path.is_dir()).map(test).collect()
}

fn reports(folder: &Path) -> String {
    let mut text = String::new();
    for log in entries(folder).iter().filter(|path| name(path).ends_with(".log")) {
        let mut scanner = gpuwhy_logs::Scanner::new("log");
        scanner.feed(&fs::read(log).unwrap());
        let report = gpuwhy_rules::diagnose(&Evidence { output: scanner.finish(), ..Evidence::default() }).report;
        text += &format!("== {}\n{}\n", name(log), outline(&serde_json::to_value(report).unwrap()));
    }
    text
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<PathBuf> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}

fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}
