//! The MPI types and interfaces that cross the plugin boundary. Components see them through
//! `mortise-sdk`. The rules for changing them are those of `mortise-plugin`.

/// Declares a framework of this crate, with the interfaces that every [`Host`] can reach.
macro_rules! mpi_framework {
    ($(#[doc = $help:literal])+ $marker:ident, $name:literal, $module:ty $(, $used:ty)*) => {
        mortise_plugin::framework! {
            $(#[doc = $help])+
            pub $marker {
                name: $name,
                version: $crate::VERSION,
                oldest_host: $crate::OLDEST_HOST,
                host: $crate::Host,
                module: $module,
                uses: [$crate::LayoutRef, $crate::Segment, $crate::btl::BtlRef $(, $used)*],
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
mod copy;
mod descriptor;
mod host;
mod ids;
pub mod io;
pub mod osc;
pub mod pmi;
pub mod pml;
mod reduction;
mod shared;
pub mod task;

pub use buffer::{Buffer, Layout, LayoutRef, MemoryKind, Run};
pub use class::Class;
pub use host::{Host, HostServices, Route};
pub use ids::{Context, Peer, RequestId};
pub use reduction::{Arithmetic, Kernel, Number, Reduction};
pub use shared::{Doorbell, Mapping, Segment, SegmentId};

/// The version of the interfaces here, as major and minor.
pub const VERSION: (u16, u16) = (1, 1);

/// The oldest host in which a plugin built against [`VERSION`] works. An addition leaves it alone.
pub const OLDEST_HOST: (u16, u16) = (1, 0);

/// A hash of this crate's source, from `build.rs`.
const FINGERPRINT: u64 = include!(concat!(env!("OUT_DIR"), "/fingerprint.rs"));
