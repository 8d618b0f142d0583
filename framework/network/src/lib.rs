//! `network`: the shape of a simulated network. A component gives links and routes; the simulator
//! shares the links among flows. Real jobs never load one.
//!
//! ```
//! use mortise_network::{Link, Network, Result, Site, component};
//!
//! component! {
//!     /// All nodes share one wire.
//!     mortise_network::Framework, "bus", priority = 0, open = |site: &Site, ()| Ok(Bus(site.nodes()))
//! }
//!
//! struct Bus(u32);
//!
//! impl Network for Bus {
//!     fn nodes(&self) -> u32 {
//!         self.0
//!     }
//!     fn route(&self, _from: u32, _to: u32) -> Vec<u64> {
//!         vec![0]
//!     }
//!     fn link(&self, _: u64) -> Link {
//!         Link::new("the bus", 1.0, 0.0)
//!     }
//! }
//! ```

mod arguments;

use abi_stable::StableAbi;
pub use mortise_plugin::{Error, Result, component};
use mortise_plugin::{Text, framework, interface};

pub use self::arguments::Arguments;

/// One direction of a cable. Its figures are relative, so that any shape goes with any calibration.
#[derive(Clone, Debug, StableAbi)]
#[repr(C)]
pub struct Link {
    /// For reports, such as `node 3 up`.
    pub name: Text,
    /// In multiples of a node's bandwidth.
    pub bandwidth: f64,
    /// What it adds to a message's latency, in multiples of the model's `hop`.
    pub hops: f64,
}

mortise_plugin::plain!(Link);

impl Link {
    pub fn new(name: impl Into<Text>, bandwidth: f64, hops: f64) -> Self {
        Self { name: name.into(), bandwidth, hops }
    }

    /// The link from a node `up` to its switch, or back. The model's latency covers it.
    pub fn of_node(node: u64, up: bool) -> Self {
        Self::new(format!("node {node} {}", if up { "up" } else { "down" }), 1.0, 0.0)
    }

    /// Fails unless its figures are finite, its bandwidth is positive and its hops are not negative.
    pub fn validate(&self) -> Result<()> {
        let &Self { ref name, bandwidth, hops } = self;
        if bandwidth.is_normal() && bandwidth > 0.0 && hops.is_finite() && hops >= 0.0 {
            return Ok(());
        }
        Err(Error::other(format!("the network's link `{name}` is impossible"))
            .because(format!("its bandwidth is {bandwidth}, and it counts {hops} hops")))
    }
}

/// What is asked of a network.
#[interface(Site)]
pub trait SiteServices {
    /// What follows the colon in `--network NAME:ARGUMENTS`. [`Arguments`] reads the usual form.
    fn arguments(&self) -> String;

    /// How many nodes the job takes: the network's first ones.
    fn nodes(&self) -> u32;
}

/// A network. It names its links by any numbers, and only those that a route uses cost memory.
///
/// The same calls in the same order must get the same answers in every run.
#[interface(NetworkRef)]
pub trait Network {
    /// How many nodes it has.
    fn nodes(&self) -> u32;

    /// The links from one node to another: at least one, and each at most once. Two nodes' messages
    /// stay in order even if their routes differ.
    fn route(&self, from: u32, to: u32) -> Vec<u64>;

    /// A link of some route. It is asked for once.
    fn link(&self, link: u64) -> Link;
}

framework! {
    /// Gives the simulator a network's links and routes.
    pub Framework { name: "network", version: (1, 0), oldest_host: (1, 0), host: Site, module: NetworkRef }
}
