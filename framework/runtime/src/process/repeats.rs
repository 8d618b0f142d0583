//! Lets a profiled loop repeat one short call for a few instructions each time.
//!
//! The profiler lends a number of calls from one site. A binding takes them without telling it, and
//! the profiler asks how many were taken before it does anything else. All happens under the runtime's lock.
//!
//! R1. `slot` is where the return address lies of the entry point `function`, if its local is at `anchor`.

use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicU32, AtomicUsize};

use super::activity::Function;

/// Where a call comes from, as far as its entry point can tell at once.
#[derive(Clone, Copy)]
pub(crate) struct Origin {
    /// The address of a local of the entry point. No other thread's has it.
    pub anchor: usize,
    pub slot: usize,
    pub return_address: usize,
}

/// The calls that are on loan.
pub struct Repeats {
    function: AtomicUsize,
    anchor: AtomicUsize,
    slot: AtomicUsize,
    return_address: AtomicUsize,
    left: AtomicU32,
    is_inside: AtomicBool,
}

impl Repeats {
    pub(super) const fn new() -> Self {
        Self {
            function: AtomicUsize::new(0),
            anchor: AtomicUsize::new(0),
            slot: AtomicUsize::new(0),
            return_address: AtomicUsize::new(0),
            left: AtomicU32::new(0),
            is_inside: AtomicBool::new(false),
        }
    }

    /// # Safety
    /// R1.
    pub(crate) unsafe fn lend(&self, function: &Function, origin: Origin, calls: u32) {
        self.function.store(std::ptr::from_ref(function).addr(), Relaxed);
        self.anchor.store(origin.anchor, Relaxed);
        self.slot.store(origin.slot, Relaxed);
        self.return_address.store(origin.return_address, Relaxed);
        self.left.store(calls, Relaxed);
    }

    /// Ends the loan. Gives the calls that are left, and whether one is under way.
    pub(crate) fn take_back(&self) -> (u32, bool) {
        let state = (self.left.load(Relaxed), self.is_inside.load(Relaxed));
        self.left.store(0, Relaxed);
        self.is_inside.store(false, Relaxed);
        state
    }

    /// Begins a call on loan, if this is one.
    ///
    /// # Safety
    /// `anchor` is as for [`Runtime::watch_call`](crate::Runtime::watch_call).
    #[inline(always)]
    pub unsafe fn enter(&self, function: &Function, anchor: usize) -> bool {
        let left = self.left.load(Relaxed);
        let slot = std::ptr::with_exposed_provenance::<usize>(self.slot.load(Relaxed));
        let is_lent = left > 0
            && self.anchor.load(Relaxed) == anchor
            && self.function.load(Relaxed) == std::ptr::from_ref(function).addr()
            // SAFETY: R1.
            && unsafe { slot.read_volatile() } == self.return_address.load(Relaxed);
        if is_lent {
            self.left.store(left - 1, Relaxed);
            self.is_inside.store(true, Relaxed);
        }
        is_lent
    }

    /// Ends it. After `false` the profiler has taken it back, and needs
    /// [`Runtime::end_repeated_call`](crate::Runtime::end_repeated_call).
    #[inline(always)]
    pub fn leave(&self) -> bool {
        let was_inside = self.is_inside.load(Relaxed);
        self.is_inside.store(false, Relaxed);
        was_inside
    }
}
