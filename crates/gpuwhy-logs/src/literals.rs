//! Finds over a thousand literals in either case, at about the speed of grep.
//!
//! Aho-Corasick must visit every byte, and takes longer to build for this many than a short log takes to read. Here a
//! literal is filed under a few adjacent pieces of itself, so the text need only be sampled: with four pieces, at every
//! fourth byte. A sample that hits is then compared in full.

use std::sync::{LazyLock, OnceLock};

use gpuwhy_knowledge::{MARKS, WORDINGS};

const SLOT_BITS: u32 = 18;

/// What most errors contain, whether or not a wording knows them.
const TROUBLE: [&str; 6] =
    ["error:", "Traceback (most", "undefined reference", "terminate called", ": *** ", "CMake Error"];

/// Every occurrence of every wording's literal: its offset and the wording's index, in no particular order.
pub fn find(text: &[u8]) -> Vec<(usize, usize)> {
    static INDEX: LazyLock<Index> = LazyLock::new(|| Index::new(of_wordings(), &[]));
    INDEX.find(text)
}

/// The same for the marks.
pub fn find_marks(text: &[u8]) -> Vec<(usize, usize)> {
    static INDEX: LazyLock<Index> = LazyLock::new(|| Index::new(MARKS.iter().map(|mark| mark.literal), &[]));
    INDEX.find(text)
}

/// The wordings' literals in one block of a long log, and whether it may hold an error of any kind.
///
/// The first block decides which pieces are rare, which changes only the speed.
pub fn find_in_block(block: &[u8]) -> (Vec<(usize, usize)>, bool) {
    static INDEX: OnceLock<Index> = OnceLock::new();
    let mut hits = INDEX.get_or_init(|| Index::new(of_wordings().chain(TROUBLE), block)).find(block);
    let all = hits.len();
    hits.retain(|(_, index)| *index < WORDINGS.len());
    let has_trouble = hits.len() < all;
    (hits, has_trouble)
}

fn of_wordings() -> impl Iterator<Item = &'static str> {
    WORDINGS.iter().map(|wording| wording.literal)
}

struct Index {
    literals: Vec<&'static [u8]>,
    long: Sieve<8, 4>,
    short: Sieve<4, 2>,
}

/// For literals of at least `PIECE + STRIDE - 1` bytes.
struct Sieve<const PIECE: usize, const STRIDE: usize> {
    /// A bit for each slot that some piece falls into. It fits the processor's first cache.
    occupied: Box<[u64; 1 << (SLOT_BITS - 6)]>,
    /// Each piece, its literal and its offset there, in the order of their slots.
    pieces: Vec<(u64, u32, u32)>,
    /// For each word of `occupied`, where its pieces start.
    starts: Vec<u32>,
}

impl Index {
    fn new(literals: impl Iterator<Item = &'static str>, sample: &[u8]) -> Index {
        let literals: Vec<&[u8]> = literals.map(str::as_bytes).collect();
        let of_length = |lengths: std::ops::Range<usize>| {
            (0..).zip(&literals).filter(move |(_, literal)| lengths.contains(&literal.len()))
        };
        Index {
            long: Sieve::new(of_length(11..usize::MAX), sample),
            short: Sieve::new(of_length(0..11), sample),
            literals,
        }
    }

    fn find(&self, text: &[u8]) -> Vec<(usize, usize)> {
        let mut found = Vec::new();
        self.long.sift(text, &self.literals, &mut found);
        self.short.sift(text, &self.literals, &mut found);
        found
    }
}

impl<const PIECE: usize, const STRIDE: usize> Sieve<PIECE, STRIDE> {
    fn new<'a>(literals: impl Iterator<Item = (u32, &'a &'a [u8])>, sample: &[u8]) -> Self {
        let mut counts = vec![0u16; if sample.is_empty() { 0 } else { 1 << SLOT_BITS }];
        for slot in sample.windows(PIECE).map(Self::key).map(slot) {
            counts[slot] = counts[slot].saturating_add(1);
        }
        let commonness = |window: &[u8]| -> u32 {
            window
                .windows(PIECE)
                .filter_map(|piece| counts.get(slot(Self::key(piece))))
                .map(|count| u32::from(*count))
                .sum()
        };
        let mut sieve = Sieve { occupied: Box::new([0; _]), pieces: Vec::new(), starts: Vec::new() };
        for (index, literal) in literals {
            let windows = literal.windows(PIECE + STRIDE - 1).enumerate();
            let (start, window) =
                windows.min_by_key(|(_, window)| commonness(window)).expect("build.rs checks the length");
            for (offset, piece) in (start as u32..).zip(window.windows(PIECE).map(Self::key)) {
                sieve.occupied[slot(piece) / 64] |= 1 << (slot(piece) % 64);
                sieve.pieces.push((piece, index, offset));
            }
        }
        sieve.pieces.sort_unstable_by_key(|(piece, ..)| slot(*piece));
        for (position, (piece, ..)) in (0..).zip(&sieve.pieces) {
            sieve.starts.resize(sieve.starts.len().max(slot(*piece) / 64 + 1), position);
        }
        sieve.starts.push(sieve.pieces.len() as u32);
        sieve
    }

    fn sift(&self, text: &[u8], literals: &[&[u8]], found: &mut Vec<(usize, usize)>) {
        let is_occupied = |sample: &[u8]| {
            let slot = slot(Self::key(sample));
            self.occupied[slot / 64] >> (slot % 64) & 1
        };
        // Sixteen samples go into a mask without a branch, since which of them hits cannot be predicted.
        let mut at = 0;
        while let Some(stretch) = text.get(at..at + 15 * STRIDE + PIECE) {
            let mut mask = (0..16).fold(0, |mask, n| mask | is_occupied(&stretch[n * STRIDE..][..PIECE]) << n);
            while mask != 0 {
                self.compare(text, at + mask.trailing_zeros() as usize * STRIDE, literals, found);
                mask &= mask - 1;
            }
            at += 16 * STRIDE;
        }
        while let Some(sample) = text.get(at..at + PIECE) {
            if is_occupied(sample) == 1 {
                self.compare(text, at, literals, found);
            }
            at += STRIDE;
        }
    }

    fn compare(&self, text: &[u8], at: usize, literals: &[&[u8]], found: &mut Vec<(usize, usize)>) {
        let piece = Self::key(&text[at..at + PIECE]);
        let word = slot(piece) / 64;
        let near = &self.pieces[self.starts[word] as usize..self.starts[word + 1] as usize];
        for &(_, index, offset) in near.iter().filter(|(other, ..)| *other == piece) {
            let literal = literals[index as usize];
            let start = at.checked_sub(offset as usize);
            let is_there = |start: &usize| {
                text.get(*start..start + literal.len()).is_some_and(|there| there.eq_ignore_ascii_case(literal))
            };
            if let Some(start) = start.filter(is_there) {
                found.push((start, index as usize));
            }
        }
    }

    /// Setting one bit folds the case of letters. That it also folds some punctuation only costs a comparison.
    fn key(piece: &[u8]) -> u64 {
        let mut bytes = [0; 8];
        bytes[..PIECE].copy_from_slice(piece);
        u64::from_le_bytes(bytes) | 0x2020_2020_2020_2020
    }
}

fn slot(piece: u64) -> usize {
    (piece.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - SLOT_BITS)) as usize
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 32, ..Default::default() })]

        #[test]
        fn finds_what_a_plain_search_finds(parts in prop::collection::vec((0..WORDINGS.len(), 0..3usize, ".{0,3}"), 0..12)) {
            let part = |(index, cut, filler): (usize, usize, String)| WORDINGS[index].literal[cut / 2..].to_ascii_uppercase() + &filler;
            let text = parts.into_iter().map(part).collect::<String>().into_bytes();
            let is_at = |at: usize, literal: &str| text[at..].get(..literal.len()).is_some_and(|there| there.eq_ignore_ascii_case(literal.as_bytes()));
            let all = (0..text.len()).flat_map(|at| (0..WORDINGS.len()).map(move |index| (at, index)));
            let mut found = Index::new(of_wordings(), &text[..text.len() / 2]).find(&text);
            found.sort_unstable();
            prop_assert_eq!(found, all.filter(|(at, index)| is_at(*at, WORDINGS[*index].literal)).collect::<Vec<_>>());
        }
    }
}
