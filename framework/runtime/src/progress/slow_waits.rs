//! Which waits have turned slow, and when to tell the launcher of them.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use mortise_abi::pml::Envelope;
use mortise_link::detail::{Detail, now};
use mortise_link::page::Call;

use crate::progress::engine::Engine;
use crate::progress::request::Request;

/// Milliseconds after which a wait is described, and between descriptions.
const SLOW: u64 = 200;

/// Describing takes at most one part in this many of a waiting rank's time.
const COST_RATIO: u64 = 200;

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

pub(crate) type Describe = fn(&Engine, &[Rc<Entry>]) -> Detail;

#[derive(Default)]
pub(crate) struct Waits {
    sleeping: RefCell<Vec<Rc<Entry>>>,
    /// Puts waits in terms that the launcher understands. Without it, none is shown.
    pub describe: Cell<Option<Describe>>,
    shown: Cell<bool>,
    next_showing: Cell<u64>,
    polling_since: Cell<u64>,
}

impl Waits {
    /// A rank keeps testing or probing in vain. With `is_first`, it has only just begun to.
    pub fn note_polling(&self, engine: &Engine, is_first: bool) {
        if is_first {
            self.polling_since.set(now());
        }
        let (since, page) = (self.polling_since.get(), engine.process.page);
        if page.is_watched() && now() >= self.next_showing.get().max(since + SLOW) {
            let mut entries = self.sleeping.borrow().clone();
            entries.push(Rc::new(Entry { call: page.call(), since, awaited: None }));
            self.show(engine, &entries, now() - since);
        }
    }

    fn show(&self, engine: &Engine, entries: &[Rc<Entry>], quiet: u64) {
        let begun = now();
        if begun < self.next_showing.get() || entries.iter().all(|e| begun < e.since + SLOW) {
            return;
        }
        let Some(describe) = self.describe.get() else { return };
        let mut detail = describe(engine, entries);
        (detail.written, detail.quiet) = (begun, quiet);
        if !engine.process.page.set_detail(Some(&detail)) {
            detail.comms.iter_mut().for_each(|comm| (comm.local, comm.remote) = (vec![], vec![]));
            engine.process.page.set_detail(Some(&detail));
        }
        self.shown.set(true);
        self.next_showing.set(begun + SLOW.max((now() - begun) * COST_RATIO));
    }

    fn withdraw(&self, engine: &Engine) {
        if self.shown.replace(false) {
            engine.process.page.set_detail(None);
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
        if !self.engine.process.page.is_watched() {
            return;
        }
        let (waits, call, quiet) =
            (&self.engine.waits, self.engine.process.page.call(), quiet.as_millis() as u64);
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
        engine.waits.withdraw(engine);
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
