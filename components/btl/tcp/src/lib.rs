//! Frames and bulk data over TCP, on one connection per peer that is made on first contact. Each
//! further network that the two share is a link for bulk data, with a connection of its own.
//!
//! `connect` finds a peer and proves the job's secret, `stream` moves bytes on the resulting
//! socket, and `transport` drives both from one epoll descriptor.

mod connect;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod params;
mod poller;
mod stream;
mod transport;

mortise_sdk::component!(
    /// Moves messages over TCP, on IPv4 or IPv6.
    btl, "tcp", priority = 100, open = transport::Tcp::open
);

/// One of the connections with a peer. Number 0 carries the frames.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct LinkId {
    peer: mortise_sdk::Peer,
    number: u32,
}

impl From<mortise_sdk::Peer> for LinkId {
    #[inline]
    fn from(peer: mortise_sdk::Peer) -> Self {
        Self { peer, number: 0 }
    }
}

/// For the parsers' tests: `valid` with a byte changed, inserted or removed, or with its end cut off.
#[cfg(test)]
fn damage(random: &mut fastrand::Rng, valid: &[u8]) -> Vec<u8> {
    let (mut bytes, at) = (valid.to_vec(), random.usize(..valid.len()));
    match random.u8(..4) {
        0 => bytes[at] ^= random.u8(1..),
        1 => bytes.insert(at, random.u8(..)),
        2 => drop(bytes.remove(at)),
        _ => bytes.truncate(at),
    }
    bytes
}
