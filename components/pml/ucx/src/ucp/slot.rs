//! The memory of UCX's requests, one for each of the host's, and the callbacks that end them.
//!
//! S1. A [`Slot`] follows UCX's own part of the request in one allocation, and its address is what UCX
//!     takes for the request. It is only ever shared, and lives as long as the worker.
//! S2. It holds the host's request from before UCX gets that buffer until UCX has called back. The
//!     host uses the request's number again only after that, and after the pml has returned.

use std::alloc::{self, Layout};
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::ptr::NonNull;
use std::rc::Rc;

use mortise_sdk::pml::{Receipt, ReceiveRequest, SendRequest};
use mortise_sdk::{Host, RequestId};

use super::Arrival;
use super::ffi::*;
use crate::table::Table;

/// What the callbacks leave to the worker.
pub struct Ends {
    host: Host,
    pub has_news: Cell<bool>,
    pub sends: RefCell<VecDeque<(SendRequest, ucs_status_t)>>,
    /// With the source that the receive named, unless it was for a control message.
    pub receive_failure: Cell<(ucs_status_t, Option<i32>)>,
}

pub struct Slot {
    pub send: Cell<Option<SendRequest>>,
    pub receive: Cell<Option<ReceiveRequest>>,
    /// That of the receive's block.
    pub base: Cell<u32>,
    pub ends: Rc<Ends>,
}

pub struct Slots {
    by_request: Table<NonNull<Slot>>,
    layout: Layout,
    /// Where the slot lies in that.
    offset: usize,
    pub ends: Rc<Ends>,
}

impl Slots {
    pub fn new(host: &Host, request_size: usize) -> Self {
        /// A cache line, as UCX gives its own requests.
        const ALIGNMENT: usize = 64;
        let offset = request_size.next_multiple_of(ALIGNMENT);
        let layout = Layout::from_size_align(offset + size_of::<Slot>(), ALIGNMENT);
        let (has_news, sends, receive_failure) = Default::default();
        let ends = Rc::new(Ends { host: host.clone(), has_news, sends, receive_failure });
        let layout = layout.expect("a request has some hundred bytes");
        Self { by_request: Table::default(), layout, offset, ends }
    }

    /// The slot of a request, and the same as UCX takes it.
    #[inline(always)]
    pub fn get(&mut self, id: RequestId) -> (&Slot, Pointer) {
        let slot = match *self.by_request.entry(id) {
            Some(slot) => slot,
            None => self.allocate(id),
        };
        // SAFETY: S1.
        (unsafe { slot.as_ref() }, slot.as_ptr().cast())
    }

    #[cold]
    fn allocate(&mut self, id: RequestId) -> NonNull<Slot> {
        let (send, receive, base) = Default::default();
        // SAFETY: the layout is not empty, and has an aligned slot at `offset`.
        let slot = unsafe {
            let start = NonNull::new(alloc::alloc_zeroed(self.layout));
            let start = start.unwrap_or_else(|| alloc::handle_alloc_error(self.layout));
            let slot = start.add(self.offset).cast();
            slot.write(Slot { send, receive, base, ends: self.ends.clone() });
            slot
        };
        *self.by_request.entry(id).insert(slot)
    }

    /// Lets go of the host's requests, which may be gone. Gives the receives that UCX still has.
    pub fn abandon(&self) -> Vec<Pointer> {
        // SAFETY: S1.
        let is_receive = |slot: &&NonNull<Slot>| unsafe { slot.as_ref() }.receive.take().is_some();
        self.by_request.values().filter(is_receive).map(|slot| slot.as_ptr().cast()).collect()
    }
}

impl Drop for Slots {
    fn drop(&mut self) {
        for slot in self.by_request.values() {
            // SAFETY: `allocate` made it so, and the worker has been destroyed (S1).
            unsafe {
                slot.drop_in_place();
                alloc::dealloc(slot.as_ptr().cast::<u8>().sub(self.offset), self.layout);
            }
        }
    }
}

/// # Safety
/// `request` is a slot.
pub unsafe extern "C" fn on_sent(request: Pointer, status: ucs_status_t, _: Pointer) {
    // SAFETY: S1.
    let Slot { send, ends, .. } = unsafe { &*request.cast::<Slot>() };
    ends.sends.borrow_mut().extend(send.take().map(|request| (request, status)));
    ends.has_news.set(true);
}

/// # Safety
/// `request` is a slot, and `found` describes the message if one has matched.
pub unsafe extern "C" fn on_received(
    request: Pointer,
    status: ucs_status_t,
    found: *const ucp_tag_recv_info_t,
    _: Pointer,
) {
    // SAFETY: S1.
    let Slot { receive, base, ends, .. } = unsafe { &*request.cast::<Slot>() };
    let Some(request) = receive.take() else { return };
    let receipt = match status {
        UCS_OK | UCS_ERR_MESSAGE_TRUNCATED => {
            // SAFETY: by the contract above.
            let mut arrival = Arrival::from(unsafe { &*found });
            if status != UCS_OK {
                // The host knows a truncation by the length, which UCX does not promise then.
                arrival.len = arrival.len.max(request.buffer().len() + 1);
            }
            arrival.receipt(request.envelope(), base.get())
        }
        UCS_ERR_CANCELED => Receipt::CANCELLED,
        failure => {
            ends.receive_failure.set((failure, Some(request.envelope().source)));
            return ends.has_news.set(true);
        }
    };
    request.complete(&ends.host, &receipt);
}
