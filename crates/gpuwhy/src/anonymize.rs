//! Replaces user names, host names and addresses. A name always gets the same stand-in, so files stay comparable.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use regex::bytes::{Captures, Regex};
use serde::Serialize;
use sha2::{Digest, Sha256};

/// They say nothing of anyone, and rules read some of them.
const COMMON: [&str; 10] = ["root", "localhost", "nobody", "user", "users", "admin", "tmp", "bin", "lib", "home"];
/// Fields whose values are gpuwhy's own words.
const OWN_WORDS: [&str; 21] = [
    "outcome",
    "form",
    "weight",
    "place",
    "attribution",
    "id",
    "kind",
    "role",
    "verdict",
    "confidence",
    "severity",
    "level",
    "observer",
    "failure",
    "action",
    "hold",
    "note",
    "on",
    "change",
    "vendor",
    "filesystem",
];

pub struct Anonymizer {
    key: Vec<u8>,
    /// Each with `user` or `host`.
    names: BTreeMap<Vec<u8>, &'static str>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is a constant, and tested")
}

impl Default for Anonymizer {
    fn default() -> Anonymizer {
        let key = std::env::var_os("GPUWHY_ANONYMIZE_KEY").unwrap_or_default().into_encoded_bytes();
        let mut anonymizer = Anonymizer { key, names: BTreeMap::new() };
        let variables: Vec<(String, String)> = ["USER", "LOGNAME", "HOME"]
            .iter()
            .filter_map(|name| Some((name.to_string(), std::env::var(name).ok()?)))
            .collect();
        anonymizer.learn(&variables);
        anonymizer.add(rustix::system::uname().nodename().to_bytes(), "host");
        anonymizer
    }
}

impl Anonymizer {
    /// Finds names by where they stand in the JSON of `source`.
    pub fn learn(&mut self, source: &impl Serialize) {
        static USERS: LazyLock<Regex> = LazyLock::new(|| {
            let by_variable = r#"\["(?:USER|LOGNAME|SUDO_USER|SLURM_JOB_USER)","([\w.-]+)"|\["HOME","[^"]*/([\w.-]+)""#;
            pattern(&format!(
                r#"{by_variable}|["' =:](?:/home|/Users|/users)/([\w.-]+)|\buid=\d+\((\w+)\)|\b([a-z][\w.-]*)@[a-z][\w.-]*[:$ ]"#
            ))
        });
        static HOSTS: LazyLock<Regex> = LazyLock::new(|| {
            let fields = r#""(?:hostname|host|hosts|first_node|node|server|nodes)":\[?"([^"]+)"|"source":"([\w.-]+):/|"source":"//([\w.-]+)/"#;
            let variables = r#"\["(?:\w*HOST(?:NAME)?|\w*NODE(?:NAME|LIST|_LIST)|MASTER_ADDR)","([^"/]+)""#;
            let in_output = r"\[([A-Za-z][\w-]*):\d{2,}|([A-Za-z][\w-]*):\d+:\d+ \[\d|([A-Za-z][\w-]*) pid \d| ON ([\w.-]+) CANCELLED|\w@([a-z][\w.-]*)[:$ ]";
            pattern(&format!(r"{fields}|{variables}|{in_output}|srun: error: ([\w.-]+): task"))
        });
        let json = serde_json::to_vec(source).unwrap_or_default();
        for (regex, sort) in [(&USERS, "user"), (&HOSTS, "host")] {
            for found in regex.captures_iter(&json) {
                found.iter().skip(1).flatten().for_each(|name| self.add(name.as_bytes(), sort));
            }
        }
    }

    fn add(&mut self, name: &[u8], sort: &'static str) {
        let text = String::from_utf8_lossy(name);
        let names = if sort == "host" {
            gpuwhy_model::hostlist::expand(&text).unwrap_or_default()
        } else {
            vec![text.to_string()]
        };
        let short = names.iter().filter(|_| sort == "host").filter_map(|name| Some(name.split_once('.')?.0));
        // A folded list has its stem before a bracket.
        let stems = text.split(',').filter_map(|part| Some(&part[..=part.find('[')?]));
        for name in names.iter().map(String::as_str).chain(short).chain(stems) {
            let is_name =
                name.len() > 1 && name.starts_with(|c: char| c.is_ascii_alphabetic()) && !COMMON.contains(&name);
            if is_name && !name.starts_with(&format!("{sort}-")) {
                self.names.entry(name.into()).or_insert(sort);
            }
        }
    }

    fn hash(&self, name: &[u8]) -> [u8; 32] {
        Sha256::new().chain_update(&self.key).chain_update([0]).chain_update(name).finalize().into()
    }

    fn name(&self, name: &[u8]) -> Option<Vec<u8>> {
        let (sort, [a, b, c, ..]) = (self.names.get(name)?, self.hash(name));
        Some(format!("{sort}-{a:02x}{b:02x}{c:02x}{}", if name.ends_with(b"[") { "[" } else { "" }).into())
    }

    /// Addresses of one IPv4 network stay in one, and those that are the same on every machine stay as they are.
    fn address(&self, text: &[u8]) -> Option<Vec<u8>> {
        let replaced = match str::from_utf8(text).ok()?.parse::<IpAddr>() {
            Ok(address) if address.is_loopback() || address.is_unspecified() => return None,
            Ok(IpAddr::V4(address)) => {
                let octets = address.octets();
                let octet = |index: usize| octets[index] ^ self.hash(&octets[..index])[0];
                let [first, second] = if address.is_link_local() { [169, 254] } else { [10, octet(1)] };
                Ipv4Addr::new(first, second, octet(2), octet(3)).to_string()
            }
            Ok(IpAddr::V6(address)) => {
                let [a, b, c, d, ..] = self.hash(&address.octets());
                format!(
                    "{}::{a:02x}{b:02x}:{c:02x}{d:02x}",
                    if address.is_unicast_link_local() { "fe80" } else { "fd00" }
                )
            }
            Err(_) if text.len() == 17 && text.split(|byte| *byte == b':').all(|part| part.len() == 2) => {
                self.hash(text)[..5].iter().fold("02".into(), |all, byte| format!("{all}:{byte:02x}"))
            }
            Err(_) => return None,
        };
        Some(replaced.into())
    }

    fn bytes(&self, text: &[u8]) -> Vec<u8> {
        // A version has four parts too, but follows a name: libx.so.1.2.3.4, cudnn-9.1.0.70.
        static ADDRESS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(r"(^|[^\w.-])((?:\d{1,3}\.){3}\d{1,3}\b(?:\.\d)?|(?:[0-9a-fA-F]{2,4}::?){1,7}[0-9a-fA-F]{1,4}\b)")
        });
        static WORD: LazyLock<Regex> = LazyLock::new(|| pattern(r"[A-Za-z0-9][\w.-]*\[?"));
        let text = ADDRESS.replace_all(text, |found: &Captures| {
            [&found[1], &self.address(&found[2]).unwrap_or(found[2].into())].concat()
        });
        WORD.replace_all(&text, |found: &Captures| self.word(&found[0])).into_owned()
    }

    /// A name can be part of a word, as in `torchinductor_ana` or `node7.cluster.org`.
    fn word(&self, word: &[u8]) -> Vec<u8> {
        let is_cause = gpuwhy_rules::all_causes()
            .any(|cause| word.strip_suffix(b".").unwrap_or(word) == cause.id.as_str().as_bytes());
        let ends = (1..=word.len()).rev().filter(|end| word.get(*end).is_none_or(|next| !next.is_ascii_alphanumeric()));
        let known = ends.clone().filter(|_| !is_cause).find_map(|end| Some((self.name(&word[..end])?, end)));
        let (start, end) = known.unwrap_or_else(|| {
            let end = if is_cause { word.len() } else { ends.min().unwrap_or(word.len()) };
            (word[..end].into(), end)
        });
        match word.get(end) {
            Some(gap) => [&start[..], &[*gap], &self.word(&word[end + 1..])].concat(),
            None => start,
        }
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }

    /// Only values are touched, and the text keeps its form.
    pub fn json(&self, text: &str) -> String {
        static VALUE: LazyLock<Regex> =
            LazyLock::new(|| pattern(r#"("(\w+)": ?)?("(?:[^"\\]|\\.)*"|\[\s*\d{1,3}(?:,\s*\d{1,3}){3,}\s*\])(:)?"#));
        let replace = |found: &Captures| {
            let is_ours = found.get(4).is_some()
                || found.get(2).is_some_and(|key| OWN_WORDS.iter().any(|own| own.as_bytes() == key.as_bytes()));
            let value = match serde_json::from_slice::<gpuwhy_model::Text>(&found[3]) {
                Ok(value) if !is_ours && self.bytes(value.bytes()) != value.bytes() => {
                    gpuwhy_model::Text::from_bytes(self.bytes(value.bytes()))
                }
                _ => return found[0].to_vec(),
            };
            [found.get(1).map_or(&[][..], |key| key.as_bytes()), &serde_json::to_vec(&value).unwrap_or_default()]
                .concat()
        };
        String::from_utf8_lossy(&VALUE.replace_all(text.as_bytes(), replace)).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knowing() -> Anonymizer {
        let mut anonymizer = Anonymizer { key: Vec::new(), names: BTreeMap::new() };
        anonymizer.learn(
            &serde_json::json!({"hostname": "gpu-7.lab.org", "all": [["USER", "ana"], ["SLURM_NODELIST", "gpu[1-2]"]]}),
        );
        anonymizer
    }

    #[test]
    fn names_and_addresses_go_wherever_they_stand() {
        let said = knowing().text(
            "ana@gpu-7:/tmp/torchinductor_ana gpu-7.lab.org gpu[1-2] gpu2 192.168.7.1 2001:db8::7 aa:bb:cc:dd:ee:01",
        );
        assert!(["ana", "gpu", "lab", "192.", "db8", "aa:bb"].iter().all(|name| !said.contains(name)), "{said}");
        assert_eq!(knowing().text("/a/ana"), format!("/a/{}", knowing().text("ana")));
    }

    #[test]
    fn what_only_looks_like_one_stays() {
        let text = "banana gpu-not-allocated libcudnn.so.9.1.0.70 cudnn-9.1.0.70 127.0.0.1 0000:3b:00.0 12:30:45 std::vector 535.104.05";
        assert_eq!(knowing().text(text), text);
    }

    #[test]
    fn json_keeps_its_keys_and_its_own_words() {
        let said = knowing().json(r#"{"ana":"x\nana","kind":"ana","path":[47,97,110,97,47,255],"groups":[1,2,3,4]}"#);
        let json: serde_json::Value = serde_json::from_str(&said).unwrap();
        assert!(
            json["ana"].as_str().unwrap().starts_with("x\nuser-") && json["kind"] == "ana" && json["groups"][3] == 4,
            "{said}"
        );
        assert!(json["path"].as_array().unwrap().len() > 6);
    }
}
