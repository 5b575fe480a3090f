//! Keeps secrets out of the evidence.

use std::borrow::Cow;
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};

use crate::{Environment, Evidence, Text, Timeline};

const MASK: &str = "<masked>";

/// Shorter values would mask ordinary words in the output.
const SHORTEST_SECRET: usize = 6;

/// Masks secrets by the name they are given under, by their shape, and wherever a value found either way recurs.
#[derive(Default)]
pub struct Masker {
    secrets: Vec<Vec<u8>>,
}

impl Masker {
    /// Masks all variables, arguments and output in `evidence`.
    pub fn mask(evidence: &mut Evidence) {
        let mut texts: Vec<&mut Text> = Vec::new();
        let mut masker = Masker::default();
        let mut environments = Vec::from_iter(evidence.machine.as_mut().map(|m| &mut m.shell.environment));
        let mut commands = Vec::new();
        if let Some(run) = &mut evidence.run {
            commands.push(&mut run.command);
            for process in &mut run.processes {
                commands.push(&mut process.arguments);
                environments.extend(process.context.as_mut().map(|context| &mut context.environment));
            }
        }
        for environment in environments {
            masker.variables(environment);
            texts.extend(environment.0.iter_mut().map(|(_, value)| value));
        }
        for arguments in commands {
            masker.arguments(arguments);
            texts.extend(arguments);
        }
        for text in texts {
            if let Cow::Owned(masked) = masker.bytes(text.bytes()) {
                *text = Text::from_bytes(masked);
            }
        }

        let output = &mut evidence.output;
        let mut texts = Vec::from_iter(output.tail.iter_mut().map(|line| &mut line.text));
        texts.extend(output.timeline.iter_mut().flat_map(Timeline::texts_mut));
        for symptom in &mut output.symptoms {
            texts.extend(symptom.fields.values_mut());
            texts.extend(symptom.latest.iter_mut().chain([&mut symptom.line]).map(|line| &mut line.text));
        }
        for text in texts {
            *text = String::from_utf8_lossy(&masker.bytes(text.as_bytes())).into_owned();
        }
    }

    /// Whether all or part of it stands for a secret.
    pub fn has_masked(text: &Text) -> bool {
        text.lossy().contains(MASK)
    }

    fn variables(&mut self, environment: &mut Environment) {
        for (name, value) in &mut environment.0 {
            if names_a_secret(&name.lossy()) {
                self.hide(value);
            }
        }
    }

    /// `--token VALUE`. The form with `=` is found by its shape.
    fn arguments(&mut self, arguments: &mut [Text]) {
        for index in 1..arguments.len() {
            let option = arguments[index - 1].lossy();
            let takes_secret = option.starts_with('-') && !option.contains('=') && names_a_secret(&option);
            if takes_secret && !arguments[index].bytes().starts_with(b"-") {
                self.hide(&mut arguments[index]);
            }
        }
        for argument in arguments {
            if let Some((name, value)) = argument.lossy().split_once('=')
                && !name.contains(' ')
                && names_a_secret(name)
            {
                self.hide(&mut value.into());
            }
        }
    }

    fn hide(&mut self, value: &mut Text) {
        if value.bytes().len() >= SHORTEST_SECRET && !self.secrets.iter().any(|known| known == value.bytes()) {
            self.secrets.push(value.bytes().to_vec());
        }
        if !value.is_empty() {
            *value = MASK.into();
        }
    }

    fn bytes<'a>(&self, text: &'a [u8]) -> Cow<'a, [u8]> {
        static NAMED: LazyLock<Regex> = LazyLock::new(|| {
            let before = r#"([A-Za-z][\w.-]*)(?:=|["']: ?|: )|(-[\w-]+) "#;
            pattern(&format!(r#"(?:{before})(?:(?:Bearer|Basic) )?("[^"]*"|'[^']*'|[^\s&;,"'=]+=*)"#))
        });
        static SHAPED: LazyLock<Regex> = LazyLock::new(|| {
            let in_url = r"(://[^/\s:@]*:)[^/\s@]+(@)";
            let by_prefix = r"\b(?:hf_|gh[opsu]_|github_pat_|glpat-|sk-|xox[abp]-|nvapi-|pypi-)[\w-]{20,}";
            pattern(&format!(r"{in_url}|{by_prefix}|\b(?:AKIA|ASIA)[A-Z0-9]{{16}}\b|\beyJ[\w-]+\.[\w-]+\.[\w-]+"))
        });

        let mut text = Cow::Borrowed(text);
        for secret in &self.secrets {
            let mut from = 0;
            while let Some(at) = text[from..].windows(secret.len()).position(|window| window == secret) {
                text.to_mut().splice(from + at..from + at + secret.len(), MASK.bytes());
                from += at + MASK.len();
            }
        }
        let mut from = 0;
        while let Some(found) = NAMED.captures_at(&text, from) {
            let (Some(name), Some(value)) = (found.get(1).or(found.get(2)), found.get(3)) else { break };
            let (name, value) = (String::from_utf8_lossy(name.as_bytes()).into_owned(), value.range());
            // A value that is no secret may itself begin the next pair.
            from = value.start;
            // Prose says "key: 7" and "token: x" about much that is no secret.
            let prose = text[value.start - 1] == b' ' && ["key", "token", "pass"].contains(&&*name.to_lowercase());
            if names_a_secret(&name) && !prose {
                from += MASK.len();
                text.to_mut().splice(value, MASK.bytes());
            }
        }
        let around = |found: &Captures, group| found.get(group).map_or(Vec::new(), |part| part.as_bytes().to_vec());
        match SHAPED.replace_all(&text, |found: &Captures| [around(found, 1), MASK.into(), around(found, 2)].concat()) {
            Cow::Owned(masked) => Cow::Owned(masked),
            Cow::Borrowed(_) => text,
        }
    }
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is a constant, and tested")
}

fn names_a_secret(name: &str) -> bool {
    const WORDS: [&str; 10] = ["KEY", "PASS", "PWD", "PAT", "AUTH", "COOKIE", "JWT", "DSN", "WEBHOOK", "SIG"];
    const PARTS: [&str; 8] =
        ["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "CREDENTIAL", "APIKEY", "ACCESSKEY", "AUTHORIZATION"];
    const PLACES: [&str; 5] = ["FILE", "PATH", "DIR", "SOCK", "HOME"];

    let name = name.to_ascii_uppercase();
    let words: Vec<&str> = name.split(['_', '-', '.']).filter(|word| !word.is_empty()).collect();
    if name == "PWD" || words.last().is_some_and(|last| PLACES.contains(last)) {
        return false;
    }
    words.iter().any(|word| WORDS.contains(word) || word.ends_with("TOKEN") || PARTS.iter().any(|p| word.contains(p)))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Line, Machine, Run};

    fn masked_line(text: &str) -> String {
        String::from_utf8(Masker::default().bytes(text.as_bytes()).into_owned()).unwrap()
    }

    #[test]
    fn a_secret_is_masked_wherever_it_recurs() {
        let mut machine = Machine::default();
        let variables = [("WANDB_API_KEY", "s3cr3tvalue"), ("COPY", "a s3cr3tvalue"), ("TOKENIZERS_PARALLELISM", "1")];
        machine.shell.environment.0 = variables.map(|(name, value)| (name.into(), value.into())).into();
        let command = ["train", "--password", "hunter22", "--hf-token=abcdefgh", "--lr", "3"].map(Text::from).into();
        let mut evidence =
            Evidence { machine: Some(machine), run: Some(Run { command, ..Run::default() }), ..Evidence::default() };
        evidence.output.tail.push(Line { text: "bad login hunter22 s3cr3tvalue abcdefgh".into(), ..Line::default() });
        Masker::mask(&mut evidence);

        assert_eq!(evidence.output.tail[0].text, "bad login <masked> <masked> <masked>");
        assert_eq!(evidence.run.unwrap().command, ["train", "--password", MASK, "--hf-token=<masked>", "--lr", "3"]);
        let values: Vec<Text> = evidence.machine.unwrap().shell.environment.0.into_iter().map(|pair| pair.1).collect();
        assert_eq!(values, [MASK, "a <masked>", "1"]);
    }

    #[test]
    fn secrets_are_told_by_shape() {
        for (text, masked) in [
            (
                "https://bob:pw@example.org/x?a=1&token=zz&b=2",
                "https://bob:<masked>@example.org/x?a=1&token=<masked>&b=2",
            ),
            ("Authorization: Bearer abc.def", "Authorization: Bearer <masked>"),
            (r#"{"api_key": "a b", "n": 1}"#, r#"{"api_key": <masked>, "n": 1}"#),
            ("sh -c app --token abc -v", "sh -c app --token <masked> -v"),
            ("error: DB_PASSWORD=x", "error: DB_PASSWORD=<masked>"),
            ("got hf_abcdefghijklmnopqrstuvwx.", "got <masked>."),
        ] {
            assert_eq!(masked_line(text), masked);
        }
    }

    #[test]
    fn what_diagnosis_needs_is_left() {
        for text in
            ["KeyError: 'lr'", "PWD=/home/a", "missing key: lr", "/opt/keyring/lib:/opt/auth/lib", "KEY_FILE=/k"]
        {
            assert_eq!(masked_line(text), text);
        }
    }
}
