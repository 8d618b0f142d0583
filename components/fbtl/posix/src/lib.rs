//! fbtl/posix: reads and writes on a descriptor, with data sieving.

mod calls;
mod cluster;
mod sieve;

use mortise_sdk::fbtl::{ChannelRef, Fbtl};
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{FileShape, SiteRef};
use mortise_sdk::{ByteSize, Counter, Host, Params, Result, component};
use sieve::Sieve;

component! {
    /// Reads and writes POSIX descriptors, with vectored calls and data sieving.
    fbtl, "posix", priority = 10, open = open
}

#[derive(Params, Clone, Copy)]
struct PosixParams {
    /// Read runs that lie close together in one call.
    #[param(default = true)]
    read_datasieving: bool,
    /// Write runs that lie close together by reading, changing and writing their whole range.
    #[param(default = true, agreed)]
    write_datasieving: bool,
    /// Largest gap between two runs that are sieved together.
    #[param(default = "4KiB", level = 6)]
    max_gap_size: ByteSize,
    /// Size of the buffer for sieving, and for packing data that is finely scattered in memory.
    #[param(default = "512KiB", range = "1B..=1GiB", level = 6)]
    max_tmpbuf_size: ByteSize,
}

#[derive(Clone, Copy)]
struct Posix {
    params: PosixParams,
    bytes_read: Counter,
    bytes_written: Counter,
}

fn open(host: &Host, params: PosixParams) -> Result<Posix> {
    Ok(Posix {
        params,
        bytes_read: host.counter("bytes_read", "Bytes of data read from files."),
        bytes_written: host.counter("bytes_written", "Bytes of data written to files."),
    })
}

impl Fbtl for Posix {
    fn serves(&self, _: &FileShape, _: &[u8]) -> Result<()> {
        Ok(())
    }

    fn attach(&self, _: &SiteRef, storage: &StorageRef) -> Result<ChannelRef> {
        Sieve::new(*self, storage).map(ChannelRef::new)
    }
}
