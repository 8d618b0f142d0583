//! Frames, as messages between two sets of buffers. A provider may end receives in any order, so
//! each frame carries a sequence number.
//!
//! A buffer's index is also the number of its operation: receives first, then sends.
//!
//! Invariant: a buffer is the provider's from `post` until `end` hears of that operation, and only
//! otherwise is its index in a list or a `Message` here. `Ofi` closes the endpoint before the pool.

use std::collections::{BTreeMap, VecDeque};

use mortise_sdk::btl::{Client, Delivery, Payload};
use mortise_sdk::tracing::debug;
use mortise_sdk::{Peer, Result};

use crate::contacts::{Contact, Contacts, Sender};
use crate::fabric::{Endpoint, Local, Operation, Pool};

pub const HEADER: usize = 24;

#[derive(Debug, PartialEq, Eq)]
pub struct Header {
    identity: u64,
    token: u64,
    sequence: u32,
    content: Content,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Content {
    For(Client),
    /// Asks for a receipt, which shows that all earlier frames have arrived.
    Query,
    Receipt,
}

impl Header {
    pub fn encode(&self) -> [[u8; 8]; 3] {
        let content = match self.content {
            Content::For(client) => u64::from(client.0),
            Content::Query => 1 << 8,
            Content::Receipt => 2 << 8,
        };
        let last = u64::from(self.sequence) | content << 32;
        [self.identity, self.token, last].map(u64::to_le_bytes)
    }

    pub fn decode(message: &[u8]) -> Option<Self> {
        let [identity, token, last] = message.as_chunks().0.first_chunk()?.map(u64::from_le_bytes);
        let content = match last >> 40 {
            0 => Content::For(Client((last >> 32) as u8)),
            1 => Content::Query,
            _ => Content::Receipt,
        };
        Some(Self { identity, token, sequence: last as u32, content })
    }
}

/// A message that has arrived.
enum Message {
    InBuffer { index: usize, len: usize },
    Copied(Vec<u8>),
}

/// A frame that the provider may have no room for yet.
#[derive(Clone, Copy)]
struct Unsent {
    index: usize,
    len: usize,
    address: u64,
}

pub struct Frames {
    pool: Pool,
    count: usize,
    size: usize,
    free: Vec<usize>,
    /// The receiver of each send buffer's frame, while that is under way.
    receivers: Vec<Option<Peer>>,
    /// At most one for each peer, so that a slow peer does not hold up the rest.
    refused: Vec<Unsent>,
    /// Queries and receipts that wait for a buffer.
    notices: Vec<(Peer, Content)>,
    unposted: Vec<usize>,
    arrived: VecDeque<Message>,
    /// Frames that overtook others, by sender and sequence number.
    ahead: BTreeMap<(Peer, u32), Vec<u8>>,
    /// Frames from peers that the host does not know yet.
    early: Vec<Vec<u8>>,
    /// How many peers it knew when the last of those came.
    peers_at_early: u32,
}

impl Frames {
    /// With `count` buffers of `size` bytes each way.
    pub fn new(endpoint: &Endpoint, count: usize, size: usize) -> Result<Self> {
        Ok(Self {
            pool: Pool::new(endpoint, 2 * count, size)?,
            count,
            size,
            free: (count..2 * count).collect(),
            receivers: vec![None; count],
            refused: Vec::new(),
            notices: Vec::new(),
            unposted: (0..count).collect(),
            arrived: VecDeque::new(),
            ahead: BTreeMap::new(),
            early: Vec::new(),
            peers_at_early: 0,
        })
    }

    pub fn is_sending(&self) -> bool {
        self.free.len() < self.count || !self.notices.is_empty()
    }

    pub fn ask_for_receipt(&mut self, peer: Peer) {
        self.notices.push((peer, Content::Query));
    }

    /// The peers to which frames are under way.
    pub fn receivers(&self) -> impl Iterator<Item = Peer> {
        self.receivers.iter().flatten().copied()
    }

    /// No bytes of a registered buffer.
    pub fn nothing(&self) -> Local {
        self.pool.get(self.count, 0)
    }

    pub fn deregister(&mut self) {
        self.pool.deregister();
    }

    pub fn has_arrivals(&self) -> bool {
        !self.arrived.is_empty()
    }

    /// Sends a frame now, or else from `retry`, and gives its length; `None` if no buffer is free.
    pub fn send(
        &mut self,
        endpoint: &mut Endpoint,
        contacts: &mut Contacts,
        (peer, content): (Peer, Content),
        head: &[u8],
        payload: &Payload,
    ) -> Result<Option<usize>> {
        let (identity, contact) = (contacts.identity, contacts.get(peer)?);
        let is_refused = self.refused.iter().any(|frame| frame.address == contact.address);
        let Some(index) = self.free.pop_if(|_| !is_refused) else {
            return Ok(None);
        };
        let header =
            Header { identity, token: contact.token_out, sequence: contact.next_out, content };
        contact.next_out = contact.next_out.wrapping_add(1);
        match content {
            Content::For(_) => contact.health.note_start(),
            Content::Query | Content::Receipt => contact.health.note_notice(),
        }
        self.receivers[index - self.count] = Some(peer);
        let len = HEADER + head.len() + payload.len();
        let start = self.pool.get(index, len).address;
        // SAFETY: the buffer is ours, and has room for all three.
        unsafe {
            start.cast::<[[u8; 8]; 3]>().write(header.encode());
            start.add(HEADER).copy_from_nonoverlapping(head.as_ptr(), head.len());
            payload.write_to(start.add(HEADER + head.len()));
        }
        self.post_send(endpoint, Unsent { index, len, address: contact.address })
            .map(|()| Some(len))
    }

    fn post_send(&mut self, endpoint: &mut Endpoint, frame: Unsent) -> Result<()> {
        let local = self.pool.get(frame.index, frame.len);
        // SAFETY: the buffer is ours, and the pool outlives the endpoint.
        if !unsafe { endpoint.post(frame.index, Operation::Send, local, frame.address) }? {
            self.refused.push(frame);
        }
        Ok(())
    }

    /// Offers the provider all that it lacks.
    pub fn retry(&mut self, endpoint: &mut Endpoint, contacts: &mut Contacts) -> Result<()> {
        while let Some(&index) = self.unposted.last() {
            let local = self.pool.get(index, self.size);
            // SAFETY: the buffer is ours, and the pool outlives the endpoint.
            if !unsafe { endpoint.post(index, Operation::Receive, local, 0) }? {
                break;
            }
            self.unposted.pop();
        }
        for frame in std::mem::take(&mut self.refused) {
            self.post_send(endpoint, frame)?;
        }
        for notice in std::mem::take(&mut self.notices) {
            if self.send(endpoint, contacts, notice, &[], &Payload::EMPTY)?.is_none() {
                self.notices.push(notice);
            }
        }
        if !self.early.is_empty() && self.peers_at_early != contacts.peer_count() {
            self.arrived.extend(self.early.drain(..).map(Message::Copied));
        }
        Ok(())
    }

    /// Notes the end of an operation. For a send it gives the receiver.
    pub fn end(&mut self, index: usize, len: Option<usize>) -> Option<Peer> {
        if index >= self.count {
            self.free.push(index);
            return self.receivers[index - self.count].take();
        }
        match len {
            Some(len @ 1..) => {
                self.arrived.push_back(Message::InBuffer { index, len: len.min(self.size) })
            }
            // It was a greeting, or too long to be a peer's, or its sender has gone.
            Some(0) | None => self.unposted.push(index),
        }
        None
    }

    /// Delivers the next frame that is proven and in order, and gives the length of its message.
    pub fn deliver_next(
        &mut self,
        endpoint: &Endpoint,
        contacts: &mut Contacts,
        to: &mut Delivery,
    ) -> Result<Option<usize>> {
        while let Some(message) = self.arrived.pop_front() {
            let bytes = Self::bytes(&self.pool, &message);
            let sender = match Header::decode(bytes) {
                Some(header) => {
                    Some((contacts.identify(header.identity, header.token, endpoint)?, header))
                }
                None => None,
            };
            match sender {
                Some((Sender::Known(peer), Header { sequence, content, .. })) => {
                    let Contact { next_in: expected, health, .. } = contacts.get(peer)?;
                    health.note_arrival();
                    if sequence == *expected {
                        *expected = expected.wrapping_add(1);
                        if let Some(following) = self.ahead.remove(&(peer, *expected)) {
                            self.arrived.push_front(Message::Copied(following));
                        }
                        match content {
                            Content::For(client) => {
                                let (delivered, len) =
                                    (to.frame(peer, client, &bytes[HEADER..]), bytes.len());
                                self.release(&message);
                                return delivered.map(|()| Some(len));
                            }
                            Content::Query => self.notices.push((peer, Content::Receipt)),
                            Content::Receipt => health.note_receipt(),
                        }
                    } else if sequence.wrapping_sub(*expected) as i32 > 0 {
                        // One from the past would be a replay.
                        self.ahead.insert((peer, sequence), bytes.to_vec());
                    }
                }
                Some((Sender::NotYetKnown, _)) => {
                    self.early.push(bytes.to_vec());
                    self.peers_at_early = contacts.peer_count();
                }
                Some((Sender::Unauthenticated, _)) | None => {
                    debug!("dropping a message without the secret")
                }
            }
            self.release(&message);
        }
        Ok(None)
    }

    fn release(&mut self, message: &Message) {
        if let Message::InBuffer { index, .. } = message {
            self.unposted.push(*index);
        }
    }

    fn bytes<'a>(pool: &'a Pool, message: &'a Message) -> &'a [u8] {
        match *message {
            // SAFETY: its receive has ended, and it is not posted again while the message lives.
            Message::InBuffer { index, len } => unsafe {
                std::slice::from_raw_parts(pool.get(index, len).address, len)
            },
            Message::Copied(ref bytes) => bytes,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_header_is_read_only_when_whole() {
        for content in [Content::For(Client(200)), Content::Query, Content::Receipt] {
            let header = Header { identity: u64::MAX, token: 2, sequence: u32::MAX, content };
            let bytes = header.encode().concat();
            assert!((0..HEADER).all(|len| Header::decode(&bytes[..len]).is_none()));
            assert_eq!(Header::decode(&bytes), Some(header));
        }
    }
}
