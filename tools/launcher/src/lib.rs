//! Places, starts and watches the ranks of a job.
//!
//! [`Options::parse`] reads a command line, [`place`] says where its ranks would go, and [`run`]
//! runs them.
//!
//! Every machine has one *daemon*, which starts the ranks there and serves them. Daemons form a
//! tree whose root lives inside the caller of [`run`], beside the *head*, which takes all decisions
//! about the job. A job on one machine is a tree of only that root: no further daemon and no port.

#![deny(unsafe_code)]

mod command;
mod daemon;
mod error;
mod head;
mod hosts;
pub mod options;
pub mod parameters;
mod placement;
mod protocol;
mod status;
mod stuck;
pub mod symbols;
#[allow(unsafe_code)]
mod sys;
pub mod table;
mod text;

#[cfg(feature = "fuzz")]
pub mod fuzz;
#[cfg(test)]
mod properties;

pub use command::run_command;
pub use daemon::serve;
pub use daemon::takeover::takeover_variables;
pub use error::{Error, Result};
pub use head::{Outcome, RankData, RankProfile, run};
use mortise_hardware::{ranges, topology};
pub use options::Options;
pub use placement::{PlacedNode, PlacedRank, Placement, place};
pub use status::RunningJob;
pub use sys::signals::Interrupts;
pub use topology::Level;
