//! Noticing connections that a program makes around the proxy: those that Linux's `/proc` shows, and
//! those that the proxy's own process announces.

use std::{
    collections::HashSet,
    fs,
    net::{IpAddr, SocketAddr, UdpSocket},
    sync::Weak,
    thread,
    time::Duration,
};

use super::{Gate, hosts::Address, session::Session};
use crate::{Outcome, store::lock};

/// Shorter than nearly any model call.
const INTERVAL: Duration = Duration::from_millis(100);
const LISTENING: &str = "0A";
const DNS_PORT: u16 = 53;

/// Looks at a process and its descendants until it is gone.
pub(super) fn watch(session: &Weak<Session>, process: u32) {
    let mut known = HashSet::new();
    while let Some(sockets) = sockets_under(process) {
        let Some(session) = session.upgrade() else { return };
        // A proxy inside this one makes connections of its own.
        if !sockets.is_subset(&known) && !lock(&session.report).is_nested {
            let table = connections(process);
            let listening =
                HashSet::<_>::from_iter(table.iter().filter(|it| it.is_listening).map(|it| it.local.port()));
            for Tcp { local, remote, .. } in
                table.iter().filter(|it| sockets.contains(&it.inode) && !known.contains(&it.inode))
            {
                let address = Address::of_socket(&remote.ip().to_string(), remote.port());
                let is_outward =
                    local.ip() != remote.ip() && !address.is_loopback() && !listening.contains(&local.port());
                if is_outward && remote.port() != DNS_PORT && !session.excuses(&address) {
                    let remedy = "give that client a base URL with --upstream, or --allow it";
                    let message = format!("the program went around the proxy to {address}; {remedy}");
                    session.note_stray(&address, Outcome::Unseen, message);
                }
            }
        }
        known = sockets;
        drop(session);
        thread::sleep(INTERVAL);
    }
}

/// The inodes of the sockets that a process and its descendants hold.
fn sockets_under(process: u32) -> Option<HashSet<u64>> {
    let mut sockets = HashSet::new();
    for task in fs::read_dir(format!("/proc/{process}/task")).ok()?.flatten() {
        let children = fs::read_to_string(task.path().join("children")).unwrap_or_default();
        sockets.extend(children.split_whitespace().filter_map(|child| sockets_under(child.parse().ok()?)).flatten());
    }
    let files = fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
    sockets.extend(files.filter_map(|file| {
        fs::read_link(file.path()).ok()?.to_str()?.strip_prefix("socket:[")?.strip_suffix(']')?.parse::<u64>().ok()
    }));
    Some(sockets)
}

struct Tcp {
    local: SocketAddr,
    remote: SocketAddr,
    is_listening: bool,
    inode: u64,
}

fn connections(process: u32) -> Vec<Tcp> {
    let tables =
        ["tcp", "tcp6"].map(|name| fs::read_to_string(format!("/proc/{process}/net/{name}")).unwrap_or_default());
    let parse = |line: &str| {
        let [_, local, remote, state, _, _, _, _, _, inode, ..] = Vec::from_iter(line.split_whitespace())[..] else {
            return None;
        };
        Some(Tcp {
            local: end(local)?,
            remote: end(remote)?,
            is_listening: state == LISTENING,
            inode: inode.parse().ok()?,
        })
    };
    tables.iter().flat_map(|table| table.lines()).filter_map(parse).collect()
}

/// An address is written as 32-bit words in the machine's order, in hex.
fn end(text: &str) -> Option<SocketAddr> {
    let (address, port) = text.split_once(':')?;
    let word = |at| Some(u32::from_str_radix(address.get(at..at + 8)?, 16).ok()?.to_ne_bytes());
    let bytes = (0..address.len()).step_by(8).map(word).collect::<Option<Vec<_>>>()?.concat();
    let ip = <[u8; 4]>::try_from(&*bytes).map(IpAddr::from).or(<[u8; 16]>::try_from(&*bytes).map(IpAddr::from)).ok()?;
    Some(SocketAddr::new(ip.to_canonical(), u16::from_str_radix(port, 16).ok()?))
}

impl Gate {
    /// Decides on a TCP connection that this process is about to make by itself. One that goes around
    /// a running proxy is logged as unseen, or refused in a mode that lets nothing out unseen.
    pub fn judge_connection(&self, host: &str, port: u16) -> Result<(), String> {
        let (Some(session), address) = (self.answering(), Address::of_socket(host, port)) else { return Ok(()) };
        if (address.is_loopback() || is_own(&address)) && !session.reads(&address) || session.excuses(&address) {
            return Ok(());
        }
        let mode = session.run.mode();
        let remedy = "make its client after the proxy has started, give it the proxy's URL, or allow the host";
        if mode.is_open() {
            let message = format!("the program went around the proxy to {address}; {remedy}");
            session.note_stray(&address, Outcome::Unseen, message);
            return Ok(());
        }
        let message = format!("{mode} mode refused a connection around the proxy to {address}; {remedy}");
        if session.note_stray(&address, Outcome::Refused, message.clone()) {
            session.note_miss(&message);
        }
        Err(message)
    }
}

/// Whether it is one of this machine's addresses. Connecting a UDP socket only chooses a route.
fn is_own(address: &Address) -> bool {
    address.bare_host().parse().is_ok_and(|ip: IpAddr| {
        let any = if ip.is_ipv4() { IpAddr::from([0; 4]) } else { IpAddr::from([0; 16]) };
        let local = UdpSocket::bind((any, 0)).and_then(|it| it.connect((ip, address.port)).and(it.local_addr()));
        local.is_ok_and(|local| local.ip() == ip)
    })
}

impl Session {
    /// Whether it is allowed, as it is written or by a name that has this IP address.
    fn excuses(&self, address: &Address) -> bool {
        let is_named = |ip| self.options.allow.iter().any(|it| it.resolves_to(SocketAddr::new(ip, address.port)));
        self.is_allowed(address) || address.bare_host().parse().is_ok_and(is_named)
    }

    /// Says whether it is new.
    fn note_stray(&self, address: &Address, outcome: Outcome, message: String) -> bool {
        let is_new = lock(&self.notes).add(message);
        if is_new {
            self.log_unseen(&address.to_string(), outcome);
            lock(&self.report).was_bypassed = true;
        }
        is_new
    }
}
