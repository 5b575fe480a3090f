//! Who holds a lock on a file. The file is never opened: only its inode is compared with `/proc/locks`.

use std::os::unix::fs::MetadataExt;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{HeldLock, LocksOn};

use crate::inspect::tables::{Lock, Locks, descriptors, holder, others_with};
use crate::proc::Status;
use crate::{Answer, Side};

const MOST_LOCKS: usize = 4;
const MOST_FILES: usize = 1024;

pub fn on(side: &Side, question: &LocksOn) -> Answer<LocksOn> {
    let (path, locks) = (side.real(&question.path), Locks::read());
    let mut held = Vec::from_iter(locks.held());
    held.sort_by_key(|lock| !lock.is_exclusive);
    let inside = if held.is_empty() { Vec::new() } else { side.root.list(&path) };
    let mut found = Vec::new();
    for path in [path].into_iter().chain(inside.into_iter().take(MOST_FILES)) {
        let Ok(file) = side.root.metadata(&path) else { continue };
        // On Btrfs and overlays, `stat` gives another device than the table does.
        let is_on_it =
            |lock: &&&Lock| lock.inode == file.ino() && (lock.device == file.dev() || has_open(lock.pid, &path));
        for lock in held.iter().filter(is_on_it).take(MOST_LOCKS) {
            // The lock of an open file has no pid, or that of a process that took it for its parent and has ended.
            let holder = holder(lock.pid).or_else(|| others_with(0, &path).into_iter().next());
            let user = holder.as_ref().and_then(|holder| Status::of(&holder.pid.to_string())?.number("Uid:"));
            let holder = holder.zip(user.map(|uid| uid as u32));
            found.push(HeldLock { path: path.clone(), is_exclusive: lock.is_exclusive, holder });
        }
    }
    found.sort_by_key(|lock| !lock.is_exclusive);
    found.dedup();
    found.truncate(MOST_LOCKS);
    Ok(found)
}

fn has_open(pid: i32, path: &Text) -> bool {
    descriptors(pid).values().any(|open| open == path)
}
