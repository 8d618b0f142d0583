//! Writes frames and bulk data, and keeps what the socket has no room for.
//!
//! A socket that has failed counts as full: its reading side then finds out why.

use std::collections::VecDeque;
use std::io::{self, IoSlice};

use mortise_sdk::Counter;
use mortise_sdk::btl::Completion;
use rustix::net::{SendAncillaryBuffer, SendFlags, send, sendmsg};
use socket2::Socket;

use super::transfer::Transfer;
use super::wire::{self, Header};

/// Bulk data goes in chunks of this size, so that frames can pass between them.
const CHUNK: usize = 1 << 20;
/// How many bytes of frames may wait for the end of a chunk.
const MAX_BACKLOG: usize = 16 << 10;

#[derive(Default)]
pub struct Outgoing {
    /// Nothing is kept below unless this is set.
    full: bool,
    /// The rest of a frame, or whole frames that follow the chunk.
    backlog: Vec<u8>,
    transfers: VecDeque<Transfer>,
    /// The part of the first transfer that is on its way.
    chunk: Option<Chunk>,
    /// The first error in writing, which reading may not see again.
    pub failure: Option<io::Error>,
}

struct Chunk {
    header: [u8; wire::LONG_HEADER],
    header_sent: usize,
    left: usize,
}

impl Outgoing {
    pub fn is_full(&self) -> bool {
        self.full
    }

    pub fn is_empty(&self) -> bool {
        self.backlog.is_empty() && self.transfers.is_empty()
    }

    pub fn has_transfers(&self) -> bool {
        !self.transfers.is_empty()
    }

    /// A frame is kept only behind bulk data, for whose end the client has to come back anyway.
    pub fn takes_frame(&self) -> bool {
        !self.full || (self.has_transfers() && self.backlog.len() < MAX_BACKLOG)
    }

    /// Writes a frame made of `parts`, and keeps what does not fit. If the socket turns out to take
    /// no byte, it keeps nothing and returns false.
    #[inline]
    pub fn write_frame<const N: usize>(
        &mut self,
        socket: &Socket,
        parts: [&[u8]; N],
        counter: Counter,
    ) -> bool {
        let mut sent = 0;
        if !self.full {
            let flags = SendFlags::NOSIGNAL;
            let result = match parts[..] {
                [whole] => send(socket, whole, flags),
                _ => sendmsg(
                    socket,
                    &parts.map(IoSlice::new),
                    &mut SendAncillaryBuffer::default(),
                    flags,
                ),
            };
            sent = self.bytes_written(result.map_err(Into::into), counter);
            if sent == parts.iter().map(|part| part.len()).sum() {
                return true;
            }
            self.full = true;
            if sent == 0 {
                return false;
            }
        }
        for part in parts {
            let skipped = sent.min(part.len());
            self.backlog.extend_from_slice(&part[skipped..]);
            sent -= skipped;
        }
        true
    }

    /// Queues bulk data for `flush`.
    pub fn push(&mut self, transfer: Transfer) {
        self.transfers.push_back(transfer);
    }

    /// Writes until nothing is left or the socket is full.
    pub fn flush(
        &mut self,
        socket: &Socket,
        scratch: &mut Vec<u8>,
        counter: Counter,
        mut finished: impl FnMut(Completion),
    ) {
        self.full = true;
        while !self.is_empty() {
            let result = if self.chunk.is_none() && !self.backlog.is_empty() {
                let sent = socket.send_with_flags(&self.backlog, libc::MSG_NOSIGNAL);
                sent.inspect(|&sent| drop(self.backlog.drain(..sent)))
            } else {
                self.write_chunk(socket, scratch, &mut finished)
            };
            if self.bytes_written(result, counter) == 0 {
                return;
            }
        }
        // An idle connection keeps no memory.
        *self = Self { failure: self.failure.take(), ..Self::default() };
    }

    fn write_chunk(
        &mut self,
        socket: &Socket,
        scratch: &mut Vec<u8>,
        finished: &mut impl FnMut(Completion),
    ) -> io::Result<usize> {
        let transfer = &mut self.transfers[0];
        let chunk = self.chunk.get_or_insert_with(|| {
            let len = transfer.left().min(CHUNK);
            let header = Header::Chunk { client: transfer.done.client, len, name: transfer.name };
            Chunk { header: header.encode(), header_sent: 0, left: len }
        });
        let header = &chunk.header[chunk.header_sent..];
        let sent = transfer.send(socket, header, chunk.left, scratch)?;
        chunk.left -= sent.saturating_sub(header.len());
        chunk.header_sent += sent.min(header.len());
        if chunk.header_sent == wire::LONG_HEADER && chunk.left == 0 {
            self.chunk = None;
            if let Some(transfer) = self.transfers.pop_front_if(|transfer| transfer.left() == 0) {
                finished(transfer.done);
            }
        }
        Ok(sent)
    }

    /// How many bytes a write took.
    #[inline]
    fn bytes_written(&mut self, result: io::Result<usize>, counter: Counter) -> usize {
        result.inspect(|&sent| counter.add(sent as u64)).unwrap_or_else(|error| {
            if error.kind() != io::ErrorKind::WouldBlock {
                self.failure.get_or_insert(error);
            }
            0
        })
    }
}
