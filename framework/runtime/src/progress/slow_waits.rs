//! Which waits have turned slow, and when to tell the launcher of them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use mortise_abi::pml::Envelope;
use mortise_link::detail::now;
use mortise_link::page::Call;

use crate::objects::Comm;
use crate::objects::comm::WeakComm;
use crate::process::activity::{is_watched, page};
use crate::progress::engine::Engine;
use crate::progress::request::Request;
use crate::reports::stuck;

/// Milliseconds after which a wait is described, and between descriptions.
const SLOW: u64 = 200;

/// Describing takes at most one part in this many of a waiting rank's time.
const COST_RATIO: u64 = 200;

/// Fruitless polls between looks at the clock.
const POLLS: u32 = 128;

/// What a wait is for. It is asked only of one that has gone to sleep.
pub enum Awaited {
    All(Vec<Request>),
    Any(Vec<Request>),
    /// A message that fits this pattern.
    Message(Envelope),
    Unknown,
}

pub(crate) struct Entry {
    pub call: Call,
    pub since: u64,
    /// `None` for a rank that polls.
    pub awaited: Option<Awaited>,
}

#[derive(Default)]
pub(crate) struct Waits {
    sleeping: RefCell<Vec<Rc<Entry>>>,
    /// All communicators, and some that are gone.
    comms: RefCell<Vec<WeakComm>>,
    shown: Cell<bool>,
    next_showing: Cell<u64>,
    fruitless_polls: Cell<u32>,
    polling_since: Cell<u64>,
}

impl Waits {
    pub fn note_comm(&self, comm: &Comm) {
        let mut comms = self.comms.borrow_mut();
        if comms.len() == comms.capacity() {
            comms.retain(|comm| comm.upgrade().is_some());
            let alive = comms.len();
            comms.reserve(alive);
        }
        comms.push(comm.downgrade());
    }

    pub fn comms(&self) -> impl Iterator<Item = Comm> + use<> {
        self.comms.borrow().iter().filter_map(WeakComm::upgrade).collect::<Vec<_>>().into_iter()
    }

    fn show(&self, engine: &Engine, entries: &[Rc<Entry>], quiet: u64) {
        let begun = now();
        if begun < self.next_showing.get() || entries.iter().all(|e| begun < e.since + SLOW) {
            return;
        }
        let mut detail = stuck::waits(engine, entries);
        (detail.written, detail.quiet) = (begun, quiet);
        if !page().set_detail(Some(&detail)) {
            detail.comms.iter_mut().for_each(|comm| (comm.local, comm.remote) = (vec![], vec![]));
            page().set_detail(Some(&detail));
        }
        self.shown.set(true);
        self.next_showing.set(begun + SLOW.max((now() - begun) * COST_RATIO));
    }

    fn withdraw(&self) {
        if self.shown.replace(false) {
            page().set_detail(None);
        }
    }
}

/// One wait's place among the sleeping ones, from its first sleep to its end.
pub(crate) struct SlowWait<'a> {
    engine: &'a Engine,
    entry: Option<Rc<Entry>>,
}

impl<'a> SlowWait<'a> {
    #[inline(always)]
    pub fn new(engine: &'a Engine) -> Self {
        Self { engine, entry: None }
    }

    /// The wait is about to sleep, after `quiet` without anything happening.
    pub fn note_sleep(&mut self, quiet: Duration, awaited: &dyn Fn() -> Awaited) {
        if !is_watched() {
            return;
        }
        let (waits, call, quiet) = (&self.engine.waits, page().call(), quiet.as_millis() as u64);
        if self.entry.is_none() && call.is_inside() {
            let since = now().saturating_sub(quiet);
            let entry = self.entry.insert(Rc::new(Entry { call, since, awaited: Some(awaited()) }));
            waits.sleeping.borrow_mut().push(entry.clone());
        }
        waits.show(self.engine, &waits.sleeping.borrow(), quiet);
    }

    #[cold]
    fn end(engine: &Engine, entry: Rc<Entry>) {
        engine.waits.sleeping.borrow_mut().retain(|other| !Rc::ptr_eq(other, &entry));
        engine.waits.withdraw();
    }
}

impl Drop for SlowWait<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(entry) = self.entry.take() {
            Self::end(self.engine, entry);
        }
    }
}

impl Engine {
    /// A call that does not wait has made one round of progress.
    #[inline]
    pub(crate) fn note_poll(&self, moved: bool) {
        let polls = if moved { 0 } else { self.waits.fruitless_polls.get().wrapping_add(1) };
        self.waits.fruitless_polls.set(polls);
        if polls % POLLS == POLLS - 1 {
            self.show_polling(polls < POLLS);
            self.look_for_mismatches();
        }
    }

    #[cold]
    fn show_polling(&self, first: bool) {
        let waits = &self.waits;
        if first {
            waits.polling_since.set(now());
        }
        let since = waits.polling_since.get();
        if is_watched() && now() >= waits.next_showing.get().max(since + SLOW) {
            let mut entries = waits.sleeping.borrow().clone();
            entries.push(Rc::new(Entry { call: page().call(), since, awaited: None }));
            waits.show(self, &entries, now() - since);
        }
    }
}
