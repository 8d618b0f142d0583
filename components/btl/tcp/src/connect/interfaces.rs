//! This machine's addresses, and those of them that the user allows.

use std::net::IpAddr;
use std::os::unix::fs::MetadataExt;

use hmac_sha256::Hash;
use if_addrs::IfAddr;
use mortise_sdk::{Error, Result};

use crate::params::TcpParams;

/// An address, and how many of its first bits name its network.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Subnet {
    pub address: IpAddr,
    pub prefix: u8,
}

impl Subnet {
    pub fn parse(text: &str) -> Option<Self> {
        let (address, prefix) = text.split_once('/').map_or((text, None), |(a, p)| (a, Some(p)));
        let address: IpAddr = address.parse().ok()?;
        let bits = if address.is_ipv4() { 32 } else { 128 };
        let prefix = prefix.map_or(Ok(bits), str::parse).ok()?;
        (prefix <= bits).then_some(Self { address, prefix })
    }

    pub fn contains(&self, other: IpAddr) -> bool {
        let shared_bits = match (self.address, other) {
            (IpAddr::V4(a), IpAddr::V4(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            (IpAddr::V6(a), IpAddr::V6(b)) => (a.to_bits() ^ b.to_bits()).leading_zeros(),
            _ => return false,
        };
        shared_bits >= self.prefix.into()
    }
}

/// An address that may be used, and a number that is equal for those of one interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Interface {
    pub subnet: Subnet,
    pub number: u16,
}

/// An item of `if_include` or `if_exclude`.
enum Pattern<'a> {
    Name(&'a str),
    Subnet(Subnet),
}

impl<'a> Pattern<'a> {
    fn parse(parameter: &str, text: &'a str) -> Result<Self> {
        match Subnet::parse(text) {
            Some(subnet) => Ok(Self::Subnet(subnet)),
            None if text.starts_with(char::is_alphabetic) && !text.contains('/') => {
                Ok(Self::Name(text))
            }
            None => Err(Error::other(format!("`{text}` in {parameter} is not valid"))
                .help("give an interface such as eth0, or a block such as 10.1.0.0/16")),
        }
    }

    fn matches(&self, interface: &str, address: IpAddr) -> bool {
        match self {
            // `eth0` covers its aliases, such as `eth0:1`.
            Self::Name(name) => *name == interface || *name == device(interface),
            Self::Subnet(subnet) => subnet.contains(address),
        }
    }
}

fn device(interface: &str) -> &str {
    interface.split_once(':').map_or(interface, |(device, _alias)| device)
}

/// The allowed addresses of the links that are up, those of IPv4 first.
pub fn usable(params: &TcpParams) -> Result<Vec<Interface>> {
    let including = !params.if_include.is_empty();
    let (parameter, list) = match including {
        true => ("btl_tcp_if_include", &params.if_include),
        false => ("btl_tcp_if_exclude", &params.if_exclude),
    };
    let patterns: Vec<_> =
        list.iter().map(|text| Pattern::parse(parameter, text.trim())).collect::<Result<_>>()?;
    let mut interfaces = if_addrs::get_if_addrs()
        .map_err(|error| Error::other("cannot list the network interfaces").because(error))?;
    // A link-local IPv6 address means nothing without the interface at the other end.
    interfaces.retain(|it| it.is_oper_up() && !(it.ip().is_ipv6() && it.is_link_local()));

    let mut allowed: Vec<_> = (interfaces.iter())
        .filter(|it| params.disable_family != if it.ip().is_ipv4() { 4 } else { 6 })
        .filter(|it| patterns.iter().any(|pattern| pattern.matches(&it.name, it.ip())) == including)
        .map(|it| {
            let prefix = match &it.addr {
                IfAddr::V4(v4) => v4.prefixlen,
                IfAddr::V6(v6) => v6.prefixlen,
            };
            let first = interfaces.iter().position(|other| device(&other.name) == device(&it.name));
            let subnet = Subnet { address: it.ip(), prefix };
            Interface { subnet, number: first.unwrap_or_default() as u16 }
        })
        .collect();
    if !allowed.is_empty() {
        allowed.sort_by_key(|it| it.subnet.address.is_ipv6());
        return Ok(allowed);
    }
    if list.is_empty() && interfaces.is_empty() {
        return Err(Error::declined("no network interface is up"));
    }
    if list.is_empty() {
        let family = params.disable_family;
        return Err(Error::declined(format!(
            "btl_tcp_disable_family = {family} leaves no address"
        )));
    }
    let known: Vec<_> = interfaces.iter().map(|it| format!("{} ({})", it.name, it.ip())).collect();
    Err(Error::other(format!("{parameter} = {} leaves no interface", list.join(",")))
        .help(format!("these are up: {}", known.join(", "))))
}

/// Equal for processes that share a loopback interface: one kernel and one network namespace.
/// Machines that were restored from one snapshot differ at least in name.
pub fn network_stack() -> [u8; 16] {
    let mut hash = Hash::new();
    hash.update(std::fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default());
    let namespace = std::fs::metadata("/proc/thread-self/ns/net").map_or(0, |file| file.ino());
    hash.update(namespace.to_le_bytes());
    hash.update(rustix::system::uname().nodename().to_bytes());
    let digest = hash.finalize();
    std::array::from_fn(|index| digest[index])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn patterns_match_names_aliases_and_blocks() {
        let matches = |pattern, interface, address: &str| {
            Pattern::parse("list", pattern).unwrap().matches(interface, address.parse().unwrap())
        };
        assert!(matches("eth0", "eth0:1", "10.0.0.1") && !matches("eth0", "eth01", "10.0.0.1"));
        assert!(
            matches("10.1.0.0/16", "x", "10.1.9.9") && !matches("10.1.0.0/16", "x", "10.0.0.1")
        );
        assert!(matches("fd00::/8", "x", "fd12::1") && !matches("0.0.0.0/0", "x", "::1"));
        for bad in ["10.1/16", "10.0.0.0/33", "fd00::/129", "eth0/8", ""] {
            assert!(Pattern::parse("list", bad).is_err(), "{bad}");
        }
    }
}
