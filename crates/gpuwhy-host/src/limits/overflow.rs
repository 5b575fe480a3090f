//! Measures the stack of a thread that faulted near its stack pointer, while its memory still exists.
//!
//! A recursion is told from large frames by what fills the stack: it leaves the same return address all the way down.
//! That needs no unwind tables, and no valid stack pointer to start from.

use std::collections::HashMap;
use std::fs::{self, File};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use gpuwhy_model::{Limit, Overflow, StackFault};

use crate::proc;

const MOST_READ: u64 = 8 << 20;
/// Code may touch this much below its stack pointer, and the kernel keeps a gap below the main stack.
const MARGIN: u64 = 64 << 10;

pub fn of(pid: i32, fault: &StackFault) -> Option<Overflow> {
    let maps = fs::read(format!("/proc/{pid}/maps")).ok()?;
    let (text, files) = (String::from_utf8_lossy(&maps), proc::mappings(&maps));
    let writable = Vec::from_iter(text.lines().filter_map(writable));
    let around = |address: u64| writable.iter().map(|(range, _)| range).find(|range| range.contains(&address));
    let (mapped, stack) = match fault.thread {
        // The mapping may have merged with the one above it.
        Some(record) => around(record).map(|range| (range, range.start..(record | 4095) + 1))?,
        None => {
            let (range, _) = writable.iter().find(|(_, is_main)| *is_main)?;
            let limit = Limit::named(&proc::limits(&pid.to_string()), "stack")?.soft?;
            (range, range.end.checked_sub(limit)?..range.end)
        }
    };
    let (sp, size) = (fault.stack.registers[fault.stack.sp], stack.end - stack.start);
    if fault.address >= stack.start + 4096 || sp >= stack.start + MARGIN {
        return None;
    }

    let memory = File::open(format!("/proc/{pid}/mem")).ok()?;
    let code = |address: u64| {
        let file = files.get(files.partition_point(|file| file.end <= address))?;
        (file.executable && file.start <= address).then_some(&file.file)
    };
    let words = |range: Range<u64>| words(&memory, range.start.max(mapped.start)..range.end, fault.stack.word);
    // The record holds the function that the thread was started with.
    let starter = || {
        let top = words(stack.end.saturating_sub(8192)..stack.end);
        top.into_iter()
            .rev()
            .filter_map(code)
            .find(|file| !gpuwhy_stacks::is_runtime(file))
            .cloned()
            .unwrap_or_default()
    };
    let deeper_half = words(stack.start..stack.start + (size / 2).min(MOST_READ));
    // A frame that is larger than the stack can reach into that of another thread, which is as large.
    let is_in_other_memory = around(sp).is_some_and(|range| range.end - range.start != mapped.end - mapped.start);
    Some(Overflow {
        started_by: fault.thread.map(|_| starter()),
        size,
        needed: stack.end - sp.min(fault.address),
        recursion: recursion(&deeper_half, |word| code(word).is_some()),
        is_doubtful: is_in_other_memory
            && around(sp) != Some(mapped)
            && !fault.stack.registers.iter().any(|value| stack.contains(value)),
    })
}

/// With whether it is the main stack.
fn writable(line: &str) -> Option<(Range<u64>, bool)> {
    let (start, end) = line.split_once(" rw")?.0.split_once('-')?;
    Some((u64::from_str_radix(start, 16).ok()?..u64::from_str_radix(end, 16).ok()?, line.ends_with(" [stack]")))
}

fn words(memory: &File, range: Range<u64>, word: usize) -> Vec<u64> {
    let mut bytes = vec![0; range.end.saturating_sub(range.start) as usize];
    let read = memory.read_at(&mut bytes, range.start).unwrap_or(0);
    let value = |bytes: &[u8]| bytes.iter().rev().fold(0, |value, byte| value << 8 | u64::from(*byte));
    // aarch64 may sign a return address in its upper bits.
    bytes[..read].chunks_exact(word).map(|bytes| value(bytes) & ((1 << 48) - 1)).collect()
}

/// Calls that have returned leave their addresses behind too, but close together.
fn recursion(words: &[u64], is_code: impl Fn(u64) -> bool) -> u64 {
    let mut seen: HashMap<u64, (u64, Range<usize>)> = HashMap::new();
    for (at, word) in words.iter().enumerate().filter(|(_, word)| is_code(**word)) {
        let (count, span) = seen.entry(*word).or_insert((0, at..at));
        (*count, span.end) = (*count + 1, at);
    }
    let spread = seen.into_values().filter(|(count, span)| *count > 1 && span.len() >= words.len() / 4);
    spread.map(|(count, _)| count).max().unwrap_or(0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_an_address_that_recurs_all_the_way_down_is_a_recursion() {
        let count = |word: fn(u64) -> u64| recursion(&Vec::from_iter((0..1000).map(word)), |word| word == 7);
        assert_eq!([count(|at| at % 10), count(|at| if at < 100 { 7 } else { 0 }), count(|_| 3)], [100, 0, 0]);
    }
}
