//! The one symbol that a plugin exports. The layouts here never change.

use crate::ComponentRef;
use crate::framework::FrameworkInfo;
use crate::log::{self, Sink};

/// One declared component.
#[repr(C)]
pub struct Entry {
    pub framework: &'static FrameworkInfo,
    /// To be called only once `framework` has been found compatible.
    pub create: extern "C" fn() -> ComponentRef,
}

inventory::collect!(Entry);

/// The components that are linked into this program or library.
pub fn linked_in() -> impl Iterator<Item = &'static Entry> {
    inventory::iter::<Entry>.into_iter()
}

/// What the loader reads first.
#[repr(C)]
pub struct Header {
    pub magic: [u8; 8],
    /// The version of this struct and of those that it leads to.
    pub format: u32,
    /// The plugin's components by index, until `None`.
    pub entry: extern "C" fn(usize) -> Option<&'static Entry>,
    /// Sends the plugin's `tracing` events to the sink, up to a [`log`] verbosity.
    pub forward_logs: extern "C" fn(Sink, i32),
}

impl Header {
    pub const SYMBOL: &str = "mortise_plugin";
    pub const MAGIC: [u8; 8] = *b"MORTISE\0";
    pub const FORMAT: u32 = 1;
}

extern "C" fn entry(index: usize) -> Option<&'static Entry> {
    linked_in().nth(index)
}

#[unsafe(export_name = "mortise_plugin")]
static HEADER: Header =
    Header { magic: Header::MAGIC, format: Header::FORMAT, entry, forward_logs: log::forward_to };
