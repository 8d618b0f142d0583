//! fcoll/vulcan: two-phase reads and writes.
//!
//! The file is cut into stripes, which are assigned to a few ranks, the aggregators. Each
//! aggregator knows every rank's view, so both ends of a message work out its length and place by
//! themselves: data goes straight between a rank's memory and a buffer of the stripe, and nothing
//! but data is sent. There are no rounds to keep in step, and stripes without data cost nothing.

mod aggregator;
mod agreement;
mod share;
mod two_phase;

use mortise_sdk::fbtl::ChannelRef;
use mortise_sdk::fcoll::{Fcoll, StrategyRef};
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{FileShape, Method, SiteRef};
use mortise_sdk::{ByteSize, Host, Params, Result, component};
use two_phase::TwoPhase;

component! {
    /// Gathers ranks' interleaved pieces into stripes, which a few ranks read and write.
    fcoll, "vulcan", priority = 50, open = |host: &Host, params| Ok(Vulcan { host: host.clone(), params })
}

#[derive(Params, Clone, Copy)]
struct VulcanParams {
    /// Aggregators on each node, unless the hint `cb_nodes` gives their total.
    #[param(default = 2, range = "1..", agreed)]
    aggregators_per_node: usize,
    /// Bytes that an aggregator reads or writes at once, unless the hint `striping_unit` says
    /// otherwise; at most half of `cb_buffer_size`. 0 is 512 KiB, rounded up to whole blocks of
    /// the file system.
    #[param(default = "0B", agreed)]
    stripe_size: ByteSize,
    /// Calls in which every rank's pieces are at least this long go to the next component.
    #[param(default = "256KiB", agreed)]
    large_piece: ByteSize,
}

struct Vulcan {
    host: Host,
    params: VulcanParams,
}

impl Fcoll for Vulcan {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn attach(
        &self,
        site: &SiteRef,
        storage: &StorageRef,
        channel: &ChannelRef,
    ) -> Result<StrategyRef> {
        TwoPhase::new(&self.host, self.params, site, storage, channel).map(Method::into_strategy)
    }
}
