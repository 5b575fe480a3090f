//! The calling conventions, as data. Nothing here is conditional, so tests on one architecture check them all.

use gpuwhy_model::Stack;

use crate::sys::ptrace;

pub struct Abi {
    /// Its `AUDIT_ARCH_` value, which a filter sees.
    pub audit: u32,
    pub word: usize,
    pub number_of: fn(&str) -> Option<u32>,
    pub name_of: fn(usize) -> Option<&'static str>,
    pub o_directory: u32,
    /// The size of the general register set. The fields below are indices into it.
    set_size: usize,
    number: usize,
    arguments: [usize; 6],
    result: usize,
    pc: usize,
    /// The register for each DWARF number, and the DWARF number of the stack pointer.
    dwarf: (&'static [usize], usize),
    /// Whether a signal stop still allows an interrupted call to be turned into a restart.
    can_restart: bool,
}

pub static X86_64: Abi = Abi {
    audit: 0xc000_003e,
    word: 8,
    number_of: |name| Some(name.parse::<syscalls::x86_64::Sysno>().ok()?.id() as u32),
    name_of: |number| Some(syscalls::x86_64::Sysno::new(number)?.name()),
    o_directory: 0o200_000,
    set_size: 27 * 8,
    number: 15,
    arguments: [14, 13, 12, 7, 9, 8],
    result: 10,
    pc: 16,
    dwarf: (&[10, 12, 11, 5, 13, 14, 4, 19, 9, 8, 7, 6, 3, 2, 1, 0, 16], 7),
    can_restart: true,
};

pub static I386: Abi = Abi {
    audit: 0x4000_0003,
    word: 4,
    // Its `mmap` takes a pointer to its arguments, which a filter cannot follow. C libraries use `mmap2`.
    number_of: |name| Some(name.parse::<syscalls::x86::Sysno>().ok().filter(|_| name != "mmap")?.id() as u32),
    name_of: |number| Some(syscalls::x86::Sysno::new(number)?.name()),
    o_directory: 0o200_000,
    set_size: 17 * 4,
    number: 11,
    arguments: [0, 1, 2, 3, 4, 5],
    result: 6,
    pc: 12,
    dwarf: (&[6, 1, 2, 0, 15, 5, 3, 4, 12], 4),
    can_restart: true,
};

pub static AARCH64: Abi = Abi {
    audit: 0xc000_00b7,
    word: 8,
    number_of: |name| Some(name.parse::<syscalls::aarch64::Sysno>().ok()?.id() as u32),
    name_of: |number| Some(syscalls::aarch64::Sysno::new(number)?.name()),
    o_directory: 0o40_000,
    set_size: 34 * 8,
    number: 8,
    arguments: [0, 1, 2, 3, 4, 5],
    result: 0,
    pc: 32,
    dwarf: (
        &[
            0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15, 16, 17, 18, 19, 20, 21, 22, 23, 24, 25, 26, 27, 28,
            29, 30, 31,
        ],
        31,
    ),
    // The result has overwritten the first argument by then.
    can_restart: false,
};

impl Abi {
    /// Its other registers are not known.
    pub fn stack_at(&self, sp: u64, pc: u64) -> Stack {
        let mut registers = vec![0; self.dwarf.0.len()];
        registers[self.dwarf.1] = sp;
        Stack { word: self.word, pc, registers, sp: self.dwarf.1, memory: Vec::new() }
    }
}

pub static ABIS: [&Abi; 3] = [&X86_64, &I386, &AARCH64];

/// Those that a process on this machine can have.
pub fn native() -> &'static [&'static Abi] {
    if cfg!(target_arch = "aarch64") { &ABIS[2..] } else { &ABIS[..2] }
}

/// The kernel restarts a call with this result, unless a handler runs.
const ERESTARTNOHAND: i64 = 514;
/// Code may keep data in so many bytes below its stack pointer.
const RED_ZONE: u64 = 128;
const STACK_BYTES: usize = 4096;

/// Registers serve on every kernel; `PTRACE_GET_SYSCALL_INFO` came only with Linux 5.3.
#[derive(Clone)]
pub struct Registers {
    pub abi: &'static Abi,
    bytes: [u8; 34 * 8],
}

impl Registers {
    /// `None` also for an ABI that is not known here.
    pub fn of(tid: i32) -> Option<Registers> {
        let mut bytes = [0; _];
        let size = ptrace::registers(tid, &mut bytes)?;
        Some(Registers { abi: ABIS.into_iter().find(|abi| abi.set_size == size)?, bytes })
    }

    pub fn number(&self) -> i64 {
        self.signed(self.abi.number)
    }

    /// The call's name.
    pub fn name(&self) -> &'static str {
        (self.abi.name_of)(self.number() as usize).unwrap_or("unknown")
    }

    pub fn argument(&self, index: usize) -> u64 {
        self.get(self.abi.arguments[index])
    }

    pub fn result(&self) -> i64 {
        self.signed(self.abi.result)
    }

    pub fn pc(&self) -> u64 {
        self.get(self.abi.pc)
    }

    pub fn sp(&self) -> u64 {
        let (indices, sp) = self.abi.dwarf;
        self.get(indices[sp])
    }

    pub fn stack(&self, tid: i32) -> Stack {
        Stack { memory: ptrace::memory(tid, self.sp(), STACK_BYTES), ..self.bare_stack() }
    }

    /// Without its memory.
    pub fn bare_stack(&self) -> Stack {
        let (indices, sp) = self.abi.dwarf;
        let registers: Vec<u64> = indices.iter().map(|index| self.get(*index)).collect();
        Stack { word: self.abi.word, pc: self.pc(), memory: Vec::new(), registers, sp }
    }

    /// Whether the thread is on its way out of a call that a signal interrupted, and could be sent back in.
    pub fn is_interrupted(&self) -> bool {
        self.abi.can_restart && self.number() >= 0 && self.result() == -i64::from(libc::EINTR)
    }

    pub fn restart(mut self, tid: i32) {
        self.set(self.abi.result, -ERESTARTNOHAND as u64);
        ptrace::set_registers(tid, &self.bytes[..self.abi.set_size]);
    }

    /// At the entry to a call, makes it `openat(AT_FDCWD, "/dev/null", O_RDWR)`.
    pub fn open_null_instead(self, tid: i32) -> Option<()> {
        let name = self.put_below(tid, self.sp(), b"/dev/null\0")?;
        self.call_instead(tid, "openat", [libc::AT_FDCWD as u64, name, libc::O_RDWR as u64])
    }

    /// Writes to the unused part of the thread's stack, and returns where.
    pub fn put_below(&self, tid: i32, address: u64, bytes: &[u8]) -> Option<u64> {
        let address = address.checked_sub(RED_ZONE + bytes.len() as u64)? & !15;
        ptrace::write_memory(tid, address, bytes).then_some(address)
    }

    /// At the entry to a call, makes it another.
    pub fn call_instead(mut self, tid: i32, name: &str, arguments: [u64; 3]) -> Option<()> {
        let (abi, number) = (self.abi, (self.abi.number_of)(name)?);
        for (index, value) in abi.arguments.into_iter().zip(arguments) {
            self.set(index, value);
        }
        self.set(abi.number, number.into());
        ptrace::set_registers(tid, &self.bytes[..abi.set_size]);
        if abi.audit == AARCH64.audit {
            ptrace::set_arm_call(tid, number);
        }
        Some(())
    }

    /// At the exit of another call, sends the thread back to the instruction that made this one.
    pub fn repeat(mut self, tid: i32) {
        let is_arm = self.abi.audit == AARCH64.audit;
        self.set(self.abi.pc, self.pc() - if is_arm { 4 } else { 2 });
        if !is_arm {
            self.set(self.abi.result, self.get(self.abi.number));
        }
        ptrace::set_registers(tid, &self.bytes[..self.abi.set_size]);
    }

    fn set(&mut self, index: usize, value: u64) {
        let word = self.abi.word;
        self.bytes[index * word..][..word].copy_from_slice(&value.to_le_bytes()[..word]);
    }

    fn get(&self, index: usize) -> u64 {
        self.bytes[index * self.abi.word..][..self.abi.word]
            .iter()
            .rev()
            .fold(0, |value, byte| value << 8 | u64::from(*byte))
    }

    fn signed(&self, index: usize) -> i64 {
        if self.abi.word == 4 { i64::from(self.get(index) as i32) } else { self.get(index) as i64 }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn the_x86_64_layout_is_the_c_librarys() {
        use libc::{ORIG_RAX, R8, R9, R10, RAX, RDI, RDX, RIP, RSI, RSP};
        let abi = &X86_64;
        assert_eq!(abi.set_size, size_of::<libc::user_regs_struct>());
        assert_eq!(abi.arguments, [RDI, RSI, RDX, R10, R8, R9].map(|index| index as usize));
        assert_eq!(
            [abi.number, abi.result, abi.pc, abi.dwarf.0[abi.dwarf.1]],
            [ORIG_RAX, RAX, RIP, RSP].map(|index| index as usize)
        );
    }

    #[test]
    fn results_are_signed_in_the_width_of_their_abi() {
        for abi in ABIS {
            let mut registers = Registers { abi, bytes: [0; _] };
            registers.bytes[abi.result * abi.word..][..abi.word].fill(0xff);
            assert_eq!((registers.result(), registers.pc()), (-1, 0));
        }
    }
}
