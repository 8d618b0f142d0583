//! addon/chaos: every btl behaves as badly as its contract allows.
//!
//! Delays happen at the receiver, since a frame that was accepted must leave without another call.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use mortise_sdk::addon::{Addon, Opened};
use mortise_sdk::btl::{
    self, Abilities, Atomic, BtlRef, BtlWrapper, Client, Completion, Delivery, Done, Event, Limits,
    Payload, Remote,
};
use mortise_sdk::{Buffer, ByteSize, Context, Counter, Host, Params, Peer, Result, component};

component! {
    /// Gives every transport seeded delays, tiny fragments and "not now" answers.
    addon, "chaos", priority = 20, open = open
}

#[derive(Clone, Copy, Params)]
struct ChaosParams {
    /// Chooses which calls are hit.
    #[param(default = 1, level = 3, agreed)]
    seed: u64,
    /// Percentage of sends and transfers that are answered "not now".
    #[param(default = 20, range = "0..=95", level = 3, agreed)]
    refusals: u64,
    /// Percentage of arrivals that are held back.
    #[param(default = 5, range = "0..=100", level = 3, agreed)]
    delays: u64,
    /// The longest that one is held.
    #[param(default = "200us", level = 3, agreed)]
    longest_delay: Duration,
    /// The longest frame, and the largest message that is sent before its receive is posted.
    #[param(default = "256B", range = "128B..", level = 3, agreed)]
    frame: ByteSize,
}

struct Chaos {
    host: Host,
    params: ChaosParams,
}

fn open(host: &Host, params: ChaosParams) -> Result<Chaos> {
    Ok(Chaos { host: host.clone(), params })
}

impl Addon for Chaos {
    fn wrap(&self, component: Opened) -> Opened {
        // Each btl of each rank has a sequence of its own.
        let seed = Context(self.params.seed).derive(self.host.me().0.into());
        let random = Rng::with_seed(seed.derive_named(component.name()).0);
        component.wrap::<btl::Framework>(|inner| {
            BtlRef::wrapping(ChaosBtl::new(inner, &self.host, self.params, random))
        })
    }
}

/// Beyond this many held events the btl is not polled, so that its senders still feel pressure.
const MAX_HELD: usize = 64;

enum Content {
    Frame(Client, Vec<u8>),
    Done(Done),
}

struct Held {
    /// Never before that of an earlier event of the same peer.
    due: u64,
    peer: Peer,
    content: Content,
}

struct ChaosBtl {
    inner: BtlRef,
    host: Host,
    params: ChaosParams,
    random: Rng,
    /// In the order of arrival.
    held: VecDeque<Held>,
    /// Nothing would wake this process to try a refused call again.
    has_refused: bool,
    refusals: Counter,
    delays: Counter,
}

impl ChaosBtl {
    fn new(inner: BtlRef, host: &Host, params: ChaosParams, random: Rng) -> Self {
        Self {
            refusals: host.counter("refused", "Calls that were answered \"not now\"."),
            delays: host.counter("delayed", "Frames and completions that were held back."),
            host: host.clone(),
            held: VecDeque::new(),
            has_refused: false,
            inner,
            params,
            random,
        }
    }

    /// Makes the call, or gives the answer that means "not now".
    fn call_or_refuse<T: Default>(&mut self, call: impl FnOnce(&BtlRef) -> Result<T>) -> Result<T> {
        if self.random.u64(..100) >= self.params.refusals {
            return call(&self.inner);
        }
        self.refusals.add(1);
        self.has_refused = true;
        Ok(T::default())
    }

    /// When an event of `peer` that has just arrived is to be released, if not at once.
    fn due(&mut self, peer: Peer) -> Option<u64> {
        let earlier = self.held.iter().rfind(|held| held.peer == peer).map(|held| held.due);
        let own = (self.random.u64(..100) < self.params.delays).then(|| {
            self.delays.add(1);
            self.host.now() + self.random.u64(..=self.params.longest_delay.as_nanos() as u64)
        });
        earlier.max(own)
    }

    fn take_due(&mut self) -> Option<Held> {
        let now = self.held.front().map(|_| self.host.now())?;
        self.held.remove(self.held.iter().position(|held| held.due <= now)?)
    }

    /// Hands on one frame or completion, or holds it back. Says whether it was handed on.
    fn take(&mut self, event: Event, to: &mut Delivery) -> Result<bool> {
        let (peer, event) = match event {
            Event::Frames(peer, client, frames) => {
                (peer, Event::Frames(peer, client, &frames[..1]))
            }
            Event::Done(done) => (done.peer(), Event::Done(done)),
        };
        let Some(due) = self.due(peer) else { return to.forward(event).map(|_| true) };
        let content = match event {
            Event::Frames(_, client, frames) => Content::Frame(client, frames[0].to_vec()),
            Event::Done(done) => Content::Done(done),
        };
        self.held.push_back(Held { due, peer, content });
        Ok(false)
    }
}

impl BtlWrapper for ChaosBtl {
    const BYPASS: Abilities = Abilities::ALL.without(Abilities::SHARED_MEMORY);

    fn inner(&self) -> &BtlRef {
        &self.inner
    }

    fn limits(&mut self) -> Limits {
        let (limits, frame) = (self.inner.limits(), self.params.frame.0);
        Limits {
            max_frame: limits.max_frame.min(frame),
            fragment: limits.fragment.min(frame),
            eager: limits.eager.min(frame),
            ..limits
        }
    }

    fn send(
        &mut self,
        peer: Peer,
        client: Client,
        header: &[u8],
        payload: &Payload,
    ) -> Result<bool> {
        self.call_or_refuse(|btl| btl.send(peer, client, header, payload))
    }

    fn poll(&mut self, to: &mut Delivery) -> Result<bool> {
        match self.take_due().map(|held| (held.peer, held.content)) {
            Some((peer, Content::Frame(client, bytes))) => {
                return to.frame(peer, client, &bytes).map(|()| true);
            }
            Some((_, Content::Done(done))) => return to.done(done).map(|()| true),
            None => {}
        }
        let (inner, mut handed_on) = (self.inner.clone(), false);
        while !handed_on && self.held.len() < MAX_HELD {
            let mut take =
                |event: Event| self.take(event, to).map(|it| handed_on |= it).map(|()| 1);
            if !inner.poll(&mut Delivery::new(&mut take))? {
                break;
            }
        }
        Ok(handed_on)
    }

    fn may_sleep(&mut self) -> Result<bool> {
        let owes_a_poll = std::mem::take(&mut self.has_refused) || !self.held.is_empty();
        Ok(!owes_a_poll && self.inner.may_sleep()?)
    }

    unsafe fn receive_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.call_or_refuse(|btl| unsafe { btl.receive_bulk(peer, name, buffer, done) })
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.call_or_refuse(|btl| unsafe { btl.send_bulk(peer, name, buffer, done) })
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.call_or_refuse(|btl| unsafe { btl.put(local, remote, key, done) })
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.call_or_refuse(|btl| unsafe { btl.get(local, remote, key, done) })
    }

    unsafe fn atomic(
        &mut self,
        atomic: &Atomic,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.call_or_refuse(|btl| unsafe { btl.atomic(atomic, remote, key, done) })
    }

    unsafe fn pull(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
        released: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.call_or_refuse(|btl| unsafe { btl.pull(local, remote, key, done, released) })
    }
}
