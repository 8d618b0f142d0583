//! network/fat_tree: `fat-tree:16x8,oversubscription=2` has 16 nodes on each of 8 leaf switches, and
//! each further size adds a level.
//!
//! A switch has as many links up as down; a leaf has fewer, by the oversubscription. The way up is
//! chosen by the destination alone ("D-mod-k"), as InfiniBand's subnet managers do.

#![forbid(unsafe_code)]

use mortise_network::{Arguments, Error, Link, Network, Result, Site, component};

component! {
    /// A fat tree, routed by destination.
    mortise_network::Framework, "fat_tree", priority = 0, open = open
}

/// The children of a switch, if no sizes are given.
const USUAL_CHILDREN: u64 = 16;

/// The links below one level of switches.
struct Level {
    /// The nodes under the lower end of a link.
    below: u64,
    /// How many links lead up from the switches over `below` nodes.
    ways: u64,
}

struct FatTree {
    /// From the nodes' own links up.
    levels: Vec<Level>,
    nodes: u64,
}

fn open(site: &Site, (): ()) -> Result<FatTree> {
    let Arguments { mut sizes, options: [oversubscription] } =
        Arguments::parse(&site.arguments(), [("oversubscription", 1.0)])?;
    if sizes.is_empty() {
        let mut left = u64::from(site.nodes());
        while sizes.is_empty() || left > 1 {
            sizes.push(USUAL_CHILDREN);
            left = left.div_ceil(USUAL_CHILDREN);
        }
    }
    let uplinks = sizes[0] as f64 / oversubscription;
    if oversubscription < 1.0 || (uplinks - uplinks.round()).abs() > 1e-6 {
        return Err(Error::other(format!(
            "a leaf with {} nodes cannot have {uplinks:.2} links up",
            sizes[0]
        ))
        .help("give an oversubscription of at least 1 that divides the first size"));
    }
    let (mut levels, mut below, mut ways) = (Vec::new(), 1, 1);
    for children in sizes {
        levels.push(Level { below, ways });
        below *= children;
        ways *= if levels.len() == 1 { uplinks.round() as u64 } else { children };
    }
    Ok(FatTree { levels, nodes: below })
}

impl Network for FatTree {
    fn nodes(&self) -> u32 {
        self.nodes as u32
    }

    fn route(&self, from: u32, to: u32) -> Vec<u64> {
        let (from, to) = (u64::from(from), u64::from(to));
        let crossed = self.levels.iter().take_while(|it| from / it.below != to / it.below).count();
        let link = |level: usize, node: u64, up: bool| {
            let Level { below, ways, .. } = self.levels[level];
            2 * (level as u64 * self.nodes + node / below * ways + to % ways) + u64::from(up)
        };
        let way_up = (0..crossed).map(|level| link(level, from, true));
        way_up.chain((0..crossed).rev().map(|level| link(level, to, false))).collect()
    }

    fn link(&self, link: u64) -> Link {
        let (level, index, up) = (link / 2 / self.nodes, link / 2 % self.nodes, link % 2 == 1);
        if level == 0 {
            return Link::of_node(index, up);
        }
        let Level { below, ways, .. } = self.levels[level as usize];
        let (first, direction) = (index / ways * below, if up { "up" } else { "down" });
        let name = format!("nodes {first}-{} {direction} {}", first + below - 1, index % ways);
        Link::new(name, 1.0, 1.0)
    }
}
