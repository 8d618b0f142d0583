//! A third party's framework: what its two plugins know of each other.

use mortise_plugin::{framework, interface};

#[interface(OrderRef)]
pub trait Order {
    fn rank_at(&self, vertex: u32, count: u32) -> u32;
}

framework! {
    /// Orders ranks without looking at the edges.
    pub Orders { name: "order", version: (1, 0), oldest_host: (1, 0), host: mortise_sdk::Host, module: OrderRef }
}
