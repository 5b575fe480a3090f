//! Tells whether the observer has cost a program its privileges.

use std::fs;
use std::os::unix::fs::MetadataExt;

use crate::status::Status;

const NOBODY: u32 = 65534;

/// Whether the file that a process has just executed should have given it an identity or capability that it lacks.
pub fn is_lost(pid: i32) -> bool {
    let link = &format!("/proc/{pid}/exe");
    let (user, group) = match fs::metadata(link) {
        Ok(file) => {
            ((file.mode() & 0o4000 != 0).then(|| file.uid()), (file.mode() & 0o2010 == 0o2010).then(|| file.gid()))
        }
        // A program that we may execute and not read is hidden from us. In practice that is sudo, with mode 4111.
        Err(error) => return error.kind() == std::io::ErrorKind::PermissionDenied,
    };
    let has_capabilities = rustix::fs::getxattr(link, "security.capability", &mut [0u8; 32]).is_ok();
    // Inside a user namespace, a file whose owner is not mapped shows as nobody's, and gives nothing even untraced.
    let (user, group) = (user.filter(|id| *id != NOBODY), group.filter(|id| *id != NOBODY));
    let is_nosuid =
        || rustix::fs::statvfs(link).is_ok_and(|mount| mount.f_flag.contains(rustix::fs::StatVfsMountFlags::NOSUID));
    if (user.is_none() && group.is_none() && !has_capabilities) || is_nosuid() {
        return false;
    }
    let status = Status::of(pid);
    let effective = |name| status.field(name)?.split('\t').nth(1)?.parse::<u32>().ok();
    let powerless = status.mask("CapPrm:") == 0;
    (user.is_some() && user != effective("Uid:"))
        || (group.is_some() && group != effective("Gid:"))
        || (has_capabilities && powerless)
}
