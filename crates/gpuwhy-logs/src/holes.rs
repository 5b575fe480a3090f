//! Takes the NUL bytes out of a log.
//!
//! A file gets a hole, which reads as NUL bytes, when it is truncated under a process that goes on writing at its old
//! offset, and when several NFS clients append to it. The hole can be far longer than the log.

use std::io::{self, Read};

use crate::unpack::Meter;

/// A run this long stands for text that was lost, so what follows it does not continue the line.
const SHORTEST_HOLE: u64 = 16;
/// Skipping this much takes under a second, and `/dev/zero` never ends.
const LONGEST_HOLE: u64 = 1 << 30;

pub struct WithoutHoles<R> {
    reader: R,
    meter: Meter,
    /// The length of the run of NUL bytes that was read last.
    run: u64,
    in_line: bool,
}

impl<R: Read> WithoutHoles<R> {
    pub fn new(reader: R, meter: &Meter) -> WithoutHoles<R> {
        WithoutHoles { reader, meter: meter.clone(), run: 0, in_line: false }
    }

    /// Moves the text to the front, and returns its length.
    fn compact(&mut self, bytes: &mut [u8]) -> usize {
        let (mut from, mut to) = (0, 0);
        while from < bytes.len() {
            let text = memchr::memchr(0, &bytes[from..]).unwrap_or(bytes.len() - from);
            if text > 0 {
                if from > to {
                    bytes.copy_within(from..from + text, to);
                }
                (from, to) = (from + text, to + text);
                (self.run, self.in_line) = (0, bytes[to - 1] != b'\n');
            }
            let zeros = leading_zeros(&bytes[from..]);
            from += zeros;
            self.run += zeros as u64;
            if self.in_line && self.run >= SHORTEST_HOLE {
                // Unlike a newline, this keeps the numbers of later lines as an editor shows them.
                bytes[to] = b'\r';
                (to, self.in_line) = (to + 1, false);
            }
        }
        to
    }
}

impl<R: Read> Read for WithoutHoles<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.run > LONGEST_HOLE {
                return Err(io::Error::other("it has over 1 GiB of NUL bytes in a row, and was read only that far"));
            }
            let count = self.reader.read(buffer)?;
            let kept = self.compact(&mut buffer[..count]);
            self.meter.skipped((count - kept) as u64);
            if kept > 0 || count == 0 {
                return Ok(kept);
            }
        }
    }
}

fn leading_zeros(bytes: &[u8]) -> usize {
    const ZEROS: [u8; 512] = [0; 512];
    let whole = bytes.chunks_exact(ZEROS.len()).take_while(|chunk| *chunk == ZEROS).count() * ZEROS.len();
    whole + bytes[whole..].iter().take_while(|byte| **byte == 0).count()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hole_breaks_its_line_however_the_reads_fall() {
        let hole = [0; 700];
        let log = [&hole[..], b"a\0b\n", &hole, b"cut sh", &hole, b"next\n", &hole].concat();
        for size in [1, 7, 16, 4096] {
            let (mut reader, mut text) = (WithoutHoles::new(&log[..], &Meter::default()), Vec::new());
            let mut buffer = vec![0; size];
            while let count @ 1.. = reader.read(&mut buffer).unwrap() {
                text.extend_from_slice(&buffer[..count]);
            }
            assert_eq!(text, b"ab\ncut sh\rnext\n", "{size}");
        }
    }
}
