//! A document as Markdown, for a ticket.

use gpuwhy_model::printable;

use super::document::{
    Below, Block, Branch, Entry, List, Marker, Table, in_full, labelled, quotation, table_of_differences,
    table_of_fields,
};

fn escape(text: &str) -> String {
    let escaped = printable(text)
        .chars()
        .flat_map(|c| "\\`*_[]<>&|#~!$@".contains(c).then_some('\\').into_iter().chain([c]))
        .collect::<String>();
    // At the start of a line these would begin a list or underline a heading.
    let escaped = escaped.trim_start();
    let digits = escaped.len() - escaped.trim_start_matches(|c: char| c.is_ascii_digit()).len();
    if escaped[digits..].starts_with(['-', '+', '=', '.', ')']) {
        format!("{}\\{}", &escaped[..digits], &escaped[digits..])
    } else {
        escaped.into()
    }
}

/// No run of backticks in it is as long as its fence.
fn fenced(text: &str, indent: &str) -> String {
    let fence = "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
    [&*fence]
        .into_iter()
        .chain(text.lines())
        .chain([&*fence])
        .map(|line| format!("{indent}{}\n", printable(line)))
        .collect()
}

fn list(list: &List) -> String {
    let entry = |(index, entry): (usize, &Entry)| {
        let marker = match list.marker {
            Marker::Numbers => format!("{}. ", index + 1),
            Marker::None if entry.label.is_empty() => String::new(),
            _ => "- ".into(),
        };
        let indent = " ".repeat(marker.len());
        let below = match &entry.below {
            Some(Below::Quote(place, lines)) => fenced(&quotation(place, lines), &indent),
            Some(Below::Command(line)) => fenced(&printable(line), &indent),
            Some(Below::Remark(remark)) => format!("{indent}- {}\n", escape(remark)),
            None => String::new(),
        };
        format!("{marker}{}\n{below}", escape(&labelled(&entry.label, &entry.text)))
    };
    let are_paragraphs = list.marker == Marker::None && list.entries.iter().all(|entry| entry.label.is_empty());
    Vec::from_iter(list.entries.iter().enumerate().map(entry)).join(if are_paragraphs { "\n" } else { "" })
}

fn table((headings, rows): Table) -> String {
    let row = |cells: Vec<String>| format!("| {} |\n", cells.join(" | "));
    let head =
        row(headings.iter().map(|heading| heading.to_string()).collect()) + &row(vec!["---".into(); headings.len()]);
    rows.iter().fold(head, |table, cells| table + &row(cells.iter().map(|cell| escape(cell)).collect()))
}

fn tree(branches: &[Branch], indent: &str) -> String {
    let mut text = String::new();
    for stem in branches.iter().map(Branch::stem) {
        for (index, branch) in stem.iter().enumerate() {
            let ends = String::from_iter(branch.ends.iter().map(|who| format!("  <- {who}")));
            text += &format!("{indent}{} {}{ends}\n", if index == 0 { '+' } else { ' ' }, branch.label);
        }
        text += &tree(&stem[stem.len() - 1].branches, &format!("{indent}  "));
    }
    text
}

pub fn markdown(blocks: &[Block]) -> String {
    let block = |(index, block): (usize, &Block)| match block {
        Block::Heading(_, label, text) if index == 0 => Some(format!("# gpuwhy: {}\n", escape(&labelled(label, text)))),
        Block::Heading(_, label, text) => Some(format!("## {}\n", escape(&labelled(label, text)))),
        Block::List(entries) => Some(list(entries)),
        Block::Fields(fields) => Some(table(table_of_fields(fields))),
        Block::Code(text) => Some(fenced(text, "")),
        Block::Differences(all) => Some(table(table_of_differences(all))),
        Block::Tree(roots) => Some(fenced(&tree(roots, ""), "")),
        Block::Grid(..) | Block::Break | Block::Details(_) => None,
    };
    Vec::from_iter(in_full(blocks).into_iter().enumerate().filter_map(block)).join("\n")
}
