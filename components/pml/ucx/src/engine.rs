//! The pml itself: it finds the tag, and hands on to `outbound` and `inbound`.

use std::time::Duration;

use mortise_sdk::btl::{Done, Frame};
use mortise_sdk::pml::{Envelope, MessageId, Pml, Receipt, ReceiveRequest, SendRequest, Unmatched};
use mortise_sdk::{Buffer, Class, Context, Error, Host, Peer, RequestId, Result};

use crate::contexts::Contexts;
use crate::control::Control;
use crate::devices;
use crate::inbound::Inbound;
use crate::outbound::{Outbound, lost};
use crate::params::UcxParams;
use crate::peers::Peers;
use crate::ucp::{Api, Worker};

/// How long the end waits for peers to confirm what was sent. Over TCP they must be in MPI for that,
/// and one of another job may never be again.
const FLUSH_PATIENCE: Duration = Duration::from_secs(2);

pub struct Ucx {
    worker: Worker,
    contexts: Contexts,
    outbound: Outbound,
    inbound: Inbound,
    host: Host,
    /// When the flush that is under way began.
    flushing_since: Option<u64>,
}

impl Ucx {
    pub fn open(host: &Host, params: UcxParams) -> Result<Self> {
        let start = || Worker::new(Api::load(&params.library)?, host);
        let worker = if host.is_asked_for() {
            start()?
        } else if host.is_modelled() {
            return Err(Error::declined("this job's network is a model"));
        } else {
            devices::require_device(&params)?;
            let worker = start().map_err(|why| why.with_code(Error::DECLINED))?;
            devices::require_transport(&params, &worker.transports())?;
            worker
        };
        let peers = Peers::new(host, worker.address()?);
        Ok(Self {
            worker,
            contexts: Contexts::new(host.me(), host.peer_count()),
            outbound: Outbound::new(host, peers, params.eager_limit.0),
            inbound: Inbound::default(),
            host: host.clone(),
            flushing_since: None,
        })
    }

    /// The base of the block of `context`, which a peer may ask for before the host opens it.
    fn base_of(&mut self, context: Context, ranks: u32) -> Result<u32> {
        let (block, is_new) = self.contexts.open(context, ranks)?;
        if is_new {
            self.inbound.discard(&mut self.worker, &block.whole())?;
        }
        Ok(block.base)
    }

    /// Acts on what UCX's callbacks have left to do.
    #[inline(never)]
    fn follow_up(&mut self) -> Result<bool> {
        self.worker.check_receives()?;
        let mut moved = false;
        while let Some(bytes) = self.worker.take_control()? {
            let (sender, control) = Control::decode(&bytes)?;
            let peer = self.outbound.peers.find(sender)?;
            self.on_control(peer, control)?;
            moved = true;
        }
        while let Some((request, outcome)) = self.worker.take_sent() {
            self.outbound.on_sent(request, outcome)?;
            moved = true;
        }
        self.worker.reap();
        Ok(moved)
    }

    fn on_control(&mut self, peer: Peer, control: Control) -> Result<()> {
        let answer = match control {
            Control::AskBase { context, ranks } => Control::Base(self.base_of(context, ranks)?),
            Control::Cancel { tag, later } => {
                Control::Cancelled(self.inbound.cancel(&mut self.worker, tag, later as usize)?)
            }
            Control::Base(base) => return self.outbound.on_base(&mut self.worker, peer, base),
            Control::Cancelled(is_so) => {
                return self.outbound.on_cancelled(&mut self.worker, peer, is_so);
            }
        };
        self.outbound.tell(&mut self.worker, peer, answer)
    }
}

impl Pml for Ucx {
    #[inline]
    unsafe fn send_now(&mut self, to: Peer, envelope: &Envelope, data: &Buffer) -> Result<bool> {
        if !Worker::may_send_now(data) {
            return Ok(false);
        }
        let Some((link, tag)) = self.outbound.clear_way(&mut self.contexts, to, envelope) else {
            return Ok(false);
        };
        // SAFETY: by this method's contract.
        let is_sent = unsafe { self.worker.send_now(&link.endpoint, tag, data) };
        let is_sent = is_sent.map_err(|why| lost(to, &why))?;
        if is_sent {
            link.count(tag);
        }
        Ok(is_sent)
    }

    fn send(&mut self, to: Peer, request: SendRequest, synchronous: bool) -> Result<()> {
        self.outbound.send((&mut self.worker, &mut self.contexts), to, request, synchronous)
    }

    #[inline]
    fn receive(&mut self, request: ReceiveRequest) -> Result<()> {
        let pattern = self.contexts.pattern(request.envelope())?;
        self.inbound.receive(&mut self.worker, &pattern, request)
    }

    fn probe(&mut self, envelope: &Envelope, found: &mut Receipt) -> Result<bool> {
        let pattern = self.contexts.pattern(envelope)?;
        let arrival = self.inbound.probe(&self.worker, &pattern);
        Ok(arrival.map(|arrival| *found = arrival.receipt(envelope, pattern.base)).is_some())
    }

    fn claim(&mut self, envelope: &Envelope, found: &mut Receipt) -> Result<Option<MessageId>> {
        let pattern = self.contexts.pattern(envelope)?;
        Ok(self.inbound.claim(&self.worker, &pattern).map(|(message, arrival)| {
            *found = arrival.receipt(envelope, pattern.base);
            message
        }))
    }

    fn receive_claimed(&mut self, message: MessageId, request: ReceiveRequest) -> Result<()> {
        let base = self.contexts.pattern(request.envelope())?.base;
        self.worker.receive_message(self.inbound.take_claimed(message)?, base, request)
    }

    fn cancel(&mut self, request: RequestId) -> Result<()> {
        self.worker.cancel_receive(request);
        self.outbound.cancel(&mut self.worker, request)?;
        // It needs no other process, and programs expect its outcome at their next test.
        while self.outbound.is_cancelling(request, self.host.me()) {
            self.progress()?;
        }
        Ok(())
    }

    fn deliver(&mut self, _: Peer, _: &[Frame<'_>]) -> Result<usize> {
        Err(uses_no_btl())
    }

    fn transfer_ended(&mut self, _: Done) -> Result<()> {
        Err(uses_no_btl())
    }

    #[inline]
    fn progress(&mut self) -> Result<bool> {
        let moved = self.worker.progress();
        if self.worker.has_news() { Ok(self.follow_up()? || moved) } else { Ok(moved) }
    }

    fn is_flushed(&mut self) -> bool {
        if self.outbound.has_waiting() {
            return false;
        }
        let now = self.host.now();
        let since = *self.flushing_since.get_or_insert_with(|| {
            self.worker.begin_flush();
            now
        });
        let is_over =
            self.worker.is_flushed() || Duration::from_nanos(now - since) > FLUSH_PATIENCE;
        self.flushing_since.take_if(|_| is_over).is_some()
    }

    fn unmatched(&mut self, most: u32) -> Result<Vec<Unmatched>> {
        let arrivals = self.inbound.unmatched(&self.worker, most as usize).into_iter();
        let known = arrivals.filter_map(|arrival| {
            Some(Unmatched { envelope: self.contexts.envelope_of(arrival.tag)?, len: arrival.len })
        });
        Ok(known.collect())
    }

    fn card(&mut self) -> Result<Option<Vec<u8>>> {
        self.outbound.peers.address(self.host.me()).map(Some)
    }

    fn descriptor(&mut self) -> Option<i32> {
        self.worker.descriptor()
    }

    fn may_sleep(&mut self) -> Result<bool> {
        self.worker.arm()
    }

    fn open_context(&mut self, context: Context, ranks: u32, is_world: bool) -> Result<bool> {
        if is_world {
            self.contexts.open_world(context);
        }
        Ok(self.base_of(context, ranks)? == self.contexts.usual_base(context, ranks))
    }

    fn confirm_context(&mut self, context: Context) {
        self.contexts.confirm(context);
    }

    fn close_context(&mut self, context: Context) -> Result<()> {
        self.contexts.close(context);
        Ok(())
    }

    fn part_from(&mut self, peer: Peer) {
        self.outbound.part_from(&mut self.worker, peer);
    }
}

fn uses_no_btl() -> Error {
    Class::INTERN.error("a btl has something for pml/ucx, which uses none")
}
