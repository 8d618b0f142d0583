//! What the host calls. Its bare buffers become a [`Source`] or a [`Target`] here.
//!
//! Invariant: a buffer is kept only with the request for whose life the host vouches for it, and a
//! frame is read only within the call that delivers it. Nothing in ob1 polls a btl.

use mortise_sdk::btl::{Event, News};
use mortise_sdk::pml::{Envelope, MessageId, Pml, Receipt, Unmatched};
use mortise_sdk::{Buffer, Peer, RequestId, Result};

use super::Ob1;
use crate::buffers::{Source, Target};
use crate::inbound::receipt;
use crate::matching::{Receive, matches};
use crate::wire::Header;

impl Pml for Ob1 {
    #[inline]
    unsafe fn send_now(&mut self, to: Peer, envelope: &Envelope, data: &Buffer) -> Result<bool> {
        // SAFETY: by this method's contract.
        self.channels.get(to)?.send_whole(envelope, unsafe { Source::from_ref(data) })
    }

    unsafe fn send(
        &mut self,
        to: Peer,
        envelope: &Envelope,
        data: &Buffer,
        synchronous: bool,
        request: RequestId,
    ) -> Result<()> {
        self.with_channel(to, |_, outbound, channel| {
            // SAFETY: by this method's contract.
            outbound.start(channel, envelope, unsafe { Source::new(*data) }, synchronous, request);
            Ok(())
        })
    }

    #[inline]
    unsafe fn receive(
        &mut self,
        pattern: &Envelope,
        into: &Buffer,
        request: RequestId,
    ) -> Result<()> {
        if !self.inbound.unexpected.is_empty() {
            // SAFETY: the same contract.
            return unsafe { self.search_then_post(pattern, into, request) };
        }
        // SAFETY: by this method's contract.
        let into = unsafe { Target::new(into.copied()) };
        self.inbound.posted.push(pattern, Receive { request, into });
        Ok(())
    }

    #[inline]
    fn may_receive_directly(&mut self, room: usize) -> bool {
        let is_idle = self.inbound.posted.is_empty() && self.listed.is_empty();
        // The first frame of a longer message would be stored, and so copied twice.
        is_idle && self.inbound.unexpected.is_empty() && room <= self.channels.params.min_fragment.0
    }

    #[inline]
    unsafe fn deliver_to(
        &mut self,
        event: &Event,
        pattern: &Envelope,
        into: &Buffer,
        end: &mut Receipt,
    ) -> Result<bool> {
        // SAFETY: the btl has not been polled since, and nothing here polls it.
        let News::Frame(frame) = (unsafe { event.news() }) else { return Ok(false) };
        let whole = Header::decode_whole(frame);
        let fits = |(envelope, data): &(Envelope, &[u8])| {
            matches(pattern, envelope) && data.len() <= into.len()
        };
        let Some((envelope, data)) = whole.filter(fits) else { return Ok(false) };
        // SAFETY: by this method's contract, and the data fit.
        unsafe { into.write(0, data.as_ptr(), data.len()) };
        *end = receipt(&envelope, data.len());
        self.with_channel(event.peer(), |inbound, _, channel| {
            inbound.refund(channel, data.len());
            Ok(())
        })?;
        Ok(true)
    }

    fn probe(&mut self, pattern: &Envelope) -> Result<Option<Receipt>> {
        Ok(self.inbound.probe(pattern).map(|(_, receipt)| receipt))
    }

    fn claim(&mut self, pattern: &Envelope, found: &mut Receipt) -> Result<Option<MessageId>> {
        let Some((message, receipt)) = self.inbound.probe(pattern) else { return Ok(None) };
        self.inbound.unexpected.claim(message);
        *found = receipt;
        Ok(Some(MessageId(message.into())))
    }

    unsafe fn receive_claimed(
        &mut self,
        message: MessageId,
        into: &Buffer,
        request: RequestId,
    ) -> Result<()> {
        // SAFETY: by this method's contract.
        let into = unsafe { Target::new(*into) };
        self.receive_unexpected(message.0 as u32, Receive { request, into })
    }

    fn cancel(&mut self, request: RequestId) -> Result<()> {
        if self.inbound.posted.take(request).is_some() {
            self.channels.host.complete(request, &Receipt::CANCELLED);
        } else if let Some(peer) = self.outbound.receiver_of(request) {
            self.with_channel(peer, |_, outbound, channel| outbound.cancel(channel, request))?;
        }
        Ok(())
    }

    #[inline]
    unsafe fn deliver(&mut self, event: &Event) -> Result<()> {
        let peer = event.peer();
        // SAFETY: the btl has not been polled since, and nothing here polls it.
        match unsafe { event.news() } {
            News::Frame(frame) => match Header::decode_whole(frame) {
                Some((envelope, data)) => self.with_channel(peer, |inbound, _, channel| {
                    inbound.on_whole(channel, &envelope, data);
                    Ok(())
                }),
                None => self.deliver_frame(peer, frame),
            },
            News::Done(token) => self.deliver_completion(peer, token),
        }
    }

    #[inline]
    fn progress(&mut self) -> Result<bool> {
        if self.listed.is_empty() { Ok(false) } else { self.pump_listed() }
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
    /// # Safety
    /// As for `receive`.
    #[inline(never)]
    unsafe fn search_then_post(
        &mut self,
        pattern: &Envelope,
        into: &Buffer,
        request: RequestId,
    ) -> Result<()> {
        // SAFETY: by the contract above.
        let receive = Receive { request, into: unsafe { Target::new(*into) } };
        match self.inbound.unexpected.find(pattern) {
            Some(message) => self.receive_unexpected(message, receive),
            None => {
                self.inbound.posted.push(pattern, receive);
                Ok(())
            }
        }
    }
}
