//! Messages as they arrive and meet their receives. Answers go to the channel's backlog.

mod transfer;

use mortise_sdk::Error;
use mortise_sdk::btl::{Frame, Payload};
use mortise_sdk::pml::{Envelope, Receipt, ReceiveRequest, Unmatched};
use mortise_sdk::{Counter, Host, Peer, RequestId, Result};
use std::collections::HashMap;

use self::transfer::{Sink, Transfer};
use crate::LoanLimit;
use crate::channel::{Channel, Job, RECORD, cost};
use crate::matching::{Posted, Unexpected};
use crate::store::Pool;
use crate::wire::{Header, Terms, TransferId, malformed};
use slab::Slab;

/// How to get at data that is still with its sender.
pub struct Rendezvous {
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

impl Message {
    /// The send that waits to hear of its match.
    fn waiting_send(&self) -> Option<(Peer, RequestId)> {
        match &self.body {
            Body::Stored(stored) => Some((self.peer, stored.synchronous?)),
            Body::Rendezvous(rendezvous) => Some((self.peer, rendezvous.send)),
        }
    }
}

enum Body {
    Stored(Stored),
    Rendezvous(Rendezvous),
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
    /// The most that all peers together may be lent, and what they have been.
    loan_limit: LoanLimit,
    lent: usize,
    /// The peers that may have [starved](Channel::starved) sends.
    pub starved: Vec<Peer>,
    /// The messages whose senders wait for an answer, from the first attempt to cancel one.
    by_send: Option<HashMap<(Peer, RequestId), u32>>,
    host: Host,
    unexpected_count: Counter,
}

#[inline]
pub fn receipt(envelope: &Envelope, len: usize) -> Receipt {
    Receipt { source: envelope.source, tag: envelope.tag, len, cancelled: false }
}

impl Inbound {
    pub fn new(host: &Host, credit: usize, loan_limit: LoanLimit) -> Self {
        Self {
            posted: Posted::default(),
            unexpected: Unexpected::default(),
            transfers: Slab::default(),
            pool: Pool::new(host.local_peers().len()),
            credit,
            loan_limit,
            lent: 0,
            starved: Vec::new(),
            by_send: None,
            host: host.clone(),
            unexpected_count: host.counter("unexpected", "Messages that came before their receive"),
        }
    }

    #[inline(always)]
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

    /// Notes that messages no longer take their sender's credit, and says so now and then.
    #[inline(always)]
    pub fn refund(&mut self, channel: &mut Channel, cost: usize) {
        channel.owed += cost;
        if channel.owed > self.credit / 4 {
            self.return_credit(channel);
        }
    }

    #[inline(never)]
    fn return_credit(&mut self, channel: &mut Channel) {
        let owed = std::mem::take(&mut channel.owed);
        let repaid = owed.min(channel.lent);
        (channel.lent, self.lent) = (channel.lent - repaid, self.lent - repaid);
        if owed > repaid {
            send_control(channel, Header::Credit { bytes: (owed - repaid) as u64 });
        }
    }

    /// Lets a peer go on whose small sends wait for credit, since this rank may be waiting for it.
    /// It takes those sends as if they had come on credit. Returns whether there were any.
    pub fn lend(&mut self, channel: &mut Channel) -> bool {
        let mut loan = 0;
        while let Some(&id) = channel.starved.front() {
            if let Some((len, send)) = self.starved_send(channel.peer, id) {
                if self.lent + loan + cost(len) > *self.loan_limit {
                    self.host.warn(&self.out_of_room());
                    break;
                }
                loan += cost(len);
                self.take_early(channel, id, len, send, true);
            }
            channel.starved.pop_front();
        }
        let ahead = if loan > 0 { self.credit.min(*self.loan_limit - self.lent - loan) } else { 0 };
        if ahead > 0 {
            send_control(channel, Header::Credit { bytes: ahead as u64 });
        }
        (channel.lent, self.lent) = (channel.lent + loan + ahead, self.lent + loan + ahead);
        loan > 0
    }

    fn starved_send(&self, peer: Peer, id: u32) -> Option<(usize, RequestId)> {
        match self.unexpected.get(id)? {
            (
                _,
                Message {
                    peer: from,
                    len,
                    body: Body::Rendezvous(Rendezvous { send, terms: Terms::LacksCredit, .. }),
                },
            ) => (*from == peer).then_some((*len, *send)),
            _ => None,
        }
    }

    fn out_of_room(&self) -> Error {
        Error::other(
            "a rank waits, and has no room for more messages that came before their receives",
        )
        .because(format!(
            "it holds {} MiB of them, so their senders wait too",
            *self.loan_limit >> 20
        ))
        .help("post receives before sending, or raise `pml_ob1_unexpected_limit`")
    }

    /// Asks for the data of a request to send that has no receive yet, to store it.
    fn take_early(
        &mut self,
        channel: &mut Channel,
        id: u32,
        len: usize,
        send: RequestId,
        on_credit: bool,
    ) {
        channel.held += cost(len);
        let rest = (len > 0).then(|| self.expect_frames(channel, 0..len, Sink::Message(id)));
        let stored = Stored { data: self.pool.take(len), rest, synchronous: None, on_credit };
        if let Some(message) = self.unexpected.get_mut(id) {
            message.body = Body::Stored(stored);
        }
        send_control(
            channel,
            match rest {
                Some(transfer) => {
                    Header::ClearToSend { send, transfer, len: len as u64, bulk: false }
                }
                None => Header::Finished { send },
            },
        );
    }

    /// Ends the oldest receives with as many of `frames` as are whole messages for just those.
    #[inline(always)]
    pub fn match_in_order(&mut self, channel: &mut Channel, frames: &[Frame<'_>]) -> usize {
        let mut rest = frames.iter();
        if self.posted.is_in_order() {
            while let Some((envelope, data)) =
                rest.as_slice().first().and_then(|it| Header::decode_whole(it))
                && let Some(receive) = self.posted.take_next(&envelope)
            {
                channel.owed += data.len() + RECORD;
                receive.finish(&self.host, &receipt(&envelope, data.len()), data);
                rest.next();
            }
            self.refund(channel, 0);
        }
        frames.len() - rest.len()
    }

    /// Ends the receive of an eager message in one frame, if there is one.
    #[inline(always)]
    pub fn match_whole(&mut self, channel: &mut Channel, envelope: &Envelope, data: &[u8]) -> bool {
        let Some(receive) = self.posted.take_match(envelope) else { return false };
        receive.finish(&self.host, &receipt(envelope, data.len()), data);
        self.refund(channel, cost(data.len()));
        true
    }

    #[inline(never)]
    pub fn store_whole(&mut self, channel: &mut Channel, envelope: &Envelope, data: &[u8]) {
        self.store(channel, *envelope, data.len(), data, None);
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
            None => self.store(channel, envelope, len, first, synchronous),
            Some(receive) => {
                receive.fill(0, first);
                self.refund(channel, cost(len));
                if let Some(send) = synchronous {
                    send_control(channel, Header::Finished { send });
                }
                let receipt = receipt(&envelope, len);
                if first.len() == len {
                    receive.complete(&self.host, &receipt);
                    return Ok(());
                }
                Some(self.expect_frames(channel, first.len()..len, Sink::Receive(receive, receipt)))
            }
        };
        Ok(())
    }

    /// Keeps an unexpected message, and gives the transfer for what follows `first`, if any does.
    #[inline(always)]
    fn store(
        &mut self,
        channel: &mut Channel,
        envelope: Envelope,
        len: usize,
        first: &[u8],
        synchronous: Option<RequestId>,
    ) -> Option<TransferId> {
        let mut data = self.pool.take(len);
        Payload::from(first).append_to(&mut data);
        channel.held += cost(len);
        let body = Body::Stored(Stored { data, rest: None, synchronous, on_credit: true });
        let id = self.keep(envelope, Message { peer: channel.peer, len, body });
        if first.len() == len {
            return None;
        }
        let rest = self.expect_frames(channel, first.len()..len, Sink::Message(id));
        self.stored(id)?.rest = Some(rest);
        Some(rest)
    }

    #[inline(always)]
    fn keep(&mut self, envelope: Envelope, message: Message) -> u32 {
        self.unexpected_count.add(1);
        let waiting = self.by_send.as_ref().and_then(|_| message.waiting_send());
        let id = self.unexpected.push(envelope, message);
        if let (Some(by_send), Some(send)) = (&mut self.by_send, waiting) {
            by_send.insert(send, id);
        }
        id
    }

    fn stored(&mut self, id: u32) -> Option<&mut Stored> {
        match &mut self.unexpected.get_mut(id)?.body {
            Body::Stored(stored) => Some(stored),
            Body::Rendezvous(_) => None,
        }
    }

    pub fn on_request_to_send(
        &mut self,
        channel: &mut Channel,
        envelope: Envelope,
        len: usize,
        rendezvous: Rendezvous,
    ) -> Result<()> {
        if let Some(receive) = self.posted.take_match(&envelope) {
            self.accept(channel, rendezvous, receive, receipt(&envelope, len));
            return Ok(());
        }
        let (send, only_lacks_credit) = (rendezvous.send, rendezvous.terms == Terms::LacksCredit);
        let id = self.keep(
            envelope,
            Message { peer: channel.peer, len, body: Body::Rendezvous(rendezvous) },
        );
        if only_lacks_credit && cost(len) <= self.credit.saturating_sub(channel.held) {
            self.take_early(channel, id, len, send, false);
        } else if only_lacks_credit {
            if channel.starved.is_empty() {
                self.starved.push(channel.peer);
            }
            // Those that have been received since would pile up in a rank that never stalls.
            while channel
                .starved
                .pop_front_if(|old| self.starved_send(channel.peer, *old).is_none())
                .is_some()
            {}
            channel.starved.push_back(id);
        }
        Ok(())
    }

    /// Gives an unexpected message to its receive.
    #[inline(always)]
    pub fn hand_over(
        &mut self,
        channel: &mut Channel,
        id: u32,
        receive: ReceiveRequest,
    ) -> Result<()> {
        let Some((envelope, message)) = self.unexpected.take(id) else { return Ok(()) };
        let receipt = receipt(&envelope, message.len);
        match message.body {
            Body::Rendezvous(rendezvous) => self.accept(channel, rendezvous, receive, receipt),
            Body::Stored(stored) => {
                receive.fill(0, &stored.data);
                if let Some(send) = stored.synchronous {
                    send_control(channel, Header::Finished { send });
                }
                match stored.rest.and_then(|rest| self.transfers.get_mut(rest as usize)) {
                    Some(rest) => rest.sink = Sink::Receive(receive, receipt),
                    None => receive.complete(&self.host, &receipt),
                }
                self.discard(channel, stored, message.len);
            }
        }
        Ok(())
    }

    #[inline(always)]
    fn discard(&mut self, channel: &mut Channel, stored: Stored, len: usize) {
        self.pool.give(stored.data);
        channel.held -= cost(len);
        if stored.on_credit {
            self.refund(channel, cost(len));
        }
    }

    /// Drops the message of `send` if it is still unmatched. Otherwise its sender has its answer.
    pub fn on_cancel(&mut self, channel: &mut Channel, send: RequestId) -> Result<()> {
        let (unexpected, key) = (&self.unexpected, (channel.peer, send));
        let index =
            || unexpected.all().filter_map(|(id, it)| Some((it.waiting_send()?, id))).collect();
        // An entry outlives its message, whose number may have been given to another since.
        let is_it =
            |id: &u32| unexpected.get(*id).is_some_and(|(_, it)| it.waiting_send() == Some(key));
        let found = self.by_send.get_or_insert_with(index).remove(&key);
        let found = found.filter(|id| unexpected.is_unclaimed(*id) && is_it(id));
        if let Some((_, message)) = found.and_then(|id| self.unexpected.take(id)) {
            if let Body::Stored(stored) = message.body {
                self.discard(channel, stored, message.len);
            }
            send_control(channel, Header::Cancelled { send });
        }
        Ok(())
    }
}

#[inline(always)]
fn send_control(channel: &mut Channel, header: Header) {
    channel.backlog.push_back(Job::Control(header));
}
