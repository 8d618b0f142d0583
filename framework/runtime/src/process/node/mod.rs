//! What the ranks of one node share: a file of memory, and a way to wake each other.

mod file;
mod holes;
mod socket;

use std::rc::Rc;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release, SeqCst};
use std::sync::atomic::fence;

use mortise_abi::{Class, Doorbell, Peer};
use mortise_plugin::Result;
use rustix::thread::{MembarrierCommand, membarrier};

pub(crate) use self::file::NodeFile;
pub(crate) use self::socket::{Address, NodeSocket, Token};

/// One rank's view of its node.
pub(crate) struct Node {
    pub file: Rc<NodeFile>,
    /// A rank that shares its thread with the others never sleeps, and has none.
    pub socket: Option<Rc<NodeSocket>>,
    locals: Vec<Peer>,
    slot: usize,
    must_fence: bool,
}

impl Node {
    pub fn new(
        file: Rc<NodeFile>,
        socket: Option<Rc<NodeSocket>>,
        locals: &[Peer],
        me: Peer,
    ) -> Self {
        let slot = locals.partition_point(|peer| *peer < me);
        let mut must_fence = false;
        if let Some(socket) = &socket {
            file.slot(slot).address.store(socket.address().0, Release);
            must_fence = membarrier(MembarrierCommand::RegisterGlobalExpedited).is_err();
        }
        Self { file, socket, locals: locals.to_vec(), slot, must_fence }
    }

    fn slot_of(&self, peer: Peer) -> Result<&file::RankSlot> {
        match self.locals.binary_search(&peer) {
            Ok(slot) => Ok(self.file.slot(slot)),
            Err(_) => Err(Class::INTERN.error(format!("{peer} is not on this node"))),
        }
    }

    pub fn doorbell(&self, peer: Peer) -> Result<Doorbell> {
        // SAFETY: every host holds the process, and so this node's file.
        Ok(unsafe { Doorbell::new(&self.slot_of(peer)?.asleep, peer, self.must_fence) })
    }

    pub fn wake(&self, peer: Peer) {
        let (Ok(slot), Some(socket)) = (self.slot_of(peer), &self.socket) else { return };
        if slot.asleep.swap(0, Acquire) != 0 {
            socket.ring(Address(slot.address.load(Relaxed)));
        }
    }

    /// After this, either a peer's write is visible here, or that peer sees the flag.
    pub fn announce_sleep(&self) {
        self.file.slot(self.slot).asleep.store(1, SeqCst);
        fence(SeqCst);
        if self.locals.len() > 1 {
            let _then_the_writers_fence = membarrier(MembarrierCommand::GlobalExpedited);
        }
    }

    pub fn end_sleep(&self) {
        self.file.slot(self.slot).asleep.store(0, Relaxed);
        if let Some(socket) = &self.socket {
            socket.drain();
        }
    }
}
