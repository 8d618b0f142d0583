//! The network transports and the launchers' clients, alone and in jobs.

mod contract;
mod headers;
mod jobs;
mod links;
mod ofi;
mod pmi;
mod rig;
mod tcp;
mod ucx;

pub use ofi::require_libfabric;
pub use ucx::{UCX_TRANSPORTS, over_ucx, require_ucx};
