//! The list of causes, and one cause's page.

use anstyle::Style;
use gpuwhy_rules::{Cause, SECTIONS, all_causes};

use super::{BOLD, GREEN, paint, paragraph};

pub fn catalogue() -> String {
    let column = all_causes().map(|cause| cause.id.as_str().len()).max().unwrap_or(0);
    let row = |cause: &Cause| format!("  {}  {}\n", paint(GREEN, &format!("{:column$}", cause.id)), cause.title());
    let sections = SECTIONS.iter().map(|section| {
        format!("{}\n{}", paint(BOLD, section.title), String::from_iter(section.causes.iter().map(row)))
    });
    sections.collect::<Vec<_>>().join("\n")
}

pub fn page(cause: &Cause, width: usize) -> String {
    let mut text = paragraph((GREEN, &format!("{}: ", cause.id)), (BOLD, cause.title()), 2, width);
    for (heading, body) in cause.id.page().split("\n## ").skip(1).filter_map(|part| part.split_once('\n')) {
        text += &format!("\n{}\n", paint(BOLD, heading));
        for block in body.trim().split("\n\n") {
            text += &paragraph((Style::new(), "  "), (Style::new(), &block.replace('\n', " ")), 2, width);
        }
    }
    text
}
