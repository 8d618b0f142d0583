//! Sends, and their cancels.
//!
//! A send goes straight to UCX, unless its peer has yet to say where the context's block is, or to
//! answer a cancel. Then it *waits* here, and so do all later sends to that peer, to keep their order.
//!
//! UCX cannot cancel a send, so the receiver is asked to drop it. It is named by its tag and by how many
//! with that tag have followed it. Those are counted only while UCX has a send with that tag.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, HashMap, VecDeque};

use mortise_sdk::pml::{Envelope, Receipt, SendRequest};
use mortise_sdk::{Class, Error, Host, Peer, PeerMap, RequestId, Result};

use crate::contexts::{Addressing, Contexts, RemoteBase};
use crate::control::Control;
use crate::peers::Peers;
use crate::table::Table;
use crate::tags;
use crate::ucp::{Endpoint, SendMode, Worker};

pub struct Outbound {
    host: Host,
    pub peers: Peers,
    links: PeerMap<Link>,
    sends: Table<Send>,
    /// How many sends wait, to all peers.
    waiting: usize,
    /// How many sends have ever waited, which numbers them.
    tickets: u64,
    eager_limit: usize,
}

/// The way to one peer.
pub struct Link {
    pub endpoint: Endpoint,
    /// The sends that UCX has, by their tags.
    series: HashMap<u64, Series>,
    /// By ticket, so the oldest is first.
    waiting: BTreeMap<u64, Waiting>,
    /// The bases that the peer has been asked for, oldest first.
    asked: VecDeque<RemoteBase>,
    /// The peer has been asked about the first.
    cancels: VecDeque<RequestId>,
}

/// The messages with one tag, since UCX last had none of them.
#[derive(Default)]
struct Series {
    sent: u64,
    unended: usize,
    /// The numbers of those that the receiver has dropped, rising.
    cancelled: VecDeque<u64>,
}

impl Series {
    fn note_cancelled(&mut self, number: u64) {
        self.cancelled.insert(self.cancelled.partition_point(|it| *it < number), number);
    }

    /// How many have followed the one with `number`, without those that were dropped.
    fn later_than(&self, number: u64) -> u64 {
        let dropped = self.cancelled.len() - self.cancelled.partition_point(|it| *it < number);
        self.sent - number - dropped as u64
    }
}

struct Waiting {
    request: SendRequest,
    synchronous: bool,
    tag: Result<u64, RemoteBase>,
}

/// A send that has not ended.
struct Send {
    to: Peer,
    stage: Stage,
    cancel: Cancel,
}

#[derive(Clone, Copy)]
enum Stage {
    Waiting {
        ticket: u64,
    },
    /// UCX has it, or has had it. `number` is its place in the series of `tag`.
    Posted {
        tag: u64,
        number: u64,
    },
}

enum Cancel {
    None,
    /// It has the request, once UCX has given that back.
    Asked(Option<SendRequest>),
    Answered(Receipt),
}

impl Link {
    #[inline(always)]
    fn is_held(&self) -> bool {
        !self.waiting.is_empty() || !self.cancels.is_empty()
    }

    /// Notes a message that has left at once.
    #[inline(always)]
    pub fn count(&mut self, tag: u64) {
        #[inline(never)]
        fn count(series: Option<&mut Series>) {
            series.into_iter().for_each(|series| series.sent += 1);
        }
        if !self.series.is_empty() {
            count(self.series.get_mut(&tag));
        }
    }
}

impl Outbound {
    pub fn new(host: &Host, peers: Peers, eager_limit: usize) -> Self {
        let (links, sends) = Default::default();
        Self { host: host.clone(), peers, links, sends, waiting: 0, tickets: 0, eager_limit }
    }

    /// The link to `to` and the tag, if such a message may leave now.
    #[inline(always)]
    pub fn clear_way(
        &mut self,
        contexts: &mut Contexts,
        to: Peer,
        envelope: &Envelope,
    ) -> Option<(&mut Link, u64)> {
        let link = self.links.get_mut(to).filter(|link| !link.is_held())?;
        Some((link, contexts.tag(to, envelope)?))
    }

    /// Makes the link to `peer`, unless there is one.
    #[inline(never)]
    fn contact(&mut self, worker: &Worker, peer: Peer) -> Result<&mut Link> {
        if self.links.get_mut(peer).is_none() {
            let endpoint = worker.connect(&self.peers.address(peer)?).map_err(|why| {
                Class::OTHER
                    .error(format!("{} cannot reach {peer} over UCX", self.host.me()))
                    .because(why.summary())
                    .help("see that UCX_TLS and UCX_NET_DEVICES leave both a common transport")
            })?;
            mortise_sdk::tracing::debug!("contacted {peer}");
            let (series, waiting, asked, cancels) = Default::default();
            self.links.insert(peer, Link { endpoint, series, waiting, asked, cancels });
        }
        self.link(peer)
    }

    fn link(&mut self, peer: Peer) -> Result<&mut Link> {
        self.links.get_mut(peer).ok_or_else(|| unasked(peer))
    }

    pub fn tell(&mut self, worker: &mut Worker, peer: Peer, control: Control) -> Result<()> {
        let bytes = control.encode(self.peers.me);
        let endpoint = &self.contact(worker, peer)?.endpoint;
        worker.send_control(endpoint, bytes).map_err(|why| lost(peer, &why))
    }

    #[inline(always)]
    pub fn send(
        &mut self,
        (worker, contexts): (&mut Worker, &mut Contexts),
        to: Peer,
        request: SendRequest,
        synchronous: bool,
    ) -> Result<()> {
        match self.clear_way(contexts, to, request.envelope()) {
            Some((_, tag)) => self.post(worker, (to, tag), request, synchronous),
            None => self.enqueue((worker, contexts), to, request, synchronous),
        }
    }

    #[inline(always)]
    fn post(
        &mut self,
        worker: &mut Worker,
        (to, tag): (Peer, u64),
        request: SendRequest,
        synchronous: bool,
    ) -> Result<()> {
        let (id, link) = (request.id(), self.links.get_mut(to).expect("it has been contacted"));
        let mode = match synchronous {
            true => SendMode::Synchronous,
            false if request.buffer().len() <= self.eager_limit => SendMode::Eager,
            false => SendMode::Standard,
        };
        match worker.send(&link.endpoint, tag, request, mode).map_err(|why| lost(to, &why))? {
            Some(ended) => {
                link.count(tag);
                ended.complete(&self.host, &Receipt::SENT);
            }
            None => {
                let series = link.series.entry(tag).or_default();
                (series.sent, series.unended) = (series.sent + 1, series.unended + 1);
                let stage = Stage::Posted { tag, number: series.sent };
                *self.sends.entry(id) = Some(Send { to, stage, cancel: Cancel::None });
            }
        }
        Ok(())
    }

    #[inline(never)]
    fn enqueue(
        &mut self,
        (worker, contexts): (&mut Worker, &mut Contexts),
        to: Peer,
        request: SendRequest,
        synchronous: bool,
    ) -> Result<()> {
        let tag = match contexts.address(to, request.envelope()) {
            Addressing::Known(tag) => Ok(tag),
            Addressing::Asked(base) => Err(base),
            Addressing::Unknown(base, ranks) => {
                let context = request.envelope().context;
                self.tell(worker, to, Control::AskBase { context, ranks })?;
                self.link(to)?.asked.push_back(base.clone());
                Err(base)
            }
        };
        let ticket = self.tickets;
        self.tickets += 1;
        let stage = Stage::Waiting { ticket };
        *self.sends.entry(request.id()) = Some(Send { to, stage, cancel: Cancel::None });
        self.contact(worker, to)?.waiting.insert(ticket, Waiting { request, synchronous, tag });
        self.waiting += 1;
        self.release(worker, to)
    }

    /// Posts those sends to `peer` that need wait no longer.
    fn release(&mut self, worker: &mut Worker, peer: Peer) -> Result<()> {
        loop {
            let link = self.link(peer)?;
            let tag = link.waiting.values().next().and_then(|next| match &next.tag {
                Ok(tag) => Some(*tag),
                Err(base) => Some(tags::in_block(*base.get()?, next.request.envelope())),
            });
            let Some(tag) = tag.filter(|_| link.cancels.is_empty()) else { return Ok(()) };
            let (_, Waiting { request, synchronous, .. }) =
                link.waiting.pop_first().expect("it was just looked at");
            self.waiting -= 1;
            self.sends.entry(request.id()).take();
            self.post(worker, (peer, tag), request, synchronous)?;
        }
    }

    pub fn on_base(&mut self, worker: &mut Worker, peer: Peer, base: u32) -> Result<()> {
        self.link(peer)?.asked.pop_front().ok_or_else(|| unasked(peer))?.get_or_init(|| base);
        self.release(worker, peer)
    }

    /// Takes back a send that UCX has ended.
    pub fn on_sent(&mut self, request: SendRequest, outcome: Result<()>) -> Result<()> {
        let send = self.sends.entry(request.id()).as_mut().expect("UCX had this send");
        outcome.map_err(|why| lost(send.to, &why))?;
        match &mut send.cancel {
            Cancel::None => self.finish(request, &Receipt::SENT),
            Cancel::Answered(receipt) => {
                let receipt = *receipt;
                self.finish(request, &receipt);
            }
            Cancel::Asked(kept) => *kept = Some(request),
        }
        Ok(())
    }

    fn finish(&mut self, request: SendRequest, receipt: &Receipt) {
        if let Some(Send { to, stage: Stage::Posted { tag, .. }, .. }) =
            self.sends.entry(request.id()).take()
            && let Some(link) = self.links.get_mut(to)
            && let Some(series) = link.series.get_mut(&tag)
        {
            series.unended -= 1;
            if series.unended == 0 {
                link.series.remove(&tag);
            }
        }
        request.complete(&self.host, receipt);
    }

    /// Does nothing for a request that is no send of ours.
    pub fn cancel(&mut self, worker: &mut Worker, id: RequestId) -> Result<()> {
        let Some(send @ Send { cancel: Cancel::None, .. }) = self.sends.entry(id) else {
            return Ok(());
        };
        let (to, stage) = (send.to, send.stage);
        send.cancel = Cancel::Asked(None);
        let link = self.link(to)?;
        let Stage::Waiting { ticket } = stage else {
            link.cancels.push_back(id);
            return if link.cancels.len() == 1 { self.ask_to_cancel(worker, to) } else { Ok(()) };
        };
        if let Some(waiting) = link.waiting.remove(&ticket) {
            self.waiting -= 1;
            self.finish(waiting.request, &Receipt::CANCELLED);
        }
        self.release(worker, to)
    }

    /// Whether `id` is a send to `peer` whose cancel is still unanswered, or granted but not over.
    pub fn is_cancelling(&mut self, id: RequestId, peer: Peer) -> bool {
        let send = self.sends.entry(id).as_ref().filter(|send| send.to == peer);
        send.is_some_and(|send| match &send.cancel {
            Cancel::None => false,
            Cancel::Asked(_) => true,
            Cancel::Answered(receipt) => receipt.cancelled,
        })
    }

    /// Asks `peer` about the first of its cancels. With none left, its sends go on.
    fn ask_to_cancel(&mut self, worker: &mut Worker, peer: Peer) -> Result<()> {
        let Some(&id) = self.link(peer)?.cancels.front() else { return self.release(worker, peer) };
        let Some(Send { stage: Stage::Posted { tag, number }, .. }) = *self.sends.entry(id) else {
            unreachable!("a send stays until its cancel is answered");
        };
        let later = self.link(peer)?.series[&tag].later_than(number);
        self.tell(worker, peer, Control::Cancel { tag, later })
    }

    pub fn on_cancelled(&mut self, worker: &mut Worker, peer: Peer, is_so: bool) -> Result<()> {
        let id = self.link(peer)?.cancels.pop_front().ok_or_else(|| unasked(peer))?;
        let send = self.sends.entry(id).as_mut().expect("it stays until its cancel is answered");
        let receipt = if is_so { Receipt::CANCELLED } else { Receipt::SENT };
        let asked = std::mem::replace(&mut send.cancel, Cancel::Answered(receipt));
        if is_so && let Stage::Posted { tag, number } = send.stage {
            self.link(peer)?.series.entry(tag).or_default().note_cancelled(number);
        }
        if let Cancel::Asked(Some(request)) = asked {
            self.finish(request, &receipt);
        }
        self.ask_to_cancel(worker, peer)
    }

    pub fn has_waiting(&self) -> bool {
        self.waiting > 0
    }

    /// Gives up the link to `peer`, unless something is under way on it.
    pub fn part_from(&mut self, worker: &mut Worker, peer: Peer) {
        let is_idle =
            |link: &mut Link| !link.is_held() && link.series.is_empty() && link.asked.is_empty();
        if self.links.get_mut(peer).is_some_and(is_idle)
            && let Some(link) = self.links.remove(peer)
        {
            worker.disconnect(link.endpoint);
        }
    }
}

#[cold]
pub fn lost(peer: Peer, why: &Error) -> Error {
    Class::OTHER.error(format!("cannot send to {peer} over UCX")).because(why.summary())
}

#[cold]
fn unasked(peer: Peer) -> Error {
    Class::INTERN.error(format!("{peer} has answered what pml/ucx did not ask"))
}
