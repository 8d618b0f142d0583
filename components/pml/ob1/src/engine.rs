//! The pml's state: it finds the channel, and hands on to `outbound` and `inbound`.

use crate::buffers::Source;
use mortise_sdk::btl::Limits;
use mortise_sdk::btl::{Done, Frame};
use mortise_sdk::pml::{Envelope, MessageId, Pml, Receipt, ReceiveRequest, SendRequest, Unmatched};
use mortise_sdk::{Buffer, RequestId};
use std::collections::VecDeque;
use std::mem;

use mortise_sdk::{Class, Host, Peer, PeerMap, Result};

use crate::Ob1Params;
use crate::channel::{Channel, Job};
use crate::inbound::{Inbound, Rendezvous};
use crate::outbound::Outbound;
use crate::wire::{Header, Token, malformed};

pub struct Ob1 {
    channels: Channels,
    inbound: Inbound,
    outbound: Outbound,
    /// The peers whose channels may have work that was put off.
    listed: VecDeque<Peer>,
    /// Frames from peers without a channel, which cannot be opened while their btl delivers.
    early: Vec<(Peer, Vec<u8>)>,
}

struct Channels {
    open: PeerMap<Channel>,
    host: Host,
    params: Ob1Params,
}

impl Channels {
    #[inline(always)]
    fn get(&mut self, peer: Peer) -> Result<&mut Channel> {
        if self.open.get_mut(peer).is_none() {
            return self.first_contact(peer);
        }
        Ok(self.open.get_mut(peer).expect("it was just found"))
    }

    #[cold]
    fn first_contact(&mut self, peer: Peer) -> Result<&mut Channel> {
        if peer.0 >= self.host.peer_count() {
            return Err(Class::INTERN.error(format!("pml/ob1 knows no {peer}")));
        }
        let route = self.host.route(peer)?;
        let Limits { eager, fragment, .. } = route.limits;
        let credit = self.params.eager_credit.0;
        mortise_sdk::tracing::debug!(
            "to {peer}: eager up to {eager} bytes on a credit of {credit}, fragments of {fragment}"
        );
        Ok(self.open.insert(peer, Channel::new(peer, route, &self.params)))
    }
}

impl Pml for Ob1 {
    #[inline]
    unsafe fn send_now(&mut self, to: Peer, envelope: &Envelope, data: &Buffer) -> Result<bool> {
        // SAFETY: by this method's contract.
        let data = unsafe { Source::from_ref(data) };
        match self.channels.open.get_mut(to) {
            Some(channel) => channel.send_whole(envelope, data),
            None => self.send_first(to, envelope, data),
        }
    }

    fn send(&mut self, to: Peer, request: SendRequest, synchronous: bool) -> Result<()> {
        self.with_channel(to, |_, outbound, channel| outbound.start(channel, request, synchronous))
    }

    #[inline]
    fn receive(&mut self, request: ReceiveRequest) -> Result<()> {
        if !self.inbound.unexpected.is_empty() {
            return self.search_then_post(request);
        }
        self.inbound.posted.push(request);
        Ok(())
    }

    #[inline]
    fn probe(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<bool> {
        Ok(!self.inbound.unexpected.is_empty() && self.describe_match(pattern, found))
    }

    fn claim(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<Option<MessageId>> {
        let Some((message, receipt)) = self.inbound.probe(pattern) else { return Ok(None) };
        self.inbound.unexpected.claim(message);
        *found = receipt;
        Ok(Some(MessageId(message.into())))
    }

    fn receive_claimed(&mut self, message: MessageId, request: ReceiveRequest) -> Result<()> {
        self.receive_unexpected(message.0 as u32, request)
    }

    fn cancel(&mut self, request: RequestId) -> Result<()> {
        if let Some(peer) = self.outbound.receiver_of(request) {
            self.with_channel(peer, |_, outbound, channel| outbound.cancel(channel, request))?;
        } else if let Some(receive) = self.inbound.posted.take(request) {
            receive.complete(&self.channels.host, &Receipt::CANCELLED);
        }
        Ok(())
    }

    #[inline]
    fn deliver(&mut self, from: Peer, frames: &[Frame<'_>]) -> Result<usize> {
        let Some(channel) = self.channels.open.get_mut(from) else {
            return Ok(self.keep_early(from, frames));
        };
        let taken = self.inbound.match_in_order(channel, frames);
        if taken == 0 {
            return self.deliver_others(from, frames);
        }
        if channel.has_work() {
            self.list(from)?;
        }
        Ok(taken)
    }

    fn transfer_ended(&mut self, done: Done) -> Result<()> {
        let channel = self.channels.get(done.peer())?;
        match Token::decode(done.completion().token) {
            Token::Sent(request) => self.outbound.on_sent(channel, request),
            Token::Received(transfer) => self.inbound.on_fetched(channel, transfer),
        }?;
        self.list(done.peer())
    }

    fn progress(&mut self) -> Result<bool> {
        if !self.early.is_empty() {
            self.deliver_early()?;
        }
        self.pump_listed()
    }

    fn stalled(&mut self) -> Result<bool> {
        let mut has_lent = false;
        for peer in mem::take(&mut self.inbound.starved) {
            self.with_channel(peer, |inbound, _, channel| {
                has_lent |= inbound.lend(channel);
                inbound.starved.extend(channel.starved.front().map(|_| peer));
                Ok(())
            })?;
        }
        Ok(has_lent)
    }

    fn unmatched(&mut self, most: u32) -> Result<Vec<Unmatched>> {
        Ok(self.inbound.unmatched().take(most as usize).collect())
    }

    fn is_flushed(&mut self) -> bool {
        let open = &mut self.channels.open;
        self.listed.iter().all(|&peer| open.get_mut(peer).is_none_or(|channel| !channel.has_work()))
    }
}

impl Ob1 {
    pub(crate) fn open(host: &Host, params: Ob1Params) -> Result<Self> {
        Ok(Self {
            inbound: Inbound::new(host, params.eager_credit.0, params.loan_limit(host)),
            outbound: Outbound::new(host),
            channels: Channels { open: PeerMap::default(), host: host.clone(), params },
            listed: VecDeque::new(),
            early: Vec::new(),
        })
    }

    /// Does what the btl allows of a channel's work, and lists the channel if some is left.
    /// Returns whether anything moved.
    #[inline(never)]
    fn pump(&mut self, peer: Peer) -> Result<bool> {
        let channel = self.channels.get(peer)?;
        let before = self.outbound.steps();
        let mut moved = false;
        while let Some(&job) = channel.backlog.front() {
            let finished = match job {
                Job::Send(request, serial) => {
                    !self.outbound.has(request, serial)
                        || self.outbound.advance(channel, request)?
                }
                Job::Control(header) => channel.send(header, &[])?,
                Job::Finish(request, end) => {
                    self.outbound.finish(channel, request, &end).map(|()| true)?
                }
                Job::Fetch(transfer) => self.inbound.fetch(channel, transfer)?,
            };
            if !finished {
                break;
            }
            channel.backlog.pop_front();
            moved = true;
        }
        while let Some(&request) = channel.streams.front()
            && channel.backlog.is_empty()
            && self.outbound.advance(channel, request)?
        {
            channel.streams.pop_front();
            moved = true;
        }
        if channel.has_work() {
            self.list(peer)?;
        }
        Ok(moved || self.outbound.steps() != before)
    }

    /// Leaves a channel's work, if it has any, to `progress`.
    #[inline(never)]
    fn list(&mut self, peer: Peer) -> Result<()> {
        let channel = self.channels.get(peer)?;
        if channel.has_work() && !mem::replace(&mut channel.listed, true) {
            self.listed.push_back(peer);
            self.channels.host.poll_again();
        }
        Ok(())
    }

    /// Runs `step` on a channel, and then whatever work that gave it.
    #[inline(always)]
    fn with_channel(
        &mut self,
        peer: Peer,
        step: impl FnOnce(&mut Inbound, &mut Outbound, &mut Channel) -> Result<()>,
    ) -> Result<()> {
        let channel = self.channels.get(peer)?;
        step(&mut self.inbound, &mut self.outbound, channel)?;
        if channel.has_work() {
            self.pump(peer)?;
        }
        Ok(())
    }

    #[inline(never)]
    fn describe_match(&mut self, pattern: &Envelope, found: &mut Receipt) -> bool {
        self.inbound.probe(pattern).map(|(_, receipt)| *found = receipt).is_some()
    }

    #[cold]
    fn send_first(&mut self, to: Peer, envelope: &Envelope, data: &Source) -> Result<bool> {
        self.channels.get(to)?.send_whole(envelope, data)
    }

    #[cold]
    fn keep_early(&mut self, from: Peer, frames: &[Frame<'_>]) -> usize {
        self.early.extend(frames.iter().map(|frame| (from, frame.to_vec())));
        self.channels.host.poll_again();
        frames.len()
    }

    #[cold]
    fn deliver_early(&mut self) -> Result<()> {
        let mut early = mem::take(&mut self.early).into_iter();
        early.try_for_each(|(peer, frame)| self.deliver_others(peer, &[frame[..].into()]).map(drop))
    }

    /// Takes one frame, or a run of whole messages. It stores none that follows a match, since the
    /// rank may now leave its wait and post that receive.
    #[inline(never)]
    fn deliver_others(&mut self, peer: Peer, frames: &[Frame<'_>]) -> Result<usize> {
        let (channel, mut taken) = (self.channels.get(peer)?, 0);
        let mut has_matched = false;
        while let Some((envelope, data)) = frames.get(taken).and_then(|it| Header::decode_whole(it))
        {
            if self.inbound.match_whole(channel, &envelope, data) {
                has_matched = true;
            } else if has_matched {
                break;
            } else {
                self.inbound.store_whole(channel, &envelope, data);
            }
            taken += 1;
        }
        if let (0, Some(frame)) = (taken, frames.first()) {
            Self::on_frame(&mut self.inbound, &mut self.outbound, channel, frame)?;
        }
        if channel.has_work() {
            self.list(peer)?;
        }
        Ok(taken.max(1))
    }

    fn on_frame(
        inbound: &mut Inbound,
        outbound: &mut Outbound,
        channel: &mut Channel,
        frame: &[u8],
    ) -> Result<()> {
        let (header, payload) = Header::decode(frame).ok_or_else(|| {
            malformed(channel.peer, "its header is cut short, or of no known kind")
        })?;
        match header {
            Header::Eager { envelope, len } => {
                inbound.on_eager(channel, envelope, len as usize, payload, None)
            }
            Header::Synchronous { envelope, send } => {
                inbound.on_eager(channel, envelope, payload.len(), payload, Some(send))
            }
            Header::More => inbound.on_more(channel, payload),
            Header::Rest { send, address } => inbound.on_rest(channel, send, address, payload),
            Header::RequestToSend { envelope, send, len, terms } => {
                let rendezvous = Rendezvous { send, terms, key: payload.to_vec() };
                inbound.on_request_to_send(channel, envelope, len as usize, rendezvous)
            }
            Header::Data { transfer } => inbound.on_data(channel, transfer, payload).map(drop),
            Header::Cancel { send } => inbound.on_cancel(channel, send),
            Header::ClearToSend { send, transfer, len, bulk } => {
                outbound.on_clear_to_send(channel, send, transfer, len as usize, bulk)
            }
            Header::Finished { send } => outbound.on_answer(channel, send, &Receipt::SENT),
            Header::Cancelled { send } => outbound.on_answer(channel, send, &Receipt::CANCELLED),
            Header::Credit { bytes } => {
                channel.credit = channel.credit.saturating_add(bytes as usize);
                Ok(())
            }
        }
    }

    #[inline(always)]
    fn receive_unexpected(&mut self, message: u32, receive: ReceiveRequest) -> Result<()> {
        let Some(peer) = self.inbound.sender_of(message) else {
            return Err(Class::INTERN.error(format!("pml/ob1 holds no message {message}")));
        };
        self.with_channel(
            peer,
            #[inline(always)]
            |inbound, _, channel| inbound.hand_over(channel, message, receive),
        )
    }

    #[inline(never)]
    fn search_then_post(&mut self, receive: ReceiveRequest) -> Result<()> {
        match self.inbound.unexpected.find(receive.envelope()) {
            Some(message) => self.receive_unexpected(message, receive),
            None => {
                self.inbound.posted.push(receive);
                Ok(())
            }
        }
    }

    /// A channel that is left with work lists itself again, behind the others.
    #[inline(always)]
    fn pump_listed(&mut self) -> Result<bool> {
        let mut moved = false;
        for _ in 0..self.listed.len() {
            let Some(peer) = self.listed.pop_front() else { break };
            self.channels.get(peer)?.listed = false;
            moved |= self.pump(peer)?;
        }
        Ok(moved)
    }
}
