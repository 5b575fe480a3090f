//! Makes changes in this process, for the command that it is about to start.

use std::ffi::CString;
use std::os::unix::fs::{fchown, symlink};
use std::{env, fs, io};

use anyhow::{Context, Result, bail};
use gpuwhy_model::{Change, Content, Text};
use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags};
use rustix::process::{Resource, Rlimit};

use crate::{modules, sys};

const SHM: &str = "/dev/shm";
const IPC_LIMITS: [&str; 5] = ["sem", "shmmni", "shmall", "shmmax", "msgmni"];

/// The caller must be single-threaded. A `Directory` must exist already, and `KeepStdio` is the observer's job.
pub fn apply(changes: &[Change]) -> Result<()> {
    enter_namespaces(changes)?;
    let is_module = |change: &Change| matches!(change, Change::Module { .. });
    for group in changes.chunk_by(|one, next| is_module(one) && is_module(next)) {
        let change = &group[0];
        match change {
            Change::Module { .. } => apply(&modules::as_variables(group)?)?,
            Change::Limit { name, soft } => set_limit(name, *soft)?,
            Change::FreshShm { roomy } => mount_shm(*roomy).with_context(|| format!("cannot mount on {SHM}"))?,
            Change::FreshIpc { roomy } => fresh_ipc(*roomy).context("cannot make an IPC namespace")?,
            Change::Runpath { file, .. } | Change::Rewrite { file, .. } => bail!("it would change {file}"),
            _ => {}
        }
        if let Some(name) = change.variable() {
            let value = change.applied_to(env::var_os(name).map(Text::new).as_ref());
            if name.is_empty() || name.contains(['=', '\0']) || value.iter().any(|value| value.bytes().contains(&0)) {
                bail!("{name} cannot be given that value");
            }
            sys::set_variable(name, value.as_ref());
        }
    }
    Ok(())
}

/// The namespaces that `changes` need, with nothing changed in them. Alone, this is an experiment's control.
pub fn enter_namespaces(changes: &[Change]) -> Result<()> {
    if !changes.iter().any(Change::needs_namespace) {
        return Ok(());
    }
    if sys::unshare(libc::CLONE_NEWNS).is_err() {
        // The user keeps their own id, so the command gains nothing and cannot take itself for root.
        let (uid, gid) = (rustix::process::geteuid().as_raw(), rustix::process::getegid().as_raw());
        let settings = [
            ("setgroups", "deny".into()),
            ("uid_map", format!("{uid} {uid} 1")),
            ("gid_map", format!("{gid} {gid} 1")),
        ];
        sys::unshare(libc::CLONE_NEWUSER | libc::CLONE_NEWNS)
            .and_then(|()| settings.iter().try_for_each(|(file, text)| fs::write(format!("/proc/self/{file}"), text)))
            .context("user namespaces are not available here")?;
    }
    // Without this, a mount of ours would appear on the machine.
    let inward = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
    rustix::mount::mount_change("/", inward).context("cannot keep mounts private")
}

fn mount_shm(roomy: bool) -> io::Result<()> {
    let mut options = "mode=1777".to_owned();
    if !roomy {
        let present = rustix::fs::statvfs(SHM)?;
        options += &format!(",size={},nr_inodes={}", present.f_blocks * present.f_frsize, present.f_files);
    }
    let flags = MountFlags::NOSUID | MountFlags::NODEV;
    Ok(rustix::mount::mount("tmpfs", SHM, "tmpfs", flags, CString::new(options)?.as_c_str())?)
}

fn fresh_ipc(roomy: bool) -> io::Result<()> {
    let files = IPC_LIMITS.map(|name| format!("/proc/sys/kernel/{name}"));
    let present = files.each_ref().map(fs::read);
    sys::unshare(libc::CLONE_NEWIPC)?;
    // A new namespace has the kernel's default limits, and only its root may set others.
    for (file, limit) in files.iter().zip(present).filter(|_| !roomy) {
        let _ = limit.and_then(|limit| fs::write(file, limit));
    }
    Ok(())
}

fn set_limit(name: &str, soft: Option<u64>) -> Result<()> {
    use Resource::*;
    let all = [
        Cpu, Fsize, Data, Stack, Core, Rss, Nproc, Nofile, Memlock, As, Locks, Sigpending, Msgqueue, Nice, Rtprio,
        Rttime,
    ];
    let named = all.into_iter().find(|resource| format!("{resource:?}").eq_ignore_ascii_case(name));
    let resource = named.with_context(|| format!("there is no limit named {name}"))?;
    let hard = rustix::process::getrlimit(resource).maximum;
    rustix::process::setrlimit(resource, Rlimit { current: soft, maximum: hard })
        .with_context(|| format!("the hard limit {name} is {}", hard.unwrap_or(u64::MAX)))
}

/// Fills a directory that is new and private.
pub fn fill(directory: &Text, contents: &[Content]) -> io::Result<()> {
    for content in contents {
        let path = directory.join(content.name().ok_or_else(|| io::Error::other("a name leads out of it"))?);
        fs::create_dir_all(path.dir())?;
        match content {
            Content::Link { target, .. } => symlink(target, path)?,
            Content::File { text, .. } => fs::write(path, format!("{}\n", text.trim_end()))?,
        }
    }
    Ok(())
}

/// Gives a directory that we have just made to its user, and never what a link in its place leads to.
pub fn hand_over(directory: &std::path::Path, owner: Option<(u32, u32)>) -> io::Result<()> {
    let Some((uid, gid)) = owner else { return Ok(()) };
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    fchown(rustix::fs::open(directory, flags, Mode::empty())?, Some(uid), Some(gid))
}
