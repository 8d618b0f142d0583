//! The SDK's own name for the `coll` framework, so that it can accept a list of algorithms.
//!
//! Invariant: it has the interfaces and the description of the boundary's `coll` framework.

use mortise_abi::coll as abi;
use mortise_plugin::{self as plugin, raw::FrameworkInfo};

/// The `coll` framework, for components whose `open` returns a [`Collectives`](super::Collectives).
pub enum Framework {}

// SAFETY: all three are those of one framework.
unsafe impl plugin::Framework for Framework {
    type Host = <abi::Framework as plugin::Framework>::Host;
    type Module = <abi::Framework as plugin::Framework>::Module;
    const INFO: &'static FrameworkInfo = <abi::Framework as plugin::Framework>::INFO;
}
