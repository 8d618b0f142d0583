//! btl/sm: frames between the processes of a node, through shared memory.
//!
//! Each process owns a segment, into which its peers write. They start in a queue that they share,
//! and those that send often each claim one of a bounded number of rings, with a lane and mailboxes for long frames. Large data moves in a
//! `transfer`, by whichever way is the fastest.

mod card;
mod copy;
mod endpoint;
mod inbox;
mod lane;
mod layout;
mod mailbox;
mod params;
mod transfer;
mod transport;

mortise_sdk::component! {
    /// Carries messages between the processes of a node, through shared memory.
    btl, "sm", priority = 65536, open = transport::Sm::open
}
