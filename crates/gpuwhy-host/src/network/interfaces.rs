//! Interfaces and their addresses, from the kernel by rtnetlink(7). No file has IPv4 addresses by interface, and
//! `/sys/class/net` shows the network namespace of whoever mounted it.

use std::io;
use std::net::IpAddr;

use gpuwhy_model::Text;
use gpuwhy_model::facts::{Interface, Interfaces};
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, recv, send, socket_with};

use crate::{Answer, Side};

const MOST_MESSAGES: usize = 4096;

pub fn list(side: &Side, _: &Interfaces) -> Answer<Interfaces> {
    in_our_network(side)?;
    read().map_err(|error| error.to_string())
}

pub fn in_our_network(side: &Side) -> Result<(), String> {
    if side.process.is_some() && left_our_network(side) {
        return Err("the command entered a network namespace of its own".into());
    }
    Ok(())
}

/// A process's network namespace ends with it, so only the command can tell that there was one.
fn left_our_network(side: &Side) -> bool {
    let command = side.evidence.run.iter().map(|run| &run.command);
    command.chain(side.evidence.processes().iter().map(|process| &process.arguments)).any(|words| {
        let words = words.iter().map(Text::lossy).collect::<Vec<_>>().join(" ");
        let is_tool = |word: &&str| ["unshare", "nsenter", "bwrap", "apptainer", "singularity"].contains(word);
        let mut after = words.split([' ', '/']).skip_while(|word| !is_tool(word));
        let is_short = |word: &str| word.starts_with('-') && !word.starts_with("--") && word.contains('n');
        words.contains("netns exec")
            || after.any(|word| is_short(word) || word.starts_with("--net") || word == "--unshare-net")
    })
}

fn read() -> io::Result<Vec<Interface>> {
    let mut found: Vec<(u32, Interface)> = Vec::new();
    for link in dump(libc::RTM_GETLINK, 16)? {
        let running = (libc::IFF_UP | libc::IFF_RUNNING) as u32;
        let name = attribute(&link[16..], libc::IFLA_IFNAME).map(name).unwrap_or_default();
        let is_up = number(&link[8..]) & running == running;
        found.push((number(&link[4..]), Interface { name, is_up, addresses: Vec::new() }));
    }
    for entry in dump(libc::RTM_GETADDR, 8)? {
        let attribute = |kind| attribute(&entry[8..], kind);
        let bytes = attribute(libc::IFA_LOCAL).or(attribute(libc::IFA_ADDRESS)).unwrap_or_default();
        let address = <[u8; 4]>::try_from(bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(bytes).map(IpAddr::from));
        let link = found.iter().position(|(index, _)| *index == number(&entry[4..]));
        let (Ok(address), Some(link)) = (address, link) else { continue };
        let (index, Interface { name: own, is_up, .. }) = &found[link];
        let (index, is_up, name) = (*index, *is_up, attribute(libc::IFA_LABEL).map_or(own.clone(), name));
        match found.iter_mut().find(|(_, interface)| interface.name == name) {
            Some((_, interface)) => interface.addresses.push(address),
            None => found.push((index, Interface { name, is_up, addresses: vec![address] })),
        }
    }
    Ok(found.into_iter().map(|(_, interface)| interface).collect())
}

/// The bodies of the replies, each of which starts with a structure of `fixed` bytes.
fn dump(request: u16, fixed: usize) -> io::Result<Vec<Vec<u8>>> {
    let socket = socket_with(AddressFamily::NETLINK, SocketType::RAW, SocketFlags::CLOEXEC, None)?;
    let flags = (libc::NLM_F_REQUEST | libc::NLM_F_DUMP) as u16;
    let header = [&(16 + fixed as u32).to_ne_bytes()[..], &request.to_ne_bytes(), &flags.to_ne_bytes()].concat();
    send(&socket, &[header, vec![0; 8 + fixed]].concat(), SendFlags::empty())?;
    let (mut bodies, mut buffer) = (Vec::new(), vec![0; 64 << 10]);
    while bodies.len() < MOST_MESSAGES {
        let (length, _) = recv(&socket, &mut buffer[..], RecvFlags::empty())?;
        let mut rest = &buffer[..length];
        while rest.len() >= 16 {
            let message = rest.get(..number(rest) as usize).ok_or(io::ErrorKind::InvalidData)?;
            match i32::from(u16::from_ne_bytes([rest[4], rest[5]])) {
                libc::NLMSG_DONE => return Ok(bodies),
                libc::NLMSG_ERROR => return Err(io::Error::other("the kernel refused to list them")),
                _ if message.len() < 16 + fixed => return Err(io::ErrorKind::InvalidData.into()),
                _ => bodies.push(message[16..].to_vec()),
            }
            rest = rest.get(message.len().next_multiple_of(4)..).unwrap_or_default();
        }
    }
    Err(io::Error::other("there are too many"))
}

fn attribute(mut rest: &[u8], wanted: u16) -> Option<&[u8]> {
    while let [a, b, c, d, ..] = *rest {
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = rest.get(4..length)?;
        if u16::from_ne_bytes([c, d]) == wanted {
            return Some(value);
        }
        rest = rest.get(length.next_multiple_of(4)..)?;
    }
    None
}

fn number(bytes: &[u8]) -> u32 {
    bytes.first_chunk().map_or(0, |bytes| u32::from_ne_bytes(*bytes))
}

fn name(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).trim_end_matches('\0').to_owned()
}
