//! Divides a rank's time among its call sites.
//!
//! Each stretch between two readings of the clock is booked once: to the call that began last of
//! those that are open, or to no call. So times add up, with threads and callbacks too.
//!
//! Reading the clock takes longer than many calls. At a site whose calls have long been short, only a
//! sample is timed, and the others are estimated from it. A call that waits is timed from then on.

#![forbid(unsafe_code)]

use mortise_link::profile::{Row, RowId, Sheet, State};

/// A call that is busy for fewer nanoseconds is short.
const SHORT: u64 = 1000;

/// Short calls in a row, after which a site is sampled.
const STREAK: u32 = 200;

/// Fewer calls than this are skipped between samples: a random number, so that no loop keeps step.
const MAX_SKIPPED: u64 = 128;

/// A loop that takes fewer nanoseconds between two fruitless polls does nothing but wait.
const SPIN: u64 = 150;

#[derive(Clone, Copy, Default)]
pub(super) struct SiteId(usize);

struct Site<'a> {
    row: Row<'a>,
    streak: u32,
    /// Calls to go until the next is timed.
    to_skip: u32,
    /// Calls whose start was not timed, since the last estimate.
    skipped: u64,
    /// The time of the last short call.
    typical: u64,
}

struct OpenCall {
    site: SiteId,
    thread: usize,
    is_timed_from_start: bool,
    is_resting: bool,
    /// It has ended a collective or a large message, so others from its site may take long.
    has_lapped: bool,
    busy: u64,
    /// Its time since the last [`Stopwatch::lap`], and its idle time since [`Stopwatch::take_idle`].
    lap: u64,
    idle: u64,
}

impl OpenCall {
    fn new(site: SiteId, thread: usize, is_timed_from_start: bool) -> Self {
        let (is_resting, has_lapped, busy, lap, idle) = Default::default();
        Self { site, thread, is_timed_from_start, is_resting, has_lapped, busy, lap, idle }
    }
}

/// A part of a call.
pub(super) struct Lap {
    pub site: RowId,
    pub nanos: u64,
}

pub(super) struct Stopwatch<'a> {
    sheet: &'a Sheet,
    sites: Vec<Site<'a>>,
    open: Vec<OpenCall>,
    /// The site and the thread of a call that is not timed. No other is open then.
    untimed: Option<(SiteId, usize)>,
    /// Up to when time has been booked; `None` while stopped.
    booked_until: Option<u64>,
    /// Time that was booked to no call. Estimates are taken from it, so that they cannot exceed it.
    spare: u64,
    /// The last stretch of that, and how many calls fell into it if all were fruitless polls.
    gap: u64,
    polls_in_gap: Option<u64>,
    /// What reading the clock adds to a time.
    clock_cost: u64,
}

impl<'a> Stopwatch<'a> {
    pub fn new(sheet: &'a Sheet, now: impl Fn() -> u64) -> Self {
        let cost = |_| now().abs_diff(now());
        Self {
            sheet,
            sites: Vec::new(),
            open: Vec::new(),
            untimed: None,
            booked_until: None,
            spare: 0,
            gap: 0,
            polls_in_gap: None,
            clock_cost: (0..32).map(cost).sum::<u64>().min(32 * SPIN) / 32,
        }
    }

    pub fn add_site(&mut self, row: Row<'a>) -> SiteId {
        self.sites.push(Site { row, streak: 0, to_skip: 0, skipped: 0, typical: 0 });
        SiteId(self.sites.len() - 1)
    }

    #[inline(always)]
    pub fn is_running(&self) -> bool {
        self.booked_until.is_some()
    }

    pub fn set_running(&mut self, is_running: bool, now: u64) {
        self.advance(now);
        self.booked_until = is_running.then_some(now);
        self.sheet.advance(0, now);
        self.publish();
    }

    /// Says whether the call goes untimed.
    #[inline(always)]
    pub fn begin(&mut self, id: SiteId, thread: usize, now: impl FnOnce() -> u64) -> bool {
        let site = &mut self.sites[id.0];
        site.row.count_calls(1);
        if site.to_skip == 0 || self.untimed.is_some() || !self.open.is_empty() {
            self.begin_timed(id, thread, now);
            return false;
        }
        site.to_skip -= 1;
        site.skipped += 1;
        self.untimed = Some((id, thread));
        true
    }

    /// How many more calls of a site may go untimed. It is not told of them until [`Self::take_back`].
    pub fn lend(&mut self, id: SiteId) -> u32 {
        std::mem::take(&mut self.sites[id.0].to_skip)
    }

    /// So many of those were made, and so many are left. The last may be under way in a `thread`.
    pub fn take_back(&mut self, id: SiteId, (made, left): (u32, u32), thread: Option<usize>) {
        let site = &mut self.sites[id.0];
        site.row.count_calls(made.into());
        (site.skipped, site.to_skip) = (site.skipped + u64::from(made), left);
        // They count as fruitless if the calls around them are, since those have a long run of such polls.
        let ended = u64::from(made) - u64::from(thread.is_some());
        self.polls_in_gap = self.polls_in_gap.map(|polls| polls + ended);
        self.untimed = self.untimed.or(thread.map(|thread| (id, thread)));
    }

    #[inline(never)]
    fn begin_timed(&mut self, id: SiteId, thread: usize, now: impl FnOnce() -> u64) {
        self.advance(now());
        self.open.push(OpenCall::new(id, thread, true));
        self.publish();
    }

    /// Ends the thread's latest call.
    #[inline(always)]
    pub fn end(&mut self, thread: usize, polled_in_vain: bool, now: impl FnOnce() -> u64) {
        match self.untimed.take() {
            Some(_) => {
                self.polls_in_gap = self.polls_in_gap.filter(|_| polled_in_vain).map(|n| n + 1);
            }
            None => self.end_timed(thread, polled_in_vain, now),
        }
    }

    #[inline(never)]
    fn end_timed(&mut self, thread: usize, polled_in_vain: bool, now: impl FnOnce() -> u64) {
        let now = now();
        self.advance(now);
        let Some(at) = self.open.iter().rposition(|call| call.thread == thread) else { return };
        let call = self.open.remove(at);
        self.publish();
        let polls = std::mem::replace(&mut self.polls_in_gap, polled_in_vain.then_some(0));
        let site = &mut self.sites[call.site.0];
        let is_short = call.busy < SHORT && !call.has_lapped;
        site.streak = if is_short { site.streak.saturating_add(1) } else { 0 };
        if call.is_timed_from_start && is_short {
            site.typical = call.busy.saturating_sub(self.clock_cost);
        }
        let random = now.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32;
        site.to_skip = if site.streak < STREAK { 0 } else { (random % MAX_SKIPPED) as u32 };

        let skipped = std::mem::take(&mut site.skipped) * site.typical;
        let has_spun = |polls: u64| self.gap <= (polls + 1) * (site.typical + SPIN);
        let has_spun = polled_in_vain && polls.is_some_and(has_spun);
        let estimate = if has_spun { self.gap } else { skipped }.min(self.spare);
        self.spare -= estimate;
        site.row.add_time(estimate, if polled_in_vain { estimate + call.busy } else { 0 });
    }

    /// Books the thread's time up to now, as idle if it `was_idle`.
    pub fn note(&mut self, thread: usize, was_idle: bool, now: u64) {
        self.set_resting(thread, was_idle);
        self.advance(now);
        self.set_resting(thread, false);
        self.publish();
    }

    /// The thread is idle from now until its next [`Self::note`].
    pub fn rest(&mut self, thread: usize, now: u64) {
        self.advance(now);
        self.set_resting(thread, true);
        self.publish();
    }

    /// The time in the thread's call since it began, or since the last lap.
    pub fn lap(&mut self, thread: usize, now: u64) -> Option<Lap> {
        self.booked_until?;
        self.advance(now);
        self.publish();
        let call = self.open.iter_mut().rfind(|call| call.thread == thread)?;
        call.has_lapped = true;
        Some(Lap { site: self.sites[call.site.0].row.id, nanos: std::mem::take(&mut call.lap) })
    }

    /// The site of the thread's call, and for how long that has been idle since this was last asked.
    #[inline(always)]
    pub fn take_idle(&mut self, thread: usize) -> Option<(RowId, u64)> {
        let call = self.open.iter_mut().rfind(|call| call.thread == thread)?;
        (call.idle > 0).then(|| (self.sites[call.site.0].row.id, std::mem::take(&mut call.idle)))
    }

    fn set_resting(&mut self, thread: usize, is_resting: bool) {
        if let Some(call) = self.open.iter_mut().rfind(|call| call.thread == thread) {
            call.is_resting = is_resting;
        }
    }

    /// Books the time up to `now`. An open call that was not timed is from here on.
    fn advance(&mut self, now: u64) {
        let Some(since) = self.booked_until.as_mut() else { return };
        let nanos = now.saturating_sub(std::mem::replace(since, now));
        self.sheet.advance(nanos, now);
        match self.open.last_mut() {
            Some(call) => {
                let idle = if call.is_resting { nanos } else { 0 };
                self.sites[call.site.0].row.add_time(nanos, idle);
                call.busy += nanos - idle;
                call.idle += idle;
                call.lap += nanos;
            }
            None => {
                self.spare += nanos;
                self.gap = nanos;
                let untimed = self.untimed.take();
                self.open.extend(untimed.map(|(site, thread)| OpenCall::new(site, thread, false)));
            }
        }
    }

    /// Tells the launcher whose the time from now on is, should the rank be killed.
    fn publish(&self) {
        self.sheet.set_state(match self.open.last() {
            _ if !self.is_running() => State::Stopped,
            None => State::Outside,
            Some(call) => {
                State::Inside { site: self.sites[call.site.0].row.id, is_idle: call.is_resting }
            }
        });
    }
}

#[cfg(test)]
mod tests {
    use mortise_link::page::SharedPage;
    use mortise_link::profile::{Caller, Subject};

    use super::*;

    /// Runs `calls` from time 0 with two sites. Gives the span, and each site's time and idle time.
    fn times(calls: impl FnOnce(&mut Stopwatch<'_>, [SiteId; 2]) -> u64) -> (u64, Vec<(u64, u64)>) {
        let (page, _) = SharedPage::create(true).unwrap();
        let sheet = page.sheet().unwrap();
        let mut watch = Stopwatch::new(sheet, || 0);
        let subject = Subject::Site { function: String::new(), caller: Caller::Unknown };
        let sites = [(); 2].map(|()| watch.add_site(sheet.add_row(&subject)));
        watch.set_running(true, 0);
        let end = calls(&mut watch, sites);
        let profile = sheet.read(end);
        (profile.nanos, profile.rows.iter().map(|(.., it)| (it.nanos, it.idle_nanos)).collect())
    }

    #[test]
    fn calls_that_overlap_share_the_time() {
        let overlapping = times(|watch, [first, second]| {
            watch.begin(first, 1, || 10);
            watch.rest(1, 15);
            watch.begin(second, 2, || 40);
            watch.note(1, true, 50);
            watch.end(1, false, || 60);
            watch.end(2, false, || 90);
            100
        });
        assert_eq!(overlapping, (100, vec![(30, 25), (50, 0)]));
    }

    #[test]
    fn a_pause_is_left_out() {
        let paused = times(|watch, [site, _]| {
            watch.begin(site, 1, || 10);
            watch.set_running(false, 15);
            watch.end(1, false, || 20);
            watch.set_running(true, 500);
            530
        });
        assert_eq!(paused, (45, vec![(5, 0), (0, 0)]));
    }

    #[test]
    fn short_calls_are_sampled_and_a_wait_among_them_is_not_missed() {
        let readings = std::cell::Cell::new(0);
        let (span, sites) = times(|watch, [site, _]| {
            let read = |time| (readings.update(|count| count + 1), time).1;
            let mut time = 0;
            for call in 0..100_000 {
                watch.begin(site, 1, || read(time));
                if call % 10_000 == 9_999 {
                    watch.rest(1, time);
                    time += 1_000_000;
                    watch.note(1, true, time);
                }
                watch.end(1, false, || read(time + 30));
                time += 100;
            }
            time
        });
        assert!(readings.get() < 10_000, "{readings:?}");
        assert_eq!((span, sites[0].1), (20_000_000, 10_000_000));
        assert!(sites[0].0.abs_diff(13_000_000) < 10_000, "{sites:?}");
    }

    #[test]
    fn a_loop_of_fruitless_polls_is_a_wait_unless_it_computes() {
        for (period, idle) in [(50, 500_000), (1000, 200_000)] {
            let (_, sites) = times(|watch, [site, _]| {
                for start in (0..10_000).map(|poll| poll * period) {
                    watch.begin(site, 1, || start);
                    watch.end(1, true, || start + 20);
                }
                10_000 * period
            });
            assert!(sites[0].1.abs_diff(idle) < idle / 50 && sites[0].0 == sites[0].1, "{sites:?}");
        }
    }
}
