//! Progress: requests, tasks, transports, waiting and the lock. It is the host's side of every component.

pub(crate) mod addons;
pub(crate) mod append_only;
mod bias;
pub(crate) mod engine;
pub(crate) mod host;
pub(crate) mod layout;
pub(crate) mod links;
pub(crate) mod lock;
mod meetings;
pub(crate) mod mismatch;
pub(crate) mod network;
pub(crate) mod profiler;
pub(crate) mod reduction;
pub(crate) mod request;
pub(crate) mod section;
pub(crate) mod selection;
pub(crate) mod slow_waits;
pub(crate) mod task;
pub(crate) mod team;
pub(crate) mod transports;
pub(crate) mod wait;
pub(crate) mod windows;
pub(crate) mod word_hash;
pub(crate) mod yield_backoff;

// `tests/model.rs` gives `bias` those of loom.
use std::sync::atomic;
