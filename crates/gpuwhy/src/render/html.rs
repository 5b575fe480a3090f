//! A document as one page that needs no other file, and that may load or run nothing.

use std::collections::HashSet;

use gpuwhy_model::printable;

use super::document::{
    Below, Block, Branch, Entry, List, Marker, Table, Tone, in_full, labelled, quotation, table_of_differences,
    table_of_fields,
};

const STYLE: &str = include_str!("page.css");
/// With more nodes than this, a cell stands for several.
const MOST_CELLS: usize = 512;

fn escape(text: &str) -> String {
    printable(text)
        .replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
        .replace('"', "&quot;")
        .replace('\'', "&#39;")
}

fn class(tone: Tone) -> &'static str {
    match tone {
        Tone::Critical => "critical",
        Tone::Warning => "warning",
        Tone::Good | Tone::Neutral => "other",
    }
}

fn preformatted(text: &str) -> String {
    format!("<pre>{}</pre>", Vec::from_iter(text.lines().map(escape)).join("\n"))
}

fn list(list: &List) -> String {
    let entry = |entry: &Entry| {
        let label = if entry.label.is_empty() { String::new() } else { format!("<b>{}:</b> ", escape(&entry.label)) };
        let below = match &entry.below {
            Some(Below::Quote(place, lines)) => preformatted(&quotation(place, lines)),
            Some(Below::Command(line)) => preformatted(&printable(line)),
            Some(Below::Remark(remark)) => format!("<br><small>{}</small>", escape(remark)),
            None => String::new(),
        };
        format!("<li>{label}{}{below}</li>\n", escape(&entry.text))
    };
    let entries = String::from_iter(list.entries.iter().map(entry));
    match list.marker {
        Marker::Numbers => format!("<ol>{entries}</ol>"),
        Marker::Bullets => format!("<ul>{entries}</ul>"),
        Marker::None | Marker::Aligned => format!("<ul class=\"plain\">{entries}</ul>"),
    }
}

fn table((headings, rows): Table) -> String {
    let row = |cells: &Vec<String>| {
        format!("<tr>{}</tr>\n", String::from_iter(cells.iter().map(|cell| format!("<td>{}</td>", escape(cell)))))
    };
    let head = String::from_iter(headings.iter().map(|heading| format!("<th>{heading}</th>")));
    format!("<table><tr>{head}</tr>\n{}</table>", String::from_iter(rows.iter().map(row)))
}

fn grid(nodes: &[String], rows: &[(String, Vec<String>, Tone)]) -> String {
    let row = |(label, its, tone): &(String, Vec<String>, Tone)| {
        let its: HashSet<&String> = its.iter().collect();
        let cell = |group: &[String]| match group.iter().find(|node| its.contains(node)) {
            Some(node) => format!("<i class=\"{}\" title=\"{}\"></i>", class(*tone), escape(node)),
            None => format!("<i title=\"{}\"></i>", escape(&group[0])),
        };
        let cells: String = nodes.chunks(nodes.len().div_ceil(MOST_CELLS).max(1)).map(cell).collect();
        format!("<tr><th>{}</th><td>{}</td><td class=\"cells\">{cells}</td></tr>\n", escape(label), its.len())
    };
    let range = nodes
        .first()
        .zip(nodes.last())
        .map(|(first, last)| format!("{} to {}", escape(first), escape(last)))
        .unwrap_or_default();
    format!(
        "<table class=\"grid\"><tr><th>finding</th><th>nodes</th><th>{range}</th></tr>\n{}</table>",
        String::from_iter(rows.iter().map(row))
    )
}

fn tree(branches: &[Branch]) -> String {
    let frame = |(index, branch): (usize, &&Branch)| {
        let count = if index == 0 && branch.count > 1 {
            format!("<small>&times;{}</small>", branch.count)
        } else {
            String::new()
        };
        let ends = String::from_iter(branch.ends.iter().map(|who| format!("<b>{}</b>", escape(who))));
        format!("<div>{}{count}{ends}</div>\n", escape(&branch.label))
    };
    let item = |stem: Vec<&Branch>| {
        let below = &stem[stem.len() - 1].branches;
        let below = if below.is_empty() { String::new() } else { format!("<ul>{}</ul>", tree(below)) };
        format!("<li>{}{below}</li>", String::from_iter(stem.iter().enumerate().map(frame)))
    };
    branches.iter().map(Branch::stem).map(item).collect()
}

pub fn html(blocks: &[Block]) -> String {
    let block = |(index, block): (usize, &Block)| match block {
        Block::Heading(tone, label, text) if index == 0 => {
            format!("<h1 class=\"{}\">gpuwhy: {}</h1>", class(*tone), escape(&labelled(label, text)))
        }
        Block::Heading(tone, label, text) => {
            format!("<h2 class=\"{}\">{}</h2>", class(*tone), escape(&labelled(label, text)))
        }
        Block::List(entries) => list(entries),
        Block::Fields(fields) => table(table_of_fields(fields)),
        Block::Code(text) => preformatted(text),
        Block::Differences(all) => table(table_of_differences(all)),
        Block::Grid(nodes, rows) => grid(nodes, rows),
        Block::Tree(roots) => format!("<ul class=\"tree\">{}</ul>", tree(roots)),
        Block::Break | Block::Details(_) => String::new(),
    };
    format!(
        "<!DOCTYPE html>\n<html lang=\"en\"><head><meta charset=\"utf-8\"><title>gpuwhy</title>\n\
         <meta name=\"viewport\" content=\"width=device-width\">\n\
         <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
         <style>\n{STYLE}</style></head><body>\n{}\n</body></html>\n",
        Vec::from_iter(in_full(blocks).into_iter().enumerate().map(block)).join("\n")
    )
}
