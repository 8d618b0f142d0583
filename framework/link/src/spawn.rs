//! What a process that spawns says to the launcher that it starts for its children.
//!
//! That launcher is `mortise spawn`, and its standard input is a socket. The parent writes an
//! [`Order`] as one line of JSON, then [`ADOPTED`], then [`RELEASED`]. Until the children are adopted,
//! the launcher answers a failure with its text; from then on a failure ends the parent's job.

use std::ffi::OsString;

use serde::{Deserialize, Serialize};

/// The subcommand.
pub const COMMAND: &str = "spawn";

/// The children have connected, so the call that spawned them succeeds.
pub const ADOPTED: u8 = b'a';

/// The parent has finalised. If the socket closes before this, the children are ended.
pub const RELEASED: u8 = b'r';

/// How the parent's job is told of a failure after the children have connected.
pub fn late_failure(cause: &str) -> String {
    format!("in a spawned job: {cause}")
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Order {
    /// Where the children find their parents.
    pub port: String,
    pub parts: Vec<Part>,
    /// How many earlier children of this parent still take up slots.
    pub siblings: usize,
}

/// One program of the new job.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Part {
    /// The program and its arguments.
    pub command: Vec<OsString>,
    pub ranks: usize,
    /// The keys and values of its info object.
    pub hints: Vec<(OsString, OsString)>,
}
