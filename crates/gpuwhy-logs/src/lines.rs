//! Cuts a stream of bytes into blocks of whole lines, in bounded memory.

/// A longer line is read in pieces of about this size.
pub const LONGEST_LINE: usize = 64 << 10;
/// How much of a line the evidence keeps.
const KEPT_OF_A_LINE: usize = 600;

pub struct LineBuffer {
    pending: Vec<u8>,
    block: usize,
}

impl LineBuffer {
    /// Lines are held back until there are `block` bytes of them.
    pub fn new(block: usize) -> LineBuffer {
        LineBuffer { pending: Vec::new(), block }
    }

    /// A block is filled exactly, so that where it ends does not depend on how a pipe delivered the bytes.
    pub fn feed(&mut self, mut bytes: &[u8], mut take: impl FnMut(&[u8])) {
        while !bytes.is_empty() {
            let room = if self.pending.len() < self.block { self.block - self.pending.len() } else { LONGEST_LINE };
            let piece;
            (piece, bytes) = bytes.split_at(room.min(bytes.len()));
            self.pending.extend_from_slice(piece);
            if self.pending.len() < self.block {
                continue;
            }
            let whole = memchr::memrchr(b'\n', &self.pending).map_or(0, |at| at + 1);
            let end = match self.pending.len() - whole {
                // A progress bar can go on for ever without a newline.
                LONGEST_LINE.. => {
                    memchr::memrchr(b'\r', &self.pending[whole..]).map_or(self.pending.len(), |at| whole + at + 1)
                }
                _ => whole,
            };
            if end > 0 {
                take(&self.pending[..end]);
                self.pending.drain(..end);
            }
        }
    }

    /// What has been fed and not yet taken.
    pub fn pending(&self) -> &[u8] {
        &self.pending
    }
}

/// The part of a long line around `at`.
pub fn excerpt(text: &str, at: usize) -> String {
    if text.len() <= KEPT_OF_A_LINE {
        return text.to_owned();
    }
    let start = text.floor_char_boundary(at.saturating_sub(KEPT_OF_A_LINE / 2));
    let end = text.floor_char_boundary(start + KEPT_OF_A_LINE);
    format!("{}{}{}", if start > 0 { "…" } else { "" }, &text[start..end], if end < text.len() { "…" } else { "" })
}

pub fn count_lines(bytes: &[u8]) -> u64 {
    memchr::memchr_iter(b'\n', bytes).count() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn loses_nothing_and_holds_little() {
        let mut input = b"one\ntwo\r".to_vec();
        input.resize(1 << 20, b'x');
        input.extend(b"\nend");
        let (mut buffer, mut output) = (LineBuffer::new(1), Vec::new());
        for chunk in input.chunks(5000) {
            buffer.feed(chunk, |block| output.extend_from_slice(block));
            assert!(buffer.pending().len() <= 2 * LONGEST_LINE);
        }
        assert_eq!(buffer.pending(), b"end");
        assert!(output == input[..input.len() - 3]);
    }
}
