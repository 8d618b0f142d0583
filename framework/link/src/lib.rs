//! The channel from a rank to Mortise's launcher.
//!
//! PMI has no way to say "print this once for the whole job", so each rank inherits a second socket
//! for that. Under other launchers there is no link, and a rank prints for itself. A rank also
//! inherits a [`page`], from which the launcher explains a job that is stuck, and which may
//! be followed by its [`profile`].

pub mod crash;
pub mod detail;
pub mod env;
mod errhandler;
pub mod page;
pub mod profile;
pub mod rejoin;
mod report;
mod socket;
pub mod spawn;

pub use errhandler::InitialErrhandler;
pub use report::{MAX_REPORT, Malformed, Report};
pub use socket::Link;
