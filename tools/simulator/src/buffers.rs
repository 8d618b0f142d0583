//! One rank's arguments in one call: made as a program would make them, and checked afterwards.

use mortise_abi::Context;
use mortise_abi::coll::Operation;
use mortise_plugin::{Error, Result};

use crate::memory::{Memory, Shape};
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
    rank: usize,
}

impl<'a> BufferFactory<'a> {
    pub fn new(reference: &'a Reference<'a>, shapes: &'a [Shape]) -> Self {
        let fits = |shape: &&Shape| reference.grain().is_multiple_of(shape.offsets.len());
        let most = if reference.case.mixed_types { shapes.len() } else { 1 };
        let shapes = shapes.iter().filter(fits).take(most).collect();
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
            if let Some((memory, words)) =
                filled.zip(reference.words(block, call, &mut self.inputs))
            {
                memory.write(index, words);
            }
        }
        Buffers { send, receive, in_place, rank }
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
        Memory::new(&shaped, &order, scattered.into())
    }

    /// Compares with MPI's definition, and returns a hash of the result. It is quickest in the
    /// order of the ranks.
    pub fn check(&mut self, buffers: &Buffers<'a>, call: usize) -> Result<u64> {
        let (reference, rank) = (self.reference, buffers.rank);
        let mut digest = Context::default();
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
                let Some(expected) = reference.words(block, call, cache) else {
                    let Some(at) = memory.first_written(index) else { continue };
                    return Err(fault(format!(
                        "element {at} of block {index} was to be left alone"
                    )));
                };
                for (at, (found, &expected)) in
                    memory.read(index, block.len).zip(expected).enumerate()
                {
                    if !reference.arithmetic().agrees(found, expected) {
                        let place = format!("element {at} of block {index}");
                        return Err(fault(format!("{place} is {found:#x}, not {expected:#x}")));
                    }
                    if side == "receive" {
                        digest = digest.derive(found.into());
                    }
                }
            }
            if let Some(word) = memory.first_stray() {
                return Err(fault(format!(
                    "word {word}, which is no part of the data, was written"
                )));
            }
        }
        Ok(digest.0)
    }
}

impl Buffers<'_> {
    /// Takes the content of the same rank's buffers in another call.
    pub fn copy_from(&self, other: &Self) {
        for (own, theirs) in [(&self.send, &other.send), (&self.receive, &other.receive)] {
            own.iter().zip(theirs).for_each(|(own, theirs)| own.copy_from(theirs));
        }
    }
}
