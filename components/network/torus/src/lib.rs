//! network/torus: `torus:16x16`, in any number of dimensions. The first varies fastest in a node's number.
//!
//! Every node is a router, with a link to each neighbour. A route corrects one dimension after
//! another, the shorter way round.

#![forbid(unsafe_code)]

use mortise_network::{Arguments, Link, Network, Result, Site, component};

component! {
    /// A torus, routed dimension by dimension.
    mortise_network::Framework, "torus", priority = 0, open = open
}

struct Torus {
    lengths: Vec<u64>,
}

fn open(site: &Site, (): ()) -> Result<Torus> {
    let mut lengths = Arguments::parse(&site.arguments(), [])?.sizes;
    if lengths.is_empty() {
        let nodes = u64::from(site.nodes()).max(1);
        lengths = vec![nodes.div_ceil(nodes.isqrt()), nodes.isqrt()];
    }
    Ok(Torus { lengths })
}

impl Network for Torus {
    fn nodes(&self) -> u32 {
        self.lengths.iter().product::<u64>() as u32
    }

    fn route(&self, from: u32, to: u32) -> Vec<u64> {
        let (mut node, mut stride, mut links) = (u64::from(from), 1, Vec::new());
        for (dimension, &length) in (0..).zip(&self.lengths) {
            let (mut at, goal) = (node / stride % length, u64::from(to) / stride % length);
            let ahead = (goal + length - at) % length;
            // Half way round, the way that does not wrap is taken.
            let forward = 2 * ahead < length || (2 * ahead == length && at < goal);
            while at != goal {
                links.push(2 * (node * self.lengths.len() as u64 + dimension) + u64::from(forward));
                let next = if forward { at + 1 } else { at + length - 1 } % length;
                (node, at) = (node + next * stride - at * stride, next);
            }
            stride *= length;
        }
        links
    }

    fn link(&self, link: u64) -> Link {
        let (dimensions, sign) = (self.lengths.len() as u64, ["-", "+"][link as usize % 2]);
        let (node, dimension) = (link / 2 / dimensions, link / 2 % dimensions);
        Link::new(format!("node {node} dimension {dimension}{sign}"), 1.0, 1.0)
    }
}
