use mortise_sdk::topo::{Axis, Edge, Place, Topo};
use mortise_sdk::{Host, Peer, Result, component};

component! {
    /// Reverses the ranks, with a fault.
    topo, "faulty", priority = -1, open = |host: &Host, params: Params| Ok(Faulty(host.me(), params.fault))
}

crate::faults!(Params, Fault: RanksDiffer RankOfOneByte LoopInAGraph AxisOfOne);

struct Faulty(Peer, Fault);

impl Topo for Faulty {
    fn map(&self, axes: &[Axis], edges: &[Edge], places: &[Place]) -> Result<Vec<u32>> {
        let mut ranks = Vec::from_iter((0..places.len() as u32).rev());
        match self.1 {
            Fault::RanksDiffer if self.0 == Peer(1) => ranks.reverse(),
            Fault::RankOfOneByte => ranks.iter_mut().for_each(|rank| *rank %= 256),
            Fault::LoopInAGraph if axes.is_empty() && edges.iter().any(|it| it.from == it.to) => {
                ranks[0] = 0
            }
            Fault::AxisOfOne if axes.iter().any(|axis| axis.len == 1) => ranks.truncate(1),
            _ => {}
        }
        Ok(ranks)
    }
}
