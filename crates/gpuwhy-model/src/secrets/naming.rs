//! What a name says of its value, and whether a value could be a real credential.

/// Shorter values turn up by chance.
const SHORTEST_CREDENTIAL: usize = 6;
const LONGEST_WORD: usize = 12;

const PASSWORDS: [&str; 7] = ["PASSWORD", "PASSWD", "PASSPHRASE", "SECRET", "CREDENTIAL", "AUTHORIZATION", "COOKIE"];
const KEYS: [&str; 4] = ["APIKEY", "ACCESSKEY", "PRIVATEKEY", "ACCOUNTKEY"];
const WORDS: [&str; 8] = ["KEY", "PWD", "PAT", "AUTH", "JWT", "DSN", "WEBHOOK", "SIG"];
const NO_PASSWORDS: [&str; 6] = ["BYPASS", "COMPASS", "ASKPASS", "LOWPASS", "HIGHPASS", "BANDPASS"];
/// A name that ends in one of these says where a secret is, or is an exception's.
const PLACES: [&str; 8] = ["FILE", "PATH", "DIR", "SOCK", "HOME", "ERROR", "EXCEPTION", "WARNING"];
/// One that ends in these is of something beside a secret, which the evidence is likely to have in other places too.
const BESIDES: [&str; 12] = [
    "USER", "USERNAME", "NAME", "HOST", "SERVER", "DOMAIN", "ENDPOINT", "REGION", "TYPE", "METHOD", "MODE", "PROVIDER",
];

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Naming {
    Password,
    /// A key or a token, which is never a small number: `max_tokens=512`.
    Key,
    Beside,
}

impl Naming {
    /// `None` if the name is no secret's.
    pub fn of(name: &str) -> Option<Naming> {
        let words = words(name);
        let last = words.last().filter(|last| !PLACES.contains(&last.as_str()))?;
        let any = |test: &dyn Fn(&str) -> bool| {
            words.iter().any(|word| test(word.strip_suffix('S').unwrap_or(word)) || test(word))
        };
        let is_password = any(&|word| {
            PASSWORDS.iter().any(|part| word.contains(part))
                || (word.ends_with("PASS") && !NO_PASSWORDS.contains(&word))
        });
        let is_key = any(&|word| {
            WORDS.contains(&word) || word.ends_with("TOKEN") || KEYS.iter().any(|part| word.contains(part))
        });
        if !is_password && !is_key {
            None
        } else if BESIDES.contains(&last.as_str()) {
            Some(Naming::Beside)
        } else {
            Some(if is_password { Naming::Password } else { Naming::Key })
        }
    }

    pub fn is_sure(self) -> bool {
        self != Naming::Beside
    }

    /// Whether the value is one to mask, and no way of saying that there is none.
    pub fn takes(self, value: &[u8]) -> bool {
        let says_none =
            ["", "none", "null", "true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word.as_bytes()));
        let is_count = value.len() < SHORTEST_CREDENTIAL && value.iter().all(u8::is_ascii_digit);
        let is_variable = value
            .strip_prefix(b"$")
            .is_some_and(|name| name.iter().all(|byte| byte.is_ascii_uppercase() || b"_{}".contains(byte)));
        !says_none && !is_variable && (self == Naming::Password || !(is_count || is_path(value)))
    }
}

/// In capitals: `AccountKey` and `--account-key` both give ACCOUNT and KEY.
fn words(name: &str) -> Vec<String> {
    let mut words = vec![String::new()];
    for (before, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if !letter.is_alphabetic() || (before.is_lowercase() && letter.is_uppercase()) {
            words.push(String::new());
        }
        words
            .last_mut()
            .filter(|_| letter.is_alphabetic())
            .into_iter()
            .for_each(|word| word.push(letter.to_ascii_uppercase()));
    }
    words.retain(|word| !word.is_empty());
    words
}

pub fn could_be_credential(value: &[u8]) -> bool {
    value.len() >= SHORTEST_CREDENTIAL && !is_word(value) && !is_path(value) && !is_version(value)
}

/// Letters that can be pronounced, with no capital after the first.
pub fn is_word(value: &[u8]) -> bool {
    let rest = value.get(1..).unwrap_or_default();
    let is_vowel = |letter: &u8| b"aeiouy".contains(&letter.to_ascii_lowercase());
    value.len() <= LONGEST_WORD
        && value.first().is_some_and(u8::is_ascii_alphabetic)
        && rest.iter().all(u8::is_ascii_lowercase)
        && value.split(is_vowel).all(|consonants| consonants.len() < 5)
}

/// A key in base 64 can start with a slash too, but is long, has few more of them, and is full of capitals.
fn is_path(value: &[u8]) -> bool {
    let count = |test: fn(&u8) -> bool| value.iter().filter(|byte| test(byte)).count();
    let is_key = value.len() >= 32
        && count(|byte| byte.is_ascii_alphanumeric() || b"+/=".contains(byte)) == value.len()
        && count(|byte| *byte == b'/') <= 3
        && count(u8::is_ascii_uppercase) * 4 > value.len();
    [&b"/"[..], b"~/", b"./"].iter().any(|start| value.starts_with(start)) && !is_key
}

fn is_version(value: &[u8]) -> bool {
    value.contains(&b'.') && value.iter().all(|byte| byte.is_ascii_digit() || *byte == b'.')
}
