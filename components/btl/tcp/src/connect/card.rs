//! How a process can be reached: which addresses are worth trying, and which are links of their own.

use std::net::{IpAddr, SocketAddr};

use super::interfaces::{Interface, Subnet};

/// The most networks that the data for one peer is striped over.
pub const MAX_NETWORKS: usize = 8;

/// Random, and known only to those who have the card.
pub type Identity = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Card {
    pub identity: Identity,
    /// From [`network_stack`](super::interfaces::network_stack).
    pub stack: [u8; 16],
    pub listeners: Vec<Listener>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Listener {
    pub interface: Interface,
    pub port: u16,
}

impl Listener {
    pub fn ip(&self) -> IpAddr {
        self.interface.subnet.address
    }

    pub fn address(&self) -> SocketAddr {
        (self.ip(), self.port).into()
    }

    fn is_next_to(&self, other: &Self) -> bool {
        self.interface.subnet.contains(other.ip())
    }
}

impl Card {
    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = [self.identity, self.stack].concat();
        for Listener { interface: Interface { subnet, number }, port } in &self.listeners {
            match subnet.address {
                IpAddr::V4(ip) => bytes.extend([4].into_iter().chain(ip.octets())),
                IpAddr::V6(ip) => bytes.extend([6].into_iter().chain(ip.octets())),
            }
            bytes.push(subnet.prefix);
            bytes.extend([number.to_le_bytes(), port.to_le_bytes()].as_flattened());
        }
        bytes
    }

    pub fn decode(mut bytes: &[u8]) -> Option<Self> {
        let bytes = &mut bytes;
        let mut card = Self { identity: take(bytes)?, stack: take(bytes)?, listeners: Vec::new() };
        while let Some([version]) = take(bytes) {
            let address = match version {
                4 => IpAddr::from(take::<4>(bytes)?),
                6 => IpAddr::from(take::<16>(bytes)?),
                _ => return None,
            };
            let subnet = Subnet { address, prefix: u8::from_le_bytes(take(bytes)?) };
            let interface = Interface { subnet, number: u16::from_le_bytes(take(bytes)?) };
            card.listeners.push(Listener { interface, port: u16::from_le_bytes(take(bytes)?) });
        }
        Some(card)
    }

    pub fn addresses(&self) -> Vec<SocketAddr> {
        self.listeners.iter().map(Listener::address).collect()
    }

    /// The number of the interface that has `ip`.
    pub fn interface_of(&self, ip: IpAddr) -> Option<u16> {
        Some(self.listeners.iter().find(|it| it.ip() == ip)?.interface.number)
    }

    /// The addresses that may lead here from the process with the card `own`, best first.
    /// There are none in one direction only if there are none in the other.
    pub fn candidates(&self, own: &Self) -> Vec<SocketAddr> {
        let same_stack = self.stack == own.stack;
        let counts = |it: &Listener| same_stack || !it.ip().is_loopback();
        let mut listeners = self.listeners.clone();
        listeners.retain(|to| {
            let has_family = |from: &Listener| from.ip().is_ipv4() == to.ip().is_ipv4();
            counts(to) && own.listeners.iter().any(|from| counts(from) && has_family(from))
        });
        listeners.sort_by_key(|to| {
            // Such as docker0's, which every host has.
            let is_also_ours = !same_stack && own.interface_of(to.ip()).is_some();
            let is_neighbour = own.listeners.iter().any(|from| from.is_next_to(to));
            (is_also_ours, !to.ip().is_loopback(), !is_neighbour, to.ip().is_ipv6())
        });
        listeners.iter().map(Listener::address).collect()
    }

    /// The networks shared with `other`, each as our end and theirs, and no two on one interface.
    /// Both get them in the same order.
    pub fn networks_with(&self, other: &Self) -> Vec<[Listener; 2]> {
        if other.identity < self.identity {
            return other.networks_with(self).into_iter().map(|[a, b]| [b, a]).collect();
        }
        let is_unique = |it: &Listener, across: &Self| {
            !it.ip().is_loopback() && across.interface_of(it.ip()).is_none()
        };
        let mut networks: Vec<[Listener; 2]> = Vec::new();
        for ours in self.listeners.iter().filter(|it| is_unique(it, other)) {
            for theirs in other.listeners.iter().filter(|it| is_unique(it, self)) {
                let is_taken = networks.iter().any(|[a, b]| {
                    a.interface.number == ours.interface.number
                        || b.interface.number == theirs.interface.number
                });
                if !is_taken && ours.is_next_to(theirs) && theirs.is_next_to(ours) {
                    networks.push([*ours, *theirs]);
                }
            }
        }
        networks.truncate(if self.stack == other.stack { 0 } else { MAX_NETWORKS });
        networks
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

    /// Spaces part interfaces, and commas the addresses of one.
    fn card(identity: u8, stack: u8, interfaces: &str) -> Card {
        let mut listeners = Vec::new();
        for (number, addresses) in (0..).zip(interfaces.split(' ')) {
            let subnets = addresses.split(',').map(|text| Subnet::parse(text).unwrap());
            let listener = |subnet| Listener { interface: Interface { subnet, number }, port: 7 };
            listeners.extend(subnets.map(listener));
        }
        Card { identity: [identity; 16], stack: [stack; 16], listeners }
    }

    fn order(own: &str, theirs: &str, same_stack: bool) -> String {
        let candidates = card(1, same_stack.into(), theirs).candidates(&card(2, 1, own));
        candidates.iter().map(|to| to.ip().to_string()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn both_ends_count_each_shared_network_once() {
        let one =
            card(1, 1, "127.0.0.1/8 172.17.0.1/16 10.0.0.1/24,fd00::1/64 10.1.0.1/24 10.2.0.1/24");
        let two =
            card(2, 2, "10.1.0.2/24 127.0.0.1/8 172.17.0.1/16 10.3.0.2/8 10.0.0.2/24,fd00::2/64");
        let ends = |from: &Card, to: &Card, end: usize| -> Vec<String> {
            from.networks_with(to).iter().map(|ends| ends[end].ip().to_string()).collect()
        };
        assert_eq!(ends(&one, &two, 1), ["10.0.0.2", "10.1.0.2"]);
        assert_eq!(ends(&two, &one, 0), ends(&one, &two, 1));
        assert_eq!(ends(&two, &one, 1), ["10.0.0.1", "10.1.0.1"]);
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
        let (valid, mut random) =
            (card(1, 2, "10.0.0.1/24 ::1 127.0.0.1"), fastrand::Rng::with_seed(1));
        assert_eq!(Card::decode(&valid.encode()).as_ref(), Some(&valid));
        for _ in 0..5000 {
            let bytes = damage(&mut random, &valid.encode());
            assert!(Card::decode(&bytes).is_none_or(|card| card.encode() == bytes));
        }
    }
}
