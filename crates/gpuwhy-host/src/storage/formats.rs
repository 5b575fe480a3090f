//! Whether a file is whole, for the formats that runtimes cache.

use std::fs::File;
use std::os::unix::fs::FileExt;

use gpuwhy_model::facts::Flaw;
use object::read::elf::{FileHeader, ProgramHeader};
use object::{Endianness, elf};

const LARGEST_JSON: u64 = 1 << 18;

#[derive(Clone, Copy, PartialEq)]
pub enum Format {
    Library,
    Bitcode,
    Json,
    Pickle,
    /// Often ELF, but not always.
    Kernel,
}

/// What the start of an ELF file says of the rest.
pub struct Layout {
    pub executable_stack: bool,
    machine: u16,
    /// Where its last segment ends.
    loaded: u64,
    /// Where its section headers end.
    sections: u64,
}

impl Format {
    pub fn of(name: &str) -> Option<Format> {
        match name.rsplit_once('.')?.1 {
            "so" => Some(Format::Library),
            "bc" => Some(Format::Bitcode),
            "json" => Some(Format::Json),
            "nbi" | "nbc" | "pkl" => Some(Format::Pickle),
            "cubin" | "hsaco" | "co" | "ptx" | "fatbin" | "spv" | "bin" => Some(Format::Kernel),
            _ => None,
        }
    }

    pub fn flaw(self, file: &File, size: u64) -> Option<Flaw> {
        let bytes = |at: u64, most: u64| {
            let mut bytes = vec![0; size.saturating_sub(at).min(most) as usize];
            file.read_exact_at(&mut bytes, at).ok().map(|()| bytes)
        };
        match self {
            _ if size == 0 => Some(Flaw::Empty),
            Format::Json if size > LARGEST_JSON => None,
            Format::Json => {
                let text = bytes(0, size)?;
                let error = serde_json::from_slice::<serde_json::Value>(&text).err()?;
                // Python writes NaN and Infinity, and reads them back.
                let is_lenient =
                    ["NaN", "Infinity"].iter().any(|word| memchr::memmem::find(&text, word.as_bytes()).is_some());
                if error.is_eof() { Some(Flaw::CutShort) } else { (!is_lenient).then_some(Flaw::Garbled) }
            }
            Format::Pickle => (bytes(0, 1)? == [0x80] && bytes(size - 1, 1)? != b".").then_some(Flaw::CutShort),
            Format::Bitcode => bitcode(size, bytes),
            Format::Library | Format::Kernel => {
                let start = bytes(0, 4096)?;
                let is_library = self == Format::Library;
                let Some(layout) = layout(&start) else {
                    let is_script =
                        start.starts_with(b"/*") || start.starts_with(b"INPUT") || start.starts_with(b"GROUP");
                    let is_elf = start.starts_with(&elf::ELFMAG);
                    let cut = (is_elf && size < 4096).then_some(Flaw::CutShort);
                    return cut.or((is_library && !is_script).then_some(Flaw::Garbled));
                };
                let native = match cfg!(target_arch = "aarch64") {
                    true => [elf::EM_AARCH64, elf::EM_ARM],
                    false => [elf::EM_X86_64, elf::EM_386],
                };
                let is_processor = [elf::EM_X86_64, elf::EM_AARCH64, elf::EM_PPC64].contains(&layout.machine);
                if layout.loaded.max(layout.sections) > size {
                    Some(Flaw::CutShort)
                } else if layout.sections == size && bytes(size.saturating_sub(128), 128)? == [0; 128] {
                    // A crash can leave a file with its length and without its last blocks.
                    Some(Flaw::Garbled)
                } else {
                    (is_library && is_processor && !native.contains(&layout.machine)).then_some(Flaw::Foreign)
                }
            }
        }
    }
}

/// After its magic number, LLVM's bitcode is blocks that each give their length in words.
fn bitcode(size: u64, bytes: impl Fn(u64, u64) -> Option<Vec<u8>>) -> Option<Flaw> {
    match &bytes(0, 4)?[..] {
        b"BC\xc0\xde" => {}
        b"\xde\xc0\x17\x0b" => return None,
        _ => return Some(Flaw::Garbled),
    }
    let mut at = 4;
    for _ in 0..8 {
        let [entry, _, _, _, length @ ..] = <[u8; 8]>::try_from(bytes(at, 8)?).ok()?;
        if entry & 3 != 1 {
            return None;
        }
        at += 8 + 4 * u64::from(u32::from_le_bytes(length));
        if at > size {
            return Some(Flaw::CutShort);
        }
    }
    None
}

pub fn layout(start: &[u8]) -> Option<Layout> {
    read::<elf::FileHeader64<Endianness>>(start).or_else(|| read::<elf::FileHeader32<Endianness>>(start))
}

fn read<H: FileHeader<Endian = Endianness>>(start: &[u8]) -> Option<Layout> {
    let header = H::parse(start).ok()?;
    let endian = header.endian().ok()?;
    let table = |at: u64, count: u16, each: u16| at.saturating_add(u64::from(count) * u64::from(each));
    // A device's code can have its program headers at the end.
    let segments = header.program_headers(endian, start).unwrap_or_default();
    let ends = segments.iter().map(|segment| segment.file_range(endian)).filter(|(_, size)| *size > 0);
    let headers = table(header.e_phoff(endian).into(), header.e_phnum(endian), header.e_phentsize(endian));
    let stack = segments.iter().find(|segment| segment.p_type(endian) == elf::PT_GNU_STACK);
    Some(Layout {
        // On x86, not to say is to ask for it.
        executable_stack: stack.map_or(cfg!(target_arch = "x86_64"), |stack| stack.p_flags(endian) & elf::PF_X != 0),
        machine: header.e_machine(endian),
        loaded: ends.map(|(at, size)| at.saturating_add(size)).fold(headers, u64::max),
        sections: table(header.e_shoff(endian).into(), header.e_shnum(endian), header.e_shentsize(endian)),
    })
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    fn flaw(name: &str, contents: &[u8]) -> Option<Flaw> {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(contents).unwrap();
        Format::of(name)?.flaw(&file, contents.len() as u64)
    }

    #[test]
    fn tells_whole_files_from_damaged_ones() {
        let program = std::fs::read("/bin/true").unwrap();
        let block = b"BC\xc0\xde\x35\x14\0\0\x02\0\0\0abcdefgh";
        let whole: [(&str, &[u8]); 4] =
            [("k.so", &program), ("p.bc", block), ("k.json", b"{\"a\": [1]}"), ("k.nbc", b"\x80\x05K\x01.")];
        for (name, contents) in whole {
            assert_eq!(flaw(name, contents), None, "{name}");
            assert_eq!(flaw(name, &contents[..contents.len() - 1]), Some(Flaw::CutShort), "{name}");
            assert_eq!(flaw(name, b""), Some(Flaw::Empty), "{name}");
        }
        assert_eq!(flaw("k.so", &program[..30]), Some(Flaw::CutShort));
        assert_eq!(flaw("k.so", &[0; 9000]), Some(Flaw::Garbled));
        assert_eq!([flaw("k.json", b"[NaN]"), flaw("k.ptx", b".version"), flaw("k.log", b"")], [None; 3]);
    }
}
