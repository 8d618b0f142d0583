//! UCX's worker: its endpoints, its queues of tagged messages, and its progress.
//!
//! Invariant: all memory that UCX is given outlives its use. A request's does since the request stays in
//! its slot (S2); a control message's lies in a box that is kept beside the request, or in the worker.

use std::cell::{Cell, OnceCell};
use std::collections::VecDeque;
use std::ptr::{self, NonNull};
use std::rc::Rc;

use mortise_sdk::pml::{ReceiveRequest, SendRequest};
use mortise_sdk::{Buffer, Host, RequestId, Result};

use super::context::Context;
use super::datatype::Generic;
use super::ffi::*;
use super::slot::{Ends, Slots, on_received, on_sent};
use super::status_of;
use crate::control;
use crate::tags::{CONTROL, Pattern};

type ControlBytes = [u8; control::LEN];

/// The way to one peer's worker.
pub struct Endpoint(Pointer);

/// What is known of a message before it is received.
#[derive(Clone, Copy)]
pub struct Arrival {
    pub tag: u64,
    pub len: usize,
}

impl From<&ucp_tag_recv_info_t> for Arrival {
    #[inline(always)]
    fn from(found: &ucp_tag_recv_info_t) -> Self {
        Self { tag: found.sender_tag, len: found.length }
    }
}

/// A message that has been taken out of UCX's queue, and is yet to be received.
pub struct Message(NonNull<std::ffi::c_void>, Arrival);

impl Message {
    pub fn arrival(&self) -> Arrival {
        self.1
    }
}

#[derive(Clone, Copy)]
pub enum SendMode {
    Standard,
    /// An early end counts for more than an early delivery.
    Eager,
    Synchronous,
}

/// A request that UCX has allocated and that nobody waits for, with the bytes that it sends.
struct Background(Pointer, Option<Box<ControlBytes>>);

/// Where control messages arrive, one at a time. UCX writes it until `is_full` is set.
struct Mailbox {
    bytes: Cell<ControlBytes>,
    request: Cell<Pointer>,
    is_full: Cell<bool>,
    ends: Rc<Ends>,
}

/// Its fields are dropped in the order that UCX needs.
pub struct Worker {
    api: Api,
    handle: Pointer,
    slots: Slots,
    mailbox: Rc<Mailbox>,
    background: VecDeque<Background>,
    flush: Option<Pointer>,
    silenced: OnceCell<()>,
    datatype: Generic,
    context: Context,
}

impl Worker {
    pub fn new(api: Api, host: &Host) -> Result<Self> {
        let (context, datatype) = (Context::new(api, host)?, Generic::new(api)?);
        let slots = Slots::new(host, context.request_size()?);
        let params = ucp_worker_params_t {
            field_mask: UCP_WORKER_PARAM_FIELD_THREAD_MODE | UCP_WORKER_PARAM_FIELD_FLAGS,
            thread_mode: UCS_THREAD_MODE_SERIALIZED,
            cpu_mask: [0; 16],
            events: 0,
            user_data: 0,
            event_fd: -1,
            flags: UCP_WORKER_FLAG_IGNORE_REQUEST_LEAK,
        };
        let mut handle = ptr::null_mut();
        // SAFETY: the fields that the mask names are filled.
        let status = unsafe { (api.ucp_worker_create)(context.handle, &params, &mut handle) };
        api.check("ucp_worker_create", status)?;
        let (bytes, request, is_full) = Default::default();
        let mailbox = Rc::new(Mailbox { bytes, request, is_full, ends: slots.ends.clone() });
        let (background, flush, silenced) = Default::default();
        let worker =
            Self { api, handle, slots, mailbox, background, flush, silenced, datatype, context };
        worker.await_control().map(|()| worker)
    }

    pub fn transports(&self) -> Vec<String> {
        self.context.transports()
    }

    /// What [`Worker::connect`] takes in another process.
    pub fn address(&self) -> Result<Vec<u8>> {
        let mut found = ucp_worker_attr_t {
            field_mask: UCP_WORKER_ATTR_FIELD_ADDRESS,
            thread_mode: 0,
            address_flags: 0,
            address: ptr::null_mut(),
            address_length: 0,
        };
        // SAFETY: it writes only the address and its length, and those bytes are ours to release.
        unsafe {
            let status = (self.api.ucp_worker_query)(self.handle, &mut found);
            self.api.check("ucp_worker_query", status)?;
            let address = std::slice::from_raw_parts(found.address, found.address_length).to_vec();
            (self.api.ucp_worker_release_address)(self.handle, found.address);
            Ok(address)
        }
    }

    /// `address` is from the card of a peer, which is trusted as UCX trusts it.
    pub fn connect(&self, address: &[u8]) -> Result<Endpoint> {
        /// Without a handler UCX complains of each peer that ends first. A send to one still fails.
        extern "C" fn ignore(_: Pointer, _: Pointer, _: ucs_status_t) {}
        let params = ucp_ep_params_t {
            field_mask: UCP_EP_PARAM_FIELD_REMOTE_ADDRESS | UCP_EP_PARAM_FIELD_ERR_HANDLER,
            address: address.as_ptr(),
            err_mode: 0,
            err_handler: ucp_err_handler_t { cb: ignore, arg: 0 },
        };
        let mut endpoint = ptr::null_mut();
        // SAFETY: the fields that the mask names are filled, and the address is a worker's.
        let status = unsafe { (self.api.ucp_ep_create)(self.handle, &params, &mut endpoint) };
        self.api.check("ucp_ep_create", status).map(|()| Endpoint(endpoint))
    }

    /// Closes it once all that was sent has left.
    pub fn disconnect(&mut self, endpoint: Endpoint) {
        self.silenced.get_or_init(|| self.api.silence_flushes());
        // SAFETY: U2, and the endpoint is used up.
        let result =
            unsafe { (self.api.ucp_ep_close_nbx)(endpoint.0, &ucp_request_param_t::with(0)) };
        let _the_peer_may_have_gone = self.detach("ucp_ep_close_nbx", result, None);
    }

    /// Whether [`Worker::send_now`] is worth trying. No transport takes more in the call itself.
    #[inline(always)]
    pub fn may_send_now(data: &Buffer) -> bool {
        data.len() <= 8 << 10 && data.as_contiguous().is_some()
    }

    /// # Safety
    /// `data` is readable.
    #[inline(always)]
    pub unsafe fn send_now(&self, to: &Endpoint, tag: u64, data: &Buffer) -> Result<bool> {
        const AT_ONCE: &ucp_request_param_t =
            &ucp_request_param_t::with(UCP_OP_ATTR_FLAG_FORCE_IMM_CMPL);
        let Some(start) = data.as_contiguous() else { return Ok(false) };
        // SAFETY: U2; with that flag, UCX does not use the data after the call.
        let result =
            unsafe { (self.api.ucp_tag_send_nbx)(to.0, start.cast(), data.len(), tag, AT_ONCE) };
        match status_of(result) {
            UCS_OK => Ok(true),
            UCS_ERR_NO_RESOURCE => Ok(false),
            failure => Err(self.api.error("ucp_tag_send_nbx", failure)),
        }
    }

    /// Gives the request back if it has ended at once. Otherwise [`Worker::take_sent`] will.
    #[inline(always)]
    pub fn send(
        &mut self,
        to: &Endpoint,
        tag: u64,
        request: SendRequest,
        mode: SendMode,
    ) -> Result<Option<SendRequest>> {
        let (send, flags) = match mode {
            SendMode::Standard => (self.api.ucp_tag_send_nbx, 0),
            SendMode::Eager => (self.api.ucp_tag_send_nbx, UCP_OP_ATTR_FLAG_FAST_CMPL),
            SendMode::Synchronous => (self.api.ucp_tag_send_sync_nbx, 0),
        };
        let (slot, memory) = self.slots.get(request.id());
        let mut param = in_slot(memory, on_sent as SendCallback as _, flags);
        let (data, count) = self.datatype.describe(request.buffer(), &mut param);
        slot.send.set(Some(request));
        // SAFETY: U2, S1 and S2.
        match status_of(unsafe { send(to.0, data, count, tag, &param) }) {
            UCS_OK => Ok(slot.send.take()),
            UCS_INPROGRESS => Ok(None),
            failure => Err(self.api.error("ucp_tag_send_nbx", failure)),
        }
    }

    pub fn take_sent(&mut self) -> Option<(SendRequest, Result<()>)> {
        let (request, status) = self.slots.ends.sends.borrow_mut().pop_front()?;
        Some((request, self.api.check("send", status)))
    }

    /// Completes the request when it ends.
    #[inline(always)]
    pub fn receive(&mut self, pattern: &Pattern, request: ReceiveRequest) -> Result<()> {
        let (data, count, param) = self.lend(pattern.base, request);
        let Pattern { bits, mask, .. } = *pattern;
        // SAFETY: S1 and S2.
        let result =
            unsafe { (self.api.ucp_tag_recv_nbx)(self.handle, data, count, bits, mask, &param) };
        self.require_started("ucp_tag_recv_nbx", result)
    }

    /// Likewise, for a message in the block at `base`.
    pub fn receive_message(
        &mut self,
        Message(message, _): Message,
        base: u32,
        request: ReceiveRequest,
    ) -> Result<()> {
        let ((data, count, param), receive) =
            (self.lend(base, request), self.api.ucp_tag_msg_recv_nbx);
        // SAFETY: U2, S1 and S2; the message is used up.
        let result = unsafe { receive(self.handle, data, count, message.as_ptr(), &param) };
        self.require_started("ucp_tag_msg_recv_nbx", result)
    }

    /// Puts a receive into its slot. UCX calls back even if it ends at once, since not all versions
    /// describe the message otherwise.
    #[inline(always)]
    fn lend(
        &mut self,
        base: u32,
        request: ReceiveRequest,
    ) -> (Pointer, usize, ucp_request_param_t) {
        let (slot, memory) = self.slots.get(request.id());
        let callback = on_received as ReceiveCallback as _;
        let mut param = in_slot(memory, callback, UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        let (data, count) = self.datatype.describe(request.buffer(), &mut param);
        slot.base.set(base);
        slot.receive.set(Some(request));
        (data, count, param)
    }

    #[inline(always)]
    fn require_started(&self, function: &str, result: ucs_status_ptr_t) -> Result<()> {
        match status_of(result) {
            UCS_INPROGRESS => Ok(()),
            failure => Err(self.api.error(function, failure)),
        }
    }

    /// Does nothing for a request that is no receive of ours.
    pub fn cancel_receive(&mut self, id: RequestId) {
        let (slot, memory) = self.slots.get(id);
        if let Some(request) = slot.receive.take() {
            slot.receive.set(Some(request));
            // SAFETY: UCX has that request (S2).
            unsafe { (self.api.ucp_request_cancel)(self.handle, memory) };
        }
    }

    /// Fails if a receive has.
    pub fn check_receives(&self) -> Result<()> {
        let (status, source) = self.slots.ends.receive_failure.get();
        self.api.check("receive", status).map_err(|error| {
            match source.filter(|rank| *rank >= 0) {
                Some(rank) => error.context(format!("a message from rank {rank} is lost")),
                None => error.context("a message is lost"),
            }
            .help("see whether its sender has died; `-x UCX_LOG_LEVEL=info` tells more")
        })
    }

    /// The oldest unmatched message that matches.
    #[inline(always)]
    pub fn probe(&self, pattern: &Pattern) -> Option<Arrival> {
        self.search(pattern, false).map(|message| message.1)
    }

    /// Likewise, and takes it out of the queue.
    pub fn take(&self, pattern: &Pattern) -> Option<Message> {
        self.search(pattern, true)
    }

    #[inline(always)]
    fn search(&self, pattern: &Pattern, remove: bool) -> Option<Message> {
        let (Pattern { bits, mask, .. }, probe) = (*pattern, self.api.ucp_tag_probe_nb);
        let mut found = ucp_tag_recv_info_t { sender_tag: 0, length: 0 };
        // SAFETY: it only fills `found`.
        let message = unsafe { probe(self.handle, bits, mask, remove.into(), &mut found) };
        Some(Message(NonNull::new(message)?, Arrival::from(&found)))
    }

    /// Receives none of a message's data, which ends its send.
    pub fn discard(&mut self, Message(message, _): Message) -> Result<()> {
        let param = ucp_request_param_t::with(UCP_OP_ATTR_FLAG_NO_IMM_CMPL);
        let receive = self.api.ucp_tag_msg_recv_nbx;
        // SAFETY: U2; the message is used up, and nothing is written.
        let result = unsafe { receive(self.handle, ptr::null_mut(), 0, message.as_ptr(), &param) };
        self.detach("ucp_tag_msg_recv_nbx", result, None)
    }

    pub fn send_control(&mut self, to: &Endpoint, bytes: ControlBytes) -> Result<()> {
        let (mut bytes, param) = (Box::new(bytes), ucp_request_param_t::with(0));
        let (start, send) = (bytes.as_mut_ptr().cast(), self.api.ucp_tag_send_nbx);
        // SAFETY: U2, and the box is kept until the request has ended.
        let result = unsafe { send(to.0, start, control::LEN, CONTROL, &param) };
        self.detach("ucp_tag_send_nbx", result, Some(bytes))
    }

    fn await_control(&self) -> Result<()> {
        unsafe extern "C" fn on_control(
            _: Pointer,
            status: ucs_status_t,
            _: *const ucp_tag_recv_info_t,
            mailbox: Pointer,
        ) {
            // SAFETY: it is the worker's, which outlives the request.
            let Mailbox { is_full, ends, .. } = unsafe { &*mailbox.cast::<Mailbox>() };
            if status == UCS_OK {
                is_full.set(true)
            } else {
                ends.receive_failure.set((status, None))
            }
            ends.has_news.set(true);
        }
        let fields = UCP_OP_ATTR_FIELD_CALLBACK | UCP_OP_ATTR_FIELD_USER_DATA;
        let param = ucp_request_param_t {
            cb: on_control as ReceiveCallback as _,
            user_data: Rc::as_ptr(&self.mailbox).cast_mut().cast(),
            ..ucp_request_param_t::with(fields | UCP_OP_ATTR_FLAG_NO_IMM_CMPL)
        };
        let (into, receive) = (self.mailbox.bytes.as_ptr().cast(), self.api.ucp_tag_recv_nbx);
        // SAFETY: the mailbox outlives the request, and is not read until that has ended.
        let result = unsafe { receive(self.handle, into, control::LEN, CONTROL, u64::MAX, &param) };
        self.require_started("ucp_tag_recv_nbx", result).map(|()| self.mailbox.request.set(result))
    }

    pub fn take_control(&mut self) -> Result<Option<ControlBytes>> {
        if !self.mailbox.is_full.take() {
            return Ok(None);
        }
        let bytes = self.mailbox.bytes.get();
        // SAFETY: UCX allocated the request, which has ended.
        unsafe { (self.api.ucp_request_free)(self.mailbox.request.take()) };
        self.await_control().map(|()| Some(bytes))
    }

    /// Leaves a request that UCX may have allocated to [`Worker::reap`].
    fn detach(
        &mut self,
        function: &str,
        result: ucs_status_ptr_t,
        bytes: Option<Box<ControlBytes>>,
    ) -> Result<()> {
        match status_of(result) {
            UCS_INPROGRESS => self.background.push_back(Background(result, bytes)),
            status => self.api.check(function, status)?,
        }
        self.slots.ends.has_news.set(true);
        Ok(())
    }

    /// Frees the requests in the background up to the first that has not ended, which goes last.
    pub fn reap(&mut self) {
        while let Some(oldest) = self.background.pop_front() {
            if !self.free_if_ended(oldest.0) {
                return self.background.push_back(oldest);
            }
            drop(oldest.1);
        }
    }

    /// `request` is from UCX, and is not used again if this says so.
    fn free_if_ended(&self, request: Pointer) -> bool {
        // SAFETY: by the rule above, which the two callers keep.
        unsafe {
            let has_ended = (self.api.ucp_request_check_status)(request) != UCS_INPROGRESS;
            has_ended.then(|| (self.api.ucp_request_free)(request)).is_some()
        }
    }

    /// Whether anything happened.
    #[inline(always)]
    pub fn progress(&mut self) -> bool {
        // SAFETY: U1; no reference to what the callbacks change is alive.
        unsafe { (self.api.ucp_worker_progress)(self.handle) != 0 }
    }

    /// Whether a send has ended, a control message has come or a receive has failed since the last call.
    #[inline(always)]
    pub fn has_news(&self) -> bool {
        self.slots.ends.has_news.get() && self.slots.ends.has_news.take()
    }

    /// It turns readable on the first event after [`Worker::arm`].
    pub fn descriptor(&self) -> Option<i32> {
        let mut descriptor = -1;
        // SAFETY: it only writes that number.
        let status = unsafe { (self.api.ucp_worker_get_efd)(self.handle, &mut descriptor) };
        (status == UCS_OK).then_some(descriptor)
    }

    /// False if there is work already.
    pub fn arm(&mut self) -> Result<bool> {
        // SAFETY: U1.
        match unsafe { (self.api.ucp_worker_arm)(self.handle) } {
            UCS_ERR_BUSY => Ok(false),
            status => {
                self.api.check("ucp_worker_arm", status)?;
                Ok(!self.slots.ends.has_news.get())
            }
        }
    }

    /// Begins to wait until all that has been sent is at its peers, or never will be.
    pub fn begin_flush(&mut self) {
        self.silenced.get_or_init(|| self.api.silence_flushes());
        self.background.extend(self.flush.take().map(|earlier| Background(earlier, None)));
        // SAFETY: U1.
        let result =
            unsafe { (self.api.ucp_worker_flush_nbx)(self.handle, &ucp_request_param_t::with(0)) };
        self.flush = (status_of(result) == UCS_INPROGRESS).then_some(result);
    }

    pub fn is_flushed(&mut self) -> bool {
        self.flush = self.flush.filter(|request| !self.free_if_ended(*request));
        self.flush.is_none()
    }
}

#[inline(always)]
fn in_slot(request: Pointer, cb: *const std::ffi::c_void, flags: u32) -> ucp_request_param_t {
    let fields = UCP_OP_ATTR_FIELD_REQUEST | UCP_OP_ATTR_FIELD_CALLBACK;
    ucp_request_param_t { request, cb, ..ucp_request_param_t::with(fields | flags) }
}

impl Drop for Worker {
    /// UCX complains of every receive and message that it still has.
    fn drop(&mut self) {
        let mailbox = Some(self.mailbox.request.get()).filter(|request| !request.is_null());
        for request in self.slots.abandon().into_iter().chain(mailbox) {
            // SAFETY: UCX has that request, or has ended it, and it has not been freed.
            unsafe { (self.api.ucp_request_cancel)(self.handle, request) };
        }
        while let Some(message) = self.take(&Pattern::EVERYTHING) {
            let _nobody_waits_for_it = self.discard(message);
        }
        // SAFETY: it closes the endpoints too, and nothing uses either after this.
        unsafe { (self.api.ucp_worker_destroy)(self.handle) };
    }
}
