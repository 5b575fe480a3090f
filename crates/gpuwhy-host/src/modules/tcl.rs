//! Reads the commands of a Tcl module file, and works out the words in them.

use std::collections::HashMap;

use super::file::{LONGEST_VALUE, Module};

const DEEPEST: usize = 32;

struct Reader<'m> {
    module: &'m mut Module,
    locals: HashMap<String, Option<String>>,
    variable: &'m dyn Fn(&str) -> Option<String>,
}

/// `None` where only running the file would tell.
type Word = Option<String>;

pub fn read(text: &str, module: &mut Module, variable: &dyn Fn(&str) -> Option<String>) -> Result<(), String> {
    Reader { module, locals: HashMap::new(), variable }.script(text, 0).map(drop)
}

impl Reader<'_> {
    /// The value of its last command.
    fn script(&mut self, mut text: &str, depth: usize) -> Result<Word, String> {
        if depth > DEEPEST {
            return Err("it is nested too deeply".into());
        }
        let (mut words, mut value) = (Vec::new(), None);
        loop {
            text = text.trim_start_matches([' ', '\t', '\r']);
            if let Some(rest) = text.strip_prefix("\\\n") {
                text = rest;
            } else if text.is_empty() || text.starts_with(['\n', ';']) {
                if !words.is_empty() {
                    value = self.command(&std::mem::take(&mut words), depth)?;
                }
                let Some(rest) = text.get(1..) else { return Ok(value) };
                text = rest;
            } else if text.starts_with('#') && words.is_empty() {
                text = &text[text.find('\n').unwrap_or(text.len())..];
            } else if text.starts_with('{') {
                let (inside, rest) = enclosed(text, b'}')?;
                words.push(Some(inside.to_owned()));
                text = rest;
            } else {
                words.push(self.word(&mut text, depth)?);
            }
        }
    }

    fn word(&mut self, text: &mut &str, depth: usize) -> Result<Word, String> {
        let is_quoted = text.starts_with('"');
        *text = &text[usize::from(is_quoted)..];
        let mut word = Some(String::new());
        loop {
            let is_special = |c: char| "$[\\".contains(c) || if is_quoted { c == '"' } else { " \t\r\n;".contains(c) };
            let (plain, rest) = text.split_at(text.find(is_special).unwrap_or(text.len()));
            let (piece, rest, is_last) = match rest.as_bytes().first() {
                Some(b'$') => self.substitute(&rest[1..]).map(|(value, rest)| (value, rest, false))?,
                Some(b'[') => {
                    let (inside, rest) = enclosed(rest, b']')?;
                    (self.script(inside, depth + 1)?, rest, false)
                }
                Some(b'\\') if is_quoted || !rest.starts_with("\\\n") => {
                    let (escaped, rest) = rest[1..].split_at(rest[1..].ceil_char_boundary(1));
                    (Some(escaped.to_owned()), rest, false)
                }
                None if is_quoted => return Err("a string in it does not end".into()),
                _ => (Some(String::new()), &rest[usize::from(is_quoted)..], true),
            };
            word = word.zip(piece).map(|(word, piece)| word + plain + &piece).filter(|it| it.len() < LONGEST_VALUE);
            *text = rest;
            if is_last {
                return Ok(word);
            }
        }
    }

    /// The value of the variable whose name starts `text`, and what follows that name.
    fn substitute<'t>(&self, text: &'t str) -> Result<(Word, &'t str), String> {
        let text = text.trim_start_matches("::");
        let end = text.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(text.len());
        let (name, rest) = if text.starts_with('{') { enclosed(text, b'}')? } else { text.split_at(end) };
        if !rest.starts_with('(') {
            return Ok((self.locals.get(name).cloned().flatten(), rest));
        }
        let (key, rest) = enclosed(rest, b')')?;
        let set = self.locals.get(&format!("env({key})")).cloned();
        Ok((set.unwrap_or_else(|| (self.variable)(key)).filter(|_| name == "env"), rest))
    }

    fn command(&mut self, words: &[Word], depth: usize) -> Result<Word, String> {
        let is_option = |word: &Word| word.as_ref().is_some_and(|word| word.starts_with('-'));
        let mut rest = &words[1..];
        let known = Vec::from_iter(words.iter().map(|word| word.as_deref().unwrap_or_default()));
        match known[..] {
            ["set", name, _] => drop(self.locals.insert(name.into(), words[2].clone())),
            ["if", _, ref branches @ ..] => {
                let before = known[1..].iter();
                let bodies = before
                    .zip(branches)
                    .filter(|(before, it)| **before != "elseif" && !["else", "elseif", "then"].contains(it));
                for (_, body) in bodies {
                    self.script(body, depth + 1)?;
                }
            }
            ["file", "join", ..] => {
                return Ok(words[2..].iter().cloned().collect::<Option<Vec<_>>>().map(|it| it.join("/")));
            }
            ["file", "tail", path] => return Ok(words[2].as_ref().and(path.rsplit('/').next()).map(String::from)),
            ["file", "dirname", path] => return Ok(path.rsplit_once('/').map(|(directory, _)| directory.into())),
            ["module-info", "name"] => return Ok(Some(self.module.name.clone())),
            ["module", "load" | "add", ..] => self.module.record("load", &words[2..]),
            ["module", "use", ..] => {
                for directory in words[2..].iter().filter(|word| !is_option(word)) {
                    self.module.record("prepend_path", &[Some("MODULEPATH".into()), directory.clone()]);
                }
            }
            ["prereq", ..] => self.module.record("prereq_any", rest),
            ["prereq-all", ..] => self.module.record("prereq", rest),
            ["foreach" | "for" | "while" | "switch" | "eval", ..] => {
                self.module.is_partly_read |= known.iter().any(|body| body.contains("pend-path"));
            }
            [name, ..] => {
                if let ["setenv", variable, _] = known[..] {
                    self.locals.insert(format!("env({variable})"), words[2].clone());
                }
                while let Some(option) = rest.first().filter(|word| is_option(word)) {
                    let has_value = matches!(option.as_deref(), Some("-d" | "--delim"));
                    rest = rest.get(1 + usize::from(has_value)..).unwrap_or_default();
                }
                self.module.record(&name.replace('-', "_"), rest);
            }
            [] => {}
        }
        Ok(None)
    }
}

/// What lies between the bracket that starts `text` and its match, and what follows.
fn enclosed(text: &str, closing: u8) -> Result<(&str, &str), String> {
    let (opening, mut open, mut is_escaped) = (text.as_bytes()[0], 0, false);
    for (at, byte) in text.bytes().enumerate() {
        if !is_escaped {
            open += i64::from(byte == opening) - i64::from(byte == closing);
        }
        if open == 0 {
            return Ok((&text[1..at], &text[at + 1..]));
        }
        is_escaped = !is_escaped && byte == b'\\';
    }
    Err("its brackets do not match".into())
}
