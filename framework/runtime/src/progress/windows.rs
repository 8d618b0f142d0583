//! The way from the progress loop to the component of each window.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use mortise_abi::btl::Done;
use mortise_abi::osc::WindowRef;
use mortise_abi::{Class, Context, Peer};
use mortise_plugin::Result;
use slab::Slab;

use crate::progress::engine::Engine;

/// The windows of one rank.
#[derive(Default)]
pub(crate) struct Windows(RefCell<Table>);

#[derive(Default)]
struct Table {
    slots: Slab<Slot>,
    by_context: BTreeMap<u64, u32>,
    /// Slots that asked for progress.
    ready: VecDeque<u32>,
}

#[derive(Default)]
struct Slot {
    module: Option<WindowRef>,
    queued: bool,
}

impl Windows {
    /// An empty slot, which its [`Registration`] frees again.
    pub(crate) fn reserve(&self) -> u32 {
        self.0.borrow_mut().slots.insert(Slot::default()) as u32
    }

    /// Has the window in `slot` polled in the next round.
    #[inline]
    pub(crate) fn wake(&self, engine: &Engine, slot: u32, moved: bool) {
        engine.defer_client(moved);
        let mut table = self.0.borrow_mut();
        if table
            .slots
            .get_mut(slot as usize)
            .is_some_and(|it| !std::mem::replace(&mut it.queued, true))
        {
            table.ready.push_back(slot);
        }
    }

    /// Gives a frame to the window whose context it starts with.
    pub fn deliver(&self, from: Peer, frame: &[u8]) -> Result<()> {
        let context = frame.first_chunk().map(|context| u64::from_le_bytes(*context));
        let slot = context.and_then(|context| self.0.borrow().by_context.get(&context).copied());
        self.module(slot, from)?.deliver(from, frame)
    }

    pub fn transfer_ended(&self, done: Done) -> Result<()> {
        self.module(Some((done.completion().token >> 32) as u32), done.peer())?.transfer_ended(done)
    }

    fn module(&self, slot: Option<u32>, peer: Peer) -> Result<WindowRef> {
        slot.and_then(|slot| self.0.borrow().slots.get(slot as usize)?.module.clone()).ok_or_else(
            || Class::WIN.error(format!("{peer} used a window that no longer exists here")),
        )
    }

    #[inline]
    pub fn run_ready(&self, engine: &Engine) {
        let count = self.0.borrow().ready.len();
        if count > 0 {
            self.run(engine, count);
        }
    }

    fn run(&self, engine: &Engine, count: usize) {
        for _ in 0..count {
            let mut table = self.0.borrow_mut();
            let Some(index) = table.ready.pop_front() else { break };
            let Some(slot) = table.slots.get_mut(index as usize) else { continue };
            slot.queued = false;
            let module = slot.module.clone();
            drop(table);
            module.inspect(|module| engine.or_abort(module.progress()));
        }
    }
}

/// A window's place in the table, until it is dropped.
pub(crate) struct Registration {
    engine: Rc<Engine>,
    context: Context,
    slot: u32,
}

impl Registration {
    pub fn new(engine: &Rc<Engine>, context: Context, slot: u32) -> Self {
        Self { engine: engine.clone(), context, slot }
    }

    pub fn fill(&self, module: &WindowRef) {
        let mut table = self.engine.windows.0.borrow_mut();
        table.slots[self.slot as usize].module = Some(module.clone());
        table.by_context.insert(self.context.0, self.slot);
    }
}

impl Drop for Registration {
    fn drop(&mut self) {
        let mut table = self.engine.windows.0.borrow_mut();
        table.by_context.remove(&self.context.0);
        let _slot = table.slots.remove(self.slot as usize);
        self.engine.pacer.is_target.update(|is_target| is_target && !table.slots.is_empty());
        drop(table);
    }
}
