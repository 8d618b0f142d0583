//! Whether a waiting rank had better yield its core or sleep.
//!
//! Among ranks that all wait, a yield hands the core on in a microsecond. Beside a process that
//! computes, each yield loses a whole time slice, whereas a sleeper gets the core back when woken.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A yield that takes this long has gone to a process that computes.
const SLOW: Duration = Duration::from_micros(700);

/// Yields are tried again after this many times what they last lost.
const BACK_OFF: u32 = 30;
const LONGEST_BACK_OFF: Duration = Duration::from_millis(500);

/// One slow yield may be chance. A second among this many is not.
const MEMORY: u32 = 4;

#[derive(Default)]
pub(crate) struct Courtesy {
    /// How many more yields the last slow one is remembered for.
    suspicion: Cell<u32>,
    costly_until: Cell<Option<Instant>>,
}

impl Courtesy {
    pub fn is_costly(&self, now: Instant) -> bool {
        self.costly_until.get().is_some_and(|until| now < until)
    }

    pub fn note_yield(&self, began: Instant, ended: Instant) {
        let lost = ended - began;
        if lost < SLOW {
            self.suspicion.update(|left| left.saturating_sub(1));
        } else if self.suspicion.replace(MEMORY) > 0 {
            self.costly_until.set(Some(ended + (lost * BACK_OFF).min(LONGEST_BACK_OFF)));
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_slow_yields_that_recur_are_avoided_and_only_for_a_while() {
        let (courtesy, start) = (Courtesy::default(), Instant::now());
        let yield_for = |micros| courtesy.note_yield(start, start + Duration::from_micros(micros));
        [3000, 1, 1, 1, 1, 3000, 1].into_iter().for_each(yield_for);
        assert!(!courtesy.is_costly(start));
        yield_for(3000);
        assert!(courtesy.is_costly(start + Duration::from_millis(90)));
        assert!(!courtesy.is_costly(start + Duration::from_millis(100)));
    }
}
