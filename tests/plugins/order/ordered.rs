//! A component that leaves its work to the plugins of a framework of its own.

mod interface;

use interface::{OrderRef, Orders};
use mortise_sdk::topo::{Axis, Edge, Place, Topo};
use mortise_sdk::{Host, Result, component};

component! {
    /// Asks the best `order` component.
    topo, "ordered", priority = 90, open = |host: &Host, ()| host.open_best::<Orders>(host).map(Ordered),
    frameworks = [Orders]
}

struct Ordered(OrderRef);

impl Topo for Ordered {
    fn map(&self, _: &[Axis], _: &[Edge], places: &[Place]) -> Result<Vec<u32>> {
        let count = places.len() as u32;
        Ok((0..count).map(|vertex| self.0.rank_at(vertex, count)).collect())
    }
}
