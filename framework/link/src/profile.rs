//! A rank's profile: rows of counters in memory that its launcher shares, so that they outlast it.
//!
//! A [`Sheet`] follows the [`Page`](crate::page::Page) in its file, if the job is profiled. The
//! page's invariants N1 and N3 hold for it too. Rows are only appended, and `used` publishes them.

use std::ffi::OsString;
use std::ops::AddAssign;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use serde::{Deserialize, Serialize};

/// 8 MiB, which is some 100,000 rows. Only those in use take memory.
const WORDS: usize = 1 << 20;

/// A row is these counters, the length of its encoded subject, and that subject.
const COUNTERS: usize = 4;

/// Nanoseconds on a clock that all processes of a machine share.
#[inline]
pub fn now() -> u64 {
    let time = rustix::time::clock_gettime(rustix::time::ClockId::Monotonic);
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Names a row within its sheet.
pub type RowId = u32;

/// What a row counts.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Subject {
    /// The calls of an MPI function from one place, with all their time.
    Site { function: String, caller: Caller },
    /// Messages or accesses between two ranks of the world, and their bytes.
    Traffic { kind: Traffic, from: u32, to: u32 },
    /// Operations that ended during the calls of `site`, each with the time since the call began or
    /// the last one ended. In one row, sizes and times are each within a factor of two.
    Ended { site: RowId, operation: Operation, size_class: u8 },
    /// The idle time in calls of `site` that a message to or from `peer` brought to an end.
    Awaited { site: RowId, peer: u32 },
}

/// The place in a program that has made a call.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum Caller {
    /// An address in an executable or a library, and the exported symbol that covers it.
    Native {
        file: OsString,
        address: u64,
        symbol: Option<String>,
    },
    Python {
        file: String,
        line: u32,
        function: String,
    },
    Unknown,
}

/// Why bytes went from one rank to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Traffic {
    PointToPoint,
    /// From the origin to the target, whichever way the data moved.
    OneSided,
    /// The messages that collectives, files and partitioned sends are made of.
    Internal,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub enum Operation {
    /// A large one. Small ones take too little time to tell apart from their call.
    Message {
        is_receive: bool,
        is_on_node: bool,
    },
    Collective(Collective),
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Collective {
    pub operation: String,
    pub ranks: u32,
    /// As `component:name`.
    pub algorithm: String,
    /// The library has made it for itself, as in a fence or a split.
    pub is_internal: bool,
}

/// The values of a row's counters.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
    pub nanos: u64,
    /// The part of `nanos` in which nothing arrived or left.
    pub idle_nanos: u64,
}

impl AddAssign for Tally {
    fn add_assign(&mut self, more: Self) {
        self.count = self.count.saturating_add(more.count);
        self.bytes = self.bytes.saturating_add(more.bytes);
        self.nanos = self.nanos.saturating_add(more.nanos);
        self.idle_nanos = self.idle_nanos.saturating_add(more.idle_nanos);
    }
}

/// A row, for its rank to add to.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    pub id: RowId,
    counters: &'a [AtomicU64; COUNTERS],
}

#[inline(always)]
fn add(counter: &AtomicU64, amount: u64) {
    counter.store(counter.load(Relaxed).wrapping_add(amount), Relaxed);
}

impl Row<'_> {
    #[inline(always)]
    pub fn count_calls(self, calls: u64) {
        add(&self.counters[0], calls);
    }

    /// Counts one more message or operation.
    #[inline(always)]
    pub fn count(self, bytes: u64) {
        self.count_calls(1);
        add(&self.counters[1], bytes);
    }

    #[inline(always)]
    pub fn add_time(self, nanos: u64, idle_nanos: u64) {
        add(&self.counters[2], nanos);
        add(&self.counters[3], idle_nanos);
    }

    fn tally(self) -> Tally {
        let [count, bytes, nanos, idle_nanos] = self.counters.each_ref().map(|it| it.load(Relaxed));
        Tally { count, bytes, nanos, idle_nanos }
    }
}

/// What a rank has been doing since the last moment that its rows cover.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum State {
    Stopped,
    Outside,
    Inside { site: RowId, is_idle: bool },
}

impl State {
    #[inline(always)]
    fn encode(self) -> u64 {
        match self {
            Self::Stopped => 0,
            Self::Outside => 1,
            Self::Inside { site, is_idle } => u64::from(site) << 2 | 2 | u64::from(is_idle),
        }
    }

    fn decode(word: u64) -> Self {
        match word {
            0 => Self::Stopped,
            1 => Self::Outside,
            _ => Self::Inside { site: (word >> 2) as RowId, is_idle: word & 1 == 1 },
        }
    }
}

#[repr(C)]
pub struct Sheet {
    /// For how long the rank has been recorded, up to the moment `since`.
    nanos: AtomicU64,
    since: AtomicU64,
    state: AtomicU64,
    used: AtomicU64,
    /// Counts for all subjects that found no room.
    overflow: [AtomicU64; COUNTERS],
    words: [AtomicU64; WORDS],
}

/// A copy of a [`Sheet`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Profile {
    /// For how long the rank was recorded. The times of its sites add up to no more.
    pub nanos: u64,
    pub rows: Vec<(RowId, Subject, Tally)>,
    /// The site of the call that it never returned from.
    pub ended_in: Option<RowId>,
    /// Some subjects found no room.
    pub is_incomplete: bool,
}

impl Sheet {
    /// A new row. In a full sheet, it is one that nobody reads.
    pub fn add_row(&self, subject: &Subject) -> Row<'_> {
        let append = || {
            let bytes = postcard::to_allocvec(subject).ok()?;
            let start = self.used.load(Relaxed) as usize;
            let (row, rest) = self.row_at(start)?;
            let (len, text) = rest.get(..1 + bytes.len().div_ceil(8))?.split_first()?;
            len.store(bytes.len() as u64, Relaxed);
            for (word, chunk) in text.iter().zip(bytes.chunks(8)) {
                let mut padded = [0; 8];
                padded[..chunk.len()].copy_from_slice(chunk);
                word.store(u64::from_ne_bytes(padded), Relaxed);
            }
            self.used.store((start + COUNTERS + 1 + text.len()) as u64, Release);
            Some(row)
        };
        append().unwrap_or(Row { id: RowId::MAX, counters: &self.overflow })
    }

    /// The row that starts at that word, and all words after its counters.
    fn row_at(&self, start: usize) -> Option<(Row<'_>, &[AtomicU64])> {
        let (counters, rest) = self.words.get(start..)?.split_first_chunk()?;
        Some((Row { id: start as RowId, counters }, rest))
    }

    /// Notes that the rank has been recorded for `nanos` more, which brings it to `now`.
    #[inline(always)]
    pub fn advance(&self, nanos: u64, now: u64) {
        self.since.store(now, Relaxed);
        add(&self.nanos, nanos);
    }

    #[inline(always)]
    pub fn set_state(&self, state: State) {
        self.state.store(state.encode(), Relaxed);
    }

    /// The profile of a rank that has ended at `now`, in whatever way.
    pub fn read(&self, now: u64) -> Profile {
        let state = State::decode(self.state.load(Relaxed));
        let rest = match state {
            State::Stopped => 0,
            _ => now.saturating_sub(self.since.load(Relaxed)),
        };
        let mut profile = Profile {
            nanos: self.nanos.load(Relaxed).saturating_add(rest),
            is_incomplete: self.overflow.iter().any(|counter| counter.load(Relaxed) > 0),
            ..Profile::default()
        };
        let (mut start, used) = (0, self.used.load(Acquire) as usize);
        while start < used
            && let Some((subject, row, next)) = self.decode_row(start)
        {
            let mut tally = row.tally();
            if let State::Inside { site, is_idle } = state
                && site == row.id
            {
                let idle_nanos = if is_idle { rest } else { 0 };
                tally += Tally { nanos: rest, idle_nanos, ..Tally::default() };
                profile.ended_in = Some(site);
            }
            profile.rows.push((row.id, subject, tally));
            start = next;
        }
        profile
    }

    /// Also gives where the next one starts.
    fn decode_row(&self, start: usize) -> Option<(Subject, Row<'_>, usize)> {
        let (row, rest) = self.row_at(start)?;
        let (len, rest) = rest.split_first()?;
        let text = rest.get(..(len.load(Relaxed) as usize).div_ceil(8))?;
        let bytes: Vec<_> = text.iter().flat_map(|word| word.load(Relaxed).to_ne_bytes()).collect();
        Some((postcard::from_bytes(&bytes).ok()?, row, start + COUNTERS + 1 + text.len()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::page::SharedPage;

    fn site(function: &str) -> Subject {
        Subject::Site { function: function.into(), caller: Caller::Unknown }
    }

    #[test]
    fn the_time_since_the_last_note_goes_to_the_open_call() {
        let (page, _) = SharedPage::create(true).unwrap();
        let sheet = page.sheet().unwrap();
        let [send, receive] = ["MPI_Send", "MPI_Recv"].map(|name| sheet.add_row(&site(name)));
        send.add_time(30, 10);
        sheet.advance(100, 5000);
        sheet.set_state(State::Inside { site: receive.id, is_idle: true });

        let profile = sheet.read(5700);
        let times = profile.rows.iter().map(|(_, _, it)| (it.nanos, it.idle_nanos));
        assert_eq!(Vec::from_iter(times), [(30, 10), (700, 700)]);
        assert_eq!((profile.nanos, profile.ended_in), (800, Some(receive.id)));
        assert_eq!(profile.rows[1].1, site("MPI_Recv"));

        sheet.set_state(State::Stopped);
        assert_eq!(sheet.read(5700).nanos, 100);
    }

    #[test]
    fn a_full_sheet_keeps_its_rows_and_says_that_it_is_full() {
        let (page, _) = SharedPage::create(true).unwrap();
        let (sheet, large) = (page.sheet().unwrap(), site(&"x".repeat(5 << 20)));
        sheet.add_row(&large).count(1);
        assert!(!sheet.read(0).is_incomplete);
        sheet.add_row(&large).count(1);
        let profile = sheet.read(0);
        assert_eq!((profile.rows.len(), profile.is_incomplete), (1, true));
    }
}
