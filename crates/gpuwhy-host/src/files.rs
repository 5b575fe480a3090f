//! Answers about single files and directories.

use std::fs::{self, Metadata};
use std::io::{ErrorKind, Read, Seek, SeekFrom};
use std::os::unix::fs::MetadataExt;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{
    CodeDirectory, FileFacts, FileKind, Fingerprint, FstabLine, Listing, Presence, ProgramsNamed, RealPath, TextOf, Who,
};

use crate::deadline::within;
use crate::{Answer, DEADLINE, Host, Side, proc};
use gpuwhy_loader::Root;

pub fn answer(host: &Host, asked: FileFacts) -> FileFacts {
    FileFacts {
        files: host.each(asked.files, |q| q.who, crate::presence::of),
        texts: host.each(asked.texts, |q| q.who, text),
        listings: host.each(asked.listings, |q| q.who, listing),
        programs: host.each(asked.programs, |q| q.who, programs),
        fingerprints: host.each(asked.fingerprints, |q| q.who, fingerprint),
        owners: host.each(asked.owners, |q| q.who, crate::owner::of),
        real_paths: host.each(asked.real_paths, |q| q.who, real_path),
        fstab_lines: host.each(asked.fstab_lines, |q| q.who, fstab_line),
        code_directories: host.each(asked.code_directories, |q| q.who, code_directory),
        kernel_log: host.each(asked.kernel_log, |_| Who::Shell, crate::kernel_log::read),
    }
}

fn text(side: &Side, question: &TextOf) -> Answer<TextOf> {
    if !["/proc", "/sys", "/etc"].iter().any(|system| question.path.tidy().is_under(system)) {
        return Err("it is not a file of the system's".into());
    }
    match side.root.read(&question.path, 16 << 10) {
        Ok(bytes) => Ok(Some(String::from_utf8_lossy(&bytes).trim().to_owned())),
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(None),
        Err(error) => Err(error.to_string()),
    }
}

fn listing(side: &Side, question: &Listing) -> Answer<Listing> {
    let directory = side.absolute(&question.path);
    match side.root.reach(&directory).and_then(fs::read_dir) {
        Ok(entries) => {
            let mut paths: Vec<Text> =
                entries.flatten().take(512).map(|entry| directory.join(entry.file_name())).collect();
            paths.sort();
            Ok(paths)
        }
        Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => Ok(Vec::new()),
        Err(error) => Err(error.to_string()),
    }
}

/// A library's build id is in its first page, and its section table in the last.
fn fingerprint(side: &Side, question: &Fingerprint) -> Answer<Fingerprint> {
    const END: u64 = 128 << 10;
    let real = side.real(&question.path);
    let hash = |mut file: fs::File| {
        let length = file.metadata()?.len();
        let mut bytes = length.to_le_bytes().to_vec();
        (&file).take(END).read_to_end(&mut bytes)?;
        file.seek(SeekFrom::Start(length.saturating_sub(END)))?;
        file.take(END).read_to_end(&mut bytes).map(|_| <md5::Md5 as md5::Digest>::digest(bytes))
    };
    let hash = side.root.open(&real).and_then(hash).map_err(|error| error.to_string())?;
    Ok(format!("{real} ({:.8})", format!("{hash:x}")))
}

fn programs(side: &Side, question: &ProgramsNamed) -> Answer<ProgramsNamed> {
    Ok(side.programs_named(&question.name))
}

pub fn real_path(side: &Side, question: &RealPath) -> Answer<RealPath> {
    Ok(side.real(&question.path))
}

const OWN_STREAMS: [&str; 2] = ["/proc/self/fd/1", "/proc/self/fd/2"];

/// The files that gpuwhy's stdout and stderr go to. Only the links are read, so a dead mount cannot hold this up.
pub fn output_files() -> Vec<Text> {
    let targets = OWN_STREAMS.into_iter().filter_map(|stream| fs::read_link(stream).ok());
    let mut files =
        Vec::from_iter(targets.filter(|path| path.is_absolute() && !path.starts_with("/dev")).map(Text::new));
    files.dedup();
    files
}

/// The last megabyte of a file that a process wrote its errors to. `None` for gpuwhy's own streams, which are read
/// anyway.
pub fn end_of_log(path: &Text) -> Option<Vec<u8>> {
    let path = path.clone();
    let read = move || {
        let identity = |file: Metadata| (file.dev(), file.ino());
        let mut file = Root::default().open(&path).ok()?;
        let metadata = file.metadata().ok()?;
        file.seek(SeekFrom::Start(metadata.len().saturating_sub(1 << 20))).ok()?;
        let mut ours = OWN_STREAMS.into_iter().filter_map(|stream| fs::metadata(stream).ok());
        if ours.any(|stream| identity(stream) == identity(metadata.clone())) {
            return None;
        }
        let mut bytes = Vec::new();
        file.take(1 << 20).read_to_end(&mut bytes).ok().map(|_| bytes)
    };
    within(DEADLINE, read).ok()?
}

pub fn fstab_line(side: &Side, question: &FstabLine) -> Answer<FstabLine> {
    let gives_it = |line: &str| match line.split_whitespace().collect::<Vec<_>>()[..] {
        [source, point, _, options, ..] if !source.starts_with('#') => {
            proc::unescape(point.as_bytes()).tidy() == question.point
                && options.split(',').any(|option| option == question.option)
        }
        _ => false,
    };
    Ok(side.text("/etc/fstab").lines().position(gives_it).map(|index| index + 1))
}

/// Private places come first: code in a shared directory is open to whoever made that name before us.
pub fn code_directory(side: &Side, question: &CodeDirectory) -> Answer<CodeDirectory> {
    let below = |variable, rest: &str| side.variable(variable).map(|directory| directory.join(rest));
    let shared = format!("gpuwhy-{}", side.context.uid);
    let candidates = [
        below("XDG_CACHE_HOME", "gpuwhy"),
        below("HOME", ".cache/gpuwhy"),
        below("XDG_RUNTIME_DIR", "gpuwhy"),
        below("SCRATCH", "gpuwhy"),
        Some(side.context.cwd.join(".gpuwhy")),
        below("TMPDIR", &shared),
        Some(Text::from("/var/tmp").join(&shared)),
        Some(Text::from("/tmp").join(&shared)),
    ];
    let view = side.evidence.view(question.who).ok_or("its mounts are not known")?;
    let suits = |directory: &Text| {
        let real = side.real(directory);
        let writable = match crate::presence::at(side, &real) {
            Ok(Presence::Present(dir) | Presence::Absent { above: dir, dangling: None }) => {
                // In a shared directory, someone else may have made that name.
                let is_ours = dir.path != real || dir.uid == side.context.uid;
                dir.kind == FileKind::Directory && dir.may.write && dir.may.execute && is_ours
            }
            _ => false,
        };
        let has_room = || {
            let existing = real.path().ancestors().find_map(|above| proc::space(side.root.reach(above).ok()?));
            existing.is_none_or(|room| {
                (room.bytes == 0 || room.bytes_free >= 64 << 20) && (room.inodes == 0 || room.inodes_free >= 256)
            })
        };
        writable && view.mount_of(&real).is_some_and(|mount| !mount.has("noexec") && !mount.has("ro")) && has_room()
    };
    Ok(candidates.into_iter().flatten().find(suits))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_fstab_line_that_is_in_force() {
        let fstab = "#tmpfs /my\\040tmp tmpfs noexec 0 0\ntmpfs /my\\040tmp/ tmpfs nosuid,noexec 0 0\n";
        let (_root, evidence) = crate::testing::machine_with(&[("/etc/fstab", fstab)], &[]);
        let question = FstabLine { who: Who::Shell, point: "/my tmp".into(), option: "noexec".into() };
        assert_eq!(fstab_line(&Side::of(&evidence, Who::Shell).unwrap(), &question), Ok(Some(2)));
    }
}
