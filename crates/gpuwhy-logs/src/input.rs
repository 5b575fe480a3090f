//! Reads files as people send them: compressed, archived, in UTF-16, or not logs at all.
//!
//! A file is peeled layer by layer, and each layer is told by its first bytes: `unpack` takes off compression,
//! `archive` gives the files of an archive, `json` reads saved evidence and notebooks, and `recorder` PyTorch's dumps. What remains is text. It is
//! decoded, loses its `holes`, and goes through a scanner of its own; `order` then joins the logs into one output.

use std::io::{self, Read};

use gpuwhy_model::{Evidence, Output, SCHEMA, Unchecked};

use crate::archive::Archive;
use crate::build_log::ConfigLog;
use crate::dumps::recorder;
use crate::holes::WithoutHoles;
use crate::json;
use crate::lines::LineBuffer;
use crate::order::Order;
use crate::origin::Origin;
use crate::scanner::{Scanned, Scanner};
use crate::strace::Trace;
use crate::timeline::Exit;
use crate::unpack::{Meter, decoder};

const SNIFFED: u64 = 4096;
/// `.tar.gz` of `.gz` files is three.
const MOST_LAYERS: usize = 4;
const LONGEST_LINE: usize = 16 << 20;
const MOST_COMPLAINTS: usize = 100;

/// Collects any number of files into evidence.
pub struct Logs<'a> {
    outputs: Order,
    trace: Trace,
    origin: Option<Origin>,
    complaints: Vec<Unchecked>,
    on_saved: &'a mut dyn FnMut(&str, Evidence),
}

pub struct Reading {
    /// `None` if no file was a log.
    pub evidence: Option<Evidence>,
    /// The files that could not be read, or not to their end.
    pub complaints: Vec<Unchecked>,
    pub origin: Origin,
}

impl<'a> Logs<'a> {
    /// A file from `run --save` stands alone, and is handed to `on_saved`.
    pub fn new(on_saved: &'a mut dyn FnMut(&str, Evidence)) -> Logs<'a> {
        Logs { outputs: Order::default(), trace: Trace::default(), origin: None, complaints: Vec::new(), on_saved }
    }

    /// Also looks for hosts and variables, which is slower.
    pub fn find_origin(&mut self) {
        self.origin.get_or_insert_default();
    }

    pub fn read(&mut self, name: &str, file: io::Result<impl Read>) {
        let meter = Meter::default();
        if let Err(error) = file.and_then(|file| self.layer(name, &mut meter.input(file), &meter, 0)) {
            self.complain(name, &error);
        }
    }

    pub fn finish(self) -> Reading {
        let has_logs = !self.outputs.is_empty();
        let mut output = self.outputs.finish();
        recorder::number_ranks(&mut output.dumps.progress);
        let evidence = Evidence { schema: SCHEMA, run: self.trace.finish(), output, ..Evidence::default() };

        Reading {
            evidence: has_logs.then_some(evidence),
            complaints: self.complaints,
            origin: self.origin.unwrap_or_default(),
        }
    }

    fn layer(&mut self, name: &str, reader: &mut dyn Read, meter: &Meter, depth: usize) -> io::Result<()> {
        if depth > MOST_LAYERS {
            return Err(io::Error::other("it is packed too many times over"));
        }
        peek(reader, |start, whole| {
            let whole = match decoder(start, whole) {
                Ok(decoder) => return self.layer(name, &mut meter.output(decoder), meter, depth + 1),
                Err(whole) => whole,
            };
            if start.is_empty() {
                Err(io::Error::other("it is empty"))
            } else if let Some(archive) = Archive::of(name, start) {
                self.archive(name, archive, whole, meter, depth)
            } else if recorder::is_dump(start) {
                let dumps = recorder::read(name, whole)?;
                self.outputs.add(Scanned { output: Output { dumps, ..Output::default() }, time: None });
                Ok(())
            } else if json::is_evidence(start) {
                json::read_evidence(whole).map(|evidence| (self.on_saved)(name, evidence))
            } else if json::is_notebook(start) {
                self.scan(name, json::notebook_log(whole)?.as_bytes())
            } else {
                self.text(name, start, whole, meter)
            }
        })
    }

    fn archive(
        &mut self,
        name: &str,
        archive: Archive,
        reader: impl Read,
        meter: &Meter,
        depth: usize,
    ) -> io::Result<()> {
        let mut is_empty = true;
        archive.read(reader, meter, &mut |path, file| {
            is_empty = false;
            let inner = format!("{name}/{}", path.trim_start_matches("./"));
            match file.and_then(|file| self.layer(&inner, file, meter, depth + 1)) {
                Err(error) if meter.is_bomb() => return Err(error),
                Err(error) => self.complain(&inner, &error),
                Ok(()) => {}
            }
            Ok(())
        })?;
        if is_empty { Err(io::Error::other("there is no file in it")) } else { Ok(()) }
    }

    fn text(&mut self, name: &str, start: &[u8], reader: impl Read, meter: &Meter) -> io::Result<()> {
        let decoded =
            encoding_rs_io::DecodeReaderBytesBuilder::new().encoding(utf16(start)).utf8_passthru(true).build(reader);
        // Only what follows a hole tells a log from a disk image.
        peek(&mut WithoutHoles::new(decoded, meter), |start, whole| {
            if is_binary(start) { Err(io::Error::other("it is binary, not a log")) } else { self.scan(name, whole) }
        })
    }

    fn scan(&mut self, name: &str, mut reader: impl Read) -> io::Result<()> {
        let mut scanner = Scanner::with_trace(name, std::mem::take(&mut self.trace));
        let (mut buffer, mut unbroken) = (vec![0; 1 << 16], 0);
        let (mut lines, mut config_log) = (LineBuffer::new(1), ConfigLog::default());
        let result = loop {
            let bytes = match reader.read(&mut buffer) {
                Ok(0) => break Ok(()),
                Ok(count) => &buffer[..count],
                Err(error) => break Err(error),
            };
            scanner.feed(bytes);
            config_log.keep(bytes);
            self.origin.iter_mut().for_each(|origin| lines.feed(bytes, |block| origin.read(block)));
            unbroken = memchr::memrchr2(b'\n', b'\r', bytes).map_or(unbroken + bytes.len(), |at| bytes.len() - at);
            if unbroken > LONGEST_LINE {
                break Err(io::Error::other("it has a line of over 16 MiB, and was read only that far"));
            }
        };
        self.origin.iter_mut().for_each(|origin| origin.read(lines.pending()));
        let (mut scanned, trace) = scanner.finish_with_trace(Exit::Unknown);
        scanned.output = config_log.failure(name).unwrap_or(scanned.output);
        self.trace = trace.unwrap_or_default();
        self.outputs.add(scanned);
        result
    }

    fn complain(&mut self, name: &str, error: &io::Error) {
        let why = match error.kind() {
            io::ErrorKind::UnexpectedEof => "it is cut short, and was read as far as it goes".into(),
            io::ErrorKind::InvalidData | io::ErrorKind::InvalidInput => {
                format!("it is damaged, and was read as far as it could be ({error})")
            }
            _ => error.to_string(),
        };
        if self.complaints.len() < MOST_COMPLAINTS {
            self.complaints.push(Unchecked { what: name.into(), why });
        }
    }
}

/// Calls `read` with the first bytes, and with a reader of everything from the first byte on.
fn peek(reader: &mut dyn Read, read: impl FnOnce(&[u8], &mut dyn Read) -> io::Result<()>) -> io::Result<()> {
    let mut start = Vec::new();
    // What came before a break is still worth reading.
    let broke = (&mut *reader).take(SNIFFED).read_to_end(&mut start).err();
    let rest: &mut dyn Read = if broke.is_some() { &mut io::empty() } else { reader };
    let result = read(&start, &mut start.chain(rest));
    broke.map_or(result, Err)
}

/// With a byte-order mark, or with every other byte zero as ASCII then has.
fn utf16(start: &[u8]) -> Option<&'static encoding_rs::Encoding> {
    let zeros = |offset: usize| start.iter().skip(offset).step_by(2).filter(|byte| **byte == 0).count() * 2;
    let mostly = |count: usize| count > start.len() * 3 / 4;
    match start {
        [0xff, 0xfe, ..] => Some(encoding_rs::UTF_16LE),
        [0xfe, 0xff, ..] => Some(encoding_rs::UTF_16BE),
        _ if mostly(zeros(1)) && zeros(0) < start.len() / 10 => Some(encoding_rs::UTF_16LE),
        _ if mostly(zeros(0)) && zeros(1) < start.len() / 10 => Some(encoding_rs::UTF_16BE),
        _ => None,
    }
}

/// `start` has no NUL bytes, which prove nothing. Other control bytes do.
fn is_binary(start: &[u8]) -> bool {
    let control = start.iter().filter(|byte| matches!(byte, 1..=6 | 14..=26 | 28..=31)).count();
    start.is_empty()
        || control * 20 > start.len()
        || [&b"\x7fELF"[..], b"PK\x03\x04", b"%PDF-"].iter().any(|magic| start.starts_with(magic))
}
