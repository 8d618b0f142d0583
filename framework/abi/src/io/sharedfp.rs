//! `sharedfp`: the file pointer that all ranks share.

use mortise_plugin::{Result, interface};

use super::{FileShape, SiteRef};

/// A place to keep shared pointers.
#[interface(SharedfpRef)]
pub trait Sharedfp {
    /// Agrees to serve such a file, or [declines](mortise_plugin::Error::declined).
    fn serves(&self, shape: &FileShape, path: &[u8]) -> Result<()>;

    /// A pointer at zero for one file, which `set_up` then completes.
    fn create(&self, site: &SiteRef) -> Result<PointerRef>;
}

/// A number that any rank can change without the others' help.
#[interface(PointerRef)]
pub trait Pointer {
    /// One round of setting up, as in [`Window::set_up`](crate::osc::Window::set_up). An error
    /// keeps the file from opening, so what only spoils the pointer is for `advance` to report.
    fn set_up(&mut self, heard: Vec<Vec<u8>>) -> Result<Option<Vec<u8>>>;

    /// Adds `amount` atomically, and returns the value before.
    fn advance(&mut self, amount: u64) -> Result<u64>;

    /// Sets it. No other rank uses it meanwhile.
    fn set(&mut self, value: u64) -> Result<()>;
}

super::io_framework! {
    /// Keeps the file pointer that all ranks share.
    "sharedfp", SharedfpRef
}
