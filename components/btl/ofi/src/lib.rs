//! Frames, bulk data, RMA and atomics on one reliable connectionless endpoint of libfabric.
//!
//! `fabric` wraps the library, which is loaded at run time. `frames` adds order and proof of the
//! job's secret to its messages, and `tasks` runs everything else. `health` knows which peers answer.

mod contacts;
mod fabric;
mod frames;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod health;
mod params;
mod sleep;
mod tasks;
mod transport;

#[doc(hidden)]
pub use fabric::ffi;

mortise_sdk::component!(
    /// Moves messages and one-sided operations over libfabric: InfiniBand, Slingshot, EFA and more.
    btl, "ofi", priority = 65486, open = transport::Ofi::open, probe = probe
);

fn probe(params: params::OfiParams) -> mortise_sdk::Result<()> {
    fabric::Provider::choose(&params, fabric::Place::default(), "").map(drop)
}
