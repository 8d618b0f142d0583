//! A stream socket that is used while messages keep moving.
//!
//! It never changes the socket's flags or reads ahead, since the socket may be the program's.

use std::io;
use std::io::ErrorKind;
use std::os::fd::{AsFd, BorrowedFd};

use mortise_plugin::{Error, Result};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{RecvFlags, SendFlags, recv, send};

use crate::operations::constructors::inter::LeaderLink;
use crate::progress::engine::Engine;

/// Starts each message between leaders. The digit is the version of what leaders say to each other.
const MAGIC: &[u8; 8] = b"MORTISE1";

pub(super) struct Stream<S> {
    pub socket: S,
    received: Vec<u8>,
}

impl<S: AsFd> Stream<S> {
    pub fn new(socket: S) -> Self {
        Self { socket, received: Vec::new() }
    }

    /// The next `len` bytes, if they have all come.
    pub fn try_take(&mut self, len: usize) -> io::Result<Option<Vec<u8>>> {
        let mut piece = [0; 4096];
        while self.received.len() < len {
            let wanted = piece.len().min(len - self.received.len());
            match recv(&self.socket, &mut piece[..wanted], RecvFlags::DONTWAIT) {
                Ok((0, _)) => return Err(io::Error::new(ErrorKind::UnexpectedEof, "it hung up")),
                Ok((count, _)) => self.received.extend(&piece[..count]),
                Err(Errno::AGAIN | Errno::INTR) => return Ok(None),
                Err(error) => return Err(error.into()),
            }
        }
        Ok(Some(std::mem::take(&mut self.received)))
    }

    /// Sends what the socket takes now, and gives the rest.
    fn try_send<'a>(&self, bytes: &'a [u8]) -> io::Result<&'a [u8]> {
        match send(&self.socket, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
            Ok(count) => Ok(&bytes[count..]),
            Err(Errno::AGAIN | Errno::INTR) => Ok(bytes),
            Err(error) => Err(error.into()),
        }
    }

    /// Sends a few bytes, for which an idle socket always has room.
    pub fn send_short(&self, bytes: &[u8]) -> io::Result<()> {
        if self.try_send(bytes)?.is_empty() { Ok(()) } else { Err(ErrorKind::WouldBlock.into()) }
    }

    /// Sends `ours` while it receives `len` bytes, so that neither end waits for room.
    fn exchange(&mut self, engine: &Engine, mut ours: &[u8], len: usize) -> io::Result<Vec<u8>> {
        let mut theirs = None;
        loop {
            let mut wanted = PollFlags::empty();
            if !ours.is_empty() {
                ours = self.try_send(ours)?;
                wanted.set(PollFlags::OUT, !ours.is_empty());
            }
            if theirs.is_none() {
                theirs = self.try_take(len)?;
                wanted.set(PollFlags::IN, theirs.is_none());
            }
            if wanted.is_empty() {
                return Ok(theirs.unwrap_or_default());
            }
            engine.await_any(&[(self.socket.as_fd(), wanted)], None);
        }
    }

    pub fn into_leader_link(self, engine: &Engine) -> SocketLink<'_, S> {
        SocketLink { stream: self, engine }
    }
}

/// Asks to be woken when `socket` has something to read.
pub(super) fn readable(socket: &impl AsFd) -> (BorrowedFd<'_>, PollFlags) {
    (socket.as_fd(), PollFlags::IN)
}

pub(super) struct SocketLink<'a, S> {
    stream: Stream<S>,
    engine: &'a Engine,
}

impl<S: AsFd> LeaderLink for SocketLink<'_, S> {
    fn swap(&mut self, ours: &[u8]) -> Result<Vec<u8>> {
        let mut swap = || {
            let header = [*MAGIC, (ours.len() as u64).to_le_bytes()].concat();
            let header = self.stream.exchange(self.engine, &header, header.len())?;
            let len = header.strip_prefix(MAGIC).and_then(|len| len.try_into().ok());
            let len = len.ok_or_else(|| io::Error::other("it is not this version of Mortise"))?;
            self.stream.exchange(self.engine, ours, u64::from_le_bytes(len) as usize)
        };
        swap().map_err(|cause| Error::other("cannot talk to the other group").because(cause))
    }
}
