//! Python's names, versions and requirements, and the change that installs a release.

mod install;

use std::cmp::Ordering;
use std::fmt;

pub use install::*;
use pep440_rs::{Operator, Version, VersionSpecifiers};
use serde::{Deserialize, Serialize};
use version_ranges::Ranges;

/// A distribution, and the versions of it that will do.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(test, derive(schemars::JsonSchema))]
pub struct Requirement {
    /// Normalized.
    pub name: String,
    /// As PEP 440 writes them, such as `>=1.2,<2`. Empty allows all.
    #[serde(default, skip_serializing_if = "String::is_empty")]
    pub versions: String,
}

/// The one spelling of a distribution's name, by PEP 503.
pub fn normalize(name: &str) -> String {
    Vec::from_iter(name.split(['-', '_', '.']).filter(|part| !part.is_empty())).join("-").to_lowercase()
}

/// `None` unless both are versions.
pub fn compare_versions(one: &str, other: &str) -> Option<Ordering> {
    Some(one.parse::<Version>().ok()?.cmp(&other.parse().ok()?))
}

/// `2.1.1` of `2.1.1+cpu`.
pub fn public_version(version: &str) -> String {
    version.parse::<Version>().map_or_else(|_| version.into(), |version| version.without_local().to_string())
}

/// Of Python, for comparing with markers and `Requires-Python`. An unknown patch release is taken to be the newest.
pub fn full_version(version: &str) -> String {
    if version.split('.').count() == 2 { format!("{version}.99") } else { version.into() }
}

/// `cpu` of `2.1.1+cpu`.
pub fn local_version(version: &str) -> Option<String> {
    let version = version.parse::<Version>().ok().filter(Version::is_local)?;
    Some(Vec::from_iter(version.local().iter().map(ToString::to_string)).join("."))
}

impl Requirement {
    pub fn new(name: &str, versions: impl Into<String>) -> Requirement {
        Requirement { name: normalize(name), versions: versions.into() }
    }

    pub fn exactly(name: &str, version: &str) -> Requirement {
        Requirement::new(name, format!("=={version}"))
    }

    /// What cannot be read allows, and is allowed by, anything: no alarm rests on it.
    pub fn allows(&self, version: &str) -> bool {
        self.specifiers().zip(version.parse().ok()).is_none_or(|(specifiers, version)| specifiers.contains(&version))
    }

    /// Whether it refuses `version` for being too old.
    pub fn wants_newer_than(&self, version: &str) -> bool {
        let Some((specifiers, version)) = self.specifiers().zip(version.parse::<Version>().ok()) else { return false };
        let mut refusing = specifiers.iter().filter(|specifier| !specifier.contains(&version));
        refusing.any(|specifier| *specifier.version() > version || *specifier.operator() == Operator::GreaterThan)
    }

    pub fn is_exact(&self) -> bool {
        self.specifiers().is_some_and(|all| matches!(&all[..], [one] if *one.operator() == Operator::Equal))
    }

    /// Whether an installer would read it as a name with versions, and as nothing else.
    pub fn is_well_formed(&self) -> bool {
        let is_name = self.name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-');
        is_name && self.name.starts_with(char::is_alphanumeric) && self.specifiers().is_some()
    }

    /// What both allow.
    pub fn and(&self, versions: &str) -> Requirement {
        let mut all = Vec::new();
        for part in self.versions.split(',').chain(versions.split(',')).map(str::trim) {
            if !part.is_empty() && !all.contains(&part) {
                all.push(part);
            }
        }
        Requirement { name: self.name.clone(), versions: all.join(",") }
    }

    /// What both allow, without repeating a limit that is implied already.
    pub fn narrowed(&self, other: &Requirement) -> Requirement {
        let range = |one: &Requirement| one.specifiers().map(Ranges::from);
        let both = self.and(&other.versions);
        let mut parts = Vec::from_iter(both.versions.split(','));
        for at in (0..parts.len()).rev() {
            let rest = Requirement::new(&self.name, [&parts[..at], &parts[at + 1..]].concat().join(","));
            if range(&both).is_some() && range(&rest) == range(&both) {
                parts.remove(at);
            }
        }
        Requirement::new(&self.name, parts.join(","))
    }

    /// Whether any version at all would do.
    pub fn is_possible(&self) -> bool {
        self.specifiers().is_none_or(|specifiers| !Ranges::from(specifiers).is_empty())
    }

    fn specifiers(&self) -> Option<VersionSpecifiers> {
        self.versions.parse().ok()
    }
}

impl fmt::Display for Requirement {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.name, self.versions)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_local_version_meets_the_pin_of_its_release() {
        let pin = Requirement::exactly("Torch", "2.1.1");
        assert!(pin.allows("2.1.1+cpu") && !pin.allows("2.1.10") && pin.is_exact());
        assert_eq!(
            (public_version("2.1.1+cu121"), local_version("2.1.1+cu121")),
            ("2.1.1".into(), Some("cu121".into()))
        );
        assert_eq!(compare_versions("1.10", "1.9.post1"), Some(Ordering::Greater));
    }

    #[test]
    fn tells_too_old_from_too_new() {
        let range = Requirement::new("typing_extensions", ">=4.6").and("<5,>=4.6");
        assert_eq!(range.to_string(), "typing-extensions>=4.6,<5");
        assert_eq!(["4.5", "4.8", "5.1"].map(|version| range.wants_newer_than(version)), [true, false, false]);
        assert_eq!(range.narrowed(&Requirement::new("a", ">=3,<4.9")).versions, ">=4.6,<4.9");
        assert!(range.is_possible() && !range.and("==5.1").is_possible());
    }

    #[test]
    fn an_option_or_an_address_is_no_requirement() {
        let is_one = |name: &str, versions: &str| Requirement::new(name, versions).is_well_formed();
        assert!(is_one("a.b", "") && is_one("a", "<2"));
        assert!(!is_one("", "") && !is_one("a/b", "") && !is_one("a", " @ file:///a.whl") && !is_one("a", " --pre"));
    }
}
