//! Noticing a neighbour in the tree that has gone silent, as one behind a partition does.
//!
//! Neighbours send each other a heartbeat several times within the limit. Silence is counted in our own
//! heartbeats rather than in time, so that a job that is suspended as a whole finds nothing amiss.

use std::time::{Duration, Instant};

use crate::sys::poller;

/// Heartbeats within the limit.
const HEARTBEATS: u32 = 6;

/// When to send a heartbeat. The default never does.
#[derive(Clone, Copy, Default)]
pub struct Heartbeat {
    /// The longest silence that is tolerated.
    pub limit: Option<Duration>,
    next: Option<Instant>,
}

impl Heartbeat {
    pub fn new(limit: Option<Duration>) -> Self {
        Self { limit, next: limit.and_then(|limit| Instant::now().checked_add(limit / HEARTBEATS)) }
    }

    pub fn deadline(&self) -> Option<Instant> {
        self.next
    }

    /// Whether it is time for a heartbeat. True once for each period.
    pub fn is_due(&mut self) -> bool {
        let due = poller::has_passed(self.next);
        if due {
            *self = Self::new(self.limit);
        }
        due
    }
}

/// Our heartbeats since a neighbour was last heard.
#[derive(Default)]
pub struct MissedHeartbeats(u32);

impl MissedHeartbeats {
    /// Counts a heartbeat, and says whether the limit is reached.
    pub fn miss_one(&mut self) -> bool {
        self.0 += 1;
        self.0 >= HEARTBEATS
    }
}
