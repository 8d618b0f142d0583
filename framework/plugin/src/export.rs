//! The one symbol that a plugin exports. The layouts here never change.

use std::sync::{Mutex, PoisonError};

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

static REGISTERED: Mutex<Vec<&'static Entry>> = Mutex::new(Vec::new());

/// Declares a component at run time, as the constructors of a library in another language do.
pub fn register(entry: Entry) {
    REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).push(Box::leak(Box::new(entry)));
}

/// The components that are linked into this program or library.
pub fn linked_in() -> impl Iterator<Item = &'static Entry> {
    let registered = REGISTERED.lock().unwrap_or_else(PoisonError::into_inner).clone();
    inventory::iter::<Entry>.into_iter().chain(registered)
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

// The loader reads these from plugins of every age, before it can compare any layout.
const _: () = {
    use std::mem::offset_of;

    use crate::framework::{InterfaceInfo, MethodInfo};
    assert!(offset_of!(Header, format) == 8 && offset_of!(Header, entry) == 16);
    assert!(offset_of!(Header, forward_logs) == 24 && offset_of!(Entry, create) == 8);
    assert!(offset_of!(FrameworkInfo, help) == 16 && offset_of!(FrameworkInfo, version) == 32);
    assert!(offset_of!(FrameworkInfo, oldest_host) == 36);
    assert!(offset_of!(FrameworkInfo, fingerprint) == 40);
    assert!(offset_of!(FrameworkInfo, interfaces) == 48);
    assert!(offset_of!(InterfaceInfo, methods) == 16 && size_of::<InterfaceInfo>() == 32);
    assert!(offset_of!(MethodInfo, signature) == 24 && size_of::<MethodInfo>() == 40);
};
