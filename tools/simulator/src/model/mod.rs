//! The figures of a modelled machine.

mod file;

use std::collections::BTreeMap;
use std::time::Duration;

use mortise_abi::Distance;

/// The costs of a message, and how a modelled btl behaves.
#[derive(Clone, Debug, PartialEq)]
pub struct Model {
    /// Between ranks of one node, each of which copies at this bandwidth.
    pub inside: Link,
    /// In its place, between ranks that are bound within some distance. The nearest that fits holds.
    pub levels: BTreeMap<Distance, Link>,
    /// Between nodes. The bandwidth is that of a node's link in each direction.
    pub between: Link,
    /// `flat`, or a network component and its arguments, such as `torus:16x16`.
    pub shape: String,
    /// The latency that each link between two switches adds.
    pub hop: Duration,
    /// Bytes a second that a rank copies out of the program's buffers, and that it reduces.
    pub copy: f64,
    pub reduce: f64,
    /// Each frame is late by up to so many latencies more.
    pub jitter: f64,
    /// Chooses those delays, and so the order of delivery.
    pub seed: u64,
    /// The most that is sent before the receive is known to be posted.
    pub eager_limit: usize,
    /// Longer messages go in frames of that size too, and not in one transfer.
    pub fragments: bool,
    /// The bytes that a socket takes from its sender before they are acknowledged. With this or
    /// `link_queue`, messages between nodes move as over TCP.
    pub send_buffer: usize,
    /// What a busy connection usually keeps in the queues of links, where others wait behind it.
    pub link_queue: usize,
    /// Takes the assumptions of flow simulators between nodes: a message pays its latency first, it has
    /// a fixed envelope, handshakes are free, and a rank's frames to different peers leave at once.
    pub plain_flows: bool,
}

/// The costs of one kind of path.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Link {
    pub latency: Duration,
    /// Bytes a second.
    pub bandwidth: f64,
    /// The time that a frame costs its sender, and again its receiver.
    pub overhead: Duration,
}

impl Default for Model {
    /// Round numbers for a cluster with a 100 Gbit/s network.
    fn default() -> Self {
        let link = |latency, bandwidth, overhead| Link {
            latency: Duration::from_nanos(latency),
            bandwidth,
            overhead: Duration::from_nanos(overhead),
        };
        let levels =
            [(Distance::L3_CACHE, link(50, 20e9, 50)), (Distance::PACKAGE, link(100, 15e9, 50))];
        Self {
            inside: link(150, 10e9, 50),
            levels: levels.into(),
            between: link(1500, 12.5e9, 250),
            shape: Self::FLAT.into(),
            hop: Duration::from_nanos(200),
            copy: 10e9,
            reduce: 10e9,
            jitter: 0.05,
            seed: 0,
            eager_limit: 32 << 10,
            fragments: false,
            send_buffer: 0,
            link_queue: 0,
            plain_flows: false,
        }
    }
}

impl Model {
    /// The shape in which all nodes hang on one switch.
    pub const FLAT: &str = "flat";

    /// A network for finding faults: frames overtake each other freely, and all but the shortest
    /// sends wait for their receives.
    pub fn erratic(seed: u64) -> Self {
        Self { jitter: 50.0, seed, eager_limit: 96, fragments: true, ..Self::default() }
    }

    pub(crate) fn has_sockets(&self) -> bool {
        self.send_buffer > 0 || self.link_queue > 0
    }

    /// The same with the latency and the bandwidth between nodes multiplied.
    #[must_use]
    pub fn scaled(mut self, latency: f64, bandwidth: f64) -> Self {
        self.between.latency = self.between.latency.mul_f64(latency);
        self.hop = self.hop.mul_f64(latency);
        self.between.bandwidth *= bandwidth;
        self
    }

    /// The path between two ranks of one node.
    pub(crate) fn within(&self, distance: Distance) -> Link {
        self.levels.range(distance..).next().map_or(self.inside, |(_, link)| *link)
    }
}
