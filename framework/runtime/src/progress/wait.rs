//! The pacer: when a rank makes progress, and how it waits. It spins, then yields its core, then sleeps.

use std::cell::{Cell, OnceCell};
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, epoll, poll};

use super::engine::{BATCH, Engine};
use super::request::{Finished, Record};
use super::slow_waits::{Awaited, SlowWait};
use super::yield_backoff::YieldBackoff;
use crate::process::events::{Event, EventType};
use crate::process::sys::btl_descriptor;

/// Idle rounds between looks at the clock, and between polls of the costly btls while a cheap one
/// is in use. A reply through shared memory comes sooner than this.
const IDLE_ROUNDS: u32 = 64;

/// Rounds after which everything is polled, however busy the first btl is.
const FAIR_ROUNDS: u32 = 1024;

/// Calls that need no progress poll the costly btls this seldom at most.
const COSTLY_INTERVAL: Duration = Duration::from_micros(50);

/// Turns of [`Engine::pace`] that pass unused after a wait. A program that waits often needs none,
/// and one in the middle of a burst would make its messages unexpected, or cut a TCP batch short.
const SKIPPED_TURNS: u32 = 4;

/// A rank that has found nothing for this long is stalled: the pml should take more early messages.
const STALL: Duration = Duration::from_micros(200);

/// Fruitless tests and probes between looks at the clock.
const FRUITLESS_POLLS: u32 = 128;

/// A rank that makes that many in this time does nothing else.
const BUSY_POLLING: Duration = Duration::from_millis(20);

/// A blocking collective looks at shared memory this often at the start of each wait. That lasts as long
/// as a cache line or two take between cores. More would delay a peer that needs an answer first.
const SPINS: u32 = 256;

/// The same, in a rank whose windows get messages. Their origins often need the answer to go on.
const SPINS_AS_TARGET: u32 = 16;

/// A wake-up is never lost, but a component may have timers of its own.
const LONGEST_SLEEP: Timespec = Timespec { tv_sec: 0, tv_nsec: 100_000_000 };

/// What an event in the epoll set stands for: work for any thread, or for the one that asked.
const SOURCE: u64 = 0;
const AWAITED: u64 = 1;

#[derive(Default)]
pub(crate) struct Pacer {
    rounds: Cell<u32>,
    fruitless_polls: Cell<u32>,
    last_fruitless_look: Cell<Option<Instant>>,
    /// `rounds` at the last turn of [`Engine::pace`], and for how many turns it has stood still.
    paced_rounds: Cell<u32>,
    turns_without_wait: Cell<u32>,
    /// Since that turn, a receive has found its message stored.
    is_behind: Cell<bool>,
    last_costly_poll: Cell<Option<Instant>>,
    backoff: YieldBackoff,
    epoll: OnceCell<Option<OwnedFd>>,
    /// Some thread is sleeping on the descriptors.
    is_asleep: Cell<bool>,
    /// A message has come for a window, and some window is still open.
    pub(super) is_target: Cell<bool>,
}

impl Pacer {
    #[inline(always)]
    pub(super) fn spins(&self) -> u32 {
        if self.is_target.get() { SPINS_AS_TARGET } else { SPINS }
    }

    /// Notes a receive that has just been posted.
    #[inline(always)]
    pub fn note_receive(&self, record: &Record) {
        if !record.is_active.get() {
            self.is_behind.set(true);
        }
    }

    /// How many tests and probes in a row have found nothing. It wraps round.
    #[inline(always)]
    pub fn fruitless_polls(&self) -> u32 {
        self.fruitless_polls.get()
    }
}

/// How long one wait has gone without anything happening.
struct Idle<'a> {
    since: Option<Instant>,
    yielding: bool,
    slow: SlowWait<'a>,
}

impl Engine {
    /// Waits for a request, and finishes it.
    #[inline(always)]
    pub fn wait(&self, record: &Record) -> Finished {
        let awaited = || Awaited::All(vec![record.handle()]);
        self.wait_on(awaited, || !record.is_active.get());
        self.requests.finish(record)
    }

    /// [`Engine::wait`], for a caller that seldom has to, and should stay small.
    #[inline(never)]
    pub fn wait_out_of_line(&self, record: &Record) -> Finished {
        self.wait(record)
    }

    /// Waits until a request is not active. If that takes long, `awaited` says what for.
    #[inline(never)]
    pub fn await_end(&self, record: &Record, awaited: &dyn Fn() -> Awaited) {
        self.wait_on(awaited, || !record.is_active.get());
    }

    /// Makes progress until `done` holds. Other threads get the lock in between.
    #[inline]
    pub fn wait_until(&self, done: impl FnMut() -> bool) {
        self.wait_on(|| Awaited::Unknown, done);
    }

    /// Likewise. If that takes long, `awaited` says what for.
    #[inline(always)]
    pub fn wait_on(&self, awaited: impl Fn() -> Awaited, mut done: impl FnMut() -> bool) {
        let (mut idle, mut idle_rounds) = (None, 0);
        while !done() {
            if self.round(&mut done) {
                idle_rounds = 0;
                if self.lock.is_demanded() | self.lock.has_sleepers() {
                    self.share_news();
                }
                continue;
            }
            idle_rounds += 1;
            if idle_rounds % IDLE_ROUNDS == 0 || self.yields_at_once() || self.lock.is_wanted() {
                idle_rounds = self.rest(&mut idle, idle_rounds, &awaited, &mut done);
            }
        }
    }

    /// One round of a wait. It ends early once `done` holds, but not every time.
    #[inline(always)]
    fn round(&self, done: impl FnMut() -> bool) -> bool {
        self.pacer.rounds.update(|rounds| rounds.wrapping_add(1));
        if self.pacer.rounds.get().is_multiple_of(FAIR_ROUNDS) {
            return self.fair_round();
        }
        self.progress_until(done)
    }

    #[cold]
    fn fair_round(&self) -> bool {
        self.tend();
        self.progress()
    }

    /// The work that can wait until a rank is idle, or has been busy for long.
    fn tend(&self) {
        self.tend_revocations.get()(self);
        self.look_for_mismatches();
        self.tend_meetings();
    }

    #[cold]
    fn share_news(&self) {
        self.lock.wake_sleepers();
        if self.lock.is_demanded() {
            self.lock.aside(|| ());
        }
    }

    /// Yields the core or sleeps, if it is time to. Returns how many idle rounds to count.
    #[inline(never)]
    fn rest<'a>(
        &'a self,
        idle: &mut Option<Idle<'a>>,
        rounds: u32,
        awaited: &dyn Fn() -> Awaited,
        done: &mut dyn FnMut() -> bool,
    ) -> u32 {
        let idle = idle.get_or_insert_with(|| {
            // What this call did before it began to wait may have ended a sleeper's request.
            self.lock.wake_sleepers();
            Idle { since: None, yielding: false, slow: SlowWait::new(self) }
        });
        // A count that this function has not returned means that something has happened since.
        if rounds <= IDLE_ROUNDS {
            (idle.since, idle.yielding) = (None, self.yields_at_once());
        }
        let (params, backoff, now) = (&self.process.params, &self.pacer.backoff, Instant::now());
        let waited = now - *idle.since.get_or_insert(now);
        if self.poll_costly() || (waited >= STALL && self.report_stall()) {
            self.share_news();
            return 0;
        }
        if let Some(profiler) = self.profiler.get() {
            profiler.note_idle(rounds > IDLE_ROUNDS);
        }
        idle.yielding |= waited >= params.spin_time;
        let yields = idle.yielding || self.lock.is_wanted();
        if waited >= params.spin_time + params.yield_time || (yields && backoff.is_costly(now)) {
            idle.slow.note_sleep(waited, awaited);
            self.sleep(done);
        } else if yields {
            self.yield_core();
            backoff.note_yield(now, Instant::now());
        }
        if idle.yielding { 2 * IDLE_ROUNDS - 1 } else { IDLE_ROUNDS }
    }

    fn report_stall(&self) -> bool {
        self.or_abort(self.pml().stalled())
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
            if self.progress() {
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

    /// The progress that a call makes now and then, so that a loop of calls that end
    /// at once holds up nothing else.
    #[inline(never)]
    pub fn pace(&self) {
        let Pacer { rounds, paced_rounds, turns_without_wait: turns, .. } = &self.pacer;
        self.watch_links();
        let has_waited = paced_rounds.replace(rounds.get()) != rounds.get();
        turns.set(if has_waited { 0 } else { turns.get().wrapping_add(1) });
        // A rank that is behind takes in fewer messages than it receives. Otherwise it would never
        // catch up, and every message would be stored first.
        let is_behind = self.pacer.is_behind.take();
        if turns.get() < SKIPPED_TURNS || (is_behind && turns.get() % SKIPPED_TURNS != 0) {
            return;
        }
        if self.transports().has_costly() {
            let (now, last) = (Instant::now(), &self.pacer.last_costly_poll);
            if last.get().is_none_or(|last| now - last >= COSTLY_INTERVAL) {
                last.set(Some(now));
                self.progress();
                return;
            }
        }
        self.progress_cheaply(if is_behind { 1 } else { BATCH });
    }

    /// One round of progress for a call that does not wait, such as `MPI_Test`.
    #[inline(always)]
    pub fn poll(&self) -> bool {
        let moved = self.progress_until(|| false) | self.poll_costly();
        self.watch_links();
        let polls = if moved { 0 } else { self.pacer.fruitless_polls.get().wrapping_add(1) };
        self.pacer.fruitless_polls.set(polls);
        if !moved && (polls % FRUITLESS_POLLS == 0 || self.yields_at_once()) {
            self.after_fruitless_poll(polls);
        }
        moved
    }

    #[inline(never)]
    fn after_fruitless_poll(&self, polls: u32) {
        if polls.is_multiple_of(FRUITLESS_POLLS) {
            let (now, is_first) = (Instant::now(), polls == FRUITLESS_POLLS);
            let last = self.pacer.last_fruitless_look.replace(Some(now));
            if !is_first && last.is_some_and(|last| now - last < BUSY_POLLING) {
                self.report_stall();
            }
            self.waits.note_polling(self, is_first);
            self.tend();
        }
        if self.yields_at_once() {
            self.yield_core();
        }
    }

    fn yield_core(&self) {
        let _resting = self.resting();
        self.lock.aside(std::thread::yield_now);
    }

    #[inline(never)]
    fn sleep(&self, done: &mut dyn FnMut() -> bool) {
        if self.pacer.is_asleep.replace(true) {
            if !done() {
                let _resting = self.resting();
                self.lock.park();
            }
            return;
        }
        self.tend();
        let node = self.process.node().ok();
        node.inspect(|node| node.announce_sleep());
        let quiet = !self.progress()
            && !done()
            && !self.report_stall()
            && self.transports().drivers().all(|driver| self.or_abort(driver.may_sleep()));
        let _resting = self.resting();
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
                if is_awaited && self.lock.has_sleepers() {
                    self.lock.unlocked(|| ());
                }
            }
            None => self.lock.unlocked(std::thread::yield_now),
        }
        node.inspect(|node| node.end_sleep());
        self.pacer.is_asleep.set(false);
    }

    /// Without it, because descriptors have run out, a rank yields instead of sleeping.
    fn epoll(&self) -> Option<&OwnedFd> {
        let make = || {
            let epoll = epoll::create(epoll::CreateFlags::CLOEXEC).ok()?;
            self.add_sources(&epoll).map(|()| epoll)
        };
        self.pacer.epoll.get_or_init(make).as_ref()
    }

    /// Has sleeps end for the btls that were opened since the first sleep, too.
    pub fn watch_sources(&self) {
        if let Some(Some(epoll)) = self.pacer.epoll.get() {
            let _then_sleeps_time_out = self.add_sources(epoll);
        }
    }

    /// Has each write to `descriptor` end a sleep, until it is closed.
    pub fn wake_on(&self, descriptor: BorrowedFd<'_>) {
        if let Some(set) = self.epoll() {
            let flags = epoll::EventFlags::IN | epoll::EventFlags::ET;
            let _then_sleeps_time_out =
                epoll::add(set, descriptor, epoll::EventData::new_u64(SOURCE), flags);
        }
    }

    fn add_sources(&self, epoll: &OwnedFd) -> Option<()> {
        let btls = self.transports().drivers().filter_map(btl_descriptor);
        let doorbell = self.process.node().ok().and_then(|node| node.socket());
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
