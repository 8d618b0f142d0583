//! Whether a waiting rank had better yield its core or sleep.
//!
//! Among ranks that all wait, a yield hands the core on in a microsecond. Beside a process that
//! computes, each yield loses a whole time slice, whereas a sleeper gets the core back when woken.

use std::cell::Cell;
use std::time::{Duration, Instant};

/// A yield that takes this long has gone to a process that computes.
const SLOW: Duration = Duration::from_micros(700);

/// Yields are tried again after some multiple of what they last lost. It doubles up to this while
/// they stay slow, so that a passing cause, such as peers that touch new memory, costs little.
const MOST_MULTIPLE: u32 = 32;
const LONGEST_BACK_OFF: Duration = Duration::from_millis(500);

/// One slow yield may be chance. A second among this many is not.
const MEMORY: u32 = 4;

/// After this many quick yields in a row, the cause is gone.
const FORGOTTEN: u32 = 32;

#[derive(Default)]
pub(crate) struct YieldBackoff {
    /// Quick yields since the last slow one, if that is not forgotten.
    quick: Cell<Option<u32>>,
    multiple: Cell<u32>,
    costly_until: Cell<Option<Instant>>,
}

impl YieldBackoff {
    pub fn is_costly(&self, now: Instant) -> bool {
        self.costly_until.get().is_some_and(|until| now < until)
    }

    pub fn note_yield(&self, began: Instant, ended: Instant) {
        let lost = ended - began;
        if lost < SLOW {
            return self.quick.update(|quick| Some(quick? + 1).filter(|quick| *quick < FORGOTTEN));
        }
        match self.quick.replace(Some(0)) {
            None => self.multiple.set(0),
            Some(MEMORY..) => {}
            Some(_) => {
                self.multiple.update(|times| (2 * times).clamp(1, MOST_MULTIPLE));
                let back_off = (lost * self.multiple.get()).min(LONGEST_BACK_OFF);
                self.costly_until.set(Some(ended + back_off));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slow_yields_are_avoided_for_longer_the_more_they_recur() {
        let (backoff, start) = (YieldBackoff::default(), Instant::now());
        let yield_for = |micros| backoff.note_yield(start, start + Duration::from_micros(micros));
        let costly_millis =
            || (0..).find(|&ms| !backoff.is_costly(start + Duration::from_millis(ms)));
        [3000, 1, 1, 1, 1, 3000, 1].into_iter().for_each(yield_for);
        assert_eq!(costly_millis(), Some(0));
        for times in [1, 2, 4, 8, 16, 32, 32] {
            yield_for(3000);
            assert_eq!(costly_millis(), Some(3 + 3 * times));
        }
        [1; 32].into_iter().chain([3000, 3000]).for_each(yield_for);
        assert_eq!(costly_millis(), Some(6));
    }
}
