//! The host's side of each window.

use std::rc::Rc;

use mortise_abi::coll::TeamRef;
use mortise_abi::osc::{Site, WindowShape};
use mortise_abi::pml::{Envelope, Receipt};
use mortise_abi::{Buffer, Class, Context, Reduction, RequestId};
use mortise_plugin::Result;

use super::Extents;
use crate::ANY_SOURCE;
use crate::objects::Comm;
use crate::objects::info::Hints;
use crate::progress::network::OpenContext;
use crate::progress::request::Kind;
use crate::progress::windows::Registration;

pub(super) struct WindowSite {
    comm: Comm,
    shape: WindowShape,
    base: *mut u8,
    extents: Extents,
    hints: Rc<Hints>,
    context: Context,
    slot: u32,
    _open_context: Option<OpenContext>,
}

impl WindowSite {
    pub fn new(
        comm: &Comm,
        shape: WindowShape,
        base: *mut u8,
        extents: &Extents,
        hints: &Rc<Hints>,
    ) -> Self {
        let slot = comm.engine().windows.reserve();
        let (context, extents, hints) = (comm.next_child(), extents.clone(), hints.clone());
        let _open_context = comm.engine().open_context(context, comm.group().len());
        Self { comm: comm.clone(), shape, base, extents, hints, context, slot, _open_context }
    }

    /// Call it once: dropping the result frees the slot.
    pub fn registration(&self) -> Registration {
        Registration::new(self.comm.engine(), self.context, self.slot)
    }

    /// # Safety
    /// `buffer` is alive until the request ends, and a receive's is writable.
    unsafe fn post(&self, kind: Kind, source: i32, buffer: &Buffer) -> Result<RequestId> {
        let (engine, envelope) =
            (self.comm.engine(), Envelope { context: self.context, source, tag: 0 });
        let record = engine.requests.add_transfer(kind, envelope, *buffer)?;
        // SAFETY: the same contract.
        unsafe { engine.post(record) };
        Ok(record.id)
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
        self.comm.engine().reduction_with_identity(identity)
    }

    fn poll_again(&self, moved: bool) {
        let engine = self.comm.engine();
        engine.windows.wake(engine, self.slot, moved);
    }

    unsafe fn send(&self, to: u32, data: &Buffer) -> Result<RequestId> {
        let peer = self.comm.group().get(to);
        let peer = peer.ok_or_else(|| self.comm.bad_rank(Class::INTERN, "to", to as i32))?;
        let kind = Kind::Send { to: peer, dest: to as i32, synchronous: false };
        // SAFETY: the same contract.
        unsafe { self.post(kind, self.comm.rank() as i32, data) }
    }

    unsafe fn receive(&self, into: &Buffer) -> Result<RequestId> {
        // SAFETY: the same contract.
        unsafe { self.post(Kind::Receive, ANY_SOURCE, into) }
    }

    unsafe fn test(&self, request: RequestId) -> Result<Option<Receipt>> {
        let requests = &self.comm.engine().requests;
        let record = requests.get(request);
        (!record.is_active.get()).then(|| requests.finish(record).result()).transpose()
    }

    unsafe fn abandon(&self, request: RequestId) {
        let engine = self.comm.engine();
        let record = engine.requests.get(request);
        if record.is_active.get() && record.kind.get() == Kind::Receive {
            engine.or_abort(engine.pml().cancel(request));
        }
        engine.requests.release(record);
    }
}
