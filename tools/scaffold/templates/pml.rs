//! Messages in the simplest way: each is sent at once, and is put together at its receiver before it
//! is matched. So nothing limits the memory of unexpected messages, and matching is a search.

use std::collections::{BTreeMap, HashMap, VecDeque};

use mortise_sdk::btl::{Client, Done, Frame, Payload};
use mortise_sdk::pml::{Envelope, MessageId, Pml, Receipt, ReceiveRequest, SendRequest};
use mortise_sdk::{Buffer, ByteSize, Context, Error, Host, Params, Peer, RequestId};
use mortise_sdk::{Result, component};

component! {
    /// Sends every message eagerly, in fragments.
    pml, "template", priority = 60, open = open
}

#[derive(Params)]
struct EagerParams {
    /// The most data in one frame.
    #[param(default = "32KiB", range = "1B..")]
    fragment: ByteSize,
}

/// A fragment of a message whose sender wants no answer, or wants one when it is matched.
const STANDARD: u32 = 0;
const SYNCHRONOUS: u32 = 1;
/// The sender would like a synchronous message back.
const CANCEL: u32 = 2;
/// The two answers to a synchronous message.
const MATCHED: u32 = 3;
const CANCELLED: u32 = 4;

/// The start of every frame.
#[derive(Clone, Copy)]
struct Header {
    kind: u32,
    /// The send that it is about.
    request: RequestId,
    envelope: Envelope,
    /// Bytes of the whole message.
    len: usize,
}

impl Header {
    const LEN: usize = 32;

    fn encode(&self) -> [u8; Self::LEN] {
        let pair = |low: u32, high: u32| u64::from(low) | u64::from(high) << 32;
        let Envelope { context, source, tag } = self.envelope;
        let (about, address) = (pair(self.kind, self.request.0), pair(source as u32, tag as u32));
        let words = [about, context.0, address, self.len as u64].map(u64::to_le_bytes);
        words.as_flattened().try_into().expect("it has four words")
    }

    fn decode(frame: &[u8]) -> Option<(Self, &[u8])> {
        let (header, data) = frame.split_first_chunk::<{ Self::LEN }>()?;
        let words = header.as_chunks().0;
        let [about, context, address, len] = [0, 1, 2, 3].map(|at| u64::from_le_bytes(words[at]));
        let (source, tag) = (address as i32, (address >> 32) as i32);
        let envelope = Envelope { context: Context(context), source, tag };
        let request = RequestId((about >> 32) as u32);
        Some((Self { kind: about as u32, request, envelope, len: len as usize }, data))
    }
}

struct Message {
    from: Peer,
    header: Header,
    data: Vec<u8>,
}

impl Message {
    fn matches(&self, pattern: &Envelope) -> bool {
        let Envelope { context, source, tag } = self.header.envelope;
        pattern.context == context
            && [source, Envelope::ANY_SOURCE].contains(&pattern.source)
            && [tag, Envelope::ANY_TAG].contains(&pattern.tag)
    }

    fn receipt(&self) -> Receipt {
        let Envelope { source, tag, .. } = self.header.envelope;
        Receipt { source, tag, len: self.data.len(), cancelled: false }
    }
}

struct Eager {
    host: Host,
    fragment: usize,
    sends: HashMap<RequestId, (Peer, SendRequest)>,
    /// What each peer is still to get, with the part of its data that has not left.
    outboxes: BTreeMap<Peer, VecDeque<(Header, Buffer)>>,
    arriving: HashMap<Peer, Vec<u8>>,
    unexpected: VecDeque<Message>,
    posted: VecDeque<ReceiveRequest>,
    claimed: HashMap<u64, Message>,
    claims: u64,
}

fn open(host: &Host, params: EagerParams) -> Result<Eager> {
    let (host, fragment) = (host.clone(), params.fragment.0);
    let (sends, outboxes, arriving, unexpected, posted, claimed, claims) = Default::default();
    Ok(Eager { host, fragment, sends, outboxes, arriving, unexpected, posted, claimed, claims })
}

impl Eager {
    /// A btl is busy while it delivers, so frames leave only in `progress`.
    fn enqueue(&mut self, to: Peer, header: Header, data: Buffer) {
        self.outboxes.entry(to).or_default().push_back((header, data));
        self.host.poll_again();
    }

    fn signal(&mut self, to: Peer, kind: u32, request: RequestId) {
        let header = Header { kind, request, envelope: Envelope::default(), len: 0 };
        self.enqueue(to, header, Buffer::EMPTY);
    }

    fn end_send(&mut self, request: RequestId, receipt: &Receipt) -> Result<()> {
        let (_, send) = self.sends.remove(&request).ok_or_else(|| Error::other("no such send"))?;
        send.complete(&self.host, receipt);
        Ok(())
    }

    fn end_receive(&mut self, receive: ReceiveRequest, message: Message) {
        if message.header.kind == SYNCHRONOUS {
            self.signal(message.from, MATCHED, message.header.request);
        }
        receive.finish(&self.host, &message.receipt(), &message.data);
    }

    fn take_unexpected(&mut self, is_it: impl Fn(&Message) -> bool) -> Option<Message> {
        self.unexpected.remove(self.unexpected.iter().position(is_it)?)
    }

    fn take_posted(&mut self, is_it: impl Fn(&ReceiveRequest) -> bool) -> Option<ReceiveRequest> {
        self.posted.remove(self.posted.iter().position(is_it)?)
    }

    fn take_fragment(&mut self, from: Peer, header: Header, fragment: &[u8]) {
        let mut data = self.arriving.remove(&from).unwrap_or_default();
        data.extend_from_slice(fragment);
        if data.len() < header.len {
            self.arriving.insert(from, data);
            return;
        }
        let message = Message { from, header, data };
        match self.take_posted(|receive| message.matches(receive.envelope())) {
            Some(receive) => self.end_receive(receive, message),
            None => self.unexpected.push_back(message),
        }
    }

    /// Sends frames until the btl says *not now*. Returns whether any left.
    fn flush(&mut self, to: Peer, outbox: &mut VecDeque<(Header, Buffer)>) -> Result<bool> {
        let (route, mut moved) = (self.host.route(to)?, false);
        let most = self.fragment.min(route.limits.max_frame - Header::LEN);
        while let Some(&mut (header, ref mut rest)) = outbox.front_mut() {
            let fragment = rest.slice(0, most.min(rest.len()));
            // SAFETY: its request ends only after the last fragment has left.
            let payload = unsafe { Payload::of(&fragment) };
            if !route.btl().send(to, Client::PML, &header.encode(), payload)? {
                break;
            }
            (*rest, moved) = (rest.slice(fragment.len(), rest.len() - fragment.len()), true);
            if rest.is_empty() {
                outbox.pop_front();
                if header.kind == STANDARD {
                    self.end_send(header.request, &Receipt::SENT)?;
                }
            }
        }
        Ok(moved)
    }
}

impl Pml for Eager {
    unsafe fn send_now(&mut self, _: Peer, _: &Envelope, _: &Buffer) -> Result<bool> {
        Ok(false)
    }

    fn send(&mut self, to: Peer, send: SendRequest, synchronous: bool) -> Result<()> {
        let (kind, data) = (if synchronous { SYNCHRONOUS } else { STANDARD }, *send.buffer());
        let header =
            Header { kind, request: send.id(), envelope: *send.envelope(), len: data.len() };
        self.sends.insert(send.id(), (to, send));
        self.enqueue(to, header, data);
        self.progress().map(drop)
    }

    fn receive(&mut self, receive: ReceiveRequest) -> Result<()> {
        match self.take_unexpected(|message| message.matches(receive.envelope())) {
            Some(message) => self.end_receive(receive, message),
            None => self.posted.push_back(receive),
        }
        // A synchronous sender must hear of it, even if this rank makes no further call.
        self.progress().map(drop)
    }

    fn probe(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<bool> {
        let message = self.unexpected.iter().find(|message| message.matches(pattern));
        Ok(message.map(|message| *found = message.receipt()).is_some())
    }

    fn claim(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<Option<MessageId>> {
        Ok(self.take_unexpected(|message| message.matches(pattern)).map(|message| {
            (*found, self.claims) = (message.receipt(), self.claims + 1);
            self.claimed.insert(self.claims, message);
            MessageId(self.claims)
        }))
    }

    fn receive_claimed(&mut self, id: MessageId, receive: ReceiveRequest) -> Result<()> {
        let message = self.claimed.remove(&id.0).ok_or_else(|| Error::other("no such message"))?;
        self.end_receive(receive, message);
        self.progress().map(drop)
    }

    fn cancel(&mut self, request: RequestId) -> Result<()> {
        if let Some(receive) = self.take_posted(|receive| receive.id() == request) {
            receive.complete(&self.host, &Receipt::CANCELLED);
        } else if let Some(&(to, _)) = self.sends.get(&request) {
            self.signal(to, CANCEL, request);
        }
        Ok(())
    }

    fn deliver(&mut self, from: Peer, frames: &[Frame<'_>]) -> Result<usize> {
        for frame in frames {
            let (header, data) =
                Header::decode(frame).ok_or_else(|| Error::other("a short frame"))?;
            match header.kind {
                STANDARD | SYNCHRONOUS => self.take_fragment(from, header, data),
                MATCHED => self.end_send(header.request, &Receipt::SENT)?,
                CANCELLED => self.end_send(header.request, &Receipt::CANCELLED)?,
                CANCEL => {
                    let wanted = (from, SYNCHRONOUS, header.request);
                    let is_it =
                        |it: &Message| (it.from, it.header.kind, it.header.request) == wanted;
                    if self.take_unexpected(is_it).is_some() {
                        self.signal(from, CANCELLED, header.request);
                    }
                }
                kind => return Err(Error::other(format!("{from} sent a frame of kind {kind}"))),
            }
        }
        Ok(frames.len())
    }

    fn transfer_ended(&mut self, _: Done) -> Result<()> {
        Err(Error::other("it starts no transfers"))
    }

    fn progress(&mut self) -> Result<bool> {
        let mut moved = false;
        for (to, mut outbox) in std::mem::take(&mut self.outboxes) {
            moved |= self.flush(to, &mut outbox)?;
            if !outbox.is_empty() {
                self.outboxes.insert(to, outbox);
                self.host.poll_again();
            }
        }
        Ok(moved)
    }

    fn is_flushed(&mut self) -> bool {
        self.outboxes.is_empty()
    }
}
