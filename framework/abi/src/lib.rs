//! The MPI types and interfaces that cross the plugin boundary. Components see them through
//! `mortise-sdk`. The rules for changing them are those of `mortise-plugin`.

/// Declares a framework of this crate, with the interfaces that every [`Host`] can reach.
/// Each has a major version of its own. A plugin that was built for another is refused.
macro_rules! mpi_framework {
    ($(#[doc = $help:literal])+ $marker:ident, $name:literal, version $major:literal, $module:ty $(, $used:ty)*) => {
        mortise_plugin::framework! {
            $(#[doc = $help])+
            pub $marker {
                name: $name,
                version: ($major, $crate::MINOR),
                oldest_host: ($major, 0),
                host: $crate::Host,
                module: $module,
                uses: [$crate::LayoutRef, $crate::Segment $(, $used)*],
                fingerprint: $crate::FINGERPRINT,
            }
        }
    };
}

pub mod addon;
pub mod btl;
mod buffer;
mod class;
pub mod coll;
mod common;
mod copy;
mod descriptor;
mod host;
mod ids;
pub mod io;
pub mod op;
pub mod osc;
pub mod pmi;
pub mod pml;
mod reduction;
mod shared;
pub mod task;
pub mod topo;

pub use buffer::{Buffer, Layout, LayoutRef, MemoryKind, Run};
pub use class::Class;
#[doc(hidden)]
pub use common::Kept;
pub use host::{Host, HostServices, Route};
pub use ids::{Context, Distance, Peer, RequestId};
pub use reduction::{Arithmetic, Kernel, Number, Reduction};
pub use shared::{Doorbell, Mapping, Segment, SegmentId};

/// How often methods have been added to any interface here.
const MINOR: u16 = 4;

/// A hash of this crate's source, from `build.rs`.
const FINGERPRINT: u64 = include!(concat!(env!("OUT_DIR"), "/fingerprint.rs"));
