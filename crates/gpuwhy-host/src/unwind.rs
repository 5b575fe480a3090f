//! Finds who called into the C library, by its unwind tables. Scanning the stack would find stale return addresses.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, NativeEndian, Register, RegisterRule, UnwindContext, UnwindSection,
};
use gpuwhy_loader::Root;
use gpuwhy_loader::elf::Elf;
use gpuwhy_model::{Caller, Mapping, Stack, Text};

const MOST_FRAMES: usize = 24;

pub fn caller(root: &Root, mappings: &[Mapping], stack: &Stack) -> Option<Caller> {
    let at = |pc: u64| mappings.iter().find(|mapping| mapping.executable && (mapping.start..mapping.end).contains(&pc));
    let mut frame = Frame { pc: stack.pc, registers: stack.registers.clone() };
    let mut library: Option<(&Text, Tables)> = None;
    let mut last_inside = None;
    for depth in 0..MOST_FRAMES {
        // A return address is just after its call, which can be a function's last instruction.
        let pc = frame.pc.checked_sub(u64::from(depth > 0))?;
        let mapping = match at(pc) {
            Some(mapping) => mapping,
            // i386 enters the kernel through the vDSO, which is no file. It has pushed %ecx, %edx and %ebp.
            None if depth == 0 && stack.word == 4 => {
                let sp = frame.registers[stack.sp];
                (frame.registers[5], frame.pc, frame.registers[stack.sp]) =
                    (word(stack, sp)?, word(stack, sp + 12)?, sp + 16);
                continue;
            }
            None => return None,
        };
        if !is_runtime(&mapping.file) {
            let via = library.zip(last_inside).and_then(|((_, tables), address)| tables.function_at(address));
            return Some(Caller { object: mapping.file.clone(), via });
        }
        if library.as_ref().is_none_or(|(file, _)| **file != mapping.file) {
            library = Some((&mapping.file, Tables::read(root, &mapping.file)?));
        }
        let tables = &library.as_ref()?.1;
        let address = tables.address_of(pc - mapping.start + mapping.offset)?;
        (last_inside, frame) = (Some(address), tables.step(address, &frame, stack)?);
    }
    None
}

/// Code that opens and closes only on behalf of its caller.
pub fn is_runtime(file: &Text) -> bool {
    ["libc.so", "libc-", "libpthread", "librt", "libstdc++"].iter().any(|name| file.name().starts_with(name))
}

struct Frame {
    pc: u64,
    registers: Vec<u64>,
}

struct Tables {
    elf: Elf,
    /// Each with its address.
    index: (u64, Vec<u8>),
    frames: (u64, Vec<u8>),
}

impl Tables {
    fn read(root: &Root, file: &Text) -> Option<Tables> {
        let elf = Elf::open(root, file).ok()?;
        let source = elf.source().ok()?;
        let segment = *elf.segments.iter().find(|segment| segment.kind == object::elf::PT_GNU_EH_FRAME)?;
        let index = source.bytes(segment.offset, segment.size).ok()?;
        let bases = BaseAddresses::default().set_eh_frame_hdr(segment.address);
        let header = EhFrameHdr::new(&index, NativeEndian).parse(&bases, pointer_size(&elf)).ok()?;
        let start = header.eh_frame_ptr().direct().ok()?;
        let frames = source.some_bytes(elf.offset_of(start).ok()?, 512 << 10).ok()?;
        Some(Tables { elf, index: (segment.address, index), frames: (start, frames) })
    }

    fn address_of(&self, offset: u64) -> Option<u64> {
        let segment =
            self.elf.loadable().find(|segment| (segment.offset..segment.offset + segment.size).contains(&offset))?;
        Some(offset - segment.offset + segment.address)
    }

    fn step(&self, address: u64, frame: &Frame, stack: &Stack) -> Option<Frame> {
        let bases = BaseAddresses::default().set_eh_frame_hdr(self.index.0).set_eh_frame(self.frames.0);
        let header = EhFrameHdr::new(&self.index.1, NativeEndian).parse(&bases, pointer_size(&self.elf)).ok()?;
        let mut section = EhFrame::new(&self.frames.1, NativeEndian);
        section.set_address_size(pointer_size(&self.elf));
        let entry = header.table()?.fde_for_address(&section, &bases, address, EhFrame::cie_from_offset).ok()?;
        let mut context = UnwindContext::new();
        let row = entry.unwind_info_for_address(&section, &bases, &mut context, address).ok()?;

        let value = |register: Register| frame.registers.get(usize::from(register.0)).copied();
        let CfaRule::RegisterAndOffset { register, offset } = *row.cfa() else { return None };
        let base = value(register)?.checked_add_signed(offset)?;
        let mut registers = frame.registers.clone();
        for (register, rule) in row.registers() {
            let saved = match rule {
                RegisterRule::Offset(offset) => word(stack, base.checked_add_signed(*offset)?)?,
                RegisterRule::Register(other) => value(*other)?,
                _ => continue,
            };
            registers.get_mut(usize::from(register.0)).into_iter().for_each(|slot| *slot = saved);
        }
        registers[stack.sp] = base;
        // aarch64 may sign a return address in its upper bits.
        let pc = registers.get(usize::from(entry.cie().return_address_register().0))? & ((1 << 48) - 1);
        Some(Frame { pc, registers })
    }

    /// Of several names for one function, the shortest public one is what people write.
    fn function_at(&self, address: u64) -> Option<String> {
        let mut names = Vec::new();
        let _ = self.elf.for_each_export(|export| {
            if (export.address..export.address.saturating_add(export.size)).contains(&address)
                && !export.name.starts_with(b"_")
            {
                names.push(String::from_utf8_lossy(export.name).into_owned());
            }
        });
        names.into_iter().min_by_key(String::len)
    }
}

fn pointer_size(elf: &Elf) -> u8 {
    if elf.architecture.is_64 { 8 } else { 4 }
}

fn word(stack: &Stack, address: u64) -> Option<u64> {
    let at = usize::try_from(address.checked_sub(stack.registers[stack.sp])?).ok()?;
    Some(stack.memory.get(at..)?.get(..stack.word)?.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte)))
}
