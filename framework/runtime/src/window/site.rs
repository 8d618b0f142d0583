//! The host's side of each window, and the way from the progress loop to its component.

use std::cell::RefCell;
use std::collections::{BTreeMap, VecDeque};
use std::rc::Rc;

use mortise_abi::btl::{Event, News};
use mortise_abi::coll::TeamRef;
use mortise_abi::osc::{Site, WindowRef, WindowShape};
use mortise_abi::pml::{Envelope, Receipt};
use mortise_abi::{Buffer, Class, Context, Reduction, RequestId};
use mortise_plugin::Result;

use super::Extents;
use crate::engine::Engine;
use crate::info::Hints;
use crate::op::reduction_with_identity;
use crate::request::Kind;
use crate::{ANY_SOURCE, Comm};

/// The windows of one rank.
#[derive(Default)]
pub(crate) struct Windows(RefCell<Table>);

#[derive(Default)]
struct Table {
    slots: Vec<Slot>,
    free: Vec<u32>,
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
    /// Hands a btl's event to the window that it names.
    ///
    /// # Safety
    /// The btl has not been polled since.
    #[inline(never)]
    pub unsafe fn deliver(&self, event: &Event) -> Result<()> {
        let table = self.0.borrow();
        // SAFETY: the same contract.
        let slot = match unsafe { event.news() } {
            News::Frame(bytes) => {
                let context = bytes.first_chunk().map(|context| u64::from_le_bytes(*context));
                context.and_then(|context| table.by_context.get(&context).copied())
            }
            News::Done(token) => Some((token >> 32) as u32),
        };
        let module = slot.and_then(|slot| table.slots.get(slot as usize)?.module.clone());
        drop(table);
        let module = module.ok_or_else(|| {
            Class::WIN.error(format!("{} used a window that no longer exists here", event.peer()))
        })?;
        // SAFETY: the same contract.
        unsafe { module.deliver(event) }
    }

    #[inline(always)]
    pub fn any_ready(&self) -> bool {
        !self.0.borrow().ready.is_empty()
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
            let slot = &mut table.slots[index as usize];
            slot.queued = false;
            let module = slot.module.clone();
            drop(table);
            module.inspect(|module| engine.vital(module.progress()));
        }
    }
}

/// A window's place in the table, until it is dropped.
pub(super) struct Registration {
    engine: Rc<Engine>,
    context: Context,
    slot: u32,
}

impl Registration {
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
        table.free.push(self.slot);
        let _module = table.slots[self.slot as usize].module.take();
        drop(table);
    }
}

pub(super) struct WindowSite {
    comm: Comm,
    shape: WindowShape,
    base: *mut u8,
    extents: Extents,
    hints: Rc<Hints>,
    context: Context,
    slot: u32,
}

impl WindowSite {
    pub fn new(
        comm: &Comm,
        shape: WindowShape,
        base: *mut u8,
        extents: &Extents,
        hints: &Rc<Hints>,
    ) -> Self {
        let mut table = comm.engine().windows.0.borrow_mut();
        let slot = table.free.pop().unwrap_or_else(|| {
            table.slots.push(Slot::default());
            table.slots.len() as u32 - 1
        });
        let (context, extents, hints) = (comm.next_child(), extents.clone(), hints.clone());
        Self { comm: comm.clone(), shape, base, extents, hints, context, slot }
    }

    /// Call it once: dropping the result frees the slot.
    pub fn registration(&self) -> Registration {
        Registration { engine: self.comm.engine().clone(), context: self.context, slot: self.slot }
    }

    fn add(&self, kind: Kind, source: i32, buffer: &Buffer) -> Result<(RequestId, Envelope)> {
        let envelope = Envelope { context: self.context, source, tag: 0 };
        let requests = &self.comm.engine().requests;
        let id =
            requests.add(kind, |record| (record.envelope, record.room) = (envelope, buffer.len()));
        Ok((id?, envelope))
    }
}

impl Site for WindowSite {
    fn shape(&self) -> WindowShape {
        self.shape
    }

    fn team(&self) -> TeamRef {
        self.comm.team().handle().clone()
    }

    fn size_at(&self, rank: u32) -> usize {
        self.extents.at(rank).size
    }

    fn alignment(&self) -> usize {
        self.extents.alignment
    }

    fn base(&self) -> *mut u8 {
        self.base
    }

    fn hint(&self, key: &str) -> Option<String> {
        self.hints.consult(key)
    }

    fn context(&self) -> Context {
        self.context
    }

    fn token_prefix(&self) -> u32 {
        self.slot
    }

    fn reduction(&self, identity: u32) -> Result<Reduction> {
        reduction_with_identity(identity)
    }

    fn poll_again(&self, moved: bool) {
        let engine = self.comm.engine();
        engine.moved.update(|before| before || moved);
        let mut table = engine.windows.0.borrow_mut();
        if !std::mem::replace(&mut table.slots[self.slot as usize].queued, true) {
            table.ready.push_back(self.slot);
        }
    }

    unsafe fn send(&self, to: u32, data: &Buffer) -> Result<RequestId> {
        let peer = self.comm.group().get(to);
        let peer = peer.ok_or_else(|| self.comm.bad_rank(Class::INTERN, "to", to as i32))?;
        let (id, envelope) = self.add(Kind::Send, self.comm.rank() as i32, data)?;
        // SAFETY: the same contract.
        unsafe { self.comm.engine().pml().send(peer, &envelope, data, false, id) }.map(|()| id)
    }

    unsafe fn receive(&self, into: &Buffer) -> Result<RequestId> {
        let (id, pattern) = self.add(Kind::Receive, ANY_SOURCE, into)?;
        // SAFETY: the same contract.
        unsafe { self.comm.engine().pml().receive(&pattern, into, id) }.map(|()| id)
    }

    fn test(&self, request: RequestId) -> Result<Option<Receipt>> {
        let requests = &self.comm.engine().requests;
        (!requests.is_active(request)).then(|| requests.finish(request).result()).transpose()
    }

    fn abandon(&self, request: RequestId) {
        let (engine, requests) = (self.comm.engine(), &self.comm.engine().requests);
        if requests.is_active(request)
            && requests.with(request, |record| record.kind) == Kind::Receive
        {
            engine.vital(engine.pml().cancel(request));
        }
        requests.release(request);
    }
}
