//! Keeps the cost of a round of progress small, however many calls wait.
//!
//! Only a few calls are polled. The rest are parked, and the polled ones wake each when its time has
//! come. So while any call is parked, another is polled or about to be.

use std::collections::{BTreeMap, VecDeque};

use mortise_ring::pool::{Bell, Pool, call_of};
use mortise_sdk::coll::{Coll, Waker};

/// How many calls are polled, and how many parked writers are woken together.
const POLLED: usize = 16;

/// How one wait is kept going.
#[derive(Clone, Copy, Default, PartialEq)]
pub enum Waiting {
    #[default]
    NotYet,
    Polled,
    Parked,
}

#[derive(Default)]
pub struct Parking {
    polled: usize,
    parked: BTreeMap<u64, Waker>,
    /// For a reader, the calls that were parked because it had no room.
    writers: BTreeMap<u32, VecDeque<u64>>,
}

impl Parking {
    /// Sees to it that the call of `key` is polled again. It waits for a piece, or for room at `readers`.
    #[inline]
    pub fn wait(
        &mut self,
        pool: &mut Pool<impl Bell>,
        cx: Coll<'_>,
        (key, readers): (u64, &[u32]),
        waiting: Waiting,
    ) -> Waiting {
        let has_moved = pool.take_moved();
        if waiting == Waiting::Parked {
            self.parked.remove(&key);
        }
        if waiting != Waiting::Polled {
            if self.polled == POLLED {
                // Its own piece may just have been set aside, which nobody would tell it.
                match has_moved {
                    true => cx.poll_again(true),
                    false => self.park(pool, cx, key, readers),
                }
                return Waiting::Parked;
            }
            self.polled += 1;
        }
        if !self.parked.is_empty() {
            self.wake_those_due(pool);
        }
        cx.poll_again(has_moved || waiting == Waiting::NotYet);
        Waiting::Polled
    }

    #[cold]
    fn park(&mut self, pool: &mut Pool<impl Bell>, cx: Coll<'_>, key: u64, readers: &[u32]) {
        match pool.blocker(readers) {
            Some(reader) => self.writers.entry(reader).or_default().push_back(key),
            None if readers.is_empty() => {}
            None => return cx.poll_again(true),
        }
        pool.set_watched(true);
        self.parked.insert(key, cx.waker());
    }

    #[cold]
    fn wake_those_due(&mut self, pool: &mut Pool<impl Bell>) {
        let mut wake = |key| self.parked.remove(&call_of(key)).map(Waker::wake).is_some();
        pool.survey(|key| _ = wake(key));
        self.writers.retain(|&reader, keys| {
            if pool.blocker(&[reader]).is_some() {
                pool.complain(&[reader], None);
            } else {
                std::iter::from_fn(|| keys.pop_front()).filter(|key| wake(*key)).nth(POLLED - 1);
            }
            !keys.is_empty()
        });
    }

    /// Ends a wait.
    #[inline]
    pub fn leave(&mut self, pool: &mut Pool<impl Bell>, key: u64, waiting: Waiting) {
        self.polled -= usize::from(waiting == Waiting::Polled);
        if pool.is_watched() {
            self.hand_over(pool, key);
        }
    }

    #[cold]
    fn hand_over(&mut self, pool: &mut Pool<impl Bell>, key: u64) {
        self.parked.remove(&key);
        if self.parked.is_empty() {
            self.writers.clear();
            pool.set_watched(false);
        } else if self.polled == 0 {
            self.parked.pop_first().into_iter().for_each(|(_, waker)| waker.wake());
        }
    }
}
