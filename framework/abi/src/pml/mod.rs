//! `pml`: match messages to receives, and move them over the btls or a network of its own.

mod request;

use abi_stable::StableAbi;
use mortise_plugin::{Result, interface};

#[doc(hidden)]
pub use self::request::Record;
pub use self::request::{Queue, ReceiveRequest, Receiving, Request, SendRequest, Sending};
use crate::btl::{BtlRef, Done, Frame};
use crate::copy::field;
use crate::{Buffer, Context, Peer, RequestId};

/// What a message is matched by. In a receive or a probe, `source` and `tag` may be wildcards.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, StableAbi)]
#[repr(C)]
pub struct Envelope {
    pub context: Context,
    /// The sender's rank in its own group.
    pub source: i32,
    pub tag: i32,
}

impl Envelope {
    /// Matches every source.
    pub const ANY_SOURCE: i32 = -1;
    /// Matches every tag.
    pub const ANY_TAG: i32 = -2;

    /// Copies field by field, to avoid a store-forwarding stall.
    #[inline(always)]
    pub fn copied(&self) -> Self {
        Self { context: field(&self.context), source: field(&self.source), tag: field(&self.tag) }
    }
}

/// How a request ended, or what a probe found.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Receipt {
    pub source: i32,
    pub tag: i32,
    /// The message's length as it was sent. If the receive buffer was shorter, it was filled and
    /// the rest dropped. A network that matches messages itself may have dropped all.
    pub len: usize,
    pub cancelled: bool,
}

impl Receipt {
    /// The end of a send.
    pub const SENT: Self = Self { source: 0, tag: 0, len: 0, cancelled: false };
    /// The end of a send or a receive that was withdrawn.
    pub const CANCELLED: Self = Self { cancelled: true, ..Self::SENT };

    /// Copies field by field, to avoid a store-forwarding stall.
    #[inline(always)]
    pub fn copied(&self) -> Self {
        Self { source: field(&self.source), tag: field(&self.tag), len: field(&self.len), ..*self }
    }
}

/// A message that a matched probe took out of the queue.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(transparent)]
pub struct MessageId(pub u64);

/// A message that waits for a receive.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Unmatched {
    pub envelope: Envelope,
    pub len: usize,
}

mortise_plugin::plain!(Envelope, Receipt, MessageId, Unmatched);

/// The point-to-point layer. It never waits, and needs no notice of new peers.
///
/// It completes each request that it is given, perhaps before the call that gave it returns. An
/// error ends the job.
///
/// It moves messages over the btls, unless it has a [`card`](Pml::card), and so a network of its own.
/// Only then are the methods after that one called.
#[interface(PmlRef)]
#[allow(unused_variables)]
pub trait Pml {
    /// Sends a message at once, so that no request is needed, or does nothing and says `false`.
    ///
    /// # Safety
    /// `data` is readable.
    unsafe fn send_now(&mut self, to: Peer, envelope: &Envelope, data: &Buffer) -> Result<bool>;

    /// Starts a send. A `synchronous` one ends only after a receive has matched it.
    fn send(&mut self, to: Peer, request: SendRequest, synchronous: bool) -> Result<()>;

    /// Starts a receive.
    fn receive(&mut self, request: ReceiveRequest) -> Result<()>;

    /// Whether a receive with this pattern would match a message now, which it then describes.
    fn probe(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<bool>;

    /// Like `probe`, but takes the message out of the queue, for `receive_claimed`.
    fn claim(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<Option<MessageId>>;

    /// Starts to receive a claimed message.
    fn receive_claimed(&mut self, message: MessageId, request: ReceiveRequest) -> Result<()>;

    /// Tries to withdraw a send or a receive that has not ended. It then ends, as cancelled or as
    /// usual, without a matching call on the other side.
    fn cancel(&mut self, request: RequestId) -> Result<()>;

    /// Takes the first of these frames for [`Client::PML`](crate::btl::Client::PML), or more, and
    /// says how many. Their btl is busy meanwhile, so answers wait for `progress`.
    fn deliver(&mut self, from: Peer, frames: &[Frame<'_>]) -> Result<usize>;

    /// Takes the end of one of its transfers. That btl is busy too.
    fn transfer_ended(&mut self, done: Done) -> Result<()>;

    /// Sends answers, and retries what the btls put off, after [`Host::poll_again`](crate::Host::poll_again).
    /// With a network of its own, it is called in every round. Returns whether anything moved.
    fn progress(&mut self) -> Result<bool>;

    /// Whether it holds nothing that a peer is waiting for.
    fn is_flushed(&mut self) -> bool;

    /// Up to `most` of the messages that no receive has taken, for the report on a stuck job.
    fn unmatched(&mut self, _most: u32) -> Result<Vec<Unmatched>> {
        Ok(Vec::new())
    }

    /// This rank waits, and nothing has happened for a while. If peers are held back because their
    /// messages came before the receives, it should take more of those. Returns whether it did.
    fn stalled(&mut self) -> Result<bool> {
        Ok(false)
    }

    /// What peers need to reach its own network, if it has one; they get it from
    /// [`Host::card`](crate::Host::card). It does not change after `open`.
    fn card(&mut self) -> Result<Option<Vec<u8>>> {
        Ok(None)
    }

    /// A descriptor that turns readable when `progress` has work, once `may_sleep` has agreed.
    fn descriptor(&mut self) -> Option<i32> {
        None
    }

    /// Whether the host may now sleep on that descriptor. It sleeps for a tenth of a second at most.
    fn may_sleep(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// Announces the context of a communicator or a window, before this process uses it. Only in such a
    /// context can a pattern have wildcards; those of collectives come and go unannounced.
    ///
    /// All its members announce it, but each in its own time, and so a peer may be first. They give the
    /// same `ranks`, and every source is below that. `is_world` marks the job's `MPI_COMM_WORLD`.
    ///
    /// Returns whether this process has given the context the place that it would have anywhere.
    fn open_context(&mut self, context: Context, ranks: u32, is_world: bool) -> Result<bool> {
        Ok(false)
    }

    /// This process will start nothing more in an announced context. The notice may come long after.
    fn close_context(&mut self, context: Context) -> Result<()> {
        Ok(())
    }

    /// This process needs nothing more from its peers, so from now on losing one is no error. The pml is
    /// still polled until they are as far, and may never be dropped.
    fn leave(&mut self) {}

    /// As `leave`, for one peer of another job. It holds until something is sent there again.
    fn part_from(&mut self, peer: Peer) {}

    /// `open_context` has returned `true` here, and at every peer that this process can send to in it.
    /// Only blocking calls that make a communicator find that out.
    fn confirm_context(&mut self, context: Context) {}
}

mpi_framework! {
    /// Matches messages to receives, and moves them.
    Framework, "pml", version 2, PmlRef, BtlRef
}
