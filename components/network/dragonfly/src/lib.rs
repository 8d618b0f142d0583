//! network/dragonfly: `dragonfly:4x8x9` has 4 nodes on a router, 8 routers in a group, and 9 groups.
//!
//! A group's routers are all joined to each other, and so are the groups. A group's global links
//! together are as fast as its nodes, divided by the oversubscription. Routes are minimal.

#![forbid(unsafe_code)]

use mortise_network::{Arguments, Error, Link, Network, Result, Site, component};

component! {
    /// A dragonfly with minimal routes.
    mortise_network::Framework, "dragonfly", priority = 0, open = open
}

/// A link's number is its kind and its two ends, in fields of this width.
const BITS: u32 = 24;
const NODE: u64 = 0;
const LOCAL: u64 = 1;
const GLOBAL: u64 = 2;

struct Dragonfly {
    router_nodes: u64,
    group_routers: u64,
    groups: u64,
    oversubscription: f64,
    /// The latency of a global link, whose cable is long.
    global_hops: f64,
}

fn open(site: &Site, (): ()) -> Result<Dragonfly> {
    let Arguments { sizes, options: [oversubscription, global_hops] } =
        Arguments::parse(&site.arguments(), [("oversubscription", 1.0), ("global_hops", 3.0)])?;
    let [router_nodes, group_routers, groups] = match sizes[..] {
        [] => [4, 8, u64::from(site.nodes()).div_ceil(32)],
        [nodes, routers, groups] => [nodes, routers, groups],
        _ => {
            return Err(Error::other("a dragonfly has three sizes").help(
                "write the nodes of a router, the routers of a group and the groups: 4x8x9",
            ));
        }
    };
    Ok(Dragonfly { router_nodes, group_routers, groups, oversubscription, global_hops })
}

impl Dragonfly {
    /// The router of `group` that has the link to `other`.
    fn gateway(&self, group: u64, other: u64) -> u64 {
        group * self.group_routers + (other - u64::from(other > group)) % self.group_routers
    }
}

impl Network for Dragonfly {
    fn nodes(&self) -> u32 {
        (self.router_nodes * self.group_routers * self.groups) as u32
    }

    fn route(&self, from: u32, to: u32) -> Vec<u64> {
        let link = |kind: u64, one: u64, other: u64| (kind << BITS | one) << BITS | other;
        let local = |one, other| (one != other).then(|| link(LOCAL, one, other));
        let [first, last] = [from, to].map(|node| u64::from(node) / self.router_nodes);
        let [here, there] = [first, last].map(|router| router / self.group_routers);
        let mut links = vec![link(NODE, from.into(), 1)];
        if here == there {
            links.extend(local(first, last));
        } else {
            links.extend(local(first, self.gateway(here, there)));
            links.push(link(GLOBAL, here, there));
            links.extend(local(self.gateway(there, here), last));
        }
        links.push(link(NODE, to.into(), 0));
        links
    }

    fn link(&self, link: u64) -> Link {
        let [other, one, kind] = [0, 1, 2].map(|field| (link >> (field * BITS)) % (1 << BITS));
        match kind {
            NODE => Link::of_node(one, other == 1),
            LOCAL => Link::new(format!("router {one} to {other}"), 1.0, 1.0),
            _ => {
                let total = (self.router_nodes * self.group_routers) as f64 / self.oversubscription;
                let bandwidth = total / (self.groups - 1) as f64;
                Link::new(format!("group {one} to {other}"), bandwidth, self.global_hops)
            }
        }
    }
}
