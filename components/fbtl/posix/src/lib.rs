//! fbtl/posix: reads and writes on a descriptor.

mod channel;
mod mapped;
mod mover;
mod vectored;
mod worker;

use std::rc::Rc;

use channel::PosixChannel;
use mapped::Staging;
use mortise_sdk::fbtl::{ChannelRef, Fbtl};
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{FileShape, SiteRef};
use mortise_sdk::{ByteSize, Counter, Host, Params, Result, component};

component! {
    /// Reads and writes POSIX descriptors, with a thread for nonblocking calls.
    fbtl, "posix", priority = 10, open = open
}

#[derive(Params, Clone, Copy)]
struct PosixParams {
    /// Read runs that lie close together in one call.
    #[param(default = true)]
    read_datasieving: bool,
    /// Largest gap between two runs that are sieved, or written through a mapping, together.
    #[param(default = "4KiB", level = 6)]
    max_gap_size: ByteSize,
    /// Size of the buffers for sieving, for mapped writes, and for packing data that is finely scattered in memory.
    #[param(default = "512KiB", range = "1B..=1GiB", level = 6)]
    max_tmpbuf_size: ByteSize,
    /// Let a thread carry out nonblocking reads and writes while the program goes on.
    #[param(default = true)]
    background: bool,
    /// A smaller transfer is done at once, which is quicker than handing it to that thread.
    #[param(default = "256KiB", level = 6)]
    background_min_size: ByteSize,
    /// Keep that thread on the cores that its rank is bound to. Otherwise it may use any that the job's cgroup allows.
    #[param(level = 6)]
    background_keeps_binding: bool,
}

#[derive(Clone)]
struct Posix {
    host: Host,
    params: PosixParams,
    staging: Rc<Staging>,
    bytes_read: Counter,
    bytes_written: Counter,
    background_transfers: Counter,
}

fn open(host: &Host, params: PosixParams) -> Result<Posix> {
    Ok(Posix {
        host: host.clone(),
        params,
        staging: Rc::default(),
        bytes_read: host.counter("bytes_read", "Bytes of data read from files."),
        bytes_written: host.counter("bytes_written", "Bytes of data written to files."),
        background_transfers: host
            .counter("background_transfers", "Reads and writes that a thread carried out."),
    })
}

impl Fbtl for Posix {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn attach(&self, _: &SiteRef, storage: &StorageRef) -> Result<ChannelRef> {
        PosixChannel::new(self.clone(), storage).map(ChannelRef::new)
    }
}
