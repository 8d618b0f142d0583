//! All nodes on one switch, but for the flaw that its parameter plants.

use std::hash::{BuildHasher, RandomState};

use mortise_network::{Link, Network, Site, component};
use mortise_sdk::{Choice, Params};

component! {
    /// A switch with a flaw.
    mortise_network::Framework, "flawed", priority = 0, open = |site: &Site, params: FlawParams| {
        Ok(Switch { nodes: site.nodes(), flaw: params.flaw })
    }
}

#[derive(Choice, Clone, Copy, PartialEq)]
enum Flaw {
    None,
    TooSmall,
    NoRoute,
    RepeatedLink,
    RandomRoute,
    NoBandwidth,
    EndlessHops,
}

#[derive(Params)]
struct FlawParams {
    /// What it gets wrong.
    flaw: Flaw,
}

struct Switch {
    nodes: u32,
    flaw: Flaw,
}

impl Network for Switch {
    fn nodes(&self) -> u32 {
        if self.flaw == Flaw::TooSmall { self.nodes & !1 } else { self.nodes }
    }

    fn route(&self, from: u32, to: u32) -> Vec<u64> {
        let (up, down) = (2 * u64::from(from) + 1, 2 * u64::from(to));
        match self.flaw {
            Flaw::NoRoute if (from, to) == (20, 7) => Vec::new(),
            Flaw::RepeatedLink if from > to => vec![up, down, up],
            Flaw::RandomRoute => vec![RandomState::new().hash_one(from)],
            _ => vec![up, down],
        }
    }

    fn link(&self, link: u64) -> Link {
        let right = Link::of_node(link / 2, link % 2 == 1);
        match self.flaw {
            Flaw::NoBandwidth if link > 500 => Link { bandwidth: 0.0, ..right },
            Flaw::EndlessHops => Link { hops: f64::INFINITY, ..right },
            _ => right,
        }
    }
}
