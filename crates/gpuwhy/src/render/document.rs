//! A report as blocks, which Markdown and HTML both show. Every string in a block is plain text.

use std::collections::BTreeMap;

use gpuwhy_model::{Confidence, Finding, Report, Severity, Statement, Task, Wait};

use crate::destination::without_colours;

#[derive(Clone)]
pub enum Block {
    Title(String),
    Heading(String, Option<Severity>),
    Paragraph(String),
    List(Vec<Item>),
    /// From the cause to the symptom.
    Chain(Vec<Item>),
    Code(String),
    Table(Vec<&'static str>, Vec<Vec<String>>),
    /// All nodes; and for each finding its label, its nodes and its severity.
    Grid(Vec<String>, Vec<(String, Vec<String>, Option<Severity>)>),
}

/// A sentence, and a line to show as it is.
pub type Item = (String, Option<String>);

impl Block {
    pub fn map(self, change: &dyn Fn(&str) -> String) -> Block {
        let all = |texts: Vec<String>| texts.iter().map(|text| change(text)).collect();
        let items = |items: Vec<Item>| {
            items.into_iter().map(|(says, line)| (change(&says), line.as_deref().map(change))).collect()
        };
        match self {
            Block::Title(text) => Block::Title(change(&text)),
            Block::Heading(text, severity) => Block::Heading(change(&text), severity),
            Block::Paragraph(text) => Block::Paragraph(change(&text)),
            Block::List(list) => Block::List(items(list)),
            Block::Chain(list) => Block::Chain(items(list)),
            Block::Code(text) => Block::Code(change(&text)),
            Block::Table(headings, rows) => Block::Table(headings, rows.into_iter().map(all).collect()),
            Block::Grid(nodes, rows) => Block::Grid(
                all(nodes),
                rows.into_iter().map(|(label, nodes, severity)| (change(&label), all(nodes), severity)).collect(),
            ),
        }
    }
}

pub fn of(report: &Report) -> Vec<Block> {
    let mut blocks = vec![Block::Title(format!("gpuwhy: {}", report.summary))];
    blocks.extend(report.run.iter().map(|run| Block::Code(gpuwhy_model::printable(&run.command.join(" ")).into())));
    blocks.extend(chain(&report.evidence));
    blocks.extend(report.causes.iter().chain(&report.hazards).flat_map(finding));
    if let Some(load) = &report.load {
        blocks.extend([
            Block::Heading("Libraries".into(), None),
            Block::Code(without_colours(&super::library_tree(load))),
        ]);
    }
    blocks.extend(list("Processes", waits(&report.processes)));
    blocks.extend(table(
        "The stack",
        vec!["part", "state"],
        report.stack.iter().map(|layer| vec![layer.name.clone(), layer.says.clone()]).collect(),
    ));
    blocks.extend(list("Harmless", report.harmless.iter().map(|one| one.says.clone())));
    blocks.extend(list("Not checked", report.unchecked.iter().map(|one| format!("{}: {}", one.what, one.why))));
    blocks.extend(list("Notes", report.notes.clone()));
    blocks
}

fn finding(found: &Finding) -> Vec<Block> {
    let (word, severity) = match (found.severity, found.confidence) {
        (Some(severity), _) => (format!("{severity:?}"), severity),
        (None, Confidence::Possible) => ("Possible cause".into(), Severity::Warning),
        (None, confidence) => (format!("{confidence:?} cause"), Severity::Critical),
    };
    let mut blocks =
        vec![Block::Heading(format!("{word}: {}", found.id), Some(severity)), Block::Paragraph(found.headline.clone())];
    blocks.extend(found.nodes.iter().map(|nodes| Block::Paragraph(format!("Nodes: {nodes}"))));
    blocks.extend(found.experiment.iter().map(|shown| Block::Paragraph(shown.to_string())));
    blocks.extend(chain(&found.evidence));
    let settle = found.settle.iter().map(|command| ("To settle it:".to_owned(), Some(command.clone())));
    let remedies = found
        .remedies
        .iter()
        .map(|one| (format!("{}: {}", if one.needs_root { "Admin" } else { "Fix" }, one.title), one.command.clone()));
    blocks.push(Block::List(
        settle.chain(remedies).chain(found.avoid.iter().map(|advice| (format!("Avoid: {advice}"), None))).collect(),
    ));
    blocks
}

fn chain(statements: &[Statement]) -> Option<Block> {
    let item = |one: &Statement| {
        (one.says.clone(), one.excerpt.as_ref().map(|line| format!("{} | {}", line.place(), line.text)))
    };
    (!statements.is_empty()).then(|| Block::Chain(statements.iter().map(item).collect()))
}

fn list(heading: &str, lines: impl IntoIterator<Item = String>) -> Vec<Block> {
    let items: Vec<Item> = lines.into_iter().map(|line| (line, None)).collect();
    if items.is_empty() { Vec::new() } else { vec![Block::Heading(heading.into(), None), Block::List(items)] }
}

pub fn table(heading: &str, columns: Vec<&'static str>, rows: Vec<Vec<String>>) -> Vec<Block> {
    if rows.is_empty() { Vec::new() } else { vec![Block::Heading(heading.into(), None), Block::Table(columns, rows)] }
}

/// A line for each group of processes that do the same, the rarest first.
pub fn waits(tasks: &[Task]) -> Vec<String> {
    let mut groups: BTreeMap<(&str, String), Vec<&Task>> = BTreeMap::new();
    tasks.iter().for_each(|task| groups.entry((&task.name, task.wait.to_string())).or_default().push(task));
    let mut groups: Vec<Vec<&Task>> = groups.into_values().collect();
    groups.sort_by_key(|group| (group[0].wait == Wait::Child, group.len(), group[0].pid));
    let line = |group: &Vec<&Task>| {
        let (first, more) =
            (group[0], if group.len() > 1 { format!(", and {} more like it", group.len() - 1) } else { String::new() });
        let cpu = if first.cpu > 0 { format!(" ({}% CPU)", first.cpu) } else { String::new() };
        format!("{} {}{cpu}{more}", first.label(), first.wait)
    };
    groups.iter().take(20).map(line).collect()
}
