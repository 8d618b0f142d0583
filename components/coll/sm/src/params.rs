//! The sizes and thresholds, on which all ranks agree.

use mortise_sdk::{ByteSize, Params};

use crate::memory::LINE;

#[derive(Clone, Copy, Params)]
pub struct SmParams {
    /// Small calls that a communicator leaves to the next component before it gets shared memory.
    #[param(default = 32, level = 5, agreed)]
    pub attach_after: u32,
    /// A call with this much data on each rank, other than a broadcast, gets the shared memory at once.
    #[param(default = "256KiB", level = 5, agreed)]
    pub attach_size: ByteSize,
    /// Bytes of each slot through which a rank shows data to all others.
    #[param(default = "32KiB", range = "128B..=16MiB", level = 5, agreed)]
    slot_size: ByteSize,
    /// Slots of each rank, and so the depth of a pipeline; rounded up to a power of two.
    #[param(default = 16, range = "2..=16", level = 6, agreed)]
    slots: usize,
    /// Smallest piece into which data is cut to keep a writer and its readers busy together.
    #[param(default = "16KiB", range = "1B..", level = 6, agreed)]
    pub fragment_size: ByteSize,
    /// Most bytes that one rank hands to one other in a round.
    #[param(default = "64KiB", range = "128B..=16MiB", level = 6, agreed)]
    mailbox_size: ByteSize,
    /// Most bytes that one rank hands to all others together in a round.
    #[param(default = "512KiB", range = "128B..=1GiB", level = 6, agreed)]
    exchange_size: ByteSize,
    /// An alltoall among more than two ranks that needs more rounds is left to messages.
    #[param(default = 16, level = 6, agreed)]
    pub alltoall_rounds: usize,
    /// More ranks than this meet along a tree, unless they outnumber the cores.
    #[param(default = 16, range = "2..", level = 6, agreed)]
    pub flat_ranks: usize,
    /// Ranks that meet at each node of the tree.
    #[param(default = 8, range = "2..=1024", level = 6, agreed)]
    pub tree_radix: usize,
    /// Largest vector that is reduced along the tree.
    #[param(default = "2KiB", level = 6, agreed)]
    pub tree_size: ByteSize,
    /// Most bytes of all ranks together that a rank reduces alone; beyond, all share the work.
    #[param(default = "8KiB", level = 6, agreed)]
    pub flat_size: ByteSize,
    /// The same where ranks outnumber cores, so that a second round costs more.
    #[param(default = "64KiB", level = 6, agreed)]
    pub crowded_flat_size: ByteSize,
}

impl SmParams {
    /// Bytes of a board, in whole lines.
    pub fn board(&self) -> usize {
        self.slot_size.0 / LINE * LINE
    }

    /// Boards of each rank.
    pub fn boards(&self) -> usize {
        self.slots.next_power_of_two()
    }

    /// Bytes of the largest mailbox among that many ranks, in whole lines.
    pub fn mailbox(&self, ranks: usize) -> usize {
        (self.mailbox_size.0.min(self.exchange_size.0 / ranks) / LINE).max(1) * LINE
    }
}
