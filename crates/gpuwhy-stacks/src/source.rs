//! The text of the lines that frames are at.

use std::collections::HashMap;
use std::io::Read;
use std::os::unix::fs::MetadataExt;
use std::time::SystemTime;

use gpuwhy_model::Frame;

use crate::space::Space;

const LARGEST_FILE: u64 = 4 << 20;
const LONGEST_LINE: usize = 160;

/// By device, inode and line.
#[derive(Default)]
pub struct Sources(HashMap<(u64, u64, u32), Option<String>>);

impl Sources {
    /// People edit their scripts while a job runs, so a file that is newer than the process is not quoted.
    pub fn line_of(&mut self, frame: &Frame, space: &Space, started: SystemTime) -> Option<String> {
        let (number, file) = (frame.line?, space.open(&frame.file).ok()?);
        let metadata = file.metadata().ok().filter(|it| it.modified().is_ok_and(|time| time <= started))?;
        let read = || {
            let mut bytes = Vec::new();
            file.take(LARGEST_FILE).read_to_end(&mut bytes).ok()?;
            let line = bytes.split(|byte| *byte == b'\n').nth(number.checked_sub(1)? as usize)?;
            Some(String::from_utf8_lossy(line.trim_ascii()).chars().take(LONGEST_LINE).collect())
        };
        self.0.entry((metadata.dev(), metadata.ino(), number)).or_insert_with(read).clone()
    }
}
