//! Finds and takes the files in `/dev/shm` that are provably nobody's.

use std::fs::{self, Metadata};
use std::io;
use std::os::unix::fs::MetadataExt;
use std::time::Duration;

use crate::sys;
use anyhow::{Context, Result};
use gpuwhy_host::{Abandoned, abandoned_system_v, is_held_elsewhere, maker_of_generated};
use gpuwhy_model::Text;

use super::kept;
use super::step::{in_transit, rename_to_free};

/// An `open` that had found a file just before it was renamed gets this long to finish.
const SETTLING: Duration = Duration::from_millis(100);

pub struct Orphan {
    pub path: Text,
    pub maker: &'static str,
    pub metadata: Metadata,
}

/// Which may be cleared.
pub struct Orphans {
    pub older_than: Duration,
    /// `None` is anyone's, which only root can judge.
    pub owner: Option<u32>,
}

impl Orphans {
    /// The user's own, or for root everyone's.
    pub fn older_than(older_than: Duration) -> Orphans {
        let uid = rustix::process::geteuid();
        Orphans { older_than, owner: (!uid.is_root()).then_some(uid.as_raw()) }
    }

    pub fn find(&self) -> io::Result<Vec<Orphan>> {
        let orphan = |entry: fs::DirEntry| {
            let (maker, metadata) = (maker_of_generated(entry.file_name().to_str()?)?, entry.metadata().ok()?);
            let is_old = metadata.modified().ok()?.elapsed().ok()? >= self.older_than;
            let is_plain = metadata.is_file() && metadata.nlink() == 1;
            let orphan = Orphan { path: Text::new(entry.path()), maker, metadata };
            let may = is_plain && is_old && self.owner.is_none_or(|owner| owner == orphan.metadata.uid());
            (may && orphan.is_still_at(&orphan.path)).then_some(orphan)
        };
        let mut found: Vec<Orphan> = fs::read_dir("/dev/shm")?.flatten().filter_map(orphan).collect();
        found.sort_by(|a, b| a.path.cmp(&b.path));
        Ok(found)
    }

    pub fn find_system_v(&self) -> Vec<Abandoned> {
        abandoned_system_v(self.owner, self.older_than)
    }

    /// Removes for good those that are still orphans, and returns how many went.
    pub fn discard(&self, files: &[Orphan], objects: &[Abandoned]) -> Result<usize> {
        let was_shown =
            |found: &Abandoned| objects.iter().any(|shown| (shown.table, shown.id) == (found.table, found.id));
        let removed =
            self.find_system_v().into_iter().filter(was_shown).filter_map(|object| sys::remove_system_v(&object).ok());
        Ok(removed.count() + files.len() - take(files, 0)?.len())
    }
}

impl Orphan {
    pub fn is(&self, found: &Metadata) -> bool {
        let identity =
            |file: &Metadata| (file.dev(), file.ino(), file.len(), file.mtime(), file.mtime_nsec(), file.nlink());
        identity(found) == identity(&self.metadata)
    }

    /// The same file, unchanged, and held by no process.
    fn is_still_at(&self, path: &Text) -> bool {
        let file = kept::open(path).ok().filter(|file| file.metadata().is_ok_and(|found| self.is(&found)));
        file.is_some_and(|file| is_held_elsewhere(file).is_ok_and(|held| !held))
    }
}

/// Each is first renamed, so that nothing can open it any more, and is removed only if it is then still unheld.
/// Returns those that were spared.
pub fn take(orphans: &[Orphan], id: u32) -> Result<Vec<Text>> {
    let mut spared = Vec::new();
    // In batches, so that one which must go back is not away for long.
    for batch in orphans.chunks(4096) {
        let set_aside = |orphan: &&Orphan| {
            orphan.is_still_at(&orphan.path) && rename_to_free(&orphan.path, &in_transit(&orphan.path, id)).is_ok()
        };
        let (aside, left): (Vec<&Orphan>, Vec<&Orphan>) = batch.iter().partition(set_aside);
        spared.extend(left.into_iter().map(|orphan| orphan.path.clone()));
        std::thread::sleep(SETTLING);
        for orphan in aside {
            let transit = in_transit(&orphan.path, id);
            if orphan.is_still_at(&transit) {
                fs::remove_file(&transit).with_context(|| format!("cannot remove {transit}"))?;
            } else {
                // If its name has been made anew meanwhile, it stays under this one for whoever holds it.
                let _ = rename_to_free(&transit, &orphan.path);
                spared.push(orphan.path.clone());
            }
        }
    }
    Ok(spared)
}
