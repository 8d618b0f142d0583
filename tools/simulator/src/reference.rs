//! What each rank gives to a collective and must get from it, straight from MPI's definitions.

use std::ops::Range;

use mortise_abi::coll::{Neighbor, Operation, Root};
use mortise_op::Builtin;

use crate::numbers::{Numbers, Value};
use crate::{Among, Case, rng};

/// Data repeats after so many elements, so that megabytes cost little to work out. It is a prime.
const PERIOD: usize = 509;

/// One block of a buffer.
#[derive(Clone, Debug)]
pub(crate) struct Block {
    /// Elements.
    pub len: usize,
    /// The ranks whose data is combined in it: one unless it is reduced, none if it is left alone.
    from: Range<usize>,
    /// Which of their blocks, and from which element on.
    block: usize,
    offset: usize,
}

/// An edge into a rank: its source, and its place among that rank's destinations.
type Edge = Option<(usize, usize)>;

pub(crate) struct Reference<'a> {
    pub case: &'a Case,
    pub ranks: usize,
    pub numbers: Numbers,
    /// Each rank's edges in a topology. Past the end of a grid there are `None`s.
    sources: Vec<Vec<Edge>>,
    destinations: Vec<Vec<Option<usize>>>,
}

/// The last reduction that was worked out. The next rank's is the same, or one operand longer.
#[derive(Default)]
pub(crate) struct ReductionCache {
    key: (usize, usize, usize),
    end: usize,
    values: Vec<Value>,
    packed: Vec<u8>,
}

impl<'a> Reference<'a> {
    pub fn new(case: &'a Case, ranks: usize) -> Self {
        let (sources, destinations) = match &case.among {
            Among::Grid(dimensions) => (0..ranks).map(|rank| grid_edges(dimensions, rank)).unzip(),
            Among::Graph(graph) => graph_edges(graph),
            Among::World | Among::TwoGroups(_) => Default::default(),
        };
        Self { case, ranks, numbers: case.numbers(ranks), sources, destinations }
    }

    /// The group of `rank`, and the group that it exchanges data with.
    pub fn groups(&self, rank: usize) -> (Range<usize>, Range<usize>) {
        match self.case.among {
            Among::TwoGroups(split) if rank < split => (0..split, split..self.ranks),
            Among::TwoGroups(split) => (split..self.ranks, 0..split),
            _ => (0..self.ranks, 0..self.ranks),
        }
    }

    /// The root as `rank` names it.
    pub fn root(&self, rank: usize) -> Root {
        use Operation as O;
        let (case, (_, peers)) = (self.case, self.groups(rank));
        match case.operation {
            O::BCAST | O::GATHER | O::GATHERV | O::REDUCE | O::SCATTER | O::SCATTERV => {}
            _ => return Root::None,
        }
        match case.root {
            root if peers.contains(&root) => Root::Rank((root - peers.start) as u32),
            root if root == rank => Root::Here,
            _ => Root::Beside,
        }
    }

    /// A grid's edges are told apart by their direction, and a graph's by their order.
    pub fn neighbors(&self, rank: usize) -> (Vec<Neighbor>, Vec<Neighbor>) {
        let is_grid = matches!(self.case.among, Among::Grid(_));
        let neighbor = |edge: Option<(usize, usize)>| match edge {
            Some((rank, place)) => {
                Neighbor { rank: rank as i32, tag: if is_grid { place as u32 } else { 0 } }
            }
            None => Neighbor { rank: mortise_runtime::PROC_NULL, tag: 0 },
        };
        let destinations = (0..).zip(&self.destinations[rank]);
        (
            self.sources[rank].iter().copied().map(neighbor).collect(),
            destinations.map(|(place, rank)| neighbor(rank.map(|rank| (rank, place)))).collect(),
        )
    }

    /// The blocks that `rank` sends, unless MPI ignores that side there.
    pub fn sent(&self, rank: usize) -> Option<Vec<Block>> {
        use Operation as O;
        let ((own, peers), root) = (self.groups(rank), self.case.root);
        let one = || vec![self.given(rank, 0, 0)];
        let to_each = || peers.clone().map(|to| self.given(rank, to, to)).collect();
        match self.case.operation {
            O::BARRIER => None,
            O::BCAST => (rank == root).then(one),
            O::GATHER | O::GATHERV | O::REDUCE => peers.contains(&root).then(one),
            O::SCATTER | O::SCATTERV => (rank == root).then(to_each),
            O::ALLTOALL | O::ALLTOALLV | O::ALLTOALLW => Some(to_each()),
            O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK => Some(self.shares(&own, rank..rank + 1)),
            O::NEIGHBOR_ALLTOALL | O::NEIGHBOR_ALLTOALLV | O::NEIGHBOR_ALLTOALLW => {
                Some((0..self.destinations[rank].len()).map(|i| self.given(rank, i, i)).collect())
            }
            _ => Some(one()),
        }
    }

    /// The blocks that `rank` must end up with, unless MPI ignores that side there.
    pub fn received(&self, rank: usize) -> Option<Vec<Block>> {
        use Operation as O;
        let ((own, peers), root) = (self.groups(rank), self.case.root);
        let from_each = |block| peers.clone().map(|from| self.given(from, block, block)).collect();
        let reduced = |from| vec![Block { len: self.case.count, from, block: 0, offset: 0 }];
        let along_edges = |personal: bool| {
            let block = |edge: &Edge| match *edge {
                Some((from, place)) if personal => self.given(from, place, place),
                Some((from, _)) => self.given(from, 0, 0),
                None => Block { len: self.case.count, from: 0..0, block: 0, offset: 0 },
            };
            Some(self.sources[rank].iter().map(block).collect())
        };
        match self.case.operation {
            O::BCAST => (rank == root || peers.contains(&root)).then(|| reduced(root..root + 1)),
            O::GATHER | O::GATHERV => (rank == root).then(|| from_each(0)),
            O::SCATTER | O::SCATTERV => {
                peers.contains(&root).then(|| vec![self.given(root, rank, rank)])
            }
            O::ALLGATHER | O::ALLGATHERV => Some(from_each(0)),
            O::ALLTOALL | O::ALLTOALLV | O::ALLTOALLW => Some(from_each(rank)),
            O::REDUCE => (rank == root).then(|| reduced(peers)),
            O::ALLREDUCE => Some(reduced(peers)),
            O::SCAN => Some(reduced(0..rank + 1)),
            O::EXSCAN => (rank > 0).then(|| reduced(0..rank)),
            O::REDUCE_SCATTER | O::REDUCE_SCATTER_BLOCK => {
                Some(vec![self.shares(&own, peers).swap_remove(rank - own.start)])
            }
            O::NEIGHBOR_ALLGATHER | O::NEIGHBOR_ALLGATHERV => along_edges(false),
            O::NEIGHBOR_ALLTOALL | O::NEIGHBOR_ALLTOALLV | O::NEIGHBOR_ALLTOALLW => {
                along_edges(true)
            }
            _ => None,
        }
    }

    /// The packed elements that `block` repeats in the given call; `None` if it must be left alone.
    pub fn pattern<'m>(
        &self,
        block: &Block,
        call: usize,
        cache: &'m mut ReductionCache,
    ) -> Option<&'m [u8]> {
        let (Block { from, block, offset, .. }, len) = (block, block.len.min(PERIOD));
        let (numbers, arithmetic) = (&self.numbers, self.case.arithmetic);
        let random = |rank| rng(self.case.seed, [call, rank, *block]);
        if from.is_empty() {
            return None;
        } else if numbers.op == Builtin::Replace && !numbers.is_real() {
            cache.packed.resize(len * numbers.element.size(), 0);
            random(from.start).fill(&mut cache.packed);
            return Some(&cache.packed);
        }
        let operands = |rank| {
            let stream = random(rank).u64(..);
            (*offset..offset + len).map(move |at| numbers.operand(stream, rank, at % PERIOD))
        };
        let key = (from.start, *offset, call);
        if from.len() == 1 || cache.key != key || cache.values.len() != len || cache.end > from.end
        {
            let values = operands(from.start).collect();
            *cache = ReductionCache { key, end: from.start + 1, values, packed: Vec::new() };
        }
        for rank in cache.end..from.end {
            for (value, operand) in cache.values.iter_mut().zip(operands(rank)) {
                *value = match arithmetic.builtin() {
                    Some(_) => numbers.apply(*value, operand),
                    None => Value::word(arithmetic.on_words(value.as_word(), operand.as_word())),
                };
            }
        }
        if std::mem::replace(&mut cache.end, from.end) < from.end || cache.packed.is_empty() {
            cache.packed = numbers.encode(cache.values.iter().copied());
        }
        Some(&cache.packed)
    }

    /// Elements that every count is a multiple of, so that types can have several in an item.
    pub fn grain(&self) -> usize {
        let divides =
            |grain: &usize| self.case.mixed_types && self.case.count.is_multiple_of(*grain);
        [6, 3, 2]
            .into_iter()
            .find(divides)
            .filter(|_| self.case.item == 1)
            .unwrap_or(self.case.item)
    }

    fn given(&self, rank: usize, block: usize, to: usize) -> Block {
        // In place, two ranks swap equal amounts.
        let swaps = self.case.in_place && self.case.operation.name().starts_with("alltoall");
        let len = if swaps { self.len(rank.min(to), rank.max(to)) } else { self.len(rank, to) };
        Block { len, from: rank..rank + 1, block, offset: 0 }
    }

    fn len(&self, from: usize, to: usize) -> usize {
        let Case { count, uneven, seed, .. } = *self.case;
        if !uneven || !self.case.has_counts() {
            return count;
        }
        let (mut random, grain) = (rng(seed, [from, to]), self.grain());
        if random.u8(..4) == 0 { 0 } else { random.usize(..=count / grain) * grain }
    }

    /// The vector of the ranks `from`, cut into a share for each rank of `group`.
    fn shares(&self, group: &Range<usize>, from: Range<usize>) -> Vec<Block> {
        let mut lengths: Vec<_> = group.clone().map(|rank| self.len(rank, 0)).collect();
        if group.len() < self.ranks {
            // Both groups' vectors are equally long.
            let each = self.case.count * (self.ranks - group.len());
            if self.case.uneven && self.case.has_counts() {
                lengths[0] += each * group.len() - lengths.iter().sum::<usize>();
            } else {
                lengths.fill(each);
            }
        }
        let share = |offset: &mut usize, len| {
            *offset += len;
            Some(Block { len, from: from.clone(), block: 0, offset: *offset - len })
        };
        lengths.into_iter().scan(0, share).collect()
    }
}

/// In each dimension, first the neighbour below and then the one above.
fn grid_edges(dimensions: &[(usize, bool)], rank: usize) -> (Vec<Edge>, Vec<Option<usize>>) {
    let mut stride: usize = dimensions.iter().map(|(length, _)| length).product();
    let mut destinations = Vec::new();
    for &(length, periodic) in dimensions {
        stride /= length;
        let here = rank / stride % length;
        for (step, wraps) in [(length - 1, here == 0), (1, here == length - 1)] {
            let there = rank - here * stride + (here + step) % length * stride;
            destinations.push((periodic || !wraps).then_some(there));
        }
    }
    // What comes from below is what that rank sent upwards.
    let source = |(place, rank): (usize, &Option<usize>)| rank.map(|rank| (rank, place ^ 1));
    (destinations.iter().enumerate().map(source).collect(), destinations)
}

fn graph_edges(graph: &[Vec<usize>]) -> (Vec<Vec<Edge>>, Vec<Vec<Option<usize>>>) {
    let mut sources = vec![Vec::new(); graph.len()];
    for (from, destinations) in graph.iter().enumerate() {
        for (place, &to) in destinations.iter().enumerate() {
            sources[to].push(Some((from, place)));
        }
    }
    (sources, graph.iter().map(|ranks| ranks.iter().copied().map(Some).collect()).collect())
}
