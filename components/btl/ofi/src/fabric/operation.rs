//! Hands operations to the provider.
//!
//! The provider owns an operation's context until it completes, so contexts never move.
//! F1 is the parent module's rule for handles.

use std::ffi::{c_int, c_void};
use std::mem::offset_of;

use mortise_sdk::btl::AtomicOp;
use mortise_sdk::{Peer, Result};

use super::Endpoint;
use super::ffi::*;

/// A local buffer, and the provider's descriptor for them.
#[derive(Clone, Copy)]
pub struct Local {
    pub address: *mut u8,
    pub len: usize,
    pub descriptor: *mut c_void,
}

/// A place in registered memory, as the provider names it.
#[derive(Clone, Copy)]
pub struct Target {
    pub offset: u64,
    pub key: u64,
}

#[derive(Clone, Copy)]
pub enum Operation {
    Send,
    Receive,
    SendTagged(u64),
    ReceiveTagged(u64),
    Put(Target),
    Get(Target),
    /// The local bytes are [`AtomicWords`].
    Atomic {
        target: Target,
        op: c_int,
        is_wide: bool,
    },
}

/// What the provider reads and writes for an atomic. A 32-bit value is at the start of its word.
#[repr(C)]
pub struct AtomicWords {
    pub operand: u64,
    pub compare: u64,
    pub result: u64,
}

const ATOMIC_OPS: [(AtomicOp, c_int); 6] = [
    (AtomicOp::ADD, FI_SUM),
    (AtomicOp::AND, FI_BAND),
    (AtomicOp::OR, FI_BOR),
    (AtomicOp::XOR, FI_BXOR),
    (AtomicOp::SWAP, FI_ATOMIC_WRITE),
    (AtomicOp::COMPARE_SWAP, FI_CSWAP),
];

/// libfabric's name for `op`.
pub fn atomic_op(op: AtomicOp) -> Option<c_int> {
    ATOMIC_OPS.iter().find(|(ours, _)| *ours == op).map(|(_, theirs)| *theirs)
}

impl Endpoint {
    /// Whether the provider has every atomic operation, in both widths.
    pub fn has_atomics(&self) -> bool {
        let Ok(handle) = self.handle() else { return false };
        let has = |op, datatype| {
            // SAFETY: F1, since the endpoint was opened with `FI_ATOMIC`.
            unsafe {
                let ops = &*(*handle.0).atomic;
                let valid = if op == FI_CSWAP { ops.compwritevalid } else { ops.readwritevalid };
                valid(handle.0, datatype, op, &mut 0) == 0
            }
        };
        self.provider().has_atomics
            && ATOMIC_OPS.iter().all(|&(_, op)| has(op, FI_UINT32) && has(op, FI_UINT64))
    }

    /// Starts an operation with the endpoint `peer`; receives take from any. False means that the
    /// provider has no room until it has made progress.
    ///
    /// # Safety
    /// No other operation has this number, and `local` stays valid, until this one has ended or
    /// the endpoint is dropped. The provider supports the operation.
    pub unsafe fn post(
        &mut self,
        number: usize,
        operation: Operation,
        local: Local,
        peer: u64,
    ) -> Result<bool> {
        assert!(number < self.contexts.len(), "there is no operation {number}");
        let context = self.contexts.as_mut_ptr().wrapping_add(number).cast();
        // SAFETY: by the contract above.
        unsafe { self.post_with(context, operation, local, peer) }
    }

    /// Sends `peer` a message without bytes, whose end shows that the fabric gets through. `local`
    /// is any registered buffer.
    pub fn greet(&mut self, peer: Peer, address: u64, local: Local) -> Result<bool> {
        let mut context = Box::new(fi_context2 { internal: [0; _] });
        let (pointer, nothing) = (&raw mut *context, Local { len: 0, ..local });
        // SAFETY: no byte is read, and the context is kept until the message has ended.
        let is_posted =
            unsafe { self.post_with(pointer.cast(), Operation::Send, nothing, address) }?;
        if is_posted {
            self.greetings.insert(pointer.addr(), (peer, context));
        }
        Ok(is_posted)
    }

    /// # Safety
    /// As for `post`, with `context` in place of the number.
    #[inline]
    unsafe fn post_with(
        &self,
        context: *mut c_void,
        operation: Operation,
        Local { address, len, descriptor }: Local,
        peer: u64,
    ) -> Result<bool> {
        let (ep, anyone) = (self.handle()?.0, FI_ADDR_UNSPEC);
        // SAFETY: F1, and by the contract above.
        let (name, result) = unsafe {
            let fid_ep { msg, tagged, rma, atomic, .. } = *ep;
            match operation {
                Operation::Send => {
                    ("fi_send", ((*msg).send)(ep, address, len, descriptor, peer, context))
                }
                Operation::Receive => {
                    ("fi_recv", ((*msg).recv)(ep, address, len, descriptor, anyone, context))
                }
                Operation::SendTagged(tag) => {
                    ("fi_tsend", ((*tagged).send)(ep, address, len, descriptor, peer, tag, context))
                }
                Operation::ReceiveTagged(tag) => {
                    let receive = (*tagged).recv;
                    ("fi_trecv", receive(ep, address, len, descriptor, anyone, tag, 0, context))
                }
                Operation::Get(Target { offset, key }) => {
                    let read = (*rma).read;
                    ("fi_read", read(ep, address, len, descriptor, peer, offset, key, context))
                }
                Operation::Put(Target { offset, key }) => {
                    let message = fi_msg_rma {
                        msg_iov: &libc::iovec { iov_base: address.cast(), iov_len: len },
                        desc: &descriptor,
                        iov_count: 1,
                        addr: peer,
                        rma_iov: &fi_rma_iov { addr: offset, len, key },
                        rma_iov_count: 1,
                        context,
                        data: 0,
                    };
                    let flags = FI_COMPLETION | FI_DELIVERY_COMPLETE;
                    ("fi_writemsg", ((*rma).writemsg)(ep, &message, flags))
                }
                #[rustfmt::skip]
                Operation::Atomic { target: Target { offset, key }, op, is_wide } => {
                    let datatype = if is_wide { FI_UINT64 } else { FI_UINT32 };
                    let compare = address.add(offset_of!(AtomicWords, compare));
                    let result = address.add(offset_of!(AtomicWords, result));
                    match op {
                        FI_CSWAP => ("fi_compare_atomic", ((*atomic).compwrite)(
                            ep, address, 1, descriptor, compare, descriptor, result, descriptor,
                            peer, offset, key, datatype, op, context,
                        )),
                        _ => ("fi_fetch_atomic", ((*atomic).readwrite)(
                            ep, address, 1, descriptor, result, descriptor,
                            peer, offset, key, datatype, op, context,
                        )),
                    }
                }
            }
        };
        if result == -FI_EAGAIN {
            return Ok(false);
        }
        self.library.check(name, result).map(|()| true)
    }
}
