//! Reads a shell script as a list of simple commands. Control flow is ignored, and nothing is run.

use std::collections::HashMap;

use gpuwhy_model::is_variable_name;

use crate::Side;

const KEYWORDS: [&str; 9] = ["if", "then", "else", "elif", "do", "!", "{", "(", "time"];

pub struct Command {
    pub first_line: u64,
    pub last_line: u64,
    /// Without redirections. A variable whose value is not known stays as it is written.
    pub words: Vec<String>,
    pub is_alone: bool,
    pub is_in_subshell: bool,
}

pub fn commands(side: &Side, text: &str) -> Vec<Command> {
    read(text, |name| side.variable(name).map(|value| value.lossy().into_owned()))
}

fn read(text: &str, inherited: impl Fn(&str) -> Option<String>) -> Vec<Command> {
    let (mut commands, mut assigned) = (Vec::new(), HashMap::new());
    let mut lines = (1..).zip(text.lines());
    while let Some((first_line, line)) = lines.next() {
        let (mut line, mut last_line) = (line.to_owned(), first_line);
        while line.ends_with('\\')
            && let Some((number, next)) = lines.next()
        {
            line.pop();
            (line, last_line) = (line + next, number);
        }
        let inside = line.trim().strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let Some(words) = shlex::split(&inside.unwrap_or(&line).replace(';', " ; ")) else { continue };
        let is_in_subshell = inside.is_some() || words.iter().any(|word| word == "|" || word == "|&");
        let parts = Vec::from_iter(words.split(|word| [";", "&&", "||", "|", "|&", "&"].contains(&&**word)));
        for part in &parts {
            let is_redirection = |word: &String| word.trim_start_matches(['1', '2', '&']).starts_with(['<', '>']);
            let plain =
                part.iter().skip_while(|word| KEYWORDS.contains(&&***word)).take_while(|it| !is_redirection(it));
            let value_of = |name: &str| assigned.get(name).cloned().or_else(|| inherited(name));
            let words = Vec::from_iter(plain.map(|word| expand(word, value_of)));
            if let [word] | [_, word] = &words[..]
                && (words.len() == 1 || words[0] == "export")
                && let Some((name, value)) = word.split_once('=').filter(|(name, _)| is_variable_name(name))
            {
                assigned.insert(name.to_owned(), value.to_owned());
            }
            let is_alone = parts.len() == 1 && words.len() == part.len();
            if !words.is_empty() {
                commands.push(Command { first_line, last_line, words, is_alone, is_in_subshell });
            }
        }
    }
    commands
}

/// Fills in `~`, `$NAME` and `${NAME}`. A list that grows is left as it is: a script may double one again and again.
fn expand(word: &str, value_of: impl Fn(&str) -> Option<String>) -> String {
    let word = word.strip_prefix("~/").map_or(word.replace("=~/", "=$HOME/"), |rest| format!("$HOME/{rest}"));
    let mut pieces = word.split('$');
    let mut expanded = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let end = piece.find(|c: char| !c.is_ascii_alphanumeric() && c != '_').unwrap_or(piece.len());
        let (name, rest) = piece.strip_prefix('{').and_then(|it| it.split_once('}')).unwrap_or(piece.split_at(end));
        match value_of(name).filter(|value| value.len() < 1024 && !gpuwhy_model::is_path_list(name)) {
            Some(value) => expanded += &(value + rest),
            None => expanded += &format!("${piece}"),
        }
    }
    expanded
}

#[cfg(test)]
mod tests {
    #[test]
    fn reads_commands_with_their_lines_and_variables() {
        let text =
            "#!/bin/sh\nV=1.2\nmodule load a/$V \\\n  b/${W} # c\nif true; then . ~/x 2>/dev/null; fi\nPATH=/a:$PATH";
        let commands = super::read(text, |name| ["HOME", "PATH"].contains(&name).then(|| "/h".into()));
        let shown =
            |it: &super::Command| format!("{}-{} {} {}", it.first_line, it.last_line, it.words.join(" "), it.is_alone);
        assert_eq!(
            Vec::from_iter(commands.iter().map(shown)),
            [
                "2-2 V=1.2 true",
                "3-4 module load a/1.2 b/${W} true",
                "5-5 true false",
                "5-5 . /h/x false",
                "5-5 fi false",
                "6-6 PATH=/a:$PATH true"
            ]
        );
    }
}
