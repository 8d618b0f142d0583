//! btl/sm: frames between the processes of a node, through shared memory.
//!
//! Each process owns a segment, into which its peers write. They start in a queue that they share,
//! and those that send often each claim one of a bounded number of rings.

mod card;
mod copy;
mod endpoint;
mod inbox;
mod layout;
mod params;
mod single_copy;
mod transport;

mortise_sdk::component! {
    /// Carries messages between the processes of a node, through shared memory.
    btl, "sm", priority = 65536, open = transport::Sm::open
}
