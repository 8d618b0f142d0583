//! fbtl/posix: reads and writes on a descriptor.

mod channel;
mod mapped;
mod vectored;

use std::rc::Rc;

use channel::PosixChannel;
use mapped::Staging;
use mortise_sdk::fbtl::{ChannelRef, Fbtl};
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{FileShape, SiteRef};
use mortise_sdk::{ByteSize, Counter, Host, Params, Result, component};

component! {
    /// Reads and writes POSIX descriptors, with vectored calls, sieved reads and mapped writes.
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
}

#[derive(Clone)]
struct Posix {
    params: PosixParams,
    staging: Rc<Staging>,
    bytes_read: Counter,
    bytes_written: Counter,
}

fn open(host: &Host, params: PosixParams) -> Result<Posix> {
    Ok(Posix {
        params,
        staging: Rc::default(),
        bytes_read: host.counter("bytes_read", "Bytes of data read from files."),
        bytes_written: host.counter("bytes_written", "Bytes of data written to files."),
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
