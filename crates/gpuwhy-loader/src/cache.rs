//! `/etc/ld.so.cache`, in the format of glibc 2.2 and later, alone or after the older one.

use gpuwhy_model::Text;
use object::elf::{EM_AARCH64, EM_X86_64};

use crate::cpu::Cpu;
use crate::elf::Architecture;

const OLD_MAGIC: &[u8] = b"ld.so-1.7.0";
const MAGIC: &[u8] = b"glibc-ld.so.cache1.1";
const HEADER: usize = 48;
const ENTRY: usize = 24;
const EXTENSION_MAGIC: u32 = 0xeaa4_2174;
const HWCAPS_SECTION: u32 = 1;
/// The upper half of `hwcap` when the lower half is an index into the `glibc-hwcaps` names.
const NAMED_HWCAP: u32 = 1 << 30;
const LEGACY_BITS: [(&str, u32); 6] =
    [("sse2", 0), ("x86_64", 1), ("avx512_1", 2), ("i686", 49), ("haswell", 50), ("tls", 63)];

#[derive(Default)]
pub struct Cache {
    bytes: Vec<u8>,
    /// Where the new format starts. String offsets count from here.
    base: usize,
}

impl Cache {
    pub fn new(bytes: Vec<u8>) -> Cache {
        let mut cache = Cache { bytes, base: 0 };
        if cache.bytes.starts_with(OLD_MAGIC) {
            cache.base = (16 + 12 * cache.word(12).unwrap_or(0) as usize).next_multiple_of(8);
        }
        if cache.bytes.get(cache.base..).is_some_and(|rest| rest.starts_with(MAGIC)) { cache } else { Cache::default() }
    }

    /// The usable entries for `name`. The loader tries only the first.
    pub fn lookup(&self, name: &Text, architecture: Architecture, cpu: &Cpu) -> Vec<Text> {
        let legacy =
            LEGACY_BITS.iter().filter(|(name, _)| cpu.legacy.contains(name)).fold(0, |all, (_, bit)| all | 1 << bit);
        let count = (self.word(self.base + 20).unwrap_or(0) as usize).min(self.bytes.len() / ENTRY);
        let entry = |index: usize| {
            let field = |offset| self.word(self.base + HEADER + index * ENTRY + offset);
            let rest = self.bytes.get(self.base + field(4)? as usize..)?;
            if rest.get(name.bytes().len()) != Some(&0)
                || !rest.starts_with(name.bytes())
                || !suits(field(0)?, architecture)
            {
                return None;
            }
            let (low, high) = (field(16)?, field(20)?);
            let rank = match high & !0x3ff == NAMED_HWCAP {
                true => cpu.levels.iter().position(|level| Some(level.as_bytes()) == self.hwcaps_name(low))?,
                false if (u64::from(high) << 32 | u64::from(low)) & !legacy == 0u64 => cpu.levels.len(),
                false => return None,
            };
            Some((rank, Text::from_bytes(self.string(field(8)?)?)))
        };
        let mut found: Vec<(usize, Text)> = (0..count).filter_map(entry).collect();
        found.sort_by_key(|(rank, _)| *rank);
        found.into_iter().map(|(_, path)| path).collect()
    }

    fn hwcaps_name(&self, index: u32) -> Option<&[u8]> {
        let extension = self.word(self.base + 32)? as usize;
        let sections = self.word(extension + 4).filter(|_| self.word(extension) == Some(EXTENSION_MAGIC))?.min(16);
        let section =
            (0..sections as usize).map(|n| extension + 8 + 16 * n).find(|at| self.word(*at) == Some(HWCAPS_SECTION))?;
        self.string(self.word(self.word(section + 8)? as usize + 4 * index as usize)?)
    }

    fn word(&self, at: usize) -> Option<u32> {
        Some(u32::from_ne_bytes(*self.bytes.get(at..)?.first_chunk()?))
    }

    fn string(&self, at: u32) -> Option<&[u8]> {
        let rest = self.bytes.get(self.base + at as usize..)?;
        Some(&rest[..memchr::memchr(0, rest)?])
    }
}

fn suits(flags: u32, architecture: Architecture) -> bool {
    match (architecture.machine, architecture.is_64) {
        (EM_X86_64, true) => flags == 0x303,
        (EM_X86_64, false) => flags == 0x803,
        (EM_AARCH64, _) => flags == 0xa03,
        (_, true) => flags & 0xff00 != 0,
        (_, false) => flags == 1 || flags == 3,
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_damaged_cache_gives_only_strings_that_it_holds(damage in prop::collection::vec((20..4000usize, any::<u8>()), 0..200), cut in 0..60_000usize) {
            let mut bytes = std::fs::read("/etc/ld.so.cache").unwrap();
            let length = bytes.len();
            damage.into_iter().for_each(|(at, byte)| bytes[at % length] = byte);
            bytes.truncate(cut);
            let architecture = crate::elf::Elf::empty().architecture;
            for path in Cache::new(bytes.clone()).lookup(&"libc.so.6".into(), architecture, &Cpu::default()) {
                prop_assert!(memchr::memmem::find(&bytes, path.bytes()).is_some());
            }
        }
    }
}
