//! How a long copy into memory that another core reads had best be stored.
//!
//! Vector stores must first fetch each line from the reader's cache, which is slow if the two cores
//! share none. On some processors a *string* copy overwrites whole lines without that, and on others it
//! is the slowest of all. *Streaming* sends the data to memory. Ranks and virtual cores move, so a
//! writer times each way now and then.
//!
//! Invariant: the parts of a copy make up just the bytes that its caller vouches for. Streaming
//! stores go only to whole, aligned lines, and are fenced before the copy returns.

use std::cell::{Cell, RefCell};
use std::sync::atomic::{Ordering::SeqCst, fence};
use std::time::{Duration, Instant};

use crate::LINE;
use crate::chooser::Chooser;

/// The shortest copy for which there is a choice.
pub const LONG: usize = 2048;

/// Each way has its own cost of starting, so copies from these lengths on are timed apart.
const CLASSES: [usize; 3] = [LONG, 4 << 10, 16 << 10];

/// The most of one copy that is timed. In a short piece, the fence hides much of the difference.
const TIMED: usize = 32 << 10;

/// After the first copies of a class, one in [`PERIOD`] is a turn of its chooser.
const FIRST: u32 = 16;
const PERIOD: u32 = 16;

/// What the time of streaming is multiplied by, since the reader must then fetch the data from memory.
const STREAMING_HANDICAP: f32 = 1.25;

/// In the order of their numbers in a chooser.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Way {
    String,
    Ordinary,
    Streaming,
}

const WAYS: [Way; 3] = [Way::String, Way::Ordinary, Way::Streaming];

struct Class {
    copies: Cell<u32>,
    best: Cell<Way>,
    chooser: RefCell<Chooser>,
}

impl Class {
    /// Counts a copy, and says whether it is a turn.
    fn count(&self) -> bool {
        let is_turn = self.is_turn();
        self.copies.update(|copies| copies.wrapping_add(1));
        is_turn
    }

    fn is_turn(&self) -> bool {
        self.copies.get() < FIRST || self.copies.get().is_multiple_of(PERIOD)
    }
}

/// One writer's experience.
pub struct Stores {
    classes: [Class; CLASSES.len()],
    always_streams: bool,
    is_far: Cell<bool>,
}

impl Default for Stores {
    fn default() -> Self {
        Self::new(None)
    }
}

impl Stores {
    /// With `streams`, it always streams where the processor can, or never.
    pub fn new(streams: Option<bool>) -> Self {
        let class = |least: usize| {
            let ways = if streams.is_none() && least > LONG { 3 } else { 2 };
            Class { copies: 0.into(), best: WAYS[0].into(), chooser: Chooser::new(ways).into() }
        };
        let always_streams = streams == Some(true);
        Self { classes: CLASSES.map(class), always_streams, is_far: always_streams.into() }
    }

    fn class(&self, len: usize) -> &Class {
        &self.classes[CLASSES[1..].iter().filter(|least| len >= **least).count()]
    }

    /// Copies `len` bytes, at least [`LONG`], by `ordinary` or in a faster way. A later `Release` store
    /// publishes them. Returns how many were streamed.
    ///
    /// # Safety
    /// As for [`std::ptr::copy_nonoverlapping`].
    #[inline(never)]
    pub unsafe fn copy(
        &self,
        from: *const u8,
        to: *mut u8,
        len: usize,
        ordinary: impl Fn(*const u8, *mut u8, usize),
    ) -> usize {
        let part = |way: Way, start: usize, len: usize| {
            let (from, to) = (from.wrapping_add(start), to.wrapping_add(start));
            // SAFETY: the part lies within the bytes that the caller vouches for.
            unsafe {
                match way {
                    Way::String if !just_follows(to, from) => by_lines(from, to, len, string),
                    Way::Streaming => stream(from, to, len),
                    _ => ordinary(from, to, len),
                }
            }
            if way == Way::Streaming { len } else { 0 }
        };
        let class = self.class(len);
        if !cfg!(target_arch = "x86_64") {
            return part(Way::Ordinary, 0, len);
        } else if self.always_streams {
            return part(Way::Streaming, 0, len);
        }
        let turn = class.count().then(|| class.chooser.borrow_mut().next_turn());
        let Some(turn) = turn.filter(|turn| turn.is_timed) else {
            return part(class.best.get(), 0, len);
        };
        let (way, piece, mut streamed) = (WAYS[turn.way], len.min(TIMED), 0);
        self.record(class, way, timed(|| streamed = part(way, 0, piece)), piece);
        streamed + if piece < len { part(class.best.get(), piece, len - piece) } else { 0 }
    }

    fn record(&self, class: &Class, way: Way, time: Duration, len: usize) {
        let handicap = if way == Way::Streaming { STREAMING_HANDICAP } else { 1.0 };
        let mut chooser = class.chooser.borrow_mut();
        chooser.record(way as usize, (time.as_nanos() as f32 * handicap) as u64, len);
        class.best.set(WAYS[chooser.best()]);
        let [ordinary, streaming] = [Way::Ordinary, Way::Streaming].map(|it| chooser.cost(it as _));
        if ordinary.is_finite() && streaming.is_finite() {
            self.is_far.set(streaming < ordinary);
        }
    }

    /// For a writer that could make `len` bytes in their place: whether to make them elsewhere and
    /// [`copy`](Self::copy) them. Otherwise this counts as a copy by ordinary stores.
    pub fn wants_copy(&self, len: usize) -> bool {
        let class = self.class(len);
        let gains = self.always_streams || class.best.get() != Way::Ordinary;
        cfg!(target_arch = "x86_64") && (gains || class.is_turn() || class.count())
    }

    /// Whether it still lacks the copies of this length from which it learns [`is_far`](Self::is_far).
    #[inline]
    pub fn is_new(&self, len: usize) -> bool {
        let is_longest = len >= CLASSES[CLASSES.len() - 1];
        cfg!(target_arch = "x86_64") && is_longest && self.class(len).copies.get() < FIRST
    }

    /// Whether lines that the reader has read are slower to write again than memory is.
    pub fn is_far(&self) -> bool {
        self.is_far.get()
    }
}

/// Whether `to` lies less than a line further into its page than `from`. A string copy is then up to ten
/// times slower on some processors.
fn just_follows(to: *mut u8, from: *const u8) -> bool {
    (1..LINE).contains(&(to.addr().wrapping_sub(from.addr()) % 4096))
}

fn timed(copy: impl FnOnce()) -> Duration {
    let began = Instant::now();
    copy();
    fence(SeqCst);
    began.elapsed()
}

/// Copies past the caches, where the processor can.
///
/// # Safety
/// As for [`std::ptr::copy_nonoverlapping`].
pub unsafe fn stream(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: the same contract.
    unsafe { by_lines(from, to, len, stream_lines) }
}

/// Copies the whole lines of the target with `lines`, and its two ends as usual.
///
/// # Safety
/// As for `stream`.
#[inline(always)]
unsafe fn by_lines(
    from: *const u8,
    to: *mut u8,
    len: usize,
    lines: unsafe fn(*const u8, *mut u8, usize),
) {
    let head = to.align_offset(LINE).min(len);
    let tail = len - (len - head) % LINE;
    // SAFETY: the three parts make up `len` bytes, and the middle one is whole lines of `to`.
    unsafe {
        if tail > head {
            lines(from.add(head), to.add(head), tail - head);
        }
        for (start, len) in [(tail, len - tail), (0, head)] {
            if len > 0 {
                std::ptr::copy_nonoverlapping(from.add(start), to.add(start), len);
            }
        }
    }
}

/// # Safety
/// As for `stream`.
#[cfg(target_arch = "x86_64")]
unsafe fn string(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: by the contract above. Its stores all come before any later one.
    unsafe {
        std::arch::asm!(
            "rep movsb",
            inout("rsi") from => _,
            inout("rdi") to => _,
            inout("rcx") len => _,
            options(nostack, preserves_flags),
        );
    }
}

/// # Safety
/// As for `stream`, and the target is one or more whole lines.
#[cfg(target_arch = "x86_64")]
unsafe fn stream_lines(from: *const u8, to: *mut u8, len: usize) {
    // SAFETY: by the contract above. The fence orders these stores as ordinary ones are.
    unsafe {
        std::arch::asm!(
            "2:",
            ".irp at, 0, 16, 32, 48",
            "movups {vector}, [{from} + \\at]",
            "movntps [{to} + \\at], {vector}",
            ".endr",
            "add {from}, 64",
            "add {to}, 64",
            "sub {len}, 64",
            "jnz 2b",
            "sfence",
            from = inout(reg) from => _,
            to = inout(reg) to => _,
            len = inout(reg) len => _,
            vector = out(xmm_reg) _,
            options(nostack),
        );
    }
}

#[cfg(not(target_arch = "x86_64"))]
use std::ptr::{copy_nonoverlapping as string, copy_nonoverlapping as stream_lines};

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_and_trial_copies_just_its_bytes() {
        let source: Vec<u8> = (0..TIMED + 4096).map(|index| (index % 251) as u8 + 1).collect();
        // SAFETY: `copy` passes on parts of what it was given.
        let ordinary = |from, to, len| unsafe { std::ptr::copy_nonoverlapping(from, to, len) };
        for stores in [None, Some(false), Some(true)].map(Stores::new) {
            for (len, at) in [LONG, LONG + 1, 4096 + 63, TIMED + 64]
                .into_iter()
                .flat_map(|len| (0..70).map(move |at| (len, at)))
            {
                let (mut got, mut want) = (vec![0; source.len()], vec![0; source.len()]);
                want[at..at + len].copy_from_slice(&source[..len]);
                // SAFETY: the line above has checked both ranges.
                unsafe { stores.copy(source.as_ptr(), got.as_mut_ptr().add(at), len, ordinary) };
                assert!(got == want, "{len} bytes at {at}");
            }
        }
    }

    /// A writer that has seen these nanoseconds for each way.
    fn after(nanos: [u64; 3]) -> Stores {
        let stores = Stores::default();
        for (way, nanos) in WAYS.into_iter().zip(nanos) {
            stores.record(stores.class(TIMED), way, Duration::from_nanos(nanos), TIMED);
        }
        stores
    }

    #[test]
    fn streaming_must_win_clearly_and_tells_of_distance_even_if_it_loses() {
        let verdict = |nanos| (after(nanos).class(TIMED).best.get(), after(nanos).is_far());
        assert_eq!(verdict([900, 500, 450]), (Way::Ordinary, false));
        assert_eq!(verdict([2500, 2000, 500]), (Way::Streaming, true));
        assert_eq!(verdict([400, 2000, 500]), (Way::String, true));
    }

    #[test]
    #[cfg(target_arch = "x86_64")]
    fn data_is_made_in_place_between_turns_if_ordinary_stores_are_the_best() {
        let stores = after([900, 500, 900]);
        stores.class(TIMED).copies.set(FIRST + 1);
        assert_eq!((1..).find(|_| stores.wants_copy(TIMED)), Some(PERIOD));
    }
}
