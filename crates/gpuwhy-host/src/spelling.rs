//! Compares names and versions as people write them.

/// Edit distance 1, a swap or another case. Digits are left alone: those mark versions, not typos.
pub fn is_typo(one: &[u8], other: &[u8]) -> bool {
    let start = one.iter().zip(other).take_while(|(a, b)| a == b).count();
    let (one, other) = (&one[start..], &other[start..]);
    let end = one.iter().rev().zip(other.iter().rev()).take_while(|(a, b)| a == b).count();
    match (&one[..one.len() - end], &other[..other.len() - end]) {
        ([], []) => false,
        (a, b) if a.iter().chain(b).any(u8::is_ascii_digit) => false,
        ([a, b], [c, d]) if (a, b) == (d, c) => true,
        (a, b) => (a.len() <= 1 && b.len() <= 1) || a.eq_ignore_ascii_case(b),
    }
}

/// The numbers in a version, which sort as the versions do.
pub fn numbers(version: &str) -> Vec<u64> {
    version.split(|c: char| !c.is_ascii_digit()).filter_map(|digits| digits.parse().ok()).collect()
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_typo_is_one_edit() {
        let is_near = |other: &str| super::is_typo(b"verbs.h", other.as_bytes());
        assert!(["verb.h", "verbbs.h", "vrebs.h", "varbs.h", "VERBS.h"].into_iter().all(is_near));
        assert!(!["verbs.h", "verbs2.h", "verbs_exp.h", "vars.h"].into_iter().any(is_near));
    }
}
