//! From a call to its site: by a shortcut if it is like a recent call, else through the tables.

use std::cell::{OnceCell, RefCell};

use mortise_link::profile::Caller;

use super::callers::{Callers, Found, Linkage, Shortcut};
use super::python::Interpreter;
use super::stopwatch::SiteId;
use crate::process::activity::Function;
use crate::process::repeats::Origin;
use crate::progress::lock::RuntimeLock;
use crate::progress::word_hash::WordMap;

/// Places in each cache.
const RECENT: usize = 256;

/// The addresses of a function's name, and of a call in the program or of Python's code; then its line.
type Key = (usize, usize, u32);

pub(super) struct Sites {
    recent: RefCell<Box<Recent>>,
    all: RefCell<WordMap<Key, SiteId>>,
    callers: RefCell<Callers>,
    python: OnceCell<Option<Interpreter>>,
}

struct Recent {
    /// By the function's name.
    shortcuts: [Shortcut; RECENT],
    /// The function's name and the return address of a site, by that address.
    sites: [((usize, usize), SiteId); RECENT],
}

#[inline(always)]
fn place(address: usize) -> usize {
    ((address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> (64 - RECENT.ilog2())) as usize
}

impl Sites {
    pub fn new() -> Self {
        let shortcuts = std::array::from_fn(|_| Shortcut::default());
        let recent = Box::new(Recent { shortcuts, sites: [Default::default(); RECENT] }).into();
        let (all, python) = Default::default();
        Self { recent, all, python, callers: Callers::new().into() }
    }

    /// # Safety
    /// As for [`Callers::find`].
    #[inline(always)]
    pub unsafe fn recent(&self, function: &Function, anchor: usize) -> Option<SiteId> {
        let (name, recent) = (function.name.as_ptr().addr(), self.recent.borrow());
        // SAFETY: the same contract.
        let address = unsafe { recent.shortcuts[place(name)].follow(anchor) }?;
        let (key, site) = recent.sites[place(address)];
        (key == (name, address)).then_some(site)
    }

    /// Where a recent call comes from, if the program has called the entry point itself. That has a local
    /// at `entry`.
    ///
    /// # Safety
    /// As for [`Callers::find`].
    #[inline(always)]
    pub unsafe fn origin(
        &self,
        function: &Function,
        anchor: usize,
        entry: usize,
    ) -> Option<Origin> {
        let recent = self.recent.borrow();
        let shortcut = &recent.shortcuts[place(function.name.as_ptr().addr())];
        let slot = shortcut.slot_above(anchor, entry)?;
        // SAFETY: the same contract.
        let return_address = unsafe { self.recent(function, anchor).and(shortcut.follow(anchor)) }?;
        Some(Origin { anchor: entry, slot, return_address })
    }

    /// `add` makes a site that is new.
    ///
    /// # Safety
    /// As for [`Callers::find`].
    #[inline(never)]
    pub unsafe fn find(
        &self,
        (function, linkage): (&Function, Linkage),
        anchor: usize,
        lock: &RuntimeLock,
        add: &dyn Fn(Caller) -> SiteId,
    ) -> SiteId {
        let name = function.name.as_ptr().addr();
        let native = |address| {
            let mut all = self.all.borrow_mut();
            let new = || add(self.callers.borrow_mut().describe(address));
            *all.entry((name, address, 0)).or_insert_with(new)
        };
        let mut recent = self.recent.borrow_mut();
        let shortcut = &mut recent.shortcuts[place(name)];
        // SAFETY: the same contract.
        let found = unsafe { self.callers.borrow_mut().find(anchor, linkage, shortcut) };
        match found {
            Found::Native(address) => {
                let site = native(address);
                recent.sites[place(address)] = ((name, address), site);
                site
            }
            Found::Python(address) => {
                drop(recent);
                self.in_python(name, lock, add).unwrap_or_else(|| native(address))
            }
        }
    }

    /// Python is asked outside our lock, since a thread that holds Python's may be waiting for ours.
    fn in_python(
        &self,
        name: usize,
        lock: &RuntimeLock,
        add: &dyn Fn(Caller) -> SiteId,
    ) -> Option<SiteId> {
        let python = (*self.python.get_or_init(Interpreter::find))?;
        let (code, line) = lock.unlocked(|| python.position())?;
        let known = self.all.borrow().get(&(name, code, line)).copied();
        known.or_else(|| {
            let site = add(lock.unlocked(|| python.describe())?);
            self.all.borrow_mut().insert((name, code, line), site);
            Some(site)
        })
    }
}
