//! Waiting: spin briefly, then yield the core, then sleep.

use std::cell::{Cell, OnceCell};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

use crate::process::events::{Event, EventType};
use crate::process::sys::btl_descriptor;
use crate::progress::engine::Engine;
use crate::progress::slow_waits::{Awaited, SlowWait};
use crate::progress::yield_backoff::YieldBackoff;

/// Idle rounds between looks at the clock, and between polls of the costly btls while a cheap one
/// is in use. A reply through shared memory comes sooner than this.
const IDLE_ROUNDS: u32 = 64;

/// Of this many blocking collectives that end without a wait, one makes progress anyway.
const QUICK_CALLS: u32 = 32;

/// Rounds after which everything is polled, however busy the first btl is.
const FAIRNESS: u32 = 1024;

/// A wake-up is never lost, but a component may have timers of its own.
const LONGEST_SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// What an event in the epoll set stands for: work for any thread, or for the one that asked.
const SOURCE: u64 = 0;
const AWAITED: u64 = 1;

#[derive(Default)]
pub(crate) struct Sleep {
    epoll: OnceCell<Option<OwnedFd>>,
    /// Some thread is sleeping on the descriptors.
    taken: Cell<bool>,
    rounds: Cell<u32>,
    quick_calls: Cell<u32>,
    backoff: YieldBackoff,
}

impl Sleep {
    /// False every 1,024th round, when the btls that need a system call must be polled too.
    #[inline(always)]
    pub fn skip_round(&self) -> bool {
        let next = self.rounds.get().wrapping_add(1);
        let may = !next.is_multiple_of(FAIRNESS);
        if may {
            self.rounds.set(next);
        }
        may
    }
}

/// How long one wait has gone without anything happening.
#[derive(Default)]
struct Idle {
    rounds: u32,
    since: Option<Instant>,
    yielding: bool,
}

impl Engine {
    /// Makes progress until `done` holds. The lock is let go in between.
    #[inline]
    pub fn wait_until(&self, done: impl FnMut() -> bool) {
        self.wait_on(|| Awaited::Unknown, done);
    }

    /// Likewise. If that takes long, `awaited` says what for.
    #[inline]
    pub fn wait_on(&self, awaited: impl Fn() -> Awaited, mut done: impl FnMut() -> bool) {
        let mut slow = SlowWait::new(self);
        let mut idle = Idle { yielding: self.yields_at_once(), ..Idle::default() };
        let all_polled_alike = !self.transports().cheap_reaches_others.get();
        while !done() {
            self.sleep.rounds.update(|rounds| rounds.wrapping_add(1));
            let is_due = self.sleep.rounds.get().is_multiple_of(FAIRNESS);
            if is_due {
                self.look_for_mismatches();
            }
            let is_patient = idle.rounds % IDLE_ROUNDS == IDLE_ROUNDS - 1;
            let thorough = all_polled_alike || idle.yielding || is_patient || is_due;
            if self.progress(thorough, || !is_due && done()) {
                idle = Idle { yielding: self.yields_at_once(), ..Idle::default() };
                if self.lock.is_shared() {
                    self.lock.unlocked(|| ());
                }
                continue;
            }
            idle.rounds += 1;
            if (idle.yielding || idle.rounds.is_multiple_of(IDLE_ROUNDS) || self.lock.is_shared())
                && let Some(quiet) = self.rest(&mut idle)
            {
                slow.note_sleep(quiet, &awaited);
                self.sleep(&mut done);
            }
        }
    }

    /// Like `wait_until`, for something slow that makes `descriptor` readable.
    pub fn sleep_until(&self, descriptor: Option<BorrowedFd<'_>>, mut done: impl FnMut() -> bool) {
        let Some(descriptor) = descriptor.filter(|_| !done()) else {
            return self.wait_until(done);
        };
        self.sleep_on(&[(descriptor, PollFlags::IN)], &mut done);
    }

    /// Makes progress until one of the descriptors is ready, or the deadline has passed.
    pub fn await_any(&self, wanted: &[(BorrowedFd<'_>, PollFlags)], deadline: Option<Instant>) {
        let mut asked: Vec<_> = wanted.iter().map(|(fd, flags)| PollFd::new(fd, *flags)).collect();
        self.sleep_on(wanted, &mut || {
            poll(&mut asked, Some(&Timespec::default())).is_ok_and(|ready| ready > 0)
                || deadline.is_some_and(|deadline| deadline <= Instant::now())
        });
    }

    fn sleep_on(&self, wanted: &[(BorrowedFd<'_>, PollFlags)], done: &mut dyn FnMut() -> bool) {
        let watched =
            || self.epoll().into_iter().flat_map(|set| wanted.iter().map(move |w| (set, w)));
        for (set, (fd, flags)) in watched() {
            let flags = epoll::EventFlags::from_bits_truncate(flags.bits().into());
            let _then_sleeps_time_out =
                epoll::add(set, fd, epoll::EventData::new_u64(AWAITED), flags);
        }
        let (mut slow, mut moved) = (SlowWait::new(self), Instant::now());
        while !done() {
            if self.progress(true, || false) {
                moved = Instant::now();
                self.lock.unlocked(|| ());
            } else {
                slow.note_sleep(moved.elapsed(), &|| Awaited::Unknown);
                self.sleep(done);
            }
        }
        for (set, (fd, _)) in watched() {
            let _it_was_not_added = epoll::delete(set, fd);
        }
    }

    /// A blocking call has ended without progress. A loop of them must not hold up all else.
    #[inline(always)]
    pub fn note_quick_call(&self) {
        self.sleep.quick_calls.update(|calls| calls.wrapping_add(1));
        if self.sleep.quick_calls.get().is_multiple_of(QUICK_CALLS) {
            self.catch_up();
        }
    }

    #[inline(never)]
    fn catch_up(&self) {
        self.progress(self.sleep.quick_calls.get().is_multiple_of(FAIRNESS), || false);
    }

    /// One round of progress for a call that does not wait, such as `MPI_Test`.
    pub fn poll(&self) -> bool {
        let moved = self.progress(true, || false);
        self.note_poll(moved);
        if !moved && self.yields_at_once() {
            self.lock.aside(std::thread::yield_now);
        }
        moved
    }

    #[inline]
    pub fn yields_at_once(&self) -> bool {
        self.process.oversubscribed || self.process.params.yield_when_idle
    }

    /// Yields the core if it is time to. Once it is time to sleep, says how long it has been idle.
    #[inline(never)]
    fn rest(&self, idle: &mut Idle) -> Option<Duration> {
        let (params, backoff, now) = (&self.process.params, &self.sleep.backoff, Instant::now());
        let waited = now - *idle.since.get_or_insert(now);
        if waited >= params.spin_time + params.yield_time {
            return Some(waited);
        }
        if idle.yielding || waited >= params.spin_time || self.lock.is_shared() {
            idle.yielding = true;
            if backoff.is_costly(now) {
                return Some(waited);
            }
            self.lock.aside(std::thread::yield_now);
            backoff.note_yield(now, Instant::now());
        }
        None
    }

    #[inline(never)]
    fn sleep(&self, done: &mut dyn FnMut() -> bool) {
        if self.sleep.taken.replace(true) {
            return self.lock.park();
        }
        self.look_for_mismatches();
        let node = self.process.node().ok();
        node.inspect(|node| node.announce_sleep());
        let all = &self.transports().all;
        let quiet = !self.progress(true, || false)
            && !done()
            && all.iter().all(|transport| self.or_abort(transport.route.btl().may_sleep()));
        match self.epoll().filter(|_| quiet) {
            Some(epoll) => {
                let (began, mut is_awaited) = (Event::now(), false);
                self.lock.sleep(|| {
                    let mut events = [MaybeUninit::uninit(); 4];
                    let ready = epoll::wait(epoll, &mut events, Some(&LONGEST_SLEEP));
                    // When the time is up, a parked thread may have a deadline.
                    is_awaited = ready.is_ok_and(|(ready, _)| {
                        ready.is_empty()
                            || ready.iter().any(|event| { event.data }.u64() == AWAITED)
                    });
                });
                let slept = Event::now() - began;
                self.process.events.raise(EventType::SleepEnded, None, [slept, 0, 0]);
                if is_awaited && self.lock.is_shared() {
                    self.lock.unlocked(|| ());
                }
            }
            None => self.lock.unlocked(std::thread::yield_now),
        }
        node.inspect(|node| node.end_sleep());
        self.sleep.taken.set(false);
    }

    /// Without it, because descriptors have run out, a rank yields instead of sleeping.
    fn epoll(&self) -> Option<&OwnedFd> {
        let make = || {
            let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).ok()?;
            self.add_sources(&epoll).map(|()| epoll)
        };
        self.sleep.epoll.get_or_init(make).as_ref()
    }

    /// Has sleeps end for the btls that were opened since the first sleep, too.
    pub fn watch_sources(&self) {
        if let Some(Some(epoll)) = self.sleep.epoll.get() {
            let _then_sleeps_time_out = self.add_sources(epoll);
        }
    }

    fn add_sources(&self, epoll: &OwnedFd) -> Option<()> {
        let btls = self.transports().all.iter().filter_map(|t| btl_descriptor(t.route.btl()));
        let doorbell = self.process.node().ok().and_then(|node| node.socket.as_ref());
        let alarm = if self.lock.is_shared() { Some(self.lock.alarm()?.as_fd()) } else { None };
        for fd in btls.chain(doorbell.map(|socket| socket.as_fd())).chain(alarm) {
            match epoll::add(epoll, fd, epoll::EventData::new_u64(SOURCE), epoll::EventFlags::IN) {
                Ok(()) | Err(rustix::io::Errno::EXIST) => {}
                Err(_) => return None,
            }
        }
        Some(())
    }
}
