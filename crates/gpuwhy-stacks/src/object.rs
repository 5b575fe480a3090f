//! One file of code: its unwind tables, symbols and source lines. It is read in parts, and never mapped.

use std::borrow::Cow;
use std::io::{Read, Seek};
use std::ops::Range;
use std::sync::{Arc, Mutex};

use gimli::{EndianArcSlice, NativeEndian};
use object::{
    Architecture, Object as _, ObjectSection, ObjectSegment, ObjectSymbol, ReadCache, SegmentFlags, SymbolKind,
};

/// A debug build of a framework has gigabytes of line tables. Its frames then get only their functions.
const LARGEST_SECTION: u64 = 256 << 20;
const LONGEST_NAME: usize = 200;

pub trait Source: Read + Seek {}
impl<T: Read + Seek> Source for T {}

type Opener<'a> = &'a dyn Fn(&str) -> Option<Box<dyn Source>>;
type Cache = ReadCache<Box<dyn Source>>;
type Elf<'a> = object::File<'a, &'a Cache>;

/// Addresses are the file's own, before the loader has moved it.
pub struct Object {
    pub architecture: Architecture,
    /// Each part of the file that is loaded, with its address.
    segments: Vec<(Range<u64>, u64)>,
    pub variables: Option<Range<u64>>,
    pub eh_frame_hdr: Section,
    pub eh_frame: Section,
    /// By address. Of several names for one function, the one that people write comes last.
    functions: Vec<(Range<u64>, Range<usize>)>,
    names: Vec<u8>,
    lines: Option<Mutex<addr2line::Context<EndianArcSlice<NativeEndian>>>>,
}

#[derive(Default)]
pub struct Section {
    pub address: u64,
    pub bytes: Vec<u8>,
}

/// A function, which may have been inlined, and the place in it.
#[derive(Default)]
pub struct Location {
    pub function: String,
    pub file_and_line: Option<(String, u32)>,
}

impl Object {
    /// `beside` opens a file of debugging information by its name. Without it, no lines are read.
    pub fn read(source: Box<dyn Source>, beside: Option<Opener>) -> Option<Object> {
        let cache = ReadCache::new(source);
        let elf = Elf::parse(&cache).ok()?;
        let link = elf.gnu_debuglink().ok().flatten().and_then(|(name, _)| str::from_utf8(name).ok());
        let debug_cache = link.zip(beside).and_then(|(name, beside)| beside(name)).map(ReadCache::new);
        let debug = debug_cache.as_ref().and_then(|cache| Elf::parse(cache).ok());
        let debug = debug.as_ref().filter(|debug| debug.build_id().ok() == elf.build_id().ok()).unwrap_or(&elf);

        let is_writable = |flags| matches!(flags, SegmentFlags::Elf { p_flags } if p_flags & object::elf::PF_W != 0);
        let writable = elf.segments().filter(|segment| is_writable(segment.flags())).last();
        let loaded = |segment: object::Segment<'_, '_, &Cache>| {
            let (offset, size) = segment.file_range();
            (offset..offset.saturating_add(size), segment.address())
        };
        let (functions, names) = functions(debug);
        Some(Object {
            architecture: elf.architecture(),
            segments: elf.segments().map(loaded).collect(),
            variables: writable.map(|segment| segment.address()..segment.address().saturating_add(segment.size())),
            eh_frame_hdr: section(&elf, ".eh_frame_hdr"),
            eh_frame: section(&elf, ".eh_frame"),
            functions,
            names,
            lines: beside.and_then(|_| lines(debug)).map(Mutex::new),
        })
    }

    pub fn address_of(&self, offset: u64) -> Option<u64> {
        let (range, address) = self.segments.iter().find(|(range, _)| range.contains(&offset))?;
        address.checked_add(offset - range.start)
    }

    pub fn symbol_at(&self, address: u64) -> Option<Cow<'_, str>> {
        let before = &self.functions[..self.functions.partition_point(|(range, _)| range.start <= address)];
        let (_, name) = before.last().filter(|(range, _)| range.contains(&address))?;
        Some(String::from_utf8_lossy(&self.names[name.clone()]))
    }

    /// One or more, innermost first.
    pub fn locations(&self, address: u64) -> Vec<Location> {
        let mut locations = Vec::new();
        if let Some(Ok(lines)) = self.lines.as_ref().map(Mutex::lock)
            && let Ok(mut frames) = lines.find_frames(address).skip_all_loads()
        {
            while let Ok(Some(frame)) = frames.next() {
                let function = frame.function.as_ref().and_then(|function| function.raw_name().ok());
                locations.push(Location {
                    function: function.as_deref().map(demangled).unwrap_or_default(),
                    file_and_line: frame.location.and_then(|place| Some((place.file?.into(), place.line?))),
                });
            }
        }
        if locations.is_empty() {
            locations.push(Location::default());
        }
        if let Some(outermost) = locations.last_mut().filter(|location| location.function.is_empty()) {
            outermost.function = self.symbol_at(address).as_deref().map(demangled).unwrap_or_default();
        }
        locations
    }
}

fn section(elf: &Elf, name: &str) -> Section {
    let read = |section: object::Section<'_, '_, &Cache>| {
        section.compressed_file_range().ok().filter(|range| range.uncompressed_size <= LARGEST_SECTION)?;
        Some(Section { address: section.address(), bytes: section.uncompressed_data().ok()?.into_owned() })
    };
    elf.section_by_name(name).and_then(read).unwrap_or_default()
}

fn lines(elf: &Elf) -> Option<addr2line::Context<EndianArcSlice<NativeEndian>>> {
    elf.section_by_name(".debug_line")?;
    let load = |id: gimli::SectionId| {
        let is_for_variables = matches!(id, gimli::SectionId::DebugLoc | gimli::SectionId::DebugLocLists);
        let bytes = if is_for_variables { Vec::new() } else { section(elf, id.name()).bytes };
        Ok::<_, gimli::Error>(EndianArcSlice::new(Arc::from(bytes), NativeEndian))
    };
    addr2line::Context::from_dwarf(gimli::Dwarf::load(load).ok()?).ok()
}

type Functions = Vec<(Range<u64>, Range<usize>)>;

/// The table of names is read whole: asking for each of PyTorch's would take a read each.
fn functions(elf: &Elf) -> (Functions, Vec<u8>) {
    let is_stripped = elf.symbols().next().is_none();
    let names = section(elf, if is_stripped { ".dynstr" } else { ".strtab" }).bytes;
    let starts: Vec<(u64, u64, u32)> = match elf {
        object::File::Elf64(elf) => {
            let symbols = if is_stripped { elf.dynamic_symbols() } else { elf.symbols() };
            let name = |symbol: &object::elf::Sym64<_>| symbol.st_name.get(elf.endian());
            symbols.filter(is_function).map(|it| (it.address(), it.size(), name(it.elf_symbol()))).collect()
        }
        object::File::Elf32(elf) => {
            let symbols = if is_stripped { elf.dynamic_symbols() } else { elf.symbols() };
            let name = |symbol: &object::elf::Sym32<_>| symbol.st_name.get(elf.endian());
            symbols.filter(is_function).map(|it| (it.address(), it.size(), name(it.elf_symbol()))).collect()
        }
        _ => Vec::new(),
    };
    let function = |(address, size, name): (u64, u64, u32)| {
        let name = name as usize;
        let length = std::ffi::CStr::from_bytes_until_nul(names.get(name..)?).ok()?.count_bytes();
        Some((address..address.checked_add(size)?, name..name + length))
    };
    let mut functions = Functions::from_iter(starts.into_iter().filter_map(function));
    functions.sort_unstable_by_key(|(range, name)| (range.start, names[name.start] != b'_', usize::MAX - name.len()));
    (functions, names)
}

fn is_function<'a>(symbol: &impl ObjectSymbol<'a>) -> bool {
    symbol.kind() == SymbolKind::Text && symbol.size() > 0
}

/// Without parameters or templates' arguments, and without the suffixes that versions and optimisers add.
fn demangled(name: &str) -> String {
    let name = name.split(['@', '.']).next().unwrap_or(name);
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    let symbol = cpp_demangle::Symbol::new(name).ok().filter(|_| name.starts_with("_Z"));
    let name = symbol.and_then(|symbol| symbol.demangle_with_options(&options).ok()).unwrap_or_else(|| name.into());
    let name = name.replace("(anonymous namespace)::", "");
    let mut depth = 0u32;
    let is_outside = |c: &char| {
        let was_outside = depth == 0;
        depth = (depth + u32::from("<(".contains(*c))).saturating_sub(u32::from(">)".contains(*c)));
        was_outside && depth == 0
    };
    match name.contains("operator<") {
        true => name.chars().take(LONGEST_NAME).collect(),
        false => name.chars().filter(is_outside).take(LONGEST_NAME).collect(),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_name_is_as_people_say_it() {
        let names = ["_ZNSt6vectorIiSaIiEE9push_backERKi", "solve.constprop.0", "sem_wait@@GLIBC_2.34", "f"];
        assert_eq!(names.map(super::demangled), ["std::vector::push_back", "solve", "sem_wait", "f"]);
    }
}
