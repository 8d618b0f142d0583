//! Runs without payloads: each rank follows a script, from a trace or made from a case.

mod case;
mod costs;
mod player;
mod trace;

use mortise_plugin::Result;
use mortise_trace::Event;

pub use self::costs::{Cost, Replayed, Span};
pub(crate) use self::player::Player;
pub use self::trace::Trace;

/// One rank's events, valid as [`mortise_trace::Reader`] gives them. No receive has a wildcard, and
/// nothing is cancelled.
pub(crate) struct Script<'a> {
    pub events: Box<dyn Iterator<Item = Result<Event>> + 'a>,
    /// How many collectives each team has, so that it can be dropped after its last. Others are kept.
    pub collectives: &'a [u64],
}
