//! ptrace, and reading a tracee's memory. A request to a thread that was just killed fails, which callers ignore.

use std::fs::File;
use std::io;
use std::mem::MaybeUninit;
use std::os::unix::fs::FileExt;

use libc::{c_void, iovec};

use super::checked;

const PAGE: u64 = 4096;
const GENERAL_REGISTERS: usize = 1;

fn request(request: impl Into<i64>, tid: i32, address: usize, data: usize) -> io::Result<()> {
    // SAFETY: each caller passes what its request expects: plain numbers, or a pointer that is valid for the call.
    checked(unsafe { libc::syscall(libc::SYS_ptrace, request.into(), tid, address, data) }).map(drop)
}

pub fn seize(pid: i32, options: i32) -> io::Result<()> {
    request(libc::PTRACE_SEIZE, pid, 0, options as usize)
}

/// Whether the thread is ours to stop.
pub fn interrupt(tid: i32) -> bool {
    request(libc::PTRACE_INTERRUPT, tid, 0, 0).is_ok()
}

/// Whether a stopped thread has stopped for [`interrupt`], and not for a signal or a call.
pub fn is_interrupted_by_us(tid: i32) -> bool {
    signal_information(tid).is_some_and(|info| info.si_code == libc::SIGTRAP | libc::PTRACE_EVENT_STOP << 8)
}

fn signal_information(tid: i32) -> Option<libc::siginfo_t> {
    let mut info = MaybeUninit::<libc::siginfo_t>::zeroed();
    request(libc::PTRACE_GETSIGINFO, tid, 0, info.as_mut_ptr() as usize).ok()?;
    // SAFETY: the struct is plain data, and zeroed.
    Some(unsafe { info.assume_init() })
}

/// With `at_call`, the thread stops again at the next entry to or exit from a system call.
pub fn resume(tid: i32, at_call: bool, signal: i32) {
    let _ = request(if at_call { libc::PTRACE_SYSCALL } else { libc::PTRACE_CONT }, tid, 0, signal as usize);
}

/// Leaves a thread in its group stop, where SIGCONT can wake it.
pub fn listen(tid: i32) {
    let _ = request(libc::PTRACE_LISTEN, tid, 0, 0);
}

pub fn event_message(tid: i32) -> Option<u64> {
    let mut message = 0u64;
    request(libc::PTRACE_GETEVENTMSG, tid, 0, &raw mut message as usize).ok().map(|()| message)
}

/// Fills `buffer` with the general registers, and returns their size, which tells the thread's ABI.
pub fn registers(tid: i32, buffer: &mut [u8]) -> Option<usize> {
    let mut vector = iovec { iov_base: buffer.as_mut_ptr().cast(), iov_len: buffer.len() };
    request(libc::PTRACE_GETREGSET, tid, GENERAL_REGISTERS, &raw mut vector as usize).ok().map(|()| vector.iov_len)
}

pub fn set_registers(tid: i32, buffer: &[u8]) {
    let vector = iovec { iov_base: buffer.as_ptr().cast_mut().cast(), iov_len: buffer.len() };
    let _ = request(libc::PTRACE_SETREGSET, tid, GENERAL_REGISTERS, &raw const vector as usize);
}

/// On aarch64 the number of the call in progress is not among the general registers.
pub fn set_arm_call(tid: i32, number: u32) {
    const ARM_SYSTEM_CALL: usize = 0x404;
    let vector = iovec { iov_base: (&raw const number).cast_mut().cast(), iov_len: size_of_val(&number) };
    let _ = request(libc::PTRACE_SETREGSET, tid, ARM_SYSTEM_CALL, &raw const vector as usize);
}

pub fn write_memory(tid: i32, address: u64, bytes: &[u8]) -> bool {
    let local = iovec { iov_base: bytes.as_ptr().cast_mut().cast(), iov_len: bytes.len() };
    let remote = iovec { iov_base: address as *mut c_void, iov_len: bytes.len() };
    // SAFETY: `local` covers exactly `bytes`, which are only read. The remote address is in the tracee.
    unsafe { libc::process_vm_writev(tid, &local, 1, &remote, 1, 0) == bytes.len() as isize }
}

/// The address of the fault that a thread is stopped for; `None` if a process sent the signal.
pub fn fault_address(tid: i32) -> Option<u64> {
    let info = signal_information(tid).filter(|info| info.si_code > 0)?;
    // SAFETY: the struct was zeroed, so every field of its union can be read.
    Some(unsafe { info.si_addr() } as u64)
}

/// Where the thread keeps its list of robust mutexes.
pub fn robust_list(tid: i32) -> Option<u64> {
    let (mut head, mut length) = (0usize, 0usize);
    // SAFETY: the kernel writes one word to each of the two.
    checked(unsafe { libc::syscall(libc::SYS_get_robust_list, tid, &raw mut head, &raw mut length) }).ok()?;
    Some(head as u64)
}

/// Up to `length` bytes, as far as they are mapped.
pub fn memory(tid: i32, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0u8; length];
    let local = iovec { iov_base: bytes.as_mut_ptr().cast(), iov_len: length };
    let remote = iovec { iov_base: address as *mut c_void, iov_len: length };
    // SAFETY: `local` covers exactly `bytes`. The remote address is only ever used by the kernel, in the tracee.
    let read = unsafe { libc::process_vm_readv(tid, &local, 1, &remote, 1, 0) };
    let read = match checked(read) {
        Ok(read) => read as usize,
        // Older releases of gVisor lack that call, and container profiles refuse it.
        Err(error) if matches!(error.raw_os_error(), Some(libc::ENOSYS | libc::EPERM)) => {
            File::open(format!("/proc/{tid}/mem")).and_then(|file| file.read_at(&mut bytes, address)).unwrap_or(0)
        }
        Err(_) => 0,
    };
    bytes.truncate(read);
    bytes
}

/// A C string of up to `PATH_MAX` bytes. Most are short, so a short read comes first.
pub fn string(tid: i32, address: u64) -> Option<Vec<u8>> {
    [256.min(PAGE - address % PAGE), PAGE].into_iter().find_map(|length| {
        let mut bytes = memory(tid, address, length as usize);
        bytes.truncate(bytes.iter().position(|&byte| byte == 0)?);
        Some(bytes)
    })
}
