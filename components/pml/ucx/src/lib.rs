//! pml/ucx: UCX matches the messages, and moves them over its own transports.
//!
//! `ucp` wraps the library, which is loaded at run time, and holds all that is unsafe. `tags` fits an
//! envelope into UCX's tag. `outbound` and `inbound` add what UCX lacks, by the messages of `control`.

mod contexts;
mod control;
mod devices;
mod engine;
mod inbound;
mod outbound;
mod params;
mod peers;
mod table;
mod tags;
mod ucp;

#[doc(hidden)]
pub use ucp::ffi;

mortise_sdk::component!(
    /// Has UCX match messages and move them: over InfiniBand, RoCE, shared memory or TCP.
    pml, "ucx", priority = 51, open = engine::Ucx::open, probe = probe
);

fn probe(params: params::UcxParams) -> mortise_sdk::Result<()> {
    devices::require_device(&params)?;
    ucp::Api::load(&params.library).map(drop)
}
