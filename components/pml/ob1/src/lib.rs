//! pml/ob1: matches messages to receives, and moves them over the btls.
//!
//! A small message goes *eagerly*, on credit, and waits at its receiver if it is unexpected. Any
//! other goes by *rendezvous*: it moves once it has been matched. `wire` lists the frames.

mod buffers;
mod channel;
mod engine;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod inbound;
mod matching;
mod outbound;
mod store;
mod wire;

use std::cell::LazyCell;

use mortise_sdk::{ByteSize, Host, Params};

mortise_sdk::component! {
    /// Matches messages to receives, and moves them over the btls.
    pml, "ob1", priority = 20, open = engine::Ob1::open
}

#[derive(Params)]
struct Ob1Params {
    /// Bytes that a rank may send to one peer ahead of its receives; further messages wait for
    /// theirs. A busy rank holds at most twice this much unexpected data from each peer.
    #[param(default = "8MiB", range = "0..=1024GiB", agreed)]
    eager_credit: ByteSize,
    /// Unexpected data that a rank takes beyond that while it is itself waiting, from all peers
    /// together; 0 for its share of a quarter of the node's memory.
    #[param(default = "0")]
    unexpected_limit: ByteSize,
    /// Into how many fragments a message is cut in shared memory, so that both ranks copy at once.
    #[param(default = 4, range = "1..=1024")]
    pipeline_depth: usize,
    /// Smallest fragment that is cut for that reason. A message up to this size is one frame.
    #[param(default = "32KiB", range = "64B..=1GiB")]
    min_fragment: ByteSize,
}

/// Finding the default takes several files, so that waits until a peer needs a loan.
type LoanLimit = LazyCell<usize, Box<dyn FnOnce() -> usize>>;

impl Ob1Params {
    fn loan_limit(&self, host: &Host) -> LoanLimit {
        let (given, host) = (self.unexpected_limit.0, host.clone());
        LazyCell::new(Box::new(move || if given > 0 { given } else { memory_share(&host) }))
    }
}

/// This rank's share of a quarter of the node's memory.
fn memory_share(host: &Host) -> usize {
    host.memory_limit() / 4 / host.local_peers().len()
}
