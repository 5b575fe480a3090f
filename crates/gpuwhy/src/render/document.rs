//! The document that every form of a report shows.
//!
//! `report` and `machines` decide what a result says and in which order, as a list of blocks. `text`, `markdown` and
//! `html` decide only how each kind of block looks. Text must fit a screen, so it leaves out what is marked as detail.
//! Every string in a block is plain text, which each form escapes in its own way.

use gpuwhy_model::{Difference, Outlier, Severity, printable};

#[derive(Clone)]
pub enum Block {
    /// A label such as `cause[id]`, which may be empty, and a sentence. The first heading is the title.
    Heading(Tone, String, String),
    List(List),
    /// Names and their values.
    Fields(Vec<(String, String)>),
    /// Lines to show as they are.
    Code(String),
    /// Between two machines, `nodes` is empty.
    Differences(Vec<Outlier>),
    /// All nodes; and for each finding its label, its nodes and its tone. Only HTML can draw it.
    Grid(Vec<String>, Vec<(String, Vec<String>, Tone)>),
    /// Stacks that share their outer frames.
    Tree(Vec<Branch>),
    /// A blank line in text. The other forms set all blocks apart.
    Break,
    Details(Vec<Block>),
}

#[derive(Clone, Default)]
pub struct Branch {
    pub label: String,
    /// Of the processes at it or below it.
    pub count: u64,
    /// Those that are at it.
    pub ends: Vec<String>,
    pub branches: Vec<Branch>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Tone {
    Critical,
    Warning,
    Good,
    Neutral,
}

#[derive(Clone)]
pub struct List {
    pub marker: Marker,
    pub entries: Vec<Entry>,
    /// Entries beyond this many are detail.
    pub brief: usize,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Marker {
    None,
    /// The labels are short, and the sentences line up behind them.
    Aligned,
    Bullets,
    /// From the cause to the symptom.
    Numbers,
}

#[derive(Clone, Default)]
pub struct Entry {
    /// A word or two, or nothing.
    pub label: String,
    pub text: String,
    pub below: Option<Below>,
}

#[derive(Clone)]
pub enum Below {
    /// Where some output stands, and its lines.
    Quote(String, String),
    /// A shell line.
    Command(String),
    Remark(String),
}

pub trait Rewrite {
    fn text(&self, text: &str) -> String;

    /// `None` if it may not be shown.
    fn command(&self, line: &str) -> Option<String>;
}

impl Block {
    pub fn heading(text: impl Into<String>) -> Block {
        Block::Heading(Tone::Neutral, String::new(), text.into())
    }

    pub fn list(marker: Marker, entries: impl IntoIterator<Item = Entry>) -> Block {
        Block::brief_list(marker, usize::MAX, entries)
    }

    pub fn brief_list(marker: Marker, brief: usize, entries: impl IntoIterator<Item = Entry>) -> Block {
        Block::List(List { marker, entries: entries.into_iter().collect(), brief })
    }

    /// Changes every string that may have come from outside.
    pub fn rewrite(&mut self, change: &impl Rewrite) {
        let rewrite = |text: &mut String| *text = change.text(text);
        match self {
            Block::Heading(_, _, text) | Block::Code(text) => rewrite(text),
            Block::List(list) => {
                for entry in &mut list.entries {
                    rewrite(&mut entry.text);
                    match &mut entry.below {
                        Some(Below::Quote(place, lines)) => [place, lines].into_iter().for_each(rewrite),
                        Some(Below::Remark(text)) => rewrite(text),
                        Some(Below::Command(line)) => {
                            let withheld =
                                || Below::Remark("the command is withheld, since it would hold a secret".into());
                            entry.below = Some(change.command(line).map_or_else(withheld, Below::Command));
                        }
                        None => {}
                    }
                }
            }
            Block::Fields(fields) => fields.iter_mut().flat_map(|(name, value)| [name, value]).for_each(rewrite),
            Block::Differences(all) => {
                for Outlier { difference: Difference { name, good, bad, .. }, nodes } in all {
                    [name, nodes].into_iter().chain(good).chain(bad).for_each(rewrite);
                }
            }
            Block::Grid(nodes, rows) => {
                let in_rows = rows.iter_mut().flat_map(|(label, nodes, _)| nodes.iter_mut().chain([label]));
                nodes.iter_mut().chain(in_rows).for_each(rewrite);
            }
            Block::Tree(roots) => {
                let mut open = Vec::from_iter(roots);
                while let Some(Branch { label, ends, branches, .. }) = open.pop() {
                    ends.iter_mut().chain([label]).for_each(rewrite);
                    open.extend(branches);
                }
            }
            Block::Break => {}
            Block::Details(blocks) => blocks.iter_mut().for_each(|block| block.rewrite(change)),
        }
    }
}

impl Branch {
    /// It and those below it, as far as there is only one way down. Deep stacks would not fit if each frame were indented.
    pub fn stem(&self) -> Vec<&Branch> {
        std::iter::successors(Some(self), |it| it.branches.first().filter(|_| it.branches.len() == 1)).collect()
    }
}

impl Entry {
    pub fn new(label: &str, text: impl Into<String>) -> Entry {
        Entry { label: label.into(), text: text.into(), below: None }
    }

    pub fn above(self, below: Option<Below>) -> Entry {
        Entry { below, ..self }
    }
}

impl From<Option<Severity>> for Tone {
    fn from(severity: Option<Severity>) -> Tone {
        match severity {
            Some(Severity::Critical) => Tone::Critical,
            Some(Severity::Warning) => Tone::Warning,
            None => Tone::Neutral,
        }
    }
}

/// `label: text`, or whichever of them there is.
pub fn labelled(label: &str, text: &str) -> String {
    if label.is_empty() { text.into() } else { format!("{label}: {text}").trim_end().into() }
}

/// A quote as lines of fixed width.
pub fn quotation(place: &str, lines: &str) -> String {
    let separator = if lines.contains('\n') { "\n" } else { " | " };
    format!("{}{separator}{lines}", printable(place))
}

/// For the forms that have room: the details too, and no block that is empty.
pub fn in_full(blocks: &[Block]) -> Vec<&Block> {
    let mut all = Vec::new();
    for block in blocks {
        match block {
            Block::Details(details) => all.extend(in_full(details)),
            Block::Break => {}
            Block::List(list) if list.entries.is_empty() => {}
            Block::Differences(differences) if differences.is_empty() => {}
            Block::Grid(_, rows) if rows.is_empty() => {}
            _ => all.push(block),
        }
    }
    all
}

/// Headings and rows.
pub type Table = (Vec<&'static str>, Vec<Vec<String>>);

pub fn table_of_fields(fields: &[(String, String)]) -> Table {
    (vec!["part", "state"], fields.iter().map(|(name, value)| vec![name.clone(), value.clone()]).collect())
}

pub fn table_of_differences(all: &[Outlier]) -> Table {
    let has_nodes = all.iter().any(|outlier| !outlier.nodes.is_empty());
    let row = |Outlier { difference, nodes }: &Outlier| {
        let Difference { kind, name, good, bad, why } = difference.clone();
        let [good, bad] = [good, bad].map(|value| value.unwrap_or("(none)".into()));
        if has_nodes {
            vec![nodes.clone(), kind, name, good, bad]
        } else {
            vec![kind, name, good, bad, why.unwrap_or_default()]
        }
    };
    let headings = if has_nodes {
        ["nodes", "kind", "name", "usual", "theirs"]
    } else {
        ["kind", "name", "good", "bad", "why it matters"]
    };
    (headings.into(), all.iter().map(row).collect())
}
