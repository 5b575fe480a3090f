//! Replaces user names, host names and addresses. A name always gets the same stand-in, so files stay comparable.

use std::collections::BTreeMap;
use std::net::{IpAddr, Ipv4Addr};
use std::sync::LazyLock;

use gpuwhy_model::{Name, hostlist};
use regex::bytes::{Captures, Regex};

use sha2::{Digest, Sha256};

/// They say nothing of anyone, and rules read some of them.
const COMMON: [&str; 10] = ["root", "localhost", "nobody", "user", "users", "admin", "tmp", "bin", "lib", "home"];
/// A number with fewer digits is taken for a user only where it is all of a text, or part of a path.
const LONG_NUMBER: usize = 6;

pub struct Anonymizer {
    key: Vec<u8>,
    /// Each with `user` or `host`.
    names: BTreeMap<Vec<u8>, &'static str>,
}

fn pattern(text: &str) -> Regex {
    Regex::new(&format!("(?-u){text}")).expect("the pattern is a constant, and tested")
}

impl Anonymizer {
    pub fn new(names: impl IntoIterator<Item = Name>) -> Anonymizer {
        let key = std::env::var_os("GPUWHY_ANONYMIZE_KEY").unwrap_or_default().into_encoded_bytes();
        let mut anonymizer = Anonymizer { key, names: BTreeMap::new() };
        names.into_iter().for_each(|name| anonymizer.add(&name));
        anonymizer
    }

    /// Finds the names that free text shows to be names: home directories, prompts, and the prefixes of MPI and Slurm.
    pub fn learn_from(&mut self, text: &str) {
        static USERS: LazyLock<Regex> = LazyLock::new(|| {
            pattern(
                r#"(?:^|["' =:])(?:/home|/Users|/users)/([\w.@\\\x80-\xff-]+)|\buid=\d+\(([^)]+)\)|\b([a-z][\w.-]*)@[a-z][\w.-]*[:$ ]"#,
            )
        });
        static HOSTS: LazyLock<Regex> = LazyLock::new(|| {
            let prefixes = r"\[([A-Za-z][\w-]*):\d{2,}|([A-Za-z][\w-]*):\d+:\d+ \[\d|\w@([a-z][\w.-]*)[:$ ]";
            pattern(&format!(r"{prefixes}| ON ([\w.-]+) CANCELLED|srun: error: ([\w.-]+): task"))
        });
        for (regex, name) in [(&USERS, Name::User as fn(String) -> Name), (&HOSTS, Name::Host)] {
            for found in regex.captures_iter(text.as_bytes()) {
                found
                    .iter()
                    .skip(1)
                    .flatten()
                    .for_each(|part| self.add(&name(String::from_utf8_lossy(part.as_bytes()).into())));
            }
        }
    }

    fn add(&mut self, name: &Name) {
        let (sort, words): (_, Vec<String>) = match name {
            // The account and its domain also turn up alone.
            Name::User(user) => ("user", user.split(['@', '\\', ' ']).map(str::to_owned).collect()),
            Name::Host(list) => {
                let mut hosts = hostlist::expand(list).unwrap_or_default();
                hosts.retain(|host| host.parse::<IpAddr>().is_err());
                let short = Vec::from_iter(hosts.iter().filter_map(|host| Some(host.split_once('.')?.0.to_owned())));
                // A folded list has its stem before a bracket.
                let stems = list.split(',').filter_map(|part| Some(part[..=part.find('[')?].to_owned()));
                ("host", hosts.into_iter().chain(short).chain(stems).collect())
            }
        };
        for word in words.into_iter().map(|word| word.trim_end_matches('.').to_owned()) {
            let is_number = word.bytes().all(|byte| byte.is_ascii_digit());
            let is_name = word.len() > if is_number { 3 } else { 1 } && !COMMON.contains(&&*word);
            if is_name && !word.starts_with(&format!("{sort}-")) {
                self.names.entry(word.into()).or_insert(sort);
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

    pub fn bytes(&self, text: &[u8]) -> Vec<u8> {
        // A version has four parts too, but follows a name: libx.so.1.2.3.4, cudnn-9.1.0.70.
        static VERSION_4: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(^|[^\w.-])((?:\d{1,3}\.){3}\d{1,3}\b(?:\.\d)?)"));
        // Also MAC addresses. What does not parse as one, such as a time or a PCI address, stays.
        static VERSION_6: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(^|[^\w.-])([0-9a-fA-F]{2,4}(?:::?[0-9a-fA-F]{1,4}){1,8}(?:::|\b))"));
        static WORD: LazyLock<Regex> =
            LazyLock::new(|| pattern(r"(?:[A-Za-z0-9]|(?u:[^\x00-\x7f]))(?:[\w.-]|(?u:[^\x00-\x7f]))*\[?"));
        let replace = |found: &Captures| {
            let whole = &found[2];
            // Some programs put the port after it, with no brackets.
            let port = whole.iter().rposition(|byte| *byte == b':').unwrap_or(0);
            let with_port = || Some([&self.address(&whole[..port])?, &whole[port..]].concat());
            [&found[1], &self.address(whole).or_else(with_port).unwrap_or(whole.into())].concat()
        };
        let text = VERSION_6.replace_all(text, replace);
        let text = VERSION_4.replace_all(&text, replace);
        let word = |found: &Captures| {
            let (word, start) = (&found[0], found.get_match().start());
            let is_quantity = word.len() < LONG_NUMBER
                && word.iter().all(u8::is_ascii_digit)
                && word.len() < text.len()
                && !text[..start].ends_with(b"/");
            if is_quantity { word.into() } else { self.word(word) }
        };
        WORD.replace_all(&text, word).into_owned()
    }

    /// A name can be part of a word, as in `torchinductor_ana` or `node7.cluster.org`.
    fn word(&self, word: &[u8]) -> Vec<u8> {
        let bare = word.strip_suffix(b".").unwrap_or(word);
        let Some(word) = str::from_utf8(word)
            .ok()
            .filter(|_| gpuwhy_rules::all_causes().all(|cause| bare != cause.id.as_str().as_bytes()))
        else {
            return word.into();
        };
        let (mut made, mut rest) = (Vec::new(), word);
        while !rest.is_empty() {
            let gaps = rest.char_indices().filter(|(_, letter)| !letter.is_alphanumeric()).map(|(at, _)| at);
            let ends = Vec::from_iter(gaps.chain([rest.len()]));
            let known = ends.iter().rev().find_map(|end| Some((self.name(&rest.as_bytes()[..*end])?, *end)));
            let (start, end) = known.unwrap_or_else(|| (rest[..ends[0]].into(), ends[0]));
            let next = rest.ceil_char_boundary(end + 1);
            made.extend([&start, &rest.as_bytes()[end..next]].concat());
            rest = &rest[next..];
        }
        made
    }

    pub fn text(&self, text: &str) -> String {
        String::from_utf8_lossy(&self.bytes(text.as_bytes())).into_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn knowing() -> Anonymizer {
        let users = ["ana", "20231234", "4711", "ldap.user@ad.example.org", r"CORP\winuser", "üser"]
            .map(|user| Name::User(user.into()));
        Anonymizer::new(users.into_iter().chain(["gpu-7.lab.org", "gpu[1-2]"].map(|host| Name::Host(host.into()))))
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
    fn users_of_every_kind_and_addresses_of_version_6_go() {
        for (text, private) in [
            ("/scratch/20231234/x", "2023"),
            ("/scratch/4711", "4711"),
            ("ldap.user@ad.example.org", "ldap"),
            ("on ad.example.org", "example"),
            (r"/home/CORP\winuser", "win"),
            ("‘üser’…", "üs"),
            ("[2001:db8:0:1::5]:22", "db8"),
            ("2001:db8:1:2:3:4:5:6:22 2001:db8::/32", "db8"),
            ("::ffff:192.168.44.9", "168"),
        ] {
            assert!(!knowing().text(text).contains(private), "{}", knowing().text(text));
        }
        assert_eq!(knowing().text("4711 bytes, c10::Half"), "4711 bytes, c10::Half");
    }
}
