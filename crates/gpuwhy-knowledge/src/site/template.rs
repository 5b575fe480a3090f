//! `{name}` in the text of a site's rule. `${name}` and all other braces are the shell's, and `{{name}}` gives `{name}`.

use std::sync::LazyLock;

use regex::{Captures, Regex};

static BRACES: LazyLock<Regex> = LazyLock::new(|| {
    let name = "[A-Za-z_][A-Za-z0-9_]*";
    Regex::new(&format!(r"\$\{{{name}\}}|\{{(?<plain>\{{{name}\}})\}}|\{{(?<name>{name})\}}")).expect("it is fixed")
});

pub(super) fn names(text: &str) -> impl Iterator<Item = &str> {
    BRACES.captures_iter(text).filter_map(|found| Some(found.name("name")?.as_str()))
}

/// The first that stands where the quotes around its value would not hold.
pub(super) fn quoted_name(command: &str) -> Option<&str> {
    let is_quoted = |before: &str| {
        let (mut quote, mut is_escaped) = (None, false);
        for c in before.chars() {
            match (c, quote) {
                _ if is_escaped => is_escaped = false,
                ('\\', None | Some('"' | '`')) => is_escaped = true,
                ('\'' | '"' | '`', None) => quote = Some(c),
                _ if Some(c) == quote => quote = None,
                _ => {}
            }
        }
        quote.is_some() || is_escaped
    };
    let mut names = BRACES.captures_iter(command).filter_map(|found| found.name("name"));
    names.find(|name| is_quoted(&command[..name.start() - 1])).map(|name| name.as_str())
}

pub fn fill(text: &str, value: impl Fn(&str) -> String) -> String {
    let filled = |found: &Captures| match found.name("name") {
        Some(name) => value(name.as_str()),
        None => found.name("plain").map_or(&found[0], |plain| plain.as_str()).to_owned(),
    };
    BRACES.replace_all(text, filled).into_owned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fills_names_and_leaves_other_braces() {
        assert_eq!(
            fill("{a} ${a} {{a}} {} {a,b} {print $1}", |name| format!("<{{{name}}}>")),
            "<{a}> ${a} {a} {} {a,b} {print $1}"
        );
    }

    #[test]
    fn finds_a_name_inside_the_shells_quotes() {
        let commands = ["ls '{a}'", "ls \"x {a}\"", "ls `x {a}`", r"ls \{a}", "ls 'x'{a} \"it's\" \\' {b}"];
        assert_eq!(commands.map(quoted_name), [Some("a"), Some("a"), Some("a"), Some("a"), None]);
    }
}
