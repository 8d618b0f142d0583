//! `mortise compare` and `mortise tune`, which run jobs again and again to see what is faster.
//!
//! Both take timings in pairs and in random order, and leave the verdict to `mortise-statistics`.
//! `mortise profile` runs a job once, and says which of them is worth its time.

#![forbid(unsafe_code)]

pub mod compare;
pub mod files;
mod job;
mod machine;
mod option_values;
mod page;
pub mod profile;
mod progress;
pub mod tune;
pub mod units;

pub use job::{Installation, failure};

/// The exit status after Ctrl-C.
const INTERRUPTED: u8 = 130;

/// What a command has to print on standard output, and its exit status.
pub struct Answer {
    pub text: String,
    pub status: u8,
}
