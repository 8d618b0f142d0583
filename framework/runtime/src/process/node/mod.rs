//! What the processes of one node share: files of memory, and a way to wake each other.
//!
//! Each process makes its segments in one file, its *home*. Ranks that start in `MPI_Init` have
//! the same home. Any other two processes become [`neighbours`] by giving each other theirs.

mod file;
mod heap;
mod holes;
mod neighbours;
mod pools;
mod socket;

use std::cell::{Cell, OnceCell, RefCell};
use std::os::unix::fs::MetadataExt;
use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::{AtomicU32, fence};

use mortise_abi::{Class, Context, Doorbell, Peer, Segment, SegmentId};
use mortise_plugin::{Error, Result};
use rustix::thread::{MembarrierCommand, membarrier};

pub(crate) use self::file::NodeFile;
use self::file::RankSlot;
use self::heap::Heap;
pub(crate) use self::neighbours::Contact;
use self::neighbours::Neighbours;
pub(crate) use self::socket::{Address, NodeSocket, Token};
use crate::process::sys::random;

/// One process's view of its node.
pub(crate) struct Node {
    pub file: Rc<NodeFile>,
    pub heap: RefCell<Heap>,
    /// Plain shared memory carries this process's messages within the node.
    pub shares_memory: Cell<bool>,
    /// All the job's ranks on this node have this home, so they need not meet.
    is_common: Cell<bool>,
    /// Those with a slot in the home, in ascending order.
    members: Vec<Peer>,
    slot: usize,
    /// A process that is alone, or that shares its thread with the others, has none.
    listener: OnceCell<Listener>,
    neighbours: RefCell<Neighbours>,
}

struct Listener {
    socket: NodeSocket,
    token: Token,
    must_fence: bool,
}

impl Node {
    pub fn new(file: Rc<NodeFile>, members: &[Peer], me: Peer) -> Self {
        Self {
            file,
            heap: RefCell::default(),
            shares_memory: Cell::new(false),
            is_common: Cell::new(false),
            members: members.to_vec(),
            slot: members.partition_point(|peer| *peer < me),
            listener: OnceCell::new(),
            neighbours: RefCell::default(),
        }
    }

    /// With a home that no other process has yet.
    pub fn apart(me: Peer) -> Result<Self> {
        let node = Self::new(Rc::new(NodeFile::create(1)?), &[me], me);
        node.listen().map(|()| node)
    }

    /// From now on other processes can wake this one, and meet it.
    pub fn listen(&self) -> Result<()> {
        self.own_slot().has_left.store(0, Relaxed);
        if self.listener.get().is_none() {
            let (socket, token) = (NodeSocket::bind()?, random()?);
            self.own_slot().address.store(socket.address().0, Release);
            let must_fence = membarrier(MembarrierCommand::RegisterGlobalExpedited).is_err();
            self.listener.get_or_init(|| Listener { socket, token, must_fence });
        }
        Ok(())
    }

    pub fn socket(&self) -> Option<&NodeSocket> {
        self.listener.get().map(|listener| &listener.socket)
    }

    /// Counts this rank among those that have the home, before the job's last fence.
    pub fn enlist(&self, shares_memory: bool) {
        self.shares_memory.set(shares_memory);
        self.file.header().attached.fetch_add(1, Relaxed);
        self.file.header().sharing.fetch_add(shares_memory.into(), Relaxed);
    }

    /// Finds out whether all `ranks` of the node have this home, once all have joined the job.
    pub fn check_common(&self, ranks: usize) -> bool {
        let header = self.file.header();
        self.is_common.set(header.attached.load(Relaxed) as usize == ranks);
        if self.is_common.get() {
            self.shares_memory.set(header.sharing.load(Relaxed) as usize == ranks);
        }
        self.is_common.get()
    }

    fn own_slot(&self) -> &RankSlot {
        self.file.slot(self.slot)
    }

    /// The slot of a peer that is known to have the same home.
    fn slot_at_home(&self, peer: Peer) -> Option<&RankSlot> {
        let slot = self.members.binary_search(&peer).ok()?;
        (self.is_common.get() || slot == self.slot).then(|| self.file.slot(slot))
    }

    /// Whether plain shared memory carries the messages of both this process and `peer`.
    pub fn shares_memory_with(&self, peer: Peer) -> bool {
        self.shares_memory.get()
            && (self.slot_at_home(peer).is_some()
                || self.with_neighbour(peer, |contact, _| contact.shares_memory) == Some(true))
    }

    /// The number by which `peer` knows this process.
    pub fn number_at(&self, peer: Peer) -> Result<Peer> {
        let number = self.slot_at_home(peer).map(|_| self.members[self.slot]);
        number
            .or_else(|| self.with_neighbour(peer, |_, link| link.own_number))
            .ok_or_else(|| Error::declined(format!("{peer} shares no memory with this process")))
    }

    pub fn attach_segment(&self, id: &SegmentId) -> Result<Segment> {
        if self.file.holds(id) {
            return self.file.attach_segment(id);
        }
        let elsewhere = || Class::OTHER.error("that shared memory belongs to another node or job");
        self.neighbours_file(id).ok_or_else(elsewhere)?.attach_segment(id)
    }

    /// The flag that says that `peer` sleeps, and the socket that wakes it.
    fn sleeper(&self, peer: Peer) -> Option<(&AtomicU32, Address)> {
        match self.slot_at_home(peer) {
            Some(slot) => Some((&slot.asleep, Address(slot.address.load(Relaxed)))),
            None => self.with_neighbour(peer, |contact, link| {
                // SAFETY: the page of a neighbour's slot stays mapped as long as this node lives.
                (unsafe { &*std::ptr::from_ref(&link.slot.get().asleep) }, contact.address)
            }),
        }
    }

    pub fn doorbell(&self, peer: Peer) -> Result<Doorbell> {
        let elsewhere = || Class::INTERN.error(format!("{peer} is not on this node"));
        let (asleep, _) = self.sleeper(peer).ok_or_else(elsewhere)?;
        let must_fence = self.listener.get().is_some_and(|listener| listener.must_fence);
        // SAFETY: every host holds the process, and so this node.
        Ok(unsafe { Doorbell::new(asleep, peer, must_fence) })
    }

    pub fn wake(&self, peer: Peer) {
        let (Some((asleep, address)), Some(socket)) = (self.sleeper(peer), self.socket()) else {
            return;
        };
        if asleep.swap(0, Acquire) != 0 {
            socket.ring(address);
        }
    }

    /// After this, either a peer's write is visible here, or that peer sees the flag.
    pub fn announce_sleep(&self) {
        self.own_slot().asleep.store(1, SeqCst);
        fence(SeqCst);
        if self.listener.get().is_some() {
            let _then_the_writers_fence = membarrier(MembarrierCommand::GlobalExpedited);
        }
    }

    pub fn end_sleep(&self) {
        self.own_slot().asleep.store(0, Relaxed);
        self.take_greetings();
    }
}

/// A number that is equal for processes that can reach each other's abstract sockets.
pub(crate) fn machine() -> u64 {
    let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id").unwrap_or_default();
    let network =
        std::fs::metadata("/proc/thread-self/ns/net").map_or(0, |namespace| namespace.ino());
    // Copies of one running virtual machine differ only in their names.
    let name = rustix::system::uname().nodename().to_string_lossy().into_owned();
    Context(network).derive_named(&boot).derive_named(&name).0
}
