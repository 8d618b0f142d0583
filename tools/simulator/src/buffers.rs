//! One rank's arguments in one call: made as a program would make them, and checked afterwards.

use mortise_abi::Context;
use mortise_abi::coll::Operation;
use mortise_datatype::Category;
use mortise_plugin::{Error, Result};

use crate::memory::{Access, Memory, Shape, Surroundings};
use crate::numbers::Numbers;
use crate::reference::{Block, ReductionCache, Reference};
use crate::rng;

/// Makes and checks the buffers of all ranks.
pub(crate) struct BufferFactory<'a> {
    pub reference: &'a Reference<'a>,
    /// Those whose items divide every count.
    shapes: Vec<&'a Shape>,
    inputs: ReductionCache,
    results: ReductionCache,
}

#[derive(Clone)]
pub(crate) struct Buffers<'a> {
    pub send: Option<Memory<'a>>,
    pub receive: Option<Memory<'a>>,
    pub in_place: bool,
    /// `receive` is the data of a broadcast's root.
    receives_nothing: bool,
    rank: usize,
}

impl<'a> BufferFactory<'a> {
    /// The datatypes that [`BufferFactory::new`] chooses among.
    pub fn shapes(reference: &Reference<'_>) -> Result<Vec<Shape>> {
        let (case, element) = (reference.case, reference.numbers.element);
        let reduces_pairs = case.reduces() && element.category() == Category::Pair;
        match case.item {
            _ if reduces_pairs => Shape::contiguous(element, 1).map(|shape| vec![shape]),
            1 if case.mixed_types => Shape::all(element),
            item => Shape::contiguous(element, item).map(|shape| vec![shape]),
        }
    }

    pub fn new(reference: &'a Reference<'a>, shapes: &'a [Shape]) -> Self {
        let fits = |shape: &&Shape| reference.grain().is_multiple_of(shape.elements);
        let shapes = shapes.iter().filter(fits).collect();
        Self {
            reference,
            shapes,
            inputs: ReductionCache::default(),
            results: ReductionCache::default(),
        }
    }

    /// The datatype of a reduction, on every rank.
    pub fn common_shape(&self) -> &'a Shape {
        self.shapes[rng(self.reference.case.seed, [0]).usize(..self.shapes.len())]
    }

    pub fn make(&mut self, rank: usize, call: usize) -> Buffers<'a> {
        use Operation as O;
        let (reference, case) = (self.reference, self.reference.case);
        let (sent, received) = (reference.sent(rank), reference.received(rank));
        let lay = |blocks: &Option<Vec<Block>>, side| {
            blocks.as_ref().map(|blocks| self.lay_out(blocks, rank, side))
        };
        let both = sent.is_some() && (received.is_some() || case.operation == O::EXSCAN);
        let in_place = both && (case.is_in_place() || case.operation == O::BCAST);
        let (send, receive, first) = match case.operation {
            _ if !in_place => (lay(&sent, 0), lay(&received, 1), 0),
            O::SCATTER | O::SCATTERV => (lay(&sent, 0), None, 0),
            O::GATHER | O::GATHERV | O::ALLGATHER | O::ALLGATHERV => {
                (None, lay(&received, 1), rank)
            }
            _ => (None, lay(&sent, 1), 0),
        };
        let filled = if in_place { send.as_ref().or(receive.as_ref()) } else { send.as_ref() };
        for (index, block) in (first..).zip(sent.iter().flatten()) {
            if let Some((memory, pattern)) =
                filled.zip(reference.pattern(block, call, &mut self.inputs))
            {
                memory.write(index, pattern);
            }
        }
        let receives_nothing = in_place && case.operation == O::BCAST;
        Buffers { send, receive, in_place, receives_nothing, rank }
    }

    fn lay_out(&self, blocks: &[Block], rank: usize, side: usize) -> Memory<'a> {
        let case = self.reference.case;
        let shape = |index: usize| {
            let own = if case.operation.name().ends_with('w') { index } else { 0 };
            let seeded = self.shapes[rng(case.seed, [rank, side, own]).usize(..self.shapes.len())];
            if case.reduces() { self.common_shape() } else { seeded }
        };
        let mut shaped: Vec<_> =
            (0..).zip(blocks).map(|(i, block)| (block.len, shape(i))).collect();
        if shaped.is_empty() && !case.has_counts() {
            // A rank without neighbours still names a buffer.
            shaped.push((0, shape(0)));
        }
        let mut order: Vec<_> = (0..shaped.len()).collect();
        let scattered = case.uneven && case.has_counts() && !case.reduces();
        if scattered {
            rng(case.seed, [rank, side]).shuffle(&mut order);
        }
        let around = Surroundings { guard: case.guard, label: 2 * rank + side };
        Memory::new(&shaped, &order, scattered.into(), around)
    }

    /// Compares with MPI's definition, and returns a hash of the result. It is quickest in the
    /// order of the ranks.
    pub fn check(&mut self, buffers: &Buffers<'a>, call: usize) -> Result<u64> {
        let (reference, rank) = (self.reference, buffers.rank);
        let mut digest = Context::default();
        buffers.protect(Access::ReadWrite, Access::ReadWrite);
        let sides = [
            ("send", &buffers.send, reference.sent(rank), &mut self.inputs),
            ("receive", &buffers.receive, reference.received(rank), &mut self.results),
        ];
        for (side, memory, blocks, cache) in sides {
            let Some(memory) = memory else { continue };
            let fault = |what: String| {
                Error::other(format!("rank {rank} has a wrong {side} buffer")).because(what)
            };
            for (index, block) in blocks.iter().flatten().enumerate() {
                let Some(expected) = reference.pattern(block, call, cache) else {
                    let Some(at) = memory.first_written(index) else { continue };
                    return Err(fault(format!(
                        "element {at} of block {index} was to be left alone"
                    )));
                };
                // Not even a lossy component may change what it only reads.
                let is_result = side == "receive" && !buffers.receives_nothing;
                let tolerance = if is_result { reference.numbers.tolerance } else { 0.0 };
                let numbers = Numbers { tolerance, ..reference.numbers };
                let hash =
                    memory.compare_from(index, block.len, expected, &numbers).map_err(fault)?;
                if side == "receive" {
                    digest = digest.derive(hash);
                }
            }
            memory.require_blank_gaps().map_err(fault)?;
        }
        Ok(digest.0)
    }
}

impl Buffers<'_> {
    /// Changes the access to what a call only reads, and to what it may write.
    pub fn protect(&self, inputs: Access, outputs: Access) {
        self.send.iter().for_each(|memory| memory.protect(inputs));
        let access = if self.receives_nothing { inputs } else { outputs };
        self.receive.iter().for_each(|memory| memory.protect(access));
    }

    /// Takes the content of the same rank's buffers in another call.
    pub fn copy_from(&self, other: &Self) {
        for (own, theirs) in [(&self.send, &other.send), (&self.receive, &other.receive)] {
            own.iter().zip(theirs).for_each(|(own, theirs)| own.copy_from(theirs));
        }
    }
}
