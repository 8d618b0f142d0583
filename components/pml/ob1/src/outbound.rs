//! The sends that could not be done in one call.

use mortise_sdk::btl::{Abilities, Client, Completion, Registration};
use mortise_sdk::pml::{Receipt, SendRequest};
use mortise_sdk::{Class, Counter, Host, Peer, RequestId, Result};

use crate::buffers::Source;
use crate::channel::{Channel, Job, cost};
use crate::store::Table;
use crate::wire::{Header, Terms, Token, TransferId, malformed};

/// How many fragments of a cleared rendezvous go out before arrivals are looked at again.
const BURST: usize = 16;

/// Eager data from this length on that finds no room is left for its receiver to fetch, if that can.
const MIN_REST: usize = 2048;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    /// The receiver knows nothing of it.
    New,
    /// The rest of an eager message is to go, from this byte on.
    Eager(usize),
    /// It waits for the receiver's answer.
    Announced,
    /// The rest of a cleared rendezvous is to go, from this byte on.
    Streaming(TransferId, usize),
    /// It is to be handed to `send_bulk`.
    Bulk(TransferId),
    /// The btl has it.
    InFlight,
}

struct Send {
    peer: Peer,
    request: SendRequest,
    serial: u64,
    data: Source,
    synchronous: bool,
    stage: Stage,
    registration: Option<Registration>,
}

pub struct Outbound {
    sends: Table<Send>,
    /// How many frames of data have gone.
    steps: u64,
    host: Host,
    offers: Counter,
    without_credit: Counter,
}

impl Outbound {
    pub fn new(host: &Host) -> Self {
        Self {
            sends: Table::default(),
            steps: 0,
            host: host.clone(),
            offers: host.counter("offers", "Messages whose data waited for the receiver's answer"),
            without_credit: host.counter(
                "sends_without_credit",
                "Small messages that were offered for lack of credit",
            ),
        }
    }

    /// A number that changes whenever a send comes further.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub fn receiver_of(&self, request: RequestId) -> Option<Peer> {
        self.sends.get(request.0).map(|send| send.peer)
    }

    /// Takes a send as far as it can go now, and leaves the rest to its channel's backlog.
    #[inline]
    pub fn start(
        &mut self,
        channel: &mut Channel,
        request: SendRequest,
        synchronous: bool,
    ) -> Result<()> {
        self.steps += 1;
        let (id, peer, serial, stage) = (request.id(), channel.peer, self.steps, Stage::New);
        // SAFETY: both stay in the table until `finish` takes them out together.
        let data = unsafe { Source::of(&request) };
        self.sends.set(
            id.0,
            Send { peer, request, serial, data, synchronous, stage, registration: None },
        );
        if !channel.backlog.is_empty() || !self.advance(channel, id)? {
            channel.backlog.push_back(Job::Send(id, serial));
        }
        Ok(())
    }

    /// Whether the send that a job was made for has not been withdrawn.
    pub fn has(&self, request: RequestId, serial: u64) -> bool {
        self.sends.get(request.0).is_some_and(|send| send.serial == serial)
    }

    /// Takes a send as far as the btl allows. Returns whether it needs no more room for now.
    pub fn advance(&mut self, channel: &mut Channel, request: RequestId) -> Result<bool> {
        let mut burst = 0..BURST;
        loop {
            let Some(send) = self.sends.get_mut(request.0) else {
                return Err(Class::INTERN.error("pml/ob1 has lost a send"));
            };
            let len = send.data.len();
            let next = match send.stage {
                Stage::Announced | Stage::InFlight => return Ok(true),
                Stage::Eager(sent) | Stage::Streaming(_, sent) if sent == len => {
                    return self.finish(channel, request, &Receipt::SENT).map(|()| true);
                }
                Stage::New if send.goes_eagerly(channel) => send.send_first(channel, request)?,
                Stage::New => send.request_to_send(channel, request)?.inspect(|_| {
                    self.offers.add(1);
                    self.without_credit.add(send.only_lacks_credit(channel).into());
                }),
                Stage::Eager(sent) => match send.send_fragment(channel, Header::More, sent)? {
                    Some(sent) => Some(Stage::Eager(sent)),
                    None => {
                        send.offer_rest(channel, request, sent)?.inspect(|_| self.offers.add(1))
                    }
                },
                Stage::Streaming(..) if burst.next().is_none() => None,
                Stage::Streaming(transfer, sent) => send
                    .send_fragment(channel, Header::Data { transfer }, sent)?
                    .map(|sent| Stage::Streaming(transfer, sent)),
                Stage::Bulk(transfer) => send.send_bulk(channel, request, transfer)?,
            };
            let Some(next) = next else { return Ok(false) };
            send.stage = next;
            self.steps += 1;
        }
    }

    /// The send that a frame or a completion names.
    fn expect(&mut self, channel: &Channel, request: RequestId, stage: Stage) -> Result<&mut Send> {
        (self.sends.get_mut(request.0))
            .filter(|send| send.peer == channel.peer && send.stage == stage)
            .ok_or_else(|| malformed(channel.peer, "it answers a send that awaits no answer"))
    }

    pub fn on_clear_to_send(
        &mut self,
        channel: &mut Channel,
        request: RequestId,
        transfer: TransferId,
        len: usize,
        bulk: bool,
    ) -> Result<()> {
        let send = self.expect(channel, request, Stage::Announced)?;
        if len > send.data.len() {
            return Err(malformed(channel.peer, "it accepts more than was offered"));
        }
        send.data = send.data.slice(0, len);
        send.stage = if bulk { Stage::Bulk(transfer) } else { Stage::Streaming(transfer, 0) };
        channel.streams.push_back(request);
        Ok(())
    }

    /// Ends a send whose receiver needs nothing more.
    pub fn on_answer(
        &mut self,
        channel: &mut Channel,
        request: RequestId,
        end: &Receipt,
    ) -> Result<()> {
        let send = self.expect(channel, request, Stage::Announced)?;
        if send.registration.is_some() {
            send.stage = Stage::InFlight;
            channel.backlog.push_front(Job::Finish(request, *end));
            return Ok(());
        }
        self.finish(channel, request, end)
    }

    /// The end of a `send_bulk`, or of the receiver's `pull`.
    pub fn on_sent(&mut self, channel: &mut Channel, request: RequestId) -> Result<()> {
        let stage = match self.sends.get(request.0) {
            Some(Send { stage: Stage::Announced, registration: Some(_), .. }) => Stage::Announced,
            _ => Stage::InFlight,
        };
        self.expect(channel, request, stage)?.stage = Stage::InFlight;
        channel.backlog.push_front(Job::Finish(request, Receipt::SENT));
        Ok(())
    }

    /// Withdraws a send, or asks its receiver to. If the request ends meanwhile and is used again,
    /// the backlog's order keeps the question from meeting the new send.
    pub fn cancel(&mut self, channel: &mut Channel, request: RequestId) -> Result<()> {
        match self.sends.get(request.0).map(|send| send.stage) {
            Some(Stage::New) => return self.finish(channel, request, &Receipt::CANCELLED),
            Some(Stage::Announced) => {
                channel.backlog.push_back(Job::Control(Header::Cancel { send: request }));
            }
            _ => {}
        }
        Ok(())
    }

    pub fn finish(&mut self, channel: &Channel, request: RequestId, end: &Receipt) -> Result<()> {
        let Some(send) = self.sends.take(request.0) else { return Ok(()) };
        if let Some(registration) = send.registration {
            channel.route.btl().deregister(registration.id)?;
        }
        send.request.complete(&self.host, end);
        Ok(())
    }
}

/// Each step gives `None` if the btl has no room now.
impl Send {
    fn goes_eagerly(&self, channel: &Channel) -> bool {
        let len = self.data.len();
        let is_favoured = || {
            channel.can(Abilities::PULL) && channel.route.btl().favours_frames(channel.peer, len)
        };
        cost(len) <= channel.credit
            && if self.synchronous {
                len <= channel.single_frame
            } else {
                len <= channel.eager || is_favoured()
            }
    }

    /// Why a message goes by rendezvous.
    fn only_lacks_credit(&self, channel: &Channel) -> bool {
        !self.synchronous && self.data.len() <= channel.eager
    }

    fn send_first(&self, channel: &mut Channel, request: RequestId) -> Result<Option<Stage>> {
        let (envelope, len) = (*self.request.envelope(), self.data.len());
        let header = match self.synchronous {
            true => Header::Synchronous { envelope, send: request },
            false => Header::Eager { envelope, len: len as u32 },
        };
        let sent = match self.send_fragment(channel, header, 0)? {
            Some(sent) => sent,
            None if self.can_offer_rest(channel, 0) && channel.send(header, &[])? => 0,
            None => return Ok(None),
        };
        channel.credit -= cost(len);
        Ok(Some(if self.synchronous { Stage::Announced } else { Stage::Eager(sent) }))
    }

    /// Sends the fragment at `start`, and gives its end.
    #[inline]
    fn send_fragment(
        &self,
        channel: &Channel,
        header: Header,
        start: usize,
    ) -> Result<Option<usize>> {
        let len = channel.fragment(self.data.len()).min(self.data.len() - start);
        let fragment = self.data.slice(start, len);
        Ok(fragment.send(channel, header.encode().bytes())?.then_some(start + len))
    }

    fn can_offer_rest(&self, channel: &Channel, sent: usize) -> bool {
        channel.can(Abilities::PULL) && !self.synchronous && self.data.len() - sent >= MIN_REST
    }

    /// Lets the receiver fetch what is left of an eager message, since this rank may now go and compute.
    fn offer_rest(
        &mut self,
        channel: &Channel,
        send: RequestId,
        sent: usize,
    ) -> Result<Option<Stage>> {
        let exposed = self.can_offer_rest(channel, sent).then(|| self.expose(channel));
        let Some((start, key)) = exposed.flatten() else { return Ok(None) };
        if !channel.send(Header::Rest { send, address: start + sent as u64 }, key)? {
            return Ok(None);
        }
        self.data = self.data.slice(sent, self.data.len() - sent);
        Ok(Some(Stage::Announced))
    }

    fn request_to_send(&mut self, channel: &Channel, send: RequestId) -> Result<Option<Stage>> {
        let (envelope, len) = (*self.request.envelope(), self.data.len() as u64);
        let (terms, key) = if self.only_lacks_credit(channel) {
            (Terms::LacksCredit, &[][..])
        } else if self.data.len() > channel.single_frame
            && let Some((address, key)) = self.expose(channel)
        {
            (Terms::Get(address), key)
        } else {
            (Terms::Plain, &[][..])
        };
        let sent = channel.send(Header::RequestToSend { envelope, send, len, terms }, key)?;
        Ok(sent.then_some(Stage::Announced))
    }

    /// Opens the data to the receiver, if that is the best way and can be done. Gives its address and key.
    fn expose(&mut self, channel: &Channel) -> Option<(u64, &[u8])> {
        let start = self.data.as_contiguous().unwrap_or_default();
        let prefers_get =
            channel.can(Abilities::GET | Abilities::PREFERS_GET) && self.data.len() > channel.eager;
        if self.registration.is_none() && (prefers_get || channel.can(Abilities::PULL)) {
            self.registration = self.data.register(channel);
        }
        let key = &self.registration.as_ref()?.key;
        (key.len() <= channel.max_key()).then(|| (start.expose_provenance() as u64, &key[..]))
    }

    fn send_bulk(
        &self,
        channel: &Channel,
        request: RequestId,
        transfer: TransferId,
    ) -> Result<Option<Stage>> {
        let done = Completion { client: Client::PML, token: Token::Sent(request).encode() };
        Ok(self.data.send_bulk(channel, transfer, done)?.then_some(Stage::InFlight))
    }
}
