//! Noticing a neighbour in the tree that has gone silent, as one behind a partition does.
//!
//! Neighbours send each other a beat several times within the limit. Silence is counted in our own
//! beats rather than in time, so that a job that is suspended as a whole finds nothing amiss.

use std::time::{Duration, Instant};

use crate::sys::poller;

/// Beats within the limit.
const BEATS: u32 = 6;

/// When to beat. The default never does.
#[derive(Clone, Copy, Default)]
pub struct Pulse {
    /// The longest silence that is borne.
    pub limit: Option<Duration>,
    next: Option<Instant>,
}

impl Pulse {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, next: limit.and_then(|limit| Instant::now().checked_add(limit / BEATS)) }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next
    }

    /// Whether it is time for a beat. It says so once.
    pub fn beats(&mut self) -> bool {
        let due = poller::has_passed(self.next);
        if due {
            *self = Self::new(self.limit);
        }
        due
    }
}

/// Our beats since a neighbour was last heard.
#[derive(Default)]
pub struct Silence(u32);

impl Silence {
    /// Counts a beat, and says whether the limit is reached.
    pub fn grows_too_long(&mut self) -> bool {
        self.0 += 1;
        self.0 >= BEATS
    }
}
