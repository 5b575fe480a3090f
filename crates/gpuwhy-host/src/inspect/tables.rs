//! The kernel's tables of locks, sockets and descriptors.

use std::collections::BTreeMap;
use std::net::{IpAddr, SocketAddr};
use std::{fs, io};

use gpuwhy_model::{Holder, Text};

pub struct Locks(Vec<Lock>);

/// A line of `/proc/locks`.
pub struct Lock {
    /// A waiter has that of the lock that it waits for.
    number: u32,
    waits: bool,
    pub is_exclusive: bool,
    pub pid: i32,
    pub device: u64,
    pub inode: u64,
}

#[derive(Clone, Copy, PartialEq)]
pub struct LockWait {
    pub inode: u64,
    /// It is 0 or less for a lock that belongs to no one process that we can see.
    pub holder: i32,
}

impl Locks {
    pub fn read() -> Locks {
        Locks::parse(&fs::read_to_string("/proc/locks").unwrap_or_default())
    }

    fn parse(table: &str) -> Locks {
        let line = |line: &str| {
            let words: Vec<&str> = line.split([' ', ':']).filter(|word| !["", "->"].contains(word)).collect();
            let [number, "POSIX" | "FLOCK" | "OFDLCK", _, access, pid, major, minor, inode, ..] = words[..] else {
                return None;
            };
            let hex = |digits| u32::from_str_radix(digits, 16).ok();
            Some(Lock {
                number: number.parse().ok()?,
                waits: line.contains("->"),
                is_exclusive: access == "WRITE",
                pid: pid.parse().ok()?,
                device: rustix::fs::makedev(hex(major)?, hex(minor)?),
                inode: inode.parse().ok()?,
            })
        };
        Locks(table.lines().filter_map(line).collect())
    }

    pub fn held(&self) -> impl Iterator<Item = &Lock> {
        self.0.iter().filter(|lock| !lock.waits)
    }

    pub fn awaited_by(&self, pid: i32) -> Option<LockWait> {
        let wanted = self.0.iter().find(|lock| lock.waits && lock.pid == pid)?;
        let holder = self.held().find(|lock| lock.number == wanted.number);
        Some(LockWait { inode: wanted.inode, holder: holder.map_or(0, |lock| lock.pid) })
    }

    pub fn holder_of(&self, inode: u64) -> Option<i32> {
        self.held().find(|lock| lock.inode == inode).map(|lock| lock.pid)
    }
}

pub fn holder(pid: i32) -> Option<Holder> {
    Some(Holder { pid, name: fs::read_to_string(format!("/proc/{pid}/comm")).ok()?.trim_end().into() })
}

pub fn descriptors(pid: i32) -> BTreeMap<u64, Text> {
    let entries = fs::read_dir(format!("/proc/{pid}/fd")).into_iter().flatten().flatten();
    entries
        .filter_map(|entry| {
            Some((entry.file_name().to_str()?.parse().ok()?, Text::new(fs::read_link(entry.path()).ok()?)))
        })
        .collect()
}

/// The first few others that have `target` open.
pub fn others_with(pid: i32, target: &Text) -> Vec<Holder> {
    let has_it = |other: &i32| *other != pid && descriptors(*other).values().any(|open| open == target);
    super::all_pids().filter(has_it).filter_map(holder).take(4).collect()
}

/// A line of `/proc/PID/net/tcp` or `tcp6`.
pub struct Socket {
    pub local: SocketAddr,
    remote: SocketAddr,
    state: u32,
    retries: u32,
    pub uid: u32,
    /// 0 for a connection that its process has closed.
    pub inode: u64,
}

impl Socket {
    const SYN_SENT: u32 = 2;
    const LISTEN: u32 = 10;

    /// Those in the network namespace of `process`, which is a pid or `self`. A kernel without IPv6 has one table.
    pub fn all(process: &str) -> io::Result<Vec<Socket>> {
        let table = |name| fs::read_to_string(format!("/proc/{process}/net/{name}"));
        Ok((table("tcp")? + &table("tcp6").unwrap_or_default()).lines().filter_map(Socket::parse).collect())
    }

    fn parse(line: &str) -> Option<Socket> {
        let [_, local, remote, state, _, _, retries, uid, _, inode, ..] = Vec::from_iter(line.split_whitespace())[..]
        else {
            return None;
        };
        let hex = |digits| u32::from_str_radix(digits, 16).ok();
        Some(Socket {
            local: address(local)?,
            remote: address(remote)?,
            state: hex(state)?,
            retries: hex(retries)?,
            uid: uid.parse().ok()?,
            inode: inode.parse().ok()?,
        })
    }

    pub fn is_listening(&self) -> bool {
        self.state == Socket::LISTEN
    }

    /// What a descriptor for it links to.
    pub fn target(&self) -> Text {
        Text::new(format!("socket:[{}]", self.inode))
    }
}

/// A socket of its own that has had no reply to its first packet: the address, and how often that was sent again.
pub fn unanswered(pid: i32, descriptors: &BTreeMap<u64, Text>) -> Option<(SocketAddr, u32)> {
    descriptors.values().find(|target| target.bytes().starts_with(b"socket:"))?;
    let is_its_own = |socket: &Socket| descriptors.values().any(|open| *open == socket.target());
    let sockets = Socket::all(&pid.to_string()).ok()?;
    let socket = sockets.iter().find(|socket| socket.state == Socket::SYN_SENT && is_its_own(socket))?;
    Some((socket.remote, socket.retries))
}

/// Words of 32 bits in the machine's order, and a port.
fn address(text: &str) -> Option<SocketAddr> {
    let (host, port) = text.split_once(':')?;
    let word = |index: usize| u32::from_str_radix(host.get(index * 8..index * 8 + 8)?, 16).ok();
    let bytes: Vec<u8> = (0..4).map_while(word).flat_map(u32::to_ne_bytes).collect();
    let ip = <[u8; 4]>::try_from(&bytes[..])
        .map(IpAddr::from)
        .or(<[u8; 16]>::try_from(&bytes[..]).map(IpAddr::from))
        .ok()?;
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn reads_waiters_and_addresses() {
        let locks = Locks::parse(
            "1: POSIX  ADVISORY  WRITE 5 08:01:11 0 EOF\n2: FLOCK  ADVISORY  WRITE 7 08:01:22 0 EOF\n2: -> FLOCK  ADVISORY  WRITE 9 08:01:22 0 EOF\n",
        );
        assert!(locks.awaited_by(9) == Some(LockWait { inode: 22, holder: 7 }) && locks.awaited_by(5).is_none());
        assert_eq!(address("0000000000000000FFFF00000100007F:01BB").unwrap().to_string(), "127.0.0.1:443");
    }
}
