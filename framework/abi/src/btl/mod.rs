//! `btl`: move bytes to one peer.

mod delivery;
mod payload;

use abi_stable::StableAbi;
use mortise_plugin::{Error, List, Result, interface};

#[doc(hidden)]
pub use self::delivery::Dispatch;
pub use self::delivery::{Delivery, Done, Event, Frame};
pub use self::payload::Payload;
use crate::{Buffer, Class, Peer};

/// Who a frame or a completion is for. A btl carries it and gives it no meaning.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, StableAbi)]
#[repr(transparent)]
pub struct Client(pub u8);

impl Client {
    /// Point-to-point messages.
    pub const PML: Self = Self(0);
    /// One-sided communication.
    pub const OSC: Self = Self(1);
    /// The host itself, as it stripes data over several links and watches them.
    pub const HOST: Self = Self(2);
}

/// A set of things that a btl can do or is. The host ignores those that it does not know.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(transparent)]
pub struct Abilities(u64);

impl Abilities {
    /// It reaches this process itself.
    pub const SELF: Self = Self(1);
    /// It reaches the other processes of this node.
    pub const NODE: Self = Self(1 << 1);
    /// It reaches other nodes.
    pub const NETWORK: Self = Self(1 << 2);
    /// It is plain shared memory, so other components may go around it.
    pub const SHARED_MEMORY: Self = Self(1 << 3);
    /// `poll` makes a system call, so the host calls it less often while another btl is busy.
    pub const COSTLY_POLL: Self = Self(1 << 4);
    /// `send_bulk` and `receive_bulk`.
    pub const BULK: Self = Self(1 << 5);
    /// `register` and `put`.
    pub const PUT: Self = Self(1 << 6);
    /// `register` and `get`.
    pub const GET: Self = Self(1 << 7);
    /// `register` and `atomic`.
    pub const ATOMICS: Self = Self(1 << 8);
    /// A large contiguous message is best fetched by its receiver, with `get`.
    pub const PREFERS_GET: Self = Self(1 << 9);
    /// `register` and `pull`.
    pub const PULL: Self = Self(1 << 10);
    /// It cannot tell an unreachable peer from one that computes. So the host tries `open_link`
    /// before the first frame, calls `check_progress`, and asks a silent peer through another btl.
    pub const MAY_STALL: Self = Self(1 << 11);
    /// Every one, also those of later versions.
    pub const ALL: Self = Self(u64::MAX);

    /// Whether all of `wanted` are in the set.
    #[inline]
    pub fn has(self, wanted: Self) -> bool {
        self.0 & wanted.0 == wanted.0
    }

    /// The set less `unwanted`.
    #[must_use]
    pub const fn without(self, unwanted: Self) -> Self {
        Self(self.0 & !unwanted.0)
    }
}

impl std::ops::BitOr for Abilities {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// What a btl offers. It does not change after `open`.
#[derive(Clone, Copy, Debug, StableAbi)]
#[repr(C)]
pub struct Limits {
    pub abilities: Abilities,
    /// The longest frame, a client's header included; at least [`Limits::MIN_FRAME`].
    pub max_frame: usize,
    /// The payload per frame that moves a large message fastest.
    pub fragment: usize,
    /// The largest message worth sending before its receive is known to be posted.
    pub eager: usize,
}

impl Limits {
    /// The frame that every btl can carry.
    pub const MIN_FRAME: usize = 128;
}

/// Names the event that reports the end of a transfer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, StableAbi)]
#[repr(C)]
pub struct Completion {
    pub client: Client,
    pub token: u64,
}

/// Memory that peers may read and write.
#[derive(Clone, Debug, StableAbi)]
#[repr(C)]
pub struct Registration {
    /// For `deregister`.
    pub id: u64,
    /// For peers to pass to `put`, `get` and `atomic`.
    pub key: List<u8>,
}

/// A place in a peer's registered memory.
#[derive(Clone, Copy, Debug, StableAbi)]
#[repr(C)]
pub struct Remote {
    pub peer: Peer,
    /// The address as the peer sees it.
    pub address: u64,
}

/// What an [`Atomic`] does to an unsigned integer.
#[derive(Clone, Copy, Debug, PartialEq, Eq, StableAbi)]
#[repr(transparent)]
pub struct AtomicOp(u32);

impl AtomicOp {
    pub const ADD: Self = Self(0);
    pub const AND: Self = Self(1);
    pub const OR: Self = Self(2);
    pub const XOR: Self = Self(3);
    pub const SWAP: Self = Self(4);
    /// Swaps if the old value equals [`Atomic::compare`].
    pub const COMPARE_SWAP: Self = Self(5);
}

/// One atomic operation, which fetches the old value.
#[derive(Clone, Copy, Debug, StableAbi)]
#[repr(C)]
pub struct Atomic {
    pub op: AtomicOp,
    /// 4 or 8 bytes.
    pub width: u32,
    pub operand: u64,
    pub compare: u64,
    /// Where the `width` bytes of the old value go.
    pub result: *mut u8,
}

mortise_plugin::plain!(Client, Limits, Completion, Registration, Remote, Atomic);

/// A transport. It is a state machine that never waits, and that the host polls.
///
/// - Frames to one peer arrive whole, once and in order, whatever their client.
/// - `Ok(false)` means *not now*: nothing happened, and the client tries
///   again later. When there is room again the btl must wake this process, by its descriptor or
///   through a peer's doorbell.
/// - A frame that was accepted and that the transport has room for leaves without another call.
/// - An error, from any method but `reach`, `register` and `check_progress`, ends the job. `put`,
///   `get` and `pull` may [decline](Error::declined) a peer whose memory is closed to them; the
///   client then uses frames.
#[interface(BtlRef)]
#[wrapper_only(
    /// The abilities by which data may move outside frames, unseen by `send` and `poll`. All others
    /// are taken out of its `limits`. One that changes no frame can say [`Abilities::ALL`].
    const BYPASS: Abilities = Abilities(0);
)]
#[allow(unused_variables)]
pub trait Btl {
    /// What it offers.
    #[after_wrapper(without_bypasses)]
    fn limits(&mut self) -> Limits;

    /// What peers need to reach this process; they get it from [`Host::card`](crate::Host::card).
    fn card(&mut self) -> Vec<u8>;

    /// Prepares to send to `peer`, or [declines](Error::declined). It comes before any other
    /// call that names `peer`, though frames from `peer` may arrive first. Both ends must give
    /// the same answer.
    fn reach(&mut self, peer: Peer) -> Result<()>;

    /// Sends a frame made of `header` and then `payload`. Both are free again on return.
    fn send(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &Payload<'_>,
    ) -> Result<bool>;

    /// Does pending work, and hands `to` the next event if there is one. Returns whether there was,
    /// or a transfer came further. No other method is called meanwhile: clients answer afterwards.
    fn poll(&mut self, to: &mut Delivery<'_>) -> Result<bool>;

    /// Whether all that it accepted will arrive even if it is never polled again.
    fn is_flushed(&mut self) -> bool {
        true
    }

    /// A descriptor that is readable whenever `poll` has work. It is asked for once, after `open`.
    fn descriptor(&mut self) -> Option<i32> {
        None
    }

    /// Whether the host may now sleep until the descriptor or the doorbell wakes it.
    fn may_sleep(&mut self) -> Result<bool> {
        Ok(true)
    }

    /// Names a buffer that `peer` will fill with one `send_bulk` of the same length. The client
    /// tells `peer` the name afterwards, and uses no name twice at once.
    ///
    /// # Safety
    /// The buffer is writable and alive until `done` is reported.
    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        Err(lacks("receive_bulk"))
    }

    /// Sends a buffer, without copying it if it can, to the one that the same client on `peer`
    /// named. It keeps no order with frames or other bulk data.
    ///
    /// # Safety
    /// The buffer is readable and alive until `done` is reported.
    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        Err(lacks("send_bulk"))
    }

    /// Opens memory to the peers' `put`, `get` and `atomic`.
    ///
    /// # Safety
    /// The memory stays alive until `deregister`.
    unsafe fn register(&mut self, address: *mut u8, len: usize) -> Result<Registration> {
        Err(lacks("register"))
    }

    /// Closes it again.
    fn deregister(&mut self, id: u64) -> Result<()> {
        Err(lacks("deregister"))
    }

    /// Writes to a peer's memory. `done` means that the data is there. Puts, gets and atomics
    /// that overlap in time keep no order, with each other or with frames.
    ///
    /// # Safety
    /// `local` is contiguous, readable and alive until `done`; `key` covers the remote range.
    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        Err(lacks("put"))
    }

    /// Reads a peer's memory. `done` means that the data is here.
    ///
    /// # Safety
    /// `local` is contiguous, writable and alive until `done`; `key` covers the remote range.
    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        Err(lacks("get"))
    }

    /// Updates an aligned integer in a peer's memory, atomically with respect to this btl's other
    /// atomics only. `done` means that it is updated and that the old value is here.
    ///
    /// # Safety
    /// `atomic.result` is writable until `done`; `key` covers the integer.
    unsafe fn atomic(
        &mut self,
        atomic: &Atomic,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        Err(lacks("atomic"))
    }

    /// This process needs nothing more from its peers, so from now on losing one is no error. The
    /// btl is still polled until they are as far, and may never be dropped.
    fn leave(&mut self) {}

    /// As `leave`, for one peer of another job, whose segments the btl is to drop. It holds until
    /// `reach` names that peer again.
    fn part_from(&mut self, peer: Peer) {}

    /// A `get` into any layout that tells the peer too: its btl reports `released` once its memory is
    /// no longer read. Where the machine allows, neither end waits for the other to poll.
    ///
    /// # Safety
    /// `local` is writable and alive until `done`; `key` covers the remote range. The peer's client
    /// expects `released`, and nothing else reports it.
    unsafe fn pull(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
        released: Completion,
    ) -> Result<bool> {
        Err(lacks("pull"))
    }

    /// Until this is called, every peer shares this process's loopback interface, so the btl need
    /// accept nothing from outside. It may be called again, and `card` is asked for afterwards.
    fn serve_other_machines(&mut self) -> Result<()> {
        Ok(())
    }

    /// How many links may lead to `peer`; both ends must give the same answer. Link 0 carries the
    /// frames. The host stripes large bulk data over those that are open.
    #[not_forwarded]
    fn link_count(&mut self, peer: Peer) -> u32 {
        1
    }

    /// Whether a link to `peer` is known to work; if not, the btl starts to try it. It
    /// [declines](Error::declined) a link that has failed, which by itself ends no job.
    fn open_link(&mut self, peer: Peer, link: u32) -> Result<bool> {
        Ok(true)
    }

    /// As `receive_bulk`, over an open link other than 0.
    ///
    /// # Safety
    /// That of `receive_bulk`.
    #[not_forwarded]
    unsafe fn receive_bulk_over(
        &mut self,
        peer: Peer,
        link: u32,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        Err(lacks("receive_bulk_over"))
    }

    /// As `send_bulk`, over the link on which `peer` expects the data.
    ///
    /// # Safety
    /// That of `send_bulk`.
    #[not_forwarded]
    unsafe fn send_bulk_over(
        &mut self,
        peer: Peer,
        link: u32,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        Err(lacks("send_bulk_over"))
    }

    /// Fails if something for `peer` was under way at the last call, and nothing has ended since.
    /// The error names the device and what to try. The host decides whether it ends the job.
    /// It declines if all has ended here, but has not been seen to arrive: that is no cause to warn.
    fn check_progress(&mut self, peer: Peer) -> Result<()> {
        Ok(())
    }

    /// The job has ended, and nothing more will be sent. The btl gives up what would outlive its
    /// process, such as files.
    fn close(&mut self) {}

    /// As `register`, for data with gaps, which peers may only `pull`. Their addresses count its bytes from 0.
    ///
    /// # Safety
    /// The data and its layout are alive until `deregister`.
    #[not_forwarded]
    unsafe fn register_scattered(&mut self, data: &Buffer) -> Result<Registration> {
        Err(Error::declined("it opens only contiguous memory"))
    }

    /// Whether the next message of `len` bytes, which is beyond the eager limit, had best go eagerly all
    /// the same, because a `pull` would only ask for the same frames.
    fn favours_frames(&mut self, peer: Peer, len: usize) -> bool {
        false
    }
}

impl BtlRef {
    /// Sends a frame that is at hand in one piece.
    #[inline]
    pub fn send_bytes(&self, peer: Peer, client: Client, frame: &[u8]) -> Result<bool> {
        self.send(peer, client, &[], &frame.into())
    }
}

/// The limits of the wrapper `W`, less the ways round it that it has not allowed.
fn without_bypasses<W: BtlWrapper>(limits: Limits) -> Limits {
    use Abilities as A;
    let kept = A::SELF | A::NODE | A::NETWORK | A::COSTLY_POLL | A::MAY_STALL | W::BYPASS;
    Limits { abilities: A(limits.abilities.0 & kept.0), ..limits }
}

fn lacks(method: &str) -> Error {
    Class::INTERN.error(format!("a btl was asked for `{method}`, which it does not have"))
}

mpi_framework! {
    /// Moves bytes to one peer.
    Framework, "btl", version 2, BtlRef, crate::pml::PmlRef
}
