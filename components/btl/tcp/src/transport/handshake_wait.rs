//! Lets a rank that seldom enters MPI finish a handshake in one call, instead of one for each step.

use std::time::{Duration, Instant};

/// A poll may wait for this fraction of the time since the poll before.
const SHARE: u32 = 10;
const LONGEST: Duration = Duration::from_millis(250);
/// A rank that is back sooner loses little by another call.
const SHORTEST_ABSENCE: Duration = Duration::from_millis(10);

#[derive(Default)]
pub struct HandshakeWait {
    /// The last poll during a dial, unless the host has slept on the descriptor since.
    last_poll: Option<Instant>,
    deadline: Option<Instant>,
    has_stepped: bool,
}

impl HandshakeWait {
    /// A poll begins during a dial, or the first dial does.
    pub fn enter(&mut self) {
        let now = Instant::now();
        let absence = self.last_poll.replace(now).map_or(Duration::ZERO, |last| now - last);
        if absence >= SHORTEST_ABSENCE {
            (self.deadline, self.has_stepped) = (Some(now + LONGEST.min(absence / SHARE)), false);
        }
    }

    /// A dial has moved, so an answer may be near. A peer that stays silent costs no wait.
    pub fn note_step(&mut self) {
        self.has_stepped = true;
    }

    /// Calls `wait` with the deadline, if this poll may wait. Time spent so is no absence.
    pub fn wait(&mut self, wait: impl FnOnce(Instant) -> bool) -> bool {
        let Some(deadline) = self.deadline.filter(|_| self.has_stepped) else { return false };
        let is_ready = wait(deadline);
        self.last_poll = Some(Instant::now());
        is_ready
    }
}
