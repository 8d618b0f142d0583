//! Receives and probes.
//!
//! UCX keeps the messages that no receive has taken, and shows only the oldest that matches a pattern.
//! To list them or to cancel one, they are *held*: taken out of its queue, as by a matched probe.
//!
//! Invariant: a held message is older than any in UCX's queue that a receive could take in its place.

#![forbid(unsafe_code)]

use std::collections::{BTreeMap, HashMap, VecDeque};

use mortise_sdk::pml::{Envelope, MessageId, Receipt, ReceiveRequest};
use mortise_sdk::{Class, Result};

use crate::tags::{self, Pattern};
use crate::ucp::{Arrival, Message, Worker};

#[derive(Default)]
pub struct Inbound {
    /// By [`tags::queue_of`], each with its place in the order of arrival. No queue is empty.
    held: BTreeMap<u64, VecDeque<(u64, Message)>>,
    claimed: HashMap<u64, Message>,
    clock: u64,
}

impl Inbound {
    #[inline(always)]
    pub fn receive(
        &mut self,
        worker: &mut Worker,
        pattern: &Pattern,
        request: ReceiveRequest,
    ) -> Result<()> {
        if !self.held.is_empty()
            && let Some(message) = self.take_held(pattern)
        {
            return worker.receive_message(message, pattern.base, request);
        }
        worker.receive(pattern, request)
    }

    #[inline(always)]
    pub fn probe(&self, worker: &Worker, pattern: &Pattern) -> Option<Arrival> {
        if !self.held.is_empty()
            && let Some((queue, place)) = self.oldest_held(pattern)
        {
            return Some(self.held[&queue][place].1.arrival());
        }
        worker.probe(pattern)
    }

    pub fn claim(&mut self, worker: &Worker, pattern: &Pattern) -> Option<(MessageId, Arrival)> {
        let message = self.take_held(pattern).or_else(|| worker.take(pattern))?;
        let arrival = message.arrival();
        self.clock += 1;
        self.claimed.insert(self.clock, message);
        Some((MessageId(self.clock), arrival))
    }

    pub fn take_claimed(&mut self, MessageId(id): MessageId) -> Result<Message> {
        let unknown = || Class::INTERN.error(format!("pml/ucx holds no message {id}"));
        self.claimed.remove(&id).ok_or_else(unknown)
    }

    /// Drops the unmatched message with `tag` that `later` others with it have followed. Messages with
    /// one tag are matched in order, so it has been matched if there are too few.
    pub fn cancel(&mut self, worker: &mut Worker, tag: u64, later: usize) -> Result<bool> {
        while worker.probe(&Pattern::exactly(tag)).is_some() {
            self.hold_next(worker, &Pattern::ordered_with(tag));
        }
        let queue = tags::queue_of(tag);
        let place = self.held.get(&queue).and_then(|held| {
            (0..held.len()).rev().filter(|place| held[*place].1.arrival().tag == tag).nth(later)
        });
        match place.and_then(|place| self.remove(queue, place)) {
            Some(message) => worker.discard(message).map(|()| true),
            None => Ok(false),
        }
    }

    /// Drops all the messages that match.
    pub fn discard(&mut self, worker: &mut Worker, pattern: &Pattern) -> Result<()> {
        while let Some(message) = self.take_held(pattern).or_else(|| worker.take(pattern)) {
            worker.discard(message)?;
        }
        Ok(())
    }

    /// Up to `most` of the messages in blocks that no receive has taken, oldest first.
    pub fn unmatched(&mut self, worker: &Worker, most: usize) -> Vec<Arrival> {
        let mut count = self.held.range(Pattern::IN_BLOCKS.queues()).map(|(_, it)| it.len()).sum();
        while most > count && self.hold_next(worker, &Pattern::IN_BLOCKS) {
            count += 1;
        }
        let held = self.held.range(Pattern::IN_BLOCKS.queues()).flat_map(|(_, held)| held);
        let mut held: Vec<_> = held.collect();
        held.sort_unstable_by_key(|(clock, _)| *clock);
        held.iter().take(most).map(|(_, message)| message.arrival()).collect()
    }

    fn hold_next(&mut self, worker: &Worker, pattern: &Pattern) -> bool {
        let Some(message) = worker.take(pattern) else { return false };
        self.clock += 1;
        let queue = self.held.entry(tags::queue_of(message.arrival().tag)).or_default();
        queue.push_back((self.clock, message));
        true
    }

    #[inline(never)]
    fn oldest_held(&self, pattern: &Pattern) -> Option<(u64, usize)> {
        let firsts = self.held.range(pattern.queues()).filter_map(|(queue, held)| {
            let place = held.iter().position(|(_, it)| pattern.matches(it.arrival().tag))?;
            Some((held[place].0, *queue, place))
        });
        firsts.min().map(|(_, queue, place)| (queue, place))
    }

    #[inline(never)]
    fn take_held(&mut self, pattern: &Pattern) -> Option<Message> {
        let (queue, place) = self.oldest_held(pattern)?;
        self.remove(queue, place)
    }

    fn remove(&mut self, queue: u64, place: usize) -> Option<Message> {
        let held = self.held.get_mut(&queue)?;
        let (_, message) = held.remove(place)?;
        if held.is_empty() {
            self.held.remove(&queue);
        }
        Some(message)
    }
}

impl Arrival {
    /// What a receive or a probe with `envelope` says of it.
    #[inline(always)]
    pub fn receipt(self, envelope: &Envelope, base: u32) -> Receipt {
        let (source, tag) = tags::source_and_tag(envelope, base, self.tag);
        Receipt { source, tag, len: self.len, cancelled: false }
    }
}
