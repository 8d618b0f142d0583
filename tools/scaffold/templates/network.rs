//! Racks on a ring: `--network NAME:16x4,uplink=2` has 16 nodes in each of 4 racks, and cables
//! between the racks that are twice as fast as a node's.

#![forbid(unsafe_code)]

use mortise_network::{Arguments, Error, Link, Network, Result, Site, component};
use mortise_sdk::Params;

component! {
    /// Racks that are joined in a ring.
    mortise_network::Framework, "template", priority = 0, open = open
}

#[derive(Params)]
struct RingParams {
    /// Whether a route takes the shorter way round, or always goes forward.
    #[param(default = true)]
    both_ways: bool,
}

/// A link's number is four times its node or rack, plus one of these.
const UP: u64 = 0;
const DOWN: u64 = 1;
const FORWARD: u64 = 2;
const BACK: u64 = 3;

struct Ring {
    rack_nodes: u64,
    racks: u64,
    uplink: f64,
    both_ways: bool,
}

fn open(site: &Site, RingParams { both_ways }: RingParams) -> Result<Ring> {
    let Arguments { sizes, options: [uplink] } =
        Arguments::parse(&site.arguments(), [("uplink", 1.0)])?;
    let [rack_nodes, racks] = match sizes[..] {
        [] => [16, u64::from(site.nodes()).div_ceil(16)],
        [rack_nodes, racks] => [rack_nodes, racks],
        _ => return Err(Error::other("it has two sizes").help("write nodes and racks: 16x4")),
    };
    Ok(Ring { rack_nodes, racks, uplink, both_ways })
}

impl Network for Ring {
    fn nodes(&self) -> u32 {
        (self.rack_nodes * self.racks) as u32
    }

    fn route(&self, from: u32, to: u32) -> Vec<u64> {
        let (from, to, racks) = (u64::from(from), u64::from(to), self.racks);
        let (mut rack, goal) = (from / self.rack_nodes, to / self.rack_nodes);
        let goes_back = self.both_ways && 2 * ((goal + racks - rack) % racks) > racks;
        let (kind, step) = if goes_back { (BACK, racks - 1) } else { (FORWARD, 1) };
        let mut links = vec![4 * from + UP];
        while rack != goal {
            links.push(4 * rack + kind);
            rack = (rack + step) % racks;
        }
        links.push(4 * to + DOWN);
        links
    }

    fn link(&self, link: u64) -> Link {
        let (owner, kind) = (link / 4, link % 4);
        match kind {
            UP | DOWN => Link::of_node(owner, kind == UP),
            FORWARD => Link::new(format!("rack {owner} forward"), self.uplink, 1.0),
            _ => Link::new(format!("rack {owner} back"), self.uplink, 1.0),
        }
    }
}
