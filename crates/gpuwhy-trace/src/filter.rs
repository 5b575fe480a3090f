//! The seccomp program that stops a thread at the watched calls, and at nothing else.

mod evaluate;

pub use evaluate::evaluate;
use gpuwhy_model::LARGE_MAPPING;
use libc::{
    BPF_ABS, BPF_ALU, BPF_AND, BPF_JEQ, BPF_JGE, BPF_JGT, BPF_JMP, BPF_JSET, BPF_LD, BPF_RET, BPF_W, sock_filter,
};

use crate::abi::Abi;
use crate::calls::{self, When};

const NUMBER: u32 = 0;
const ARCHITECTURE: u32 = 4;
const ARGUMENTS: u32 = 16;
const STOP: sock_filter = instruction(BPF_RET, libc::SECCOMP_RET_TRACE, 0, 0);
const PASS: sock_filter = instruction(BPF_RET, libc::SECCOMP_RET_ALLOW, 0, 0);

/// An architecture that is not known passes untouched.
pub fn program(abis: &[&Abi]) -> Vec<sock_filter> {
    let mut program = vec![load(ARCHITECTURE)];
    for abi in abis {
        let mut section = vec![load(NUMBER)];
        for (number, call) in calls::of(abi).filter(|(_, call)| !matches!(call.when, When::Stepping)) {
            section.extend(only_if(number, condition(abi, call.when)));
        }
        section.push(PASS);
        program.extend(only_if(abi.audit, section));
    }
    program.push(PASS);
    program
}

/// `body` must end in a return.
fn only_if(value: u32, mut body: Vec<sock_filter>) -> Vec<sock_filter> {
    let length = u8::try_from(body.len()).expect("a section is short enough to jump over");
    body.insert(0, jump(BPF_JEQ, value, 0, length));
    body
}

fn condition(abi: &Abi, when: When) -> Vec<sock_filter> {
    // The low half, on these little-endian architectures.
    let argument = |index: usize| load(ARGUMENTS + 8 * index as u32);
    let test = match when {
        When::Always => return vec![STOP],
        When::Stepping => return vec![PASS],
        When::IsRawSocket => {
            vec![argument(1), instruction(BPF_ALU | BPF_AND, 0xf, 0, 0), jump(BPF_JEQ, libc::SOCK_RAW as u32, 0, 1)]
        }
        When::HasBits(index, bits) => vec![argument(index), jump(BPF_JSET, bits, 0, 1)],
        When::IsStandardDescriptor(index) => vec![argument(index), jump(BPF_JGT, 2, 1, 0)],
        When::OpensFile(index) => {
            let mask =
                instruction(BPF_ALU | BPF_AND, abi.o_directory | libc::O_WRONLY as u32 | libc::O_RDWR as u32, 0, 0);
            vec![argument(index), mask, jump(BPF_JEQ, abi.o_directory, 1, 0)]
        }
        When::IsOneOf(index, values) => {
            let after = (0..values.len() as u8).rev();
            let tests =
                values.iter().zip(after).map(|(value, after)| jump(BPF_JEQ, *value, after, u8::from(after == 0)));
            [argument(index)].into_iter().chain(tests).collect()
        }
        When::MapsMuch => vec![
            argument(2),
            jump(BPF_JSET, calls::PROT_EXEC, 6, 0),
            argument(3),
            jump(BPF_JSET, calls::MAP_LOCKED, 4, 0),
            argument(1),
            jump(BPF_JGE, LARGE_MAPPING as u32, 2, 0),
            // The length's high half.
            load(ARGUMENTS + 12),
            jump(BPF_JEQ, 0, 1, 0),
        ],
    };
    [test, vec![STOP, PASS]].concat()
}

fn load(offset: u32) -> sock_filter {
    instruction(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0)
}

fn jump(test: u32, value: u32, if_true: u8, if_false: u8) -> sock_filter {
    instruction(BPF_JMP | test, value, if_true, if_false)
}

const fn instruction(code: u32, k: u32, jt: u8, jf: u8) -> sock_filter {
    sock_filter { code: code as u16, jt, jf, k }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::abi::{AARCH64, ABIS, I386};

    /// Interprets the program, so that every architecture's section runs here.
    fn stops(architecture: u32, number: u32, [a, b, c]: [u64; 3]) -> bool {
        evaluate(&program(&ABIS), architecture, number, [a, b, c, 0, 0, 0]).unwrap() == libc::SECCOMP_RET_TRACE
    }

    #[test]
    fn every_architecture_stops_on_chosen_calls_and_arguments_only() {
        for abi in ABIS {
            let stops = |name: &str, arguments| stops(abi.audit, (abi.number_of)(name).unwrap(), arguments);
            let mmap = if abi.word == 4 { "mmap2" } else { "mmap" };
            assert!(stops(mmap, [0, 0, 5]) && !stops(mmap, [0, 0, 3]));
            assert!(
                stops(mmap, [0, LARGE_MAPPING, 3]) && stops(mmap, [0, 1 << 32, 0]) && !stops(mmap, [0, 1 << 20, 3])
            );
            assert!(stops("prlimit64", [0, 7, 0]) && !stops("prlimit64", [0, 3, 0]));
            assert!(stops("close", [2, 0, 0]) && !stops("close", [3, 0, 0]));
            assert!(stops("dup3", [7, 0, 0]) && !stops("dup3", [0, 7, 0]));
            assert!(stops("openat", [0; 3]) && !stops("openat", [0, 0, abi.o_directory.into()]));
            assert!(stops("openat", [0, 0, u64::from(abi.o_directory) | 2]), "O_TMPFILE");
            assert!(stops("execve", [0; 3]) && stops("semget", [0; 3]));
            assert!(!["read", "write", "ioctl", "futex"].iter().any(|name| stops(name, [0; 3])));
        }
        assert!(stops(I386.audit, 117, [calls::SHMGET.into(), 0, 0]) && !stops(I386.audit, 117, [1, 0, 0]));
        assert!(stops(AARCH64.audit, 56, [0; 3]) && !stops(0x4000_0028, 56, [0; 3]));
    }
}
