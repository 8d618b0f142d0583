//! addon/chaos: every btl behaves as badly as its contract allows.
//!
//! Delays happen at the receiver, since a frame that was accepted must leave without another call.

use std::collections::VecDeque;
use std::time::Duration;

use fastrand::Rng;
use mortise_sdk::addon::{Addon, Opened};
use mortise_sdk::btl::{
    self, Atomic, BtlRef, BtlWrapper, Client, Completion, Event, Limits, News, Remote,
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
    Frame(Vec<u8>),
    Done(u64),
}

struct Held {
    /// Never before that of an earlier event of the same peer.
    due: u64,
    peer: Peer,
    client: Client,
    content: Content,
}

struct ChaosBtl {
    inner: BtlRef,
    host: Host,
    params: ChaosParams,
    random: Rng,
    /// In the order of arrival.
    held: VecDeque<Held>,
    /// The bytes of the last frame that was released.
    released: Vec<u8>,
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
            released: Vec::new(),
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

    fn release(&mut self) -> Option<Event> {
        let now = self.held.front().map(|_| self.host.now())?;
        let first_due = self.held.iter().position(|held| held.due <= now)?;
        let Held { peer, client, content, .. } = self.held.remove(first_due)?;
        Some(match content {
            Content::Done(token) => Event::done(peer, Completion { client, token }),
            Content::Frame(bytes) => {
                self.released = bytes;
                Event::frame(peer, client, &self.released)
            }
        })
    }
}

impl BtlWrapper for ChaosBtl {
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

    fn send(&mut self, peer: Peer, client: Client, header: &[u8], payload: &[u8]) -> Result<bool> {
        self.call_or_refuse(|btl| btl.send(peer, client, header, payload))
    }

    fn reserve(&mut self, peer: Peer, client: Client, len: usize) -> Result<*mut u8> {
        self.call_or_refuse(|btl| btl.reserve(peer, client, len))
    }

    fn poll(&mut self, event: &mut Event) -> Result<bool> {
        if let Some(released) = self.release() {
            *event = released;
            return Ok(true);
        }
        while self.held.len() < MAX_HELD && self.inner.poll(event)? {
            let Some(due) = self.due(event.peer()) else { return Ok(true) };
            // SAFETY: the btl has just made the event.
            let content = match unsafe { event.news() } {
                News::Frame(bytes) => Content::Frame(bytes.to_vec()),
                News::Done(token) => Content::Done(token),
            };
            self.held.push_back(Held { due, peer: event.peer(), client: event.client(), content });
        }
        Ok(false)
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
}
