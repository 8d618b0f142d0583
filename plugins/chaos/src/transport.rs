//! The wrapper of one btl.
//!
//! Delays happen at the receiver, since a frame that was accepted must leave without another call.
//!
//! Invariant: a call that names memory reaches the inner btl at once and unchanged, or never, and
//! its completion can only come later. A held frame is copied before that btl is polled again.

use std::collections::VecDeque;

use mortise_sdk::btl::{
    Atomic, BtlRef, BtlWrapper, Client, Completion, Event, Limits, News, Remote,
};
use mortise_sdk::{Buffer, Counter, Host, Peer, Result};

use crate::ChaosParams;
use crate::dice::Dice;

/// Beyond this many held events the btl is not polled, so that its senders still feel pressure.
const MOST_HELD: usize = 64;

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

pub struct Unruly {
    inner: BtlRef,
    host: Host,
    params: ChaosParams,
    dice: Dice,
    /// In the order of arrival.
    held: VecDeque<Held>,
    /// The bytes of the last frame that was let go.
    released: Vec<u8>,
    /// Nothing would wake this process to try a refused call again.
    has_refused: bool,
    refusals: Counter,
    delays: Counter,
}

impl Unruly {
    pub fn new(inner: BtlRef, host: &Host, params: ChaosParams, dice: Dice) -> Self {
        Self {
            refusals: host.counter("refused", "Calls that were answered \"not now\"."),
            delays: host.counter("delayed", "Frames and completions that were held back."),
            host: host.clone(),
            held: VecDeque::new(),
            released: Vec::new(),
            has_refused: false,
            inner,
            params,
            dice,
        }
    }

    /// Makes the call, or gives the answer that means "not now".
    fn maybe<T: Default>(&mut self, call: impl FnOnce(&BtlRef) -> Result<T>) -> Result<T> {
        if !self.dice.hits(self.params.refusals) {
            return call(&self.inner);
        }
        self.refusals.add(1);
        self.has_refused = true;
        Ok(T::default())
    }

    /// When an event of `peer` that has just arrived is to be let go, if not at once.
    fn due(&mut self, peer: Peer) -> Option<u64> {
        let earlier = self.held.iter().rfind(|held| held.peer == peer).map(|held| held.due);
        let own = self.dice.hits(self.params.delays).then(|| {
            self.delays.add(1);
            self.host.now() + self.dice.up_to(self.params.longest_delay.as_nanos() as u64)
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

impl BtlWrapper for Unruly {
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
        self.maybe(|btl| btl.send(peer, client, header, payload))
    }

    fn reserve(&mut self, peer: Peer, client: Client, len: usize) -> Result<*mut u8> {
        self.maybe(|btl| btl.reserve(peer, client, len))
    }

    fn poll(&mut self, event: &mut Event) -> Result<bool> {
        if let Some(released) = self.release() {
            *event = released;
            return Ok(true);
        }
        while self.held.len() < MOST_HELD && self.inner.poll(event)? {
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
        self.maybe(|btl| unsafe { btl.receive_bulk(peer, name, buffer, done) })
    }

    unsafe fn send_bulk(
        &mut self,
        peer: Peer,
        name: u64,
        buffer: &Buffer,
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.maybe(|btl| unsafe { btl.send_bulk(peer, name, buffer, done) })
    }

    unsafe fn put(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.maybe(|btl| unsafe { btl.put(local, remote, key, done) })
    }

    unsafe fn get(
        &mut self,
        local: &Buffer,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.maybe(|btl| unsafe { btl.get(local, remote, key, done) })
    }

    unsafe fn atomic(
        &mut self,
        atomic: &Atomic,
        remote: Remote,
        key: &[u8],
        done: Completion,
    ) -> Result<bool> {
        // SAFETY: the same contract.
        self.maybe(|btl| unsafe { btl.atomic(atomic, remote, key, done) })
    }
}
