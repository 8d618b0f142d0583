//! Finding the requests of an array that have ended, at a cost that does not grow with the array.
//!
//! A scan has each active request watched, so that its end is listed with its index. Later calls
//! take ended requests from that list, and scan only a stretch at a time, each from where the last
//! one stopped. Only a call that finds nothing looks at the whole array.

use std::cell::{Cell, RefCell};

use mortise_plugin::Result;

use crate::progress::engine::{BATCH, Engine};
use crate::progress::request::{Request, State};
use crate::progress::slow_waits::Awaited;

/// Requests that are looked at between two rounds of progress. An array of up to this many is
/// always scanned from its start, so the lowest index comes first, as in other libraries.
const STRETCH: usize = 64;

/// Where the scan of a long array goes on.
#[derive(Default)]
struct Cursor(Cell<usize>);

/// What a search has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// Some have ended.
    Ended,
    /// None has, and some are active.
    Active,
    /// All are null or inactive.
    Inactive,
}

/// A look at an array of requests, for `MPI_Waitany`, `MPI_Waitsome` and their kin.
pub struct Search<R, F> {
    pub len: usize,
    /// The request at an index; `None` for a null one.
    pub request: R,
    /// Takes the index of one that has ended. It may be given one twice.
    pub found: F,
    /// More than one is wanted.
    pub wants_many: bool,
    /// Go on until one has ended, or all are known to be inactive.
    pub waits: bool,
    /// Nothing that has ended may be left out.
    pub is_exhaustive: bool,
}

impl<R: Fn(usize) -> Result<Option<Request>>, F: FnMut(usize)> Search<R, F> {
    #[inline(always)]
    pub(crate) fn run(mut self, engine: &Engine) -> Result<Outcome> {
        if self.len > STRETCH && !self.is_exhaustive {
            return self.run_long(engine);
        }
        let mut outcome = self.scan_all(engine);
        let waits = self.waits;
        if matches!(outcome, Ok(Outcome::Active)) && (waits || engine.poll()) {
            let this = RefCell::new(self);
            let mut look = || {
                if matches!(outcome, Ok(Outcome::Active)) {
                    outcome = this.borrow_mut().scan_all(engine);
                }
                !matches!(outcome, Ok(Outcome::Active))
            };
            if waits {
                engine.wait_on(|| this.borrow().awaited(), look);
            } else {
                look();
            }
        }
        outcome
    }

    /// Says whether to look for more.
    #[inline(always)]
    fn take(&mut self, index: usize) -> bool {
        (self.found)(index);
        self.wants_many
    }

    #[cold]
    fn awaited(&self) -> Awaited {
        Awaited::Any((0..self.len).filter_map(|index| (self.request)(index).ok()?).collect())
    }

    #[inline(always)]
    fn scan_all(&mut self, engine: &Engine) -> Result<Outcome> {
        let mut outcome = Outcome::Inactive;
        for index in 0..self.len {
            let Some(request) = (self.request)(index)? else { continue };
            match engine.requests.find(request)?.state() {
                State::Done if self.take(index) => outcome = Outcome::Ended,
                State::Done => return Ok(Outcome::Ended),
                State::Active if outcome == Outcome::Inactive => outcome = Outcome::Active,
                _ => {}
            }
        }
        Ok(outcome)
    }

    /// Takes from the list of ended requests. Returns whether any was in this array, and whether
    /// more are wanted.
    #[inline]
    fn take_listed(&mut self, engine: &Engine) -> (bool, bool) {
        let mut any = false;
        while let Some((request, index)) = engine.requests.next_ended() {
            let index = index as usize;
            let is_here =
                index < self.len && matches!((self.request)(index), Ok(Some(it)) if it == request);
            if is_here
                && engine.requests.try_find(request).is_some_and(|it| it.state() == State::Done)
            {
                any = true;
                if !self.take(index) {
                    return (true, false);
                }
            }
        }
        (any, true)
    }

    #[inline(never)]
    fn run_long(mut self, engine: &Engine) -> Result<Outcome> {
        let (Cursor(shared), requests) = (engine.state(), &engine.requests);
        if self.wants_many {
            engine.progress();
        }
        loop {
            let (mut scanned, mut any_ended, mut any_active) = (0, false, false);
            // Other threads move the shared cursor whenever this one lets go of the lock.
            let (mut taken, mut cursor) = (requests.ended_taken(), shared.get());
            // Another thread's search may have taken this one's requests from the list.
            let mut is_disturbed = false;
            loop {
                is_disturbed |= requests.ended_taken() != taken;
                let (listed, wants_more) = self.take_listed(engine);
                (any_ended, taken) = (any_ended || listed, requests.ended_taken());
                if !wants_more {
                    return Ok(Outcome::Ended);
                } else if scanned == self.len {
                    break;
                }
                let (stretch, mut has_news) = (STRETCH.min(self.len - scanned), false);
                for _ in 0..stretch {
                    let index = if cursor < self.len { cursor } else { 0 };
                    cursor = index + 1;
                    shared.set(cursor);
                    let Some(request) = (self.request)(index)? else { continue };
                    let record = requests.find(request)?;
                    match record.state() {
                        State::Done if self.take(index) => (any_ended, has_news) = (true, true),
                        State::Done => return Ok(Outcome::Ended),
                        State::Active => {
                            any_active = true;
                            has_news |= requests.watch(record, index as u32);
                        }
                        State::Inactive => {}
                    }
                }
                scanned += stretch;
                if any_ended && !has_news {
                    return Ok(Outcome::Ended);
                } else if any_active && !any_ended {
                    if scanned == stretch {
                        engine.poll()
                    } else {
                        engine.progress_cheaply(BATCH)
                    };
                }
            }
            if any_ended || !any_active {
                return Ok(if any_ended { Outcome::Ended } else { Outcome::Inactive });
            }
            if !self.waits {
                // The scan has made no progress if it met the first active request in its last stretch.
                let has_ended = engine.poll() && self.take_listed(engine).0;
                return Ok(if has_ended { Outcome::Ended } else { Outcome::Active });
            }
            // Every active request is watched now, so only the list can bring news.
            while !is_disturbed {
                let has_news = || requests.has_ended_unread() || requests.ended_taken() != taken;
                engine.wait_on(|| self.awaited(), has_news);
                if self.wants_many {
                    engine.progress();
                }
                is_disturbed = requests.ended_taken() != taken;
                if self.take_listed(engine).0 {
                    return Ok(Outcome::Ended);
                }
                taken = requests.ended_taken();
            }
        }
    }
}
