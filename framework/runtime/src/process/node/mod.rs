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
    seat: usize,
    must_fence: bool,
}

impl Node {
    pub fn new(
        file: Rc<NodeFile>,
        socket: Option<Rc<NodeSocket>>,
        locals: &[Peer],
        me: Peer,
    ) -> Self {
        let seat = locals.partition_point(|peer| *peer < me);
        let mut must_fence = false;
        if let Some(socket) = &socket {
            file.seat(seat).address.store(socket.address().0, Release);
            must_fence = membarrier(MembarrierCommand::RegisterGlobalExpedited).is_err();
        }
        Self { file, socket, locals: locals.to_vec(), seat, must_fence }
    }

    fn seat_of(&self, peer: Peer) -> Result<&file::Seat> {
        match self.locals.binary_search(&peer) {
            Ok(seat) => Ok(self.file.seat(seat)),
            Err(_) => Err(Class::INTERN.error(format!("{peer} is not on this node"))),
        }
    }

    pub fn doorbell(&self, peer: Peer) -> Result<Doorbell> {
        // SAFETY: every host holds the process, and so this node's file.
        Ok(unsafe { Doorbell::new(&self.seat_of(peer)?.asleep, peer, self.must_fence) })
    }

    pub fn wake(&self, peer: Peer) {
        let (Ok(seat), Some(socket)) = (self.seat_of(peer), &self.socket) else { return };
        if seat.asleep.swap(0, Acquire) != 0 {
            socket.ring(Address(seat.address.load(Relaxed)));
        }
    }

    /// After this, either a peer's write is visible here, or that peer sees the flag.
    pub fn announce_sleep(&self) {
        self.file.seat(self.seat).asleep.store(1, SeqCst);
        fence(SeqCst);
        if self.locals.len() > 1 {
            let _then_the_writers_fence = membarrier(MembarrierCommand::GlobalExpedited);
        }
    }

    pub fn end_sleep(&self) {
        self.file.seat(self.seat).asleep.store(0, Relaxed);
        if let Some(socket) = &self.socket {
            socket.drain();
        }
    }
}
