//! What osc components share. The epoch rules are not here: the host keeps those for all.
//!
//! - [`Node`]: windows that this process can load and store, its own among them.
//! - [`Messaging`]: windows of other processes, reached by messages over any [`Carrier`].
//!
//! Both take the same two locks at a target, so their accesses can meet there.

#![warn(missing_docs)]

mod control;
#[cfg(feature = "fuzz")]
pub mod fuzz;
mod messaging;
mod node;
mod perform;
mod placement;
mod regions;

pub use messaging::{Carrier, Messaging};
use mortise_sdk::osc::SiteRef;
pub use node::Node;
pub use perform::{Held, updated_word};
pub use placement::Placement;

/// The value of a boolean hint, or `default` without a valid one.
pub fn boolean_hint(site: &SiteRef, key: &str, default: bool) -> bool {
    site.hint(key).and_then(|value| mortise_sdk::plugin::parse_bool(&value)).unwrap_or(default)
}
