//! Making communicators that have a topology.

use mortise_abi::Class;
use mortise_plugin::Result;

use crate::objects::topology::{Adjacent, Cartesian, Edge, Shape, Topology};
use crate::objects::{Comm, Group};

/// An edge on its way to one of its ends: whether it leaves there, the other end, and the weight.
type Notice = [i32; 3];

impl Comm {
    /// How many of its ranks `shape` takes.
    fn ranks_for(&self, shape: &Shape) -> Result<usize> {
        self.require_intra()?;
        let size = self.size() as usize;
        let needed = match shape {
            Shape::Cartesian(grid) => grid.size(),
            Shape::Graph(graph) => graph.ends().len(),
            Shape::Distributed(_) => size,
        };
        if needed > size {
            let message =
                format!("the topology has {needed} processes, but the communicator has {size}");
            return Err(Class::ARG.error(message));
        }
        Ok(needed)
    }

    /// The rank that this process would have in `shape` after reordering, if any.
    pub fn place_in(&self, shape: &Shape) -> Result<Option<usize>> {
        let ranks = self.mapping(shape, self.ranks_for(shape)?)?;
        Ok(ranks.iter().position(|rank| *rank == self.rank()))
    }

    /// A communicator of as many of the lowest ranks as `shape` takes. All ranks call this.
    pub fn with_topology(&self, mut shape: Shape, reorder: bool) -> Result<Option<Self>> {
        let count = self.ranks_for(&shape)?;
        let ranks = match reorder {
            true => self.agree_on_mapping(&shape, count)?,
            false => (0..count as u32).collect(),
        };
        if let Shape::Distributed(own) = &mut shape
            && !ranks.is_sorted()
        {
            *own = self.hand_over(own, ranks[self.rank() as usize])?;
        }
        let members = ranks.iter().filter_map(|rank| self.group().get(*rank));
        Ok(self.create(&Group::from_peers(members.collect()))?.map(|new| new.shaped(shape)))
    }

    /// Gives the edges of this rank's vertex to the rank that takes it, and gets those of its new one.
    fn hand_over(&self, own: &Adjacent, successor: u32) -> Result<Adjacent> {
        let mut outgoing = vec![Vec::new(); self.size() as usize];
        for (leaves, edges) in [(0, &own.sources), (1, &own.destinations)] {
            let notices = edges.iter().map(|edge| [leaves, edge.rank as i32, edge.weight as i32]);
            outgoing[successor as usize].extend(notices);
        }
        self.exchange_notices(&outgoing, own.weighted)
    }

    /// Splits its `grid` into grids of the axes that `keep` marks.
    pub fn slice(&self, grid: &Cartesian, keep: &[bool]) -> Result<Option<Self>> {
        let (slice, number) = grid.slice(self.rank() as usize, keep);
        Ok(self.split(Some(number as u32), 0)?.map(|new| new.shaped(Shape::Cartesian(slice))))
    }

    fn shaped(self, shape: Shape) -> Self {
        self.set_topology(Topology::new(shape, self.rank() as usize).into());
        self
    }

    /// Tells both ends of every edge that any rank names, each as its source and where it leads.
    pub fn deal_edges(
        &self,
        edges: impl Iterator<Item = (usize, Edge)>,
        weighted: bool,
    ) -> Result<Adjacent> {
        self.require_intra()?;
        let mut outgoing = vec![Vec::<Notice>::new(); self.size() as usize];
        for (source, Edge { rank: destination, weight }) in edges {
            outgoing[source].push([1, destination as i32, weight as i32]);
            outgoing[destination].push([0, source as i32, weight as i32]);
        }
        self.exchange_notices(&outgoing, weighted)
    }

    /// Sends each rank its list, and gives the edges that this one is told of, in order.
    fn exchange_notices(&self, outgoing: &[Vec<Notice>], weighted: bool) -> Result<Adjacent> {
        let counts: Vec<_> = outgoing.iter().map(|list| vec![list.len() as u64]).collect();
        let mut expected = vec![vec![0]; counts.len()];
        self.exchange_lists(&counts, &mut expected)?;
        let mut incoming: Vec<_> = expected.iter().map(|n| vec![[0; 3]; n[0] as usize]).collect();
        self.exchange_lists(outgoing, &mut incoming)?;

        let mut own = Adjacent { sources: Vec::new(), destinations: Vec::new(), weighted };
        for [leaves, rank, weight] in incoming.concat() {
            let list = if leaves == 1 { &mut own.destinations } else { &mut own.sources };
            list.push(Edge { rank: rank as usize, weight: weight as usize });
        }
        Ok(own)
    }
}
