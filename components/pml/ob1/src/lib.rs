//! pml/ob1: matches messages to receives, and moves them over the btls.
//!
//! A small message goes *eagerly*, on credit, and waits at its receiver if it is unexpected. Any
//! other is *offered*, and moves once it has been matched. `wire` lists the frames.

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

use mortise_sdk::{ByteSize, Params};

mortise_sdk::component! {
    /// Matches messages to receives, and moves them over the btls.
    pml, "ob1", priority = 20, open = engine::Ob1::open
}

#[derive(Params)]
struct Ob1Params {
    /// Bytes that a rank may send to one peer ahead of its receives; further messages wait for
    /// theirs. A rank holds at most twice this much unexpected data from each peer.
    #[param(default = "8MiB", range = "0..=1024GiB", agreed)]
    eager_credit: ByteSize,
    /// Into how many fragments a message is cut in shared memory, so that both ranks copy at once.
    #[param(default = 4, range = "1..=1024")]
    pipeline_depth: usize,
    /// Smallest fragment that is cut for that reason. A message up to this size is one frame.
    #[param(default = "16KiB", range = "64B..=1GiB")]
    min_fragment: ByteSize,
}
