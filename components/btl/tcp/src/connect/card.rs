//! How a process can be reached, and in which order its addresses are worth trying.

use std::net::{IpAddr, SocketAddr};

use super::interfaces::Subnet;

/// Random, and known only to those who have the card.
pub type Identity = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub identity: Identity,
    /// From [`network_stack`](super::interfaces::network_stack).
    pub stack: [u8; 16],
    pub addresses: Vec<SocketAddr>,
}

impl Card {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [self.identity, self.stack].concat();
        for address in &self.addresses {
            match address.ip() {
                IpAddr::V4(ip) => bytes.extend([4].into_iter().chain(ip.octets())),
                IpAddr::V6(ip) => bytes.extend([6].into_iter().chain(ip.octets())),
            }
            bytes.extend(address.port().to_le_bytes());
        }
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        let mut card = Self { identity: take(bytes)?, stack: take(bytes)?, addresses: Vec::new() };
        while let Some([version]) = take(bytes) {
            let ip = match version {
                4 => IpAddr::from(take::<4>(bytes)?),
                6 => IpAddr::from(take::<16>(bytes)?),
                _ => return None,
            };
            card.addresses.push((ip, u16::from_le_bytes(take(bytes)?)).into());
        }
        Some(card)
    }

    /// The addresses that may lead here from a process with the addresses `own`, best first.
    /// There are none in one direction only if there are none in the other.
    pub fn candidates(&self, own: &[Subnet], same_stack: bool) -> Vec<SocketAddr> {
        let counts = |ip: IpAddr| same_stack || !ip.is_loopback();
        let mut addresses = self.addresses.clone();
        addresses.retain(|to| {
            let has_family = |from: &Subnet| from.address.is_ipv4() == to.is_ipv4();
            counts(to.ip()) && own.iter().any(|from| counts(from.address) && has_family(from))
        });
        addresses.sort_by_key(|to| {
            let ip = to.ip();
            // Such as docker0's, which every host has.
            let is_also_ours = !same_stack && own.iter().any(|from| from.address == ip);
            let is_neighbour = own.iter().any(|from| from.contains(ip));
            (is_also_ours, !ip.is_loopback(), !is_neighbour, ip.is_ipv6())
        });
        addresses
    }
}

/// Takes the first `N` bytes off `bytes`.
pub fn take<const N: usize>(bytes: &mut &[u8]) -> Option<[u8; N]> {
    let (first, rest) = bytes.split_first_chunk()?;
    *bytes = rest;
    Some(*first)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::damage;

    fn card(addresses: &str) -> Card {
        let addresses = addresses.split(' ').map(|ip| (ip.parse::<IpAddr>().unwrap(), 7).into());
        Card { identity: [1; 16], stack: [2; 16], addresses: addresses.collect() }
    }

    fn order(own: &str, theirs: &str, same_stack: bool) -> String {
        let own: Vec<_> = own.split(' ').map(|text| Subnet::parse(text).unwrap()).collect();
        let candidates = card(theirs).candidates(&own, same_stack);
        candidates.iter().map(|to| to.ip().to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn a_shared_network_comes_first_and_an_address_of_our_own_last() {
        let own = "127.0.0.1/8 172.17.0.1/16 10.0.0.1/24 fd00::1/64";
        let theirs = "127.0.0.1 172.17.0.1 192.168.0.2 fd00::2 10.0.0.2";
        assert_eq!(order(own, theirs, false), "10.0.0.2 fd00::2 192.168.0.2 172.17.0.1");
    }

    #[test]
    fn loopback_is_for_one_network_stack() {
        let own = "10.0.0.1/24 127.0.0.1/8";
        assert_eq!(order(own, "10.0.0.1 127.0.0.1", true), "127.0.0.1 10.0.0.1");
        assert_eq!(order("127.0.0.1/8", "10.0.0.2 127.0.0.1", false), "");
        assert_eq!(order(own, "127.0.0.1 fd00::2", false), "");
    }

    #[test]
    fn a_damaged_card_is_refused_or_read_exactly() {
        let (valid, mut random) = (card("10.0.0.1 ::1 127.0.0.1"), fastrand::Rng::with_seed(1));
        assert_eq!(Card::decode(&valid.encode()).as_ref(), Some(&valid));
        for _ in 0..5000 {
            let bytes = damage(&mut random, &valid.encode());
            assert!(Card::decode(&bytes).is_none_or(|card| card.encode() == bytes));
        }
    }
}
