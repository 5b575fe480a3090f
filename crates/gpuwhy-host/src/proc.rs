//! Parsers for `/proc`. Paths and variables in it are bytes.

use std::fs;
use std::path::Path;
use std::time::{Duration, SystemTime};

use gpuwhy_model::{Context, Environment, Limit, Mapping, Mount, Space, Text, Used};

/// `prlimit`'s names, in the order of `/proc/PID/limits`.
const LIMITS: &str =
    "cpu fsize data stack core rss nproc nofile memlock as locks sigpending msgqueue nice rtprio rttime";

/// `process` is a pid or `self`. The view is left for the caller to set.
pub fn context(process: &str) -> Option<Context> {
    let file = |name: &str| format!("/proc/{process}/{name}");
    let status = Status::of(process)?;
    let identity_map = |map: String| map.split_whitespace().eq(["0", "0", "4294967295"]);
    let variable = |entry: Text| {
        let at = entry.bytes().iter().position(|&byte| byte == b'=')?;
        Some((Text::from_bytes(&entry.bytes()[..at]), Text::from_bytes(&entry.bytes()[at + 1..])))
    };
    let context = Context {
        cwd: fs::read_link(file("cwd")).map(Text::new).unwrap_or_else(|_| "/".into()),
        environment: Environment(strings(&fs::read(file("environ")).ok()?).filter_map(variable).collect()),
        in_user_namespace: fs::read_to_string(file("uid_map")).is_ok_and(|map| !identity_map(map)),
        cgroup: fs::read_to_string(file("cgroup")).unwrap_or_default(),
        shm: space(file("root/dev/shm")),
        ..Context::default()
    };
    let context = status.overriding(process, context)?;
    Some(Context { used: status.used(process, &context.limits), ..context })
}

/// The text of `/proc/PID/status`.
pub struct Status(String);

impl Status {
    pub fn of(process: &str) -> Option<Status> {
        Some(Status(String::from_utf8_lossy(&fs::read(format!("/proc/{process}/status")).ok()?).into_owned()))
    }

    fn words(&self, name: &str) -> std::str::SplitWhitespace<'_> {
        self.0.lines().find_map(|line| line.strip_prefix(name)).unwrap_or_default().split_whitespace()
    }

    /// The first on its line.
    pub fn number(&self, name: &str) -> Option<u64> {
        self.words(name).next()?.parse().ok()
    }

    /// `context` with the user, limits and filters of `process`, which even a zombie has.
    pub fn overriding(&self, process: &str, context: Context) -> Option<Context> {
        let numbers = |name| -> Vec<u32> { self.words(name).filter_map(|number| number.parse().ok()).collect() };
        Some(Context {
            uid: *numbers("Uid:").get(1)?,
            gid: *numbers("Gid:").get(1)?,
            groups: numbers("Groups:"),
            limits: limits(process),
            capabilities: self.words("CapEff:").find_map(|mask| u64::from_str_radix(mask, 16).ok()),
            filters: self.number("Seccomp_filters:").or(self.number("Seccomp:").map(|mode| mode / 2)).unwrap_or(0)
                as u32,
            processors: self.words("Cpus_allowed:").next().map(|mask| {
                mask.chars().filter_map(|digit| digit.to_digit(16)).map(|bits| u64::from(bits.count_ones())).sum()
            }),
            ..context
        })
    }

    pub fn used(&self, process: &str, limits: &[Limit]) -> Used {
        let bytes = |name| self.number(name).unwrap_or(0) << 10;
        let descriptor_slots = self.number("FDSize:").unwrap_or(0);
        let may_be_full =
            Limit::named(limits, "nofile").and_then(|limit| limit.soft).is_some_and(|most| descriptor_slots >= most);
        let count = || Some(fs::read_dir(format!("/proc/{process}/fd")).ok()?.count() as u64);
        Used {
            threads: self.number("Threads:").unwrap_or(0),
            descriptor_slots,
            descriptors: may_be_full.then(count).flatten(),
            addresses: bytes("VmSize:"),
            peak_addresses: bytes("VmPeak:"),
            data: bytes("VmData:"),
            locked: bytes("VmLck:") + bytes("VmPin:"),
            peak_resident: bytes("VmHWM:"),
        }
    }
}

/// What `RLIMIT_NPROC` counts: the threads of all processes whose real user is `uid`.
pub fn user_tasks(uid: u64) -> Option<u64> {
    let names = fs::read_dir("/proc").ok()?.flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let all = names.filter(|name| name.parse::<u32>().is_ok()).filter_map(|pid| Status::of(&pid));
    Some(all.filter(|status| status.number("Uid:") == Some(uid)).filter_map(|status| status.number("Threads:")).sum())
}

/// A list in which each string ends with a NUL.
pub fn strings(bytes: &[u8]) -> impl Iterator<Item = Text> {
    bytes.split_inclusive(|&byte| byte == 0).map(|one| Text::from_bytes(one.strip_suffix(&[0]).unwrap_or(one)))
}

pub fn space(path: impl AsRef<Path>) -> Option<Space> {
    let stat = rustix::fs::statvfs(path.as_ref()).ok()?;
    let bytes = |blocks: u64| blocks.saturating_mul(stat.f_frsize);
    Some(Space {
        bytes: bytes(stat.f_blocks),
        bytes_free: bytes(stat.f_bavail),
        inodes: stat.f_files,
        inodes_free: stat.f_ffree,
    })
}

pub fn limits(process: &str) -> Vec<Limit> {
    let table = fs::read_to_string(format!("/proc/{process}/limits")).unwrap_or_default();
    let limit = |(name, line): (&str, &str)| {
        let mut values = line.get(26..)?.split_whitespace().map(|value| value.parse().ok());
        Some(Limit { name: name.into(), soft: values.next()?, hard: values.next()? })
    };
    LIMITS.split(' ').zip(table.lines().skip(1)).filter_map(limit).collect()
}

pub fn mounts(mountinfo: &[u8]) -> Vec<Mount> {
    let mount = |line: &[u8]| {
        let fields: Vec<Text> = line.split(|&byte| byte == b' ').map(unescape).collect();
        let dash = 6 + fields.get(6..)?.iter().position(|field| *field == "-")?;
        // Those of a network or overlay mount can hold credentials, and are long.
        let shared = fields.get(dash + 3)?.lossy();
        let shared = shared.split(',').filter(|option| {
            !option.contains('=') || ["size=", "nr_inodes=", "mode="].iter().any(|key| option.starts_with(key))
        });
        Some(Mount {
            id: fields[0].lossy().parse().ok()?,
            parent: fields[1].lossy().parse().ok()?,
            point: fields[4].clone(),
            filesystem: fields[dash + 1].to_string(),
            source: fields[dash + 2].clone(),
            options: fields[5].lossy().split(',').chain(shared).map(str::to_owned).collect(),
        })
    };
    mountinfo.split(|&byte| byte == b'\n').filter_map(mount).collect()
}

/// `mountinfo` and `fstab` write a space as `\040`.
pub fn unescape(field: &[u8]) -> Text {
    let mut pieces = field.split(|&byte| byte == b'\\');
    let mut bytes = pieces.next().unwrap_or_default().to_vec();
    for piece in pieces {
        match piece.get(..3).and_then(|digits| u8::from_str_radix(str::from_utf8(digits).ok()?, 8).ok()) {
            Some(byte) => bytes.extend([&[byte], &piece[3..]].concat()),
            None => bytes.extend([b"\\", piece].concat()),
        }
    }
    Text::from_bytes(bytes)
}

/// Those of files.
pub fn mappings(maps: &[u8]) -> Vec<Mapping> {
    named_mappings(maps).filter(|mapping| mapping.file.bytes().starts_with(b"/")).collect()
}

pub fn address_space(pid: i32, memory: fs::File) -> gpuwhy_stacks::Space {
    let maps = fs::read(format!("/proc/{pid}/maps")).unwrap_or_default();
    gpuwhy_stacks::Space::new(pid, memory, named_mappings(&maps).collect())
}

/// Not before it really started: the kernel counts in ticks.
pub fn started(pid: i32) -> Option<SystemTime> {
    let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let ticks: u64 = String::from_utf8_lossy(&stat).rsplit_once(") ")?.1.split(' ').nth(19)?.parse().ok()?;
    let since_boot = Duration::from_secs_f64((ticks + 1) as f64 / rustix::param::clock_ticks_per_second() as f64);
    let uptime = Duration::try_from(rustix::time::clock_gettime(rustix::time::ClockId::Boottime)).ok()?;
    Some(SystemTime::now() - uptime + since_boot)
}

/// Of files, and of the likes of `[vdso]`.
fn named_mappings(maps: &[u8]) -> impl Iterator<Item = Mapping> {
    let mapping = |line: &[u8]| {
        let (columns, file) = line.split_at(memchr::memchr2(b'/', b'[', line)?);
        let mut columns = str::from_utf8(columns).ok()?.split([' ', '-']);
        let (start, end) = (columns.next()?, columns.next()?);
        let offset = line.split(|&byte| byte == b' ').nth(2)?;
        let hex = |text: &str| u64::from_str_radix(text, 16).ok();
        Some(Mapping {
            start: hex(start)?,
            end: hex(end)?,
            offset: hex(str::from_utf8(offset).ok()?)?,
            executable: line.get(start.len() + end.len() + 4) == Some(&b'x'),
            is_deleted: file.ends_with(b" (deleted)"),
            file: Text::from_bytes(file.strip_suffix(b" (deleted)").unwrap_or(file)),
        })
    };
    maps.split(|&byte| byte == b'\n').filter_map(mapping)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_a_mount_with_awkward_bytes_and_leaves_credentials_out() {
        let found = mounts(b"36 35 0:2 / /my\\040d\xffr rw,noexec shared:1 - cifs //h/s rw,password=x,size=9k\n");
        assert_eq!((found[0].id, found[0].point.bytes(), &*found[0].filesystem), (36, &b"/my d\xffr"[..], "cifs"));
        assert_eq!(found[0].options, ["rw", "noexec", "rw", "size=9k"]);
    }

    #[test]
    fn reads_mappings_of_files() {
        let found = mappings(b"10-30 r-xp 0000a000 08:01 7  /a b.so (deleted)\n40-50 rw-p 0 0:0 0 [heap]\n");
        assert_eq!(
            found,
            [Mapping {
                start: 16,
                end: 48,
                offset: 0xa000,
                executable: true,
                is_deleted: true,
                file: "/a b.so".into()
            }]
        );
    }

    #[test]
    fn reads_this_process() {
        let context = context("self").unwrap();
        let nofile = context.limits.iter().find(|limit| limit.name == "nofile").unwrap();
        assert_eq!(nofile.soft, rustix::process::getrlimit(rustix::process::Resource::Nofile).current);
        assert_eq!(context.uid, rustix::process::geteuid().as_raw());
    }
}
