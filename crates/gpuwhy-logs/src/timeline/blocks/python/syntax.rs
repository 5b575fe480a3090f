//! The lines that a traceback is made of, in its plain form and as Rich and IPython draw it.

use std::sync::LazyLock;

use gpuwhy_model::Frame;
use regex::bytes::Regex;

use crate::lines::excerpt;
use crate::pattern;

pub const HEADING: &str = "Traceback (most recent call last)";

/// What a logger puts before every line of a traceback. It has the same letters each time, and other digits.
#[derive(Clone, Copy, Default)]
pub struct Margin<'a>(pub &'a str);

impl Margin<'_> {
    /// The text within the margin and within the borders of a Rich box or an exception group, and its indentation
    /// there.
    pub fn strip(self, text: &str, mut indent: usize) -> (&str, usize) {
        let margin = self.0.trim_end().as_bytes();
        let is_alike =
            |(ours, theirs): (&u8, u8)| *ours == theirs || (ours.is_ascii_digit() && theirs.is_ascii_digit());
        let mut text = text;
        if !margin.is_empty() && text.len() >= margin.len() && margin.iter().zip(text.bytes()).all(is_alike) {
            text = &text[margin.len()..];
            indent = (text.len() - text.trim_start().len()).saturating_sub(1);
        }
        let text = text.trim_start();
        match text.strip_prefix(['|', '│']) {
            Some(inner) => {
                (inner.trim_end_matches('│').trim(), (inner.len() - inner.trim_start().len()).saturating_sub(1))
            }
            None => (text, indent),
        }
    }
}

pub fn frame(text: &str) -> Option<Frame> {
    static FRAME: LazyLock<Regex> = LazyLock::new(|| {
        let forms = [
            r#"File "([^"]+)", line (\d+)(?:, in (\S+)|$)"#,
            r"^(?:File )?(\S+\.pyx?|<[^>]+>):(\d+),? in (\S+?)(?:\(|$)",
            r"^(?:Cell|Input) (In ?\[\d*\])(?:, line (\d+)|, in .*)()",
            r"^(\S+\.py|<ipython-input[^>]*>)() in (\S+?)(?:\(|$)",
            r"^File (\S+\.py):(\d+)()$",
        ];
        pattern(&forms.join("|"))
    });
    let found = FRAME.captures(text.as_bytes())?;
    let start = (1..found.len()).step_by(3).find(|group| found.get(*group).is_some())?;
    let part = |offset: usize| found.get(start + offset).map_or("", |part| &text[part.range()]);
    Some(Frame::python(excerpt(part(2), 0), excerpt(part(0), 0), part(1).parse().ok()))
}

/// The same, where the blanks may have been lost at the ends of rows.
pub fn folded_frame(text: &str) -> Option<Frame> {
    let (file, rest) = text.split_once(".py:")?;
    let (line, function) = rest.split_once("in")?;
    let is_one = !file.contains(' ') && !function.trim().contains([' ', '/']);
    let line = Some(line.trim().parse().ok()?);
    is_one.then(|| Frame::python(excerpt(function.trim(), 0), excerpt(&format!("{file}.py"), 0), line))
}

/// The name and the message, if `text` could be the last line of a traceback. `is_expected` where frames stand above
/// it.
pub fn exception(text: &str, is_expected: bool) -> Option<(&str, &str)> {
    const ENDINGS: [&str; 5] = ["Error", "Exception", "Interrupt", "SystemExit", "StopIteration"];
    let (name, message) = match text.split_once(':') {
        Some((name, message)) if message.is_empty() || message.starts_with(' ') => (name, message.trim_start()),
        Some(_) => return None,
        None => (text, ""),
    };
    // Ray names the class within its own: `RayTaskError(KeyError)`.
    let name = name.strip_suffix(')').and_then(|name| name.split_once('(')).map_or(name, |(outer, _)| outer);
    let is_name = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_.<>".contains(&byte));
    let class = name.rsplit('.').next().unwrap_or_default().trim_start_matches('_');
    let is_usual = ENDINGS.iter().any(|ending| class.ends_with(ending)) && name != "Error";
    let is_class =
        class.starts_with(|c: char| c.is_ascii_uppercase()) && class.contains(|c: char| c.is_ascii_lowercase());
    let is_qualified = name.contains('.') && !message.is_empty() && !["py", "sh", "c", "cc", "cpp"].contains(&class);
    (is_name && (is_usual && is_class || is_expected && (is_class || is_qualified))).then_some((name, message))
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Link {
    /// The next exception was raised after this one.
    Later,
    /// The next was raised in a worker or a task, and this one hands it on.
    Within,
}

pub fn link(text: &str) -> Option<Link> {
    const LATER: [&str; 2] = ["During handling of the above exception", "The above exception was the direct cause"];
    let is_member = text.starts_with('+') && text.contains("---- ");
    if LATER.iter().any(|link| text.starts_with(link)) {
        Some(Link::Later)
    } else if is_member
        || text.starts_with("Original Traceback")
        || text.ends_with("terminated with the following error:")
    {
        Some(Link::Within)
    } else {
        None
    }
}
