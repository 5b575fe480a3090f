//! The verbs and CUDA headers that a build in this environment would take, for `check`.

use gpuwhy_knowledge::release_of;
use gpuwhy_model::facts::{Contender, Picks, PicksOf};

use crate::engine::prelude::*;

const VERBS: &str = "infiniband/verbs.h";
/// Only Mellanox OFED up to 4.9 has these in its `verbs.h`.
const LEGACY_MARKS: [&str; 2] = ["IBV_EXP_", "verbs_exp.h"];

/// Each header of which there is a copy, with its copies.
pub fn all<'a>(case: &Case<'a>) -> Vec<(&'static str, &'a Picks)> {
    let ask = |header: &'static str, library: &str, version: Option<&str>, marks: &[&str]| {
        let picks = case.ask(PicksOf {
            who: Who::Shell,
            header: header.into(),
            library: library.into(),
            version: version.map(str::to_owned),
            marks: marks.iter().map(|mark| (*mark).to_owned()).collect(),
        })?;
        (!picks.headers.is_empty()).then_some((header, picks))
    };
    let runtime = ask("cuda_runtime_api.h", "libcudart.so", Some("CUDART_VERSION"), &[]);
    let driver = ask("cuda.h", "libcudart.so", Some("CUDA_VERSION"), &[]);
    [ask(VERBS, "libibverbs.so", None, &LEGACY_MARKS), runtime.or(driver)].into_iter().flatten().collect()
}

pub fn is_legacy(header: &Contender) -> bool {
    header.has.iter().any(|mark| LEGACY_MARKS.contains(&&**mark))
}

/// A name from the tables of releases that `one` has and `other` lacks.
fn lead_over<'c>(one: &'c Contender, other: &Contender) -> Option<&'c String> {
    one.has.iter().find(|name| !other.has.contains(name) && release_of(name).is_some())
}

/// `12.4` of 12040.
fn release(number: u32) -> String {
    format!("{}.{}", number / 1000, number % 1000 / 10)
}

/// Why `header` is older than `other`, if it is.
pub fn is_behind(header: &Contender, other: &Contender) -> Option<String> {
    let lacked = lead_over(other, header);
    match header.version.zip(other.version) {
        Some((own, newer)) => (own < newer).then(|| format!("is of CUDA {}, not {}", release(own), release(newer))),
        None if is_legacy(other) => None,
        None if is_legacy(header) => Some(format!(
            "is a legacy Mellanox OFED's{}",
            lacked.map(|name| format!(", without {name}")).unwrap_or_default()
        )),
        None => lacked.filter(|_| lead_over(header, other).is_none()).map(|name| format!("lacks {name}")),
    }
}
