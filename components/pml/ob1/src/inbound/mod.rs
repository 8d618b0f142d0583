//! Messages as they arrive and meet their receives. Answers go to the channel's backlog.
//! A [`Receive`] is dropped when its request ends, as [`crate::buffers`] needs.

#![forbid(unsafe_code)]

mod transfer;

use mortise_sdk::pml::{Envelope, Receipt, Unmatched};
use mortise_sdk::{Counter, Host, Peer, RequestId, Result};

use self::transfer::{Sink, Transfer};
use crate::buffers::append;
use crate::channel::{Channel, Job, cost};
use crate::matching::{Posted, Receive, Unexpected};
use crate::store::{Pool, Slab};
use crate::wire::{Header, Terms, TransferId, malformed};

/// How to get at data that is still with its sender.
pub struct Offer {
    pub send: RequestId,
    pub terms: Terms,
    pub key: Vec<u8>,
}

/// A message that came before its receive.
pub struct Message {
    peer: Peer,
    len: usize,
    body: Body,
}

enum Body {
    Stored(Stored),
    Offered(Offer),
}

struct Stored {
    data: Vec<u8>,
    /// What brings the rest, while `data` is shorter than the message.
    rest: Option<TransferId>,
    /// The send that waits to hear of the match.
    synchronous: Option<RequestId>,
    /// Whether its sender spent credit on it.
    on_credit: bool,
}

pub struct Inbound {
    pub posted: Posted,
    pub unexpected: Unexpected<Message>,
    transfers: Slab<Transfer>,
    pool: Pool,
    /// What each peer starts with.
    credit: usize,
    host: Host,
    unexpected_count: Counter,
}

#[inline]
pub fn receipt(envelope: &Envelope, len: usize) -> Receipt {
    Receipt { source: envelope.source, tag: envelope.tag, len, cancelled: false }
}

impl Inbound {
    pub fn new(host: &Host, credit: usize) -> Self {
        Self {
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            transfers: Slab::default(),
            pool: Pool::default(),
            credit,
            host: host.clone(),
            unexpected_count: host.counter("unexpected", "Messages that came before their receive"),
        }
    }

    pub fn probe(&mut self, pattern: &Envelope) -> Option<(u32, Receipt)> {
        let id = self.unexpected.find(pattern)?;
        self.unexpected.get(id).map(|(envelope, message)| (id, receipt(envelope, message.len)))
    }

    pub fn unmatched(&self) -> impl Iterator<Item = Unmatched> {
        let all = self.unexpected.unclaimed();
        all.map(|(&envelope, message)| Unmatched { envelope, len: message.len })
    }

    #[inline]
    pub fn sender_of(&self, id: u32) -> Option<Peer> {
        self.unexpected.get(id).map(|(_, message)| message.peer)
    }

    /// Notes that a message no longer takes its sender's credit, and says so now and then.
    #[inline(always)]
    pub fn refund(&self, channel: &mut Channel, len: usize) {
        channel.owed += cost(len);
        if channel.owed > self.credit / 4 {
            let bytes = std::mem::take(&mut channel.owed) as u64;
            say(channel, Header::Credit { bytes });
        }
    }

    /// An eager message in one frame.
    #[inline(always)]
    pub fn on_whole(&mut self, channel: &mut Channel, envelope: &Envelope, data: &[u8]) {
        match self.posted.take_next(envelope) {
            Some(receive) => self.end_whole(channel, envelope, data, &receive),
            None => self.on_whole_out_of_turn(channel, envelope, data),
        }
    }

    #[inline(never)]
    fn on_whole_out_of_turn(&mut self, channel: &mut Channel, envelope: &Envelope, data: &[u8]) {
        match self.posted.take_match(envelope) {
            Some(receive) => self.end_whole(channel, envelope, data, &receive),
            None => drop(self.store(channel, *envelope, data.len(), data, None, true)),
        }
    }

    #[inline(always)]
    fn end_whole(
        &self,
        channel: &mut Channel,
        envelope: &Envelope,
        data: &[u8],
        receive: &Receive,
    ) {
        receive.into.fill(0, data);
        self.host.complete(receive.request, &receipt(envelope, data.len()));
        self.refund(channel, data.len());
    }

    /// The first frame of any other eager message.
    pub fn on_eager(
        &mut self,
        channel: &mut Channel,
        envelope: Envelope,
        len: usize,
        first: &[u8],
        synchronous: Option<RequestId>,
    ) -> Result<()> {
        if first.len() > len || cost(len) > self.credit || channel.unfinished.is_some() {
            return Err(malformed(channel.peer, "an eager message has an impossible length"));
        }
        channel.unfinished = match self.posted.take_match(&envelope) {
            None => self.store(channel, envelope, len, first, synchronous, true),
            Some(receive) => {
                receive.into.fill(0, first);
                self.refund(channel, len);
                if let Some(send) = synchronous {
                    say(channel, Header::Done { send });
                }
                let receipt = receipt(&envelope, len);
                if first.len() == len {
                    self.host.complete(receive.request, &receipt);
                    return Ok(());
                }
                Some(self.expect_frames(channel, first.len()..len, Sink::Receive(receive, receipt)))
            }
        };
        Ok(())
    }

    /// Keeps an unexpected message, and gives the transfer for what follows `first`, if any does.
    #[inline(never)]
    fn store(
        &mut self,
        channel: &mut Channel,
        envelope: Envelope,
        len: usize,
        first: &[u8],
        synchronous: Option<RequestId>,
        on_credit: bool,
    ) -> Option<TransferId> {
        let mut data = self.pool.take(len);
        append(&mut data, first);
        channel.held += cost(len);
        let body = Body::Stored(Stored { data, rest: None, synchronous, on_credit });
        let id = self.keep(envelope, Message { peer: channel.peer, len, body });
        if first.len() == len {
            return None;
        }
        let rest = self.expect_frames(channel, first.len()..len, Sink::Message(id));
        self.stored(id)?.rest = Some(rest);
        Some(rest)
    }

    #[inline]
    fn keep(&mut self, envelope: Envelope, message: Message) -> u32 {
        self.unexpected_count.add(1);
        self.unexpected.push(envelope, message)
    }

    fn stored(&mut self, id: u32) -> Option<&mut Stored> {
        match &mut self.unexpected.get_mut(id)?.body {
            Body::Stored(stored) => Some(stored),
            Body::Offered(_) => None,
        }
    }

    pub fn on_offer(
        &mut self,
        channel: &mut Channel,
        envelope: Envelope,
        len: usize,
        offer: Offer,
    ) -> Result<()> {
        let send = offer.send;
        if let Some(receive) = self.posted.take_match(&envelope) {
            self.accept(channel, offer, receive, receipt(&envelope, len));
        } else if offer.terms == Terms::Early
            && cost(len) <= self.credit.saturating_sub(channel.held)
        {
            let answer = match self.store(channel, envelope, len, &[], None, false) {
                Some(transfer) => Header::Accept { send, transfer, len: len as u64, bulk: false },
                None => Header::Done { send },
            };
            say(channel, answer);
        } else {
            self.keep(envelope, Message { peer: channel.peer, len, body: Body::Offered(offer) });
        }
        Ok(())
    }

    /// Gives an unexpected message to its receive.
    #[inline]
    pub fn hand_over(&mut self, channel: &mut Channel, id: u32, receive: Receive) -> Result<()> {
        let Some((envelope, message)) = self.unexpected.take(id) else { return Ok(()) };
        let receipt = receipt(&envelope, message.len);
        match message.body {
            Body::Offered(offer) => self.accept(channel, offer, receive, receipt),
            Body::Stored(stored) => {
                receive.into.fill(0, &stored.data);
                if let Some(send) = stored.synchronous {
                    say(channel, Header::Done { send });
                }
                match stored.rest.and_then(|rest| self.transfers.get_mut(rest)) {
                    Some(rest) => rest.sink = Sink::Receive(receive, receipt),
                    None => self.host.complete(receive.request, &receipt),
                }
                self.discard(channel, stored, message.len);
            }
        }
        Ok(())
    }

    #[inline]
    fn discard(&mut self, channel: &mut Channel, stored: Stored, len: usize) {
        self.pool.give(stored.data);
        channel.held -= cost(len);
        if stored.on_credit {
            self.refund(channel, len);
        }
    }

    /// Drops the message of `send` if it is still unmatched. Otherwise its sender has its answer.
    pub fn on_cancel(&mut self, channel: &mut Channel, send: RequestId) -> Result<()> {
        let found = self.unexpected.search(|message| {
            let waiting = match &message.body {
                Body::Stored(stored) => stored.synchronous,
                Body::Offered(offer) => Some(offer.send),
            };
            message.peer == channel.peer && waiting == Some(send)
        });
        if let Some((_, message)) = found.and_then(|id| self.unexpected.take(id)) {
            if let Body::Stored(stored) = message.body {
                self.discard(channel, stored, message.len);
            }
            say(channel, Header::Cancelled { send });
        }
        Ok(())
    }
}

#[inline(never)]
fn say(channel: &mut Channel, header: Header) {
    channel.backlog.push_back(Job::Say(header));
}
