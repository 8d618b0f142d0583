//! What a team keeps: its ranks' numbers in the pool, and how its data is cut. It has no shared memory
//! of its own, and is made without a message.

use std::cell::{OnceCell, RefCell};
use std::rc::Rc;

use mortise_sdk::coll::{Coll, Op};
use mortise_sdk::{Error, Peer, Result, tracing};

use crate::Sm;
use crate::algorithms::neighbors::Edges;
use crate::levels::Levels;
use crate::pools::Membership;

pub struct Team {
    pub membership: Rc<Membership>,
    pub sm: Rc<Sm>,
    /// The number of each rank in the pool, twice over, so that any rank's others follow each other.
    numbers: Vec<u32>,
    rank: usize,
    size: usize,
    /// Small calls meet along the tree, so that no rank hears from all others.
    pub prefers_tree: bool,
    /// The bounds of [`Team::fragment`].
    fragments: (usize, usize),
    stride: usize,
    /// The longest piece that a rank gives to each other one at a time.
    pub share: usize,
    flat_size: usize,
    /// A writer posts no more of a block until its reader has begun the call, which would else have to
    /// make room for any amount of it.
    pub window: usize,
    /// The shortest block that may be offered for a single copy.
    pub offered_size: usize,
    peers: Vec<Peer>,
    /// In any order of ranks, and in rank order.
    levels: [OnceCell<Rc<Levels>>; 2],
    /// Those of its last neighbourhood collective.
    pub edges: RefCell<Option<Rc<Edges>>>,
}

impl Team {
    /// `None`, on all ranks, if there is no pool for it.
    #[cold]
    pub fn new(sm: &Rc<Sm>, cx: Coll<'_>) -> Option<Self> {
        let (team, params, size) = (cx.team(), &sm.params, cx.size());
        let peers: Vec<_> = (0..size as u32).map(|rank| team.peer(rank)).collect();
        let membership =
            sm.pools.get(&sm.host, params, &peers).inspect_err(|cause| report(sm, cause)).ok()?;
        let (shape, oversubscribed) = (membership.shape, membership.oversubscribed);
        let least = params.fragment_size.0.min(shape.slot());
        let flat_size = if oversubscribed { params.crowded_flat_size } else { params.flat_size };
        Some(Self {
            sm: sm.clone(),
            numbers: peers.iter().chain(&peers).map(|peer| membership.number_of(*peer)).collect(),
            rank: cx.rank(),
            size,
            prefers_tree: size > params.flat_ranks && !oversubscribed,
            fragments: match oversubscribed {
                // Nobody reads meanwhile, so hand over as much at once as fits.
                true => (shape.slot(), shape.slot()),
                false => (least, least.max(shape.slot() / 2)),
            },
            stride: shape.slot(),
            share: share(&membership, size - 1),
            flat_size: flat_size.0 / size,
            window: shape.capacity() / 2,
            offered_size: params.single_copy_size.0,
            membership,
            peers,
            levels: Default::default(),
            edges: RefCell::default(),
        })
    }

    /// The numbers of all ranks, in order.
    #[inline(always)]
    pub fn all(&self) -> &[u32] {
        &self.numbers[..self.size]
    }

    /// The numbers of the other ranks, from the next one on, so that not all turn to the same at once.
    #[inline(always)]
    pub fn others(&self) -> &[u32] {
        &self.numbers[self.rank + 1..self.rank + self.size]
    }

    #[inline(always)]
    pub fn number(&self, rank: usize) -> u32 {
        self.numbers[rank]
    }

    /// The number of one rank, as a list.
    #[inline(always)]
    pub fn only(&self, rank: usize) -> &[u32] {
        std::slice::from_ref(&self.numbers[rank])
    }

    /// The bytes of each piece where a writer of `len` bytes runs ahead of its readers.
    #[inline(always)]
    pub fn fragment(&self, len: usize) -> usize {
        (len / 4).max(self.fragments.0).min(self.fragments.1)
    }

    /// The bytes of each piece where all ranks write and read in step. Nothing overlaps there, so
    /// each further piece only adds a wait.
    #[inline(always)]
    pub fn stride(&self) -> usize {
        self.stride
    }

    /// The longest vector that one rank reduces alone. Two ranks would move no less if they shared the
    /// work, so they only share that of a user's function, which also takes a copy.
    #[inline(always)]
    pub fn flat_size(&self, op: Op<'_>) -> usize {
        match self.size {
            2 if op.kernel().is_some() => usize::MAX,
            2 => self.stride,
            _ => self.flat_size,
        }
    }

    /// The levels of the node. For operands that must keep their order, only if its groups do.
    pub fn levels(&self, keeps_order: bool) -> Result<&Levels> {
        let cell = &self.levels[usize::from(keeps_order)];
        if let Some(levels) = cell.get() {
            return Ok(levels);
        }
        let levels =
            self.sm.levels.get(&self.sm.host, &self.peers, self.all(), self.rank, keeps_order)?;
        Ok(cell.get_or_init(|| levels))
    }
}

/// The longest piece that a rank can give to each of so many readers, twice, without waiting.
pub fn share(membership: &Membership, readers: usize) -> usize {
    let shape = membership.shape;
    let in_slots = shape.capacity() / 2 / readers.max(1);
    (1 << in_slots.max(mortise_ring::LINE).ilog2()).max(shape.mailbox()).min(shape.slot())
}

fn report(sm: &Sm, cause: &Error) {
    if cause.is_declined() {
        return tracing::info!("a communicator is left to the next component: {}", cause.summary());
    }
    // The other ranks have it, and are counting on this one.
    let error =
        Error::other("coll/sm cannot map the shared memory of its node").because(cause.summary());
    sm.host.abort(&error.help("raise the limit that was hit, or run with `--mca coll ^sm`"));
}
