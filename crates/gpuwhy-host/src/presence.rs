//! What is at a path, and what one process may do with it.

use std::fs::Metadata;
use std::io::ErrorKind;
use std::os::unix::fs::{FileTypeExt, MetadataExt};

use gpuwhy_model::Text;
use gpuwhy_model::facts::{Access, File, FileAt, FileKind, Presence};
use rustix::io::Errno;

use crate::{Answer, Side};

pub fn of(side: &Side, question: &FileAt) -> Answer<FileAt> {
    at(side, &question.path)
}

pub fn at(side: &Side, path: &Text) -> Result<Presence, String> {
    let (given, real) = (side.absolute(path), side.real(path));
    let mut steps: Vec<Text> = real.path().ancestors().map(Text::new).collect();
    let mut reached: Option<(Text, Metadata)> = None;
    let describe = |(path, metadata): (Text, Metadata)| file(side, path, &metadata);
    while let Some(step) = steps.pop() {
        if let Some(closed) = reached.take_if(|(path, dir)| dir.is_dir() && !access(side, path, dir).execute) {
            return Ok(Presence::Hidden { behind: describe(closed) });
        }
        match side.root.metadata(&step) {
            Ok(metadata) => reached = Some((step, metadata)),
            Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {
                let is_link = side.real(&given.dir()).join(&*given.name()) != real;
                let above = describe(reached.ok_or_else(|| error.to_string())?);
                return Ok(Presence::Absent { above, dangling: is_link.then_some(real) });
            }
            Err(error) => return Err(error.to_string()),
        }
    }
    reached.map(describe).map(Presence::Present).ok_or_else(|| "the path is empty".into())
}

fn file(side: &Side, path: Text, metadata: &Metadata) -> File {
    let (sort, number) = (metadata.file_type(), metadata.rdev());
    let kind = if sort.is_dir() {
        FileKind::Directory
    } else if sort.is_fifo() {
        FileKind::Fifo
    } else if sort.is_socket() {
        FileKind::Socket
    } else if sort.is_file() {
        FileKind::Regular
    } else {
        FileKind::Device { major: rustix::fs::major(number), minor: rustix::fs::minor(number) }
    };
    let group = side.text("/etc/group").lines().find_map(|line| match line.split(':').collect::<Vec<_>>()[..] {
        [name, _, id, ..] if id.parse() == Ok(metadata.gid()) => Some(name.to_owned()),
        _ => None,
    });
    File {
        may: access(side, &path, metadata),
        path,
        kind,
        mode: metadata.mode() & 0o7777,
        uid: metadata.uid(),
        gid: metadata.gid(),
        group,
        size: metadata.len(),
        modified: metadata.mtime().max(0) as u64,
    }
}

fn access(side: &Side, path: &Text, metadata: &Metadata) -> Access {
    let context = side.context;
    let reach = side.root.reach(path).unwrap_or_default();
    let is_member = |gid| gid == context.gid || context.groups.contains(&gid);
    let mut acl = [0; 1024];
    let length = rustix::fs::getxattr(&reach, "system.posix_acl_access", &mut acl).unwrap_or(0);
    let by_mode = match metadata.mode() {
        mode if context.uid == 0 => 6 | u32::from(metadata.is_dir() || mode & 0o111 != 0),
        mode if context.uid == metadata.uid() => mode >> 6,
        mode => by_acl(&acl[..length], context.uid, metadata.gid(), is_member)
            .unwrap_or(if is_member(metadata.gid()) { mode >> 3 } else { mode }),
    };
    // Where we are that user, the kernel knows better: a server may squash root, or keep ACLs of its own.
    let own = side.evidence.machine.as_ref().map(|machine| &machine.shell);
    let is_us =
        rustix::process::geteuid().as_raw() == context.uid && own.is_some_and(|own| own.groups == context.groups);
    let may = |bit: u32| {
        let is_about_the_mount = bit == 1 && !metadata.is_dir();
        match rustix::fs::access(&reach, rustix::fs::Access::from_bits_truncate(bit as _)) {
            Ok(()) if is_us => true,
            Err(Errno::ACCESS) if is_us && !is_about_the_mount => false,
            _ => by_mode & bit != 0,
        }
    };
    Access { read: may(4), write: may(2), execute: may(1) }
}

/// What an ACL, as the kernel stores it, gives a user who does not own the file. `None` if no entry is about them.
fn by_acl(acl: &[u8], uid: u32, owning_group: u32, is_member: impl Fn(u32) -> bool) -> Option<u32> {
    const USER: u8 = 2;
    const OWNING_GROUP: u8 = 4;
    const GROUP: u8 = 8;
    const MASK: u8 = 16;
    let entries = acl.get(4..)?.as_chunks::<8>().0.iter();
    let entries = entries.map(|&[tag, _, bits, _, id @ ..]| (tag, u32::from(bits), u32::from_le_bytes(id)));
    let mask = entries.clone().find(|entry| entry.0 == MASK).map_or(7, |entry| entry.1);
    let named = entries.clone().find(|&(tag, _, id)| tag == USER && id == uid).map(|entry| entry.1);
    let groups = entries
        .filter(|&(tag, _, id)| (tag == GROUP && is_member(id)) || (tag == OWNING_GROUP && is_member(owning_group)));
    named.or(groups.map(|entry| entry.1).reduce(|a, b| a | b)).map(|bits| bits & mask)
}

#[cfg(test)]
mod tests {
    use std::fs::{Permissions, set_permissions};
    use std::os::unix::fs::{PermissionsExt, symlink};

    use gpuwhy_model::facts::Who;

    use super::*;

    #[test]
    fn tells_absent_from_hidden_for_another_user() {
        let (root, mut evidence) = crate::testing::machine_with(&[("/open/a", ""), ("/closed/b", "")], &[]);
        let shell = &mut evidence.machine.as_mut().unwrap().shell;
        (shell.uid, shell.gid) = (61234, 61234);
        for (path, mode) in [("", 0o755), ("open", 0o755), ("open/a", 0o644), ("closed", 0o700)] {
            set_permissions(root.path().join(path), Permissions::from_mode(mode)).unwrap();
        }
        symlink("/open/gone", root.path().join("link")).unwrap();
        let look = |path: &str| at(&Side::of(&evidence, Who::Shell).unwrap(), &path.into()).unwrap();

        assert_eq!(look("/open/a").file().unwrap().may, Access { read: true, write: false, execute: false });
        assert!(matches!(look("/closed/b"), Presence::Hidden { behind } if behind.path == "/closed"));
        assert!(matches!(look("/open/x/y"), Presence::Absent { above, dangling: None } if above.path == "/open"));
        assert!(matches!(look("/link"), Presence::Absent { dangling: Some(to), .. } if to == "/open/gone"));
    }

    #[test]
    fn an_acl_gives_a_named_user_no_more_than_its_mask() {
        let acl = [[2, 0, 0, 0].as_slice(), &[2, 0, 7, 0, 9, 0, 0, 0], &[16, 0, 6, 0, 255, 255, 255, 255]].concat();
        assert_eq!([9, 8].map(|uid| by_acl(&acl, uid, 0, |_| false)), [Some(6), None]);
    }
}
