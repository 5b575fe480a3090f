//! The files in a tar or zip archive. Nothing is extracted under its own name.

use std::io::{self, BufReader, Read};

use zip::ZipArchive;
use zip::result::ZipError;

use crate::unpack::Meter;

/// A zip archive's index is at its end, so it is copied before it is read: past this size, to a file with no name.
const LARGEST_ZIP_IN_MEMORY: usize = 16 << 20;
const LARGEST_ZIP: u64 = 1 << 30;
/// Checkpoints, packages and documents. They are zip archives inside, can be huge, and hold no log.
const NOT_LOGS: [&str; 15] =
    ["pt", "pth", "ckpt", "bin", "npz", "keras", "whl", "egg", "conda", "jar", "docx", "xlsx", "pptx", "odt", "ods"];

#[derive(Clone, Copy)]
pub enum Archive {
    Tar,
    Zip,
}

/// Is given a file's path, and its contents or why they cannot be read. An error ends the archive.
pub type Visit<'a> = dyn FnMut(&str, io::Result<&mut dyn Read>) -> io::Result<()> + 'a;

impl Archive {
    pub fn of(name: &str, start: &[u8]) -> Option<Archive> {
        if start.starts_with(b"PK\x03\x04") || start.starts_with(b"PK\x05\x06") {
            // A checkpoint can have any name. torch.save starts it with this file, and with padding that is marked
            // `FB`.
            let is_checkpoint = memchr::memmem::find(start, b"/data.pklFB").is_some();
            let is_other = name.rsplit_once('.').is_some_and(|(_, extension)| NOT_LOGS.contains(&extension));
            return (!is_checkpoint && !is_other).then_some(Archive::Zip);
        }
        (start.get(257..262) == Some(b"ustar")).then_some(Archive::Tar)
    }

    /// Visits its regular files, in the order that they are stored.
    pub fn read(self, reader: impl Read, meter: &Meter, visit: &mut Visit) -> io::Result<()> {
        match self {
            Archive::Tar => read_tar(reader, meter, visit),
            Archive::Zip => read_zip(reader, meter, visit),
        }
    }
}

fn read_tar(reader: impl Read, meter: &Meter, visit: &mut Visit) -> io::Result<()> {
    for entry in tar::Archive::new(reader).entries()? {
        let mut entry = entry?;
        let kind = entry.header().entry_type();
        let path = String::from_utf8_lossy(&entry.path_bytes()).into_owned();
        if kind.is_file() {
            visit(&path, Ok(&mut entry))?;
        } else if kind.is_gnu_sparse() {
            visit(&path, Ok(&mut meter.output(entry)))?;
        }
    }
    Ok(())
}

fn read_zip(reader: impl Read, meter: &Meter, visit: &mut Visit) -> io::Result<()> {
    let mut copy = tempfile::spooled_tempfile(LARGEST_ZIP_IN_MEMORY);
    if io::copy(&mut reader.take(LARGEST_ZIP + 1), &mut copy)? > LARGEST_ZIP {
        return Err(io::Error::other("it is a zip archive of over 1 GiB; unpack it yourself to have it read"));
    }
    let mut archive = ZipArchive::new(BufReader::new(copy))
        .map_err(|error| io::Error::other(format!("it is a zip archive that is damaged or cut short ({error})")))?;
    let paths = Vec::from_iter(archive.file_names_raw().map(|path| String::from_utf8_lossy(path).into_owned()));
    // macOS keeps each file's attributes there.
    for (index, path) in paths.iter().enumerate().filter(|(_, path)| !path.starts_with("__MACOSX/")) {
        match archive.by_index(index) {
            Ok(file) if file.is_file() => visit(path, Ok(&mut meter.output(file)))?,
            Ok(_) => {}
            Err(error) => visit(path, Err(unreadable(error)))?,
        }
    }
    Ok(())
}

fn unreadable(error: ZipError) -> io::Error {
    io::Error::other(match error {
        ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) => "it is encrypted; unpack it yourself".into(),
        ZipError::UnsupportedArchive(_) | ZipError::CompressionMethodNotSupported(_) => {
            format!("it is packed in a way that gpuwhy cannot read; unpack it yourself ({error})")
        }
        _ => format!("it is damaged ({error})"),
    })
}
