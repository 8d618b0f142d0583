//! What the author of a Mortise component imports.
//!
//! A component is one [`component!`] declaration and a type that implements its framework's
//! trait: [`btl::Btl`], [`pml::Pml`], [`pmi::Pmi`] or [`coll::Collectives`]. It keeps no mutable
//! statics and never waits; all that it needs from outside comes from its [`Host`].

pub mod coll;
pub mod io;
mod peer_map;
mod runs;

pub use mortise_abi::io::{fbtl, fcoll, fs, sharedfp};
pub use mortise_abi::{
    Arithmetic, Buffer, Class, Context, Doorbell, Host, Kernel, LayoutRef, MemoryKind, Number,
    Peer, Reduction, RequestId, Route, Run, Segment, SegmentId, addon, btl, osc, pmi, pml, task,
};
pub use mortise_macros::{SdkChoice as Choice, SdkParams as Params};
#[doc(hidden)]
pub use mortise_plugin as plugin;
pub use mortise_plugin::{ByteSize, Counter, Error, List, Result, Text};
pub use peer_map::PeerMap;
pub use runs::Runs;
pub use tracing;

/// Declares a component: its help, framework, name, default priority and `open` function.
///
/// `open` takes the host and a struct that derives [`Params`], or `()`. It returns the component,
/// or [declines](Error::declined). The same declaration serves a crate that is linked into a
/// program and one that is built as a `cdylib`. See [`coll`] for an example.
#[macro_export]
macro_rules! component {
    ($(#[doc = $help:literal])+ $framework:ident, $($rest:tt)*) => {
        $crate::plugin::component!($(#[doc = $help])+ $crate::$framework::Framework, $($rest)*);
    };
}
