//! What each release of the CUDA toolkit supports.
//!
//! Sources: the toolkits' `ptxas --help` and `host_config.h`; Clang's `Cuda.cpp`; Spack's `build_systems/cuda.py`.
//! Checked 2026-12-29.

use crate::engine::prelude::*;
use crate::support::cuda::{Release, release};

/// The last release for which each major version of GCC is the newest supported.
const NEWEST_GCC: [(Release, u32); 13] = [
    ((7, 5), 4),
    ((8, 0), 5),
    ((9, 1), 6),
    ((10, 0), 7),
    ((10, 2), 8),
    ((11, 0), 9),
    ((11, 3), 10),
    ((11, 8), 11),
    ((12, 3), 12),
    ((12, 6), 13),
    ((12, 9), 14),
    ((13, 3), 15),
    ((13, 5), 16),
];

/// Targets, and the release that brought them.
const FIRST_WITH: [(&[u32], Release); 12] = [
    (&[60, 61, 62], (8, 0)),
    (&[70], (9, 0)),
    (&[72], (9, 1)),
    (&[75], (10, 0)),
    (&[80], (11, 0)),
    (&[86], (11, 1)),
    (&[87], (11, 4)),
    (&[89, 90], (11, 8)),
    (&[100, 101, 120], (12, 8)),
    (&[103, 121], (12, 9)),
    (&[88, 110], (13, 0)),
    (&[107], (13, 4)),
];

/// The suffixes for one chip's and one family's own features, and the release that brought each.
const SUFFIXES: [(char, Release); 2] = [('a', (12, 0)), ('f', (12, 9))];

/// Targets, and the last release that has them.
const LAST_WITH: [(&[u32], Release); 4] = [
    (&[20, 21], (8, 0)),
    (&[30, 32], (10, 2)),
    (&[35, 37], (11, 8)),
    (&[50, 52, 53, 60, 61, 62, 70, 72, 101], (12, 9)),
];

/// The release of nvcc, if the log shows one and no other.
pub fn nvcc_release(case: &Case) -> Option<Release> {
    let mut shown = case
        .all_symptoms()
        .filter(|symptom| kind::NVCC_RELEASE.matches(symptom) || kind::HOST_COMPILER_REJECTED.matches(symptom))
        .filter_map(|symptom| release(symptom.field(field::CUDA)?));
    shown.next().filter(|first| shown.all(|other| other == *first))
}

pub fn newest_gcc(release: Release) -> Option<u32> {
    NEWEST_GCC.iter().find(|(last, _)| release <= *last).map(|(_, gcc)| *gcc)
}

/// The first and the last release with a target such as `sm_89`.
fn span(target: &str) -> Option<[Option<Release>; 2]> {
    let number: u32 = target.split_once('_')?.1.trim_end_matches(['a', 'f']).parse().ok()?;
    let find = |table: &[(&[u32], Release)]| table.iter().find(|row| row.0.contains(&number)).map(|row| row.1);
    let suffix = SUFFIXES.iter().find(|(suffix, _)| target.ends_with(*suffix)).map(|row| row.1);
    let first = find(&FIRST_WITH).map(|first| first.max(suffix.unwrap_or_default()));
    Some([first, find(&LAST_WITH)]).filter(|ends| *ends != [None, None])
}

/// `None` for a target that no release is known to have.
pub fn knows_target(release: Release, target: &str) -> Option<bool> {
    let [first, last] = span(target)?;
    Some(first.is_none_or(|first| first <= release) && last.is_none_or(|last| release <= last))
}

/// The releases that know a target, in words.
pub fn releases_with(target: &str) -> Option<String> {
    match span(target)?.map(|end| end.map(|(major, minor)| format!("{major}.{minor}"))).into() {
        (Some(first), Some(last)) => Some(format!("CUDA {first} to {last}")),
        (Some(first), None) => Some(format!("CUDA {first} or later")),
        (None, Some(last)) => Some(format!("CUDA {last} or earlier")),
        (None, None) => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_suffix_can_need_a_later_release_than_its_target() {
        let spans = [
            ("sm_90", "CUDA 11.8 or later"),
            ("compute_90a", "CUDA 12.0 or later"),
            ("sm_100a", "CUDA 12.8 or later"),
            ("sm_100f", "CUDA 12.9 or later"),
            ("sm_101", "CUDA 12.8 to 12.9"),
            ("sm_35", "CUDA 11.8 or earlier"),
        ];
        for (target, span) in spans {
            assert_eq!(releases_with(target).as_deref(), Some(span), "{target}");
        }
        assert_eq!(releases_with("sm_99a"), None);
    }

    #[test]
    fn releases_after_the_table_have_no_known_limit() {
        assert_eq!([(12, 4), (13, 0), (99, 0)].map(newest_gcc), [Some(13), Some(15), None]);
    }
}
