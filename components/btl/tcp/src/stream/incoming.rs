//! Cuts a connection's stream into frames and bulk data.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;

use mortise_sdk::btl::{Client, Completion};
use rustix::net::{RecvFlags, recv};
use socket2::Socket;

use super::transfer::Transfer;
use super::wire::{self, Header};

/// Room for one read, beyond the frame that is being gathered.
const READ: usize = 128 << 10;
/// The same while bulk data is due, most of which should go straight to its buffer.
const READ_BEFORE_BULK: usize = 2 << 10;

/// Bytes that were read and not yet handed on. One buffer serves all connections in turn.
#[derive(Default)]
pub struct RecvBuffer {
    bytes: Vec<u8>,
    unread: Range<usize>,
}

impl RecvBuffer {
    pub fn get(&self, range: Range<usize>) -> &[u8] {
        &self.bytes[range]
    }

    fn unread(&self) -> &[u8] {
        self.get(self.unread.clone())
    }

    /// Room for `len` bytes after the unread ones.
    fn spare(&mut self, len: usize) -> &mut [u8] {
        if self.unread.start > 0 {
            self.bytes.copy_within(self.unread.clone(), 0);
            self.unread = 0..self.unread.len();
        }
        let end = self.unread.end;
        if self.bytes.len() < end + len {
            // Fresh zeroed pages take no memory until they are read into.
            let old = std::mem::replace(&mut self.bytes, vec![0; end + len.max(2 * READ)]);
            self.bytes[..end].copy_from_slice(&old[..end]);
        }
        &mut self.bytes[end..end + len]
    }

    pub fn push(&mut self, bytes: &[u8]) {
        self.spare(bytes.len()).copy_from_slice(bytes);
        self.unread.end += bytes.len();
    }
}

#[derive(Debug, PartialEq, Eq)]
pub enum Arrival {
    /// A frame, and where it lies in the receive buffer.
    Frame(Client, Range<usize>),
    Filled(Completion),
}

#[derive(Default)]
pub struct Incoming {
    /// The start of a frame, while another connection has the receive buffer.
    partial_frame: Vec<u8>,
    /// Bytes that the frame at the start of the receive buffer still lacks.
    missing: usize,
    /// Named buffers, by client and name.
    expected: BTreeMap<(u8, u64), Transfer>,
    /// The buffer that the stream is filling, and the bytes left in this chunk.
    chunk: Option<(Transfer, usize)>,
    /// The sender's kernel may be holding frames until ours acknowledges.
    pub owes_ack: bool,
    said_goodbye: bool,
}

impl Incoming {
    pub fn expect(&mut self, transfer: Transfer) {
        self.expected.insert((transfer.done.client.0, transfer.name), transfer);
    }

    /// Whether the peer has finalised and left no buffer waiting.
    pub fn has_ended(&self) -> bool {
        self.said_goodbye && self.expected.is_empty()
    }

    pub fn is_in_chunk(&self) -> bool {
        self.chunk.is_some()
    }

    pub fn leave(&mut self, recv_buffer: &mut RecvBuffer) {
        self.partial_frame = recv_buffer.unread().to_vec();
        recv_buffer.unread = 0..0;
    }

    pub fn enter(&mut self, recv_buffer: &mut RecvBuffer) {
        recv_buffer.push(&std::mem::take(&mut self.partial_frame));
    }

    /// Reads once, after `next` has found nothing more. Zero means that the stream has ended.
    pub fn read(&mut self, socket: &Socket, recv_buffer: &mut RecvBuffer) -> io::Result<usize> {
        let mut len = if self.expected.is_empty() { READ } else { READ_BEFORE_BULK };
        if let Some((transfer, left)) = &mut self.chunk {
            if let Some(read) = transfer.receive(socket, *left) {
                return read.inspect(|read| *left -= read);
            }
            len = READ;
        }
        let (read, _) = recv(socket, recv_buffer.spare(self.missing + len), RecvFlags::empty())?;
        recv_buffer.unread.end += read;
        Ok(read)
    }

    /// The next thing that is complete. An error says how the peer broke the protocol.
    #[inline]
    pub fn next(&mut self, recv_buffer: &mut RecvBuffer) -> Result<Option<Arrival>, String> {
        loop {
            if let Some((mut transfer, left)) = self.chunk.take() {
                let len = left.min(recv_buffer.unread.len());
                transfer.fill(&recv_buffer.unread()[..len]);
                recv_buffer.unread.start += len;
                if len < left {
                    self.chunk = Some((transfer, left - len));
                    return Ok(None);
                } else if transfer.left() == 0 {
                    return Ok(Some(Arrival::Filled(transfer.done)));
                }
                self.expect(transfer);
            }
            match Header::decode(recv_buffer.unread())? {
                None => return Ok(None),
                Some(Header::Frame { client, len, in_burst }) => {
                    let start = recv_buffer.unread.start + wire::SHORT_HEADER;
                    self.missing = (start + len).saturating_sub(recv_buffer.unread.end);
                    self.owes_ack |= in_burst;
                    if self.missing > 0 {
                        return Ok(None);
                    }
                    recv_buffer.unread.start = start + len;
                    return Ok(Some(Arrival::Frame(client, start..start + len)));
                }
                Some(Header::Chunk { client, len, name }) => {
                    let transfer = self.expected.remove(&(client.0, name));
                    let transfer =
                        transfer.filter(|transfer| len <= transfer.left()).ok_or_else(|| {
                            format!("it sent {len} bytes for which buffer {name:#x} has no room")
                        })?;
                    self.chunk = Some((transfer, len));
                    recv_buffer.unread.start += wire::LONG_HEADER;
                }
                Some(Header::Goodbye) => {
                    self.said_goodbye = true;
                    recv_buffer.unread.start += wire::SHORT_HEADER;
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use mortise_sdk::Buffer;

    use super::*;
    use crate::damage;

    const BULK: &[u8] = b"twelve bytes";
    const DONE: Completion = Completion { client: Client::OSC, token: 9 };

    fn valid_stream() -> Vec<u8> {
        let frame = |text: &[u8]| {
            let header = Header::Frame { client: Client::PML, len: text.len(), in_burst: false };
            [&header.encode()[..wire::SHORT_HEADER], text].concat()
        };
        let chunk = |data: &[u8]| {
            [&Header::Chunk { client: DONE.client, len: data.len(), name: 7 }.encode(), data]
                .concat()
        };
        [frame(b"one"), chunk(&BULK[..5]), frame(b""), chunk(&BULK[5..]), frame(b"two")].concat()
    }

    /// Feeds `stream` in random pieces. The named buffer is the middle of `memory`.
    fn parse(mut stream: &[u8], memory: &mut [u8; 20], random: &mut fastrand::Rng) -> Vec<String> {
        let (mut incoming, mut recv_buffer, mut seen) =
            (Incoming::default(), RecvBuffer::default(), vec![]);
        let buffer = Buffer::contiguous(memory[4..].as_mut_ptr(), BULK.len());
        // SAFETY: `memory` outlives `incoming`.
        incoming.expect(unsafe { Transfer::new(&buffer, 7, DONE) });
        while !stream.is_empty() {
            incoming.enter(&mut recv_buffer);
            recv_buffer.push(stream.split_off(..random.usize(1..=stream.len())).unwrap());
            while let Some(arrival) = incoming.next(&mut recv_buffer).transpose() {
                seen.push(match arrival {
                    Ok(Arrival::Frame(_, range)) => {
                        recv_buffer.get(range).escape_ascii().to_string()
                    }
                    Ok(Arrival::Filled(done)) => format!("filled {}", done.token),
                    Err(_) => return seen,
                });
            }
            incoming.leave(&mut recv_buffer);
        }
        seen
    }

    #[test]
    fn a_stream_reads_the_same_however_it_is_cut() {
        let mut random = fastrand::Rng::with_seed(3);
        for _ in 0..300 {
            let mut memory = [0; 20];
            let seen = parse(&valid_stream(), &mut memory, &mut random);
            assert_eq!(seen, ["one", "", "filled 9", "two"]);
            assert_eq!(&memory[4..16], BULK);
        }
    }

    #[test]
    fn a_damaged_stream_writes_nothing_outside_the_named_buffer() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..3000 {
            let mut memory = [0xaa; 20];
            parse(&damage(&mut random, &valid_stream()), &mut memory, &mut random);
            assert_eq!([&memory[..4], &memory[16..]], [[0xaa; 4]; 2]);
        }
    }

    #[test]
    fn a_huge_length_is_refused() {
        let header = Header::Frame { client: Client::PML, len: 1 << 40, in_burst: false };
        assert!(Header::decode(&header.encode()).is_err());
    }
}
