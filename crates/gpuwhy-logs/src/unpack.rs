//! Compression, told by a file's first bytes and never by its name.

use std::cell::Cell;
use std::io::{self, BufRead, BufReader, Read};
use std::rc::Rc;

use ruzstd::decoding::errors::{FrameDecoderError, ReadFrameHeaderError};
use ruzstd::decoding::{BlockDecodingStrategy, FrameDecoder};

/// Logs compress about twentyfold. Past both of these, a file is taken for a decompression bomb.
const ALWAYS_ALLOWED: u64 = 32 << 20;
const HIGHEST_RATIO: u64 = 250;
/// Holes pack a thousandfold. This many of their bytes are not counted.
const MOST_SKIPPED: u64 = 256 << 20;
/// Enough for `xz -9`.
const XZ_MEMORY_KB: u32 = 96 << 10;

/// The bytes that went into all the decoders of one file, and those that came out.
#[derive(Clone, Default)]
pub struct Meter(Rc<Counts>);

#[derive(Default)]
struct Counts {
    input: Cell<u64>,
    output: Cell<u64>,
    skipped: Cell<u64>,
}

struct Metered<R> {
    reader: R,
    meter: Meter,
    is_output: bool,
}

impl Meter {
    pub fn input<R: Read>(&self, reader: R) -> impl Read + use<R> {
        Metered { reader, meter: self.clone(), is_output: false }
    }

    pub fn output<R: Read>(&self, reader: R) -> impl Read + use<R> {
        Metered { reader, meter: self.clone(), is_output: true }
    }

    /// Notes that so many bytes were a hole.
    pub fn skipped(&self, count: u64) {
        self.0.skipped.update(|skipped| MOST_SKIPPED.min(skipped + count));
    }

    pub fn is_bomb(&self) -> bool {
        let Counts { input, output, skipped } = &*self.0;
        output.get().saturating_sub(skipped.get()) > ALWAYS_ALLOWED.max(input.get().saturating_mul(HIGHEST_RATIO))
    }
}

impl<R: Read> Read for Metered<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.reader.read(buffer)?;
        let total = if self.is_output { &self.meter.0.output } else { &self.meter.0.input };
        total.update(|total| total + count as u64);
        if self.meter.is_bomb() {
            return Err(io::Error::other(format!(
                "it unpacks to over {HIGHEST_RATIO} times its size; unpack it yourself to have all of it read"
            )));
        }
        Ok(count)
    }
}

/// The decoder for a file that starts with `start`, or the reader back if it is not compressed.
pub fn decoder<'a, R: Read + 'a>(start: &[u8], reader: R) -> Result<Box<dyn Read + 'a>, R> {
    Ok(match start {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(reader)),
        [b'B', b'Z', b'h', b'1'..=b'9', 0x31 | 0x17, ..] => Box::new(bzip2::read::MultiBzDecoder::new(reader)),
        [0xfd, b'7', b'z', b'X', b'Z', 0, ..] => {
            Box::new(lzma_rust2::XzReader::new_mem_limit(BufReader::new(reader), true, XZ_MEMORY_KB))
        }
        [0x28, 0xb5, 0x2f, 0xfd, ..] | [0x50..=0x5f, 0x2a, 0x4d, 0x18, ..] => {
            Box::new(Zstd { source: BufReader::new(reader), frame: FrameDecoder::new(), in_frame: false })
        }
        _ => return Err(reader),
    })
}

/// ruzstd's own reader stops after one frame, and a log that was appended to has many.
struct Zstd<R> {
    source: BufReader<R>,
    frame: FrameDecoder,
    in_frame: bool,
}

impl<R: Read> Read for Zstd<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            if self.in_frame && self.frame.can_collect() > 0 {
                return self.frame.read(buffer);
            } else if self.in_frame && !self.frame.is_finished() {
                self.frame
                    .decode_blocks(&mut self.source, BlockDecodingStrategy::UptoBlocks(1))
                    .map_err(io::Error::other)?;
            } else if self.source.fill_buf()?.is_empty() {
                return Ok(0);
            } else {
                self.in_frame = match self.frame.reset(&mut self.source) {
                    Err(FrameDecoderError::ReadFrameHeaderError(ReadFrameHeaderError::SkipFrame {
                        length, ..
                    })) => {
                        io::copy(&mut (&mut self.source).take(length.into()), &mut io::sink())?;
                        false
                    }
                    started => started.map(|()| true).map_err(io::Error::other)?,
                };
            }
        }
    }
}
