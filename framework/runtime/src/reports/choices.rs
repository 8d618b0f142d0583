//! Which components and algorithms a rank has chosen.

use mortise_abi::{Peer, Reduction};
use mortise_datatype::Predefined;
use mortise_mca::Record;
use mortise_op::Builtin;
use mortise_plugin::Result;

use crate::lifecycle::runtime::Runtime;
use crate::progress::selection::tally::Usage;

impl Runtime {
    /// How the components of each framework were chosen; for `coll`, on the world.
    pub fn records(&self) -> Vec<Record> {
        self.engine.records.borrow().clone()
    }

    /// `op` on `element`, and the op component that has given its kernel.
    pub fn reduction(&self, op: Builtin, element: Predefined) -> Result<(Reduction, String)> {
        let (reduction, chosen) =
            (self.engine.reduction(op, element)?, self.engine.kernels.chosen.borrow());
        let own = chosen.iter().find(|each| (each.0, each.1) == (op, element));
        Ok((reduction, own.map(|each| each.2.clone()).unwrap_or_default()))
    }

    /// The btl that carries messages to `peer`, which is contacted if it has not been.
    pub fn transport_to(&self, peer: Peer) -> Result<String> {
        Ok(self.engine.route(peer)?.name.clone())
    }

    /// The pml's name, if it moves messages over a network of its own, and not over the btls.
    pub fn network_pml(&self) -> Option<String> {
        let name = || self.engine.opened().pml_name.borrow().clone();
        self.engine.transports().network.is_some().then(name)
    }

    /// The component that carries messages to `peer`, as `btl/NAME` or `pml/NAME`.
    pub fn carrier_to(&self, peer: Peer) -> Result<String> {
        match self.network_pml() {
            Some(pml) => Ok(format!("pml/{pml}")),
            None => self.transport_to(peer).map(|btl| format!("btl/{btl}")),
        }
    }

    /// The btl to `peer` itself, for tests of it.
    pub fn route_to(&self, peer: Peer) -> Result<mortise_abi::Route> {
        Ok(self.engine.route(peer)?.route.clone())
    }

    /// The peers that have been contacted, each with its btl.
    pub fn contacts(&self) -> Vec<(Peer, String)> {
        let transports = self.engine.transports();
        let routes = transports.routes.borrow();
        routes.iter().map(|(peer, index)| (*peer, transports.all[*index].name.clone())).collect()
    }

    /// The collective algorithms that have run.
    pub fn collectives_run(&self) -> Vec<Usage> {
        self.engine.tally.usage()
    }
}
