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
    /// By [`tags::queue_of`], and then by their places in the order of arrival. No queue is empty.
    held: BTreeMap<u64, BTreeMap<u64, Message>>,
    /// The places of those with each tag, rising. No list is empty.
    places: HashMap<u64, VecDeque<u64>>,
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
            return Some(self.held[&queue][&place].arrival());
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
        let place = self.places.get(&tag).and_then(|places| places.iter().nth_back(later).copied());
        match place.and_then(|place| self.remove(tags::queue_of(tag), place)) {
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
        held.sort_unstable_by_key(|(place, _)| **place);
        held.iter().take(most).map(|(_, message)| message.arrival()).collect()
    }

    fn hold_next(&mut self, worker: &Worker, pattern: &Pattern) -> bool {
        let Some(message) = worker.take(pattern) else { return false };
        self.clock += 1;
        let tag = message.arrival().tag;
        self.places.entry(tag).or_default().push_back(self.clock);
        self.held.entry(tags::queue_of(tag)).or_default().insert(self.clock, message);
        true
    }

    #[inline(never)]
    fn oldest_held(&self, pattern: &Pattern) -> Option<(u64, u64)> {
        if pattern.mask == u64::MAX {
            return Some((tags::queue_of(pattern.bits), *self.places.get(&pattern.bits)?.front()?));
        }
        let firsts = self.held.range(pattern.queues()).filter_map(|(queue, held)| {
            let (place, _) = held.iter().find(|(_, it)| pattern.matches(it.arrival().tag))?;
            Some((*place, *queue))
        });
        firsts.min().map(|(place, queue)| (queue, place))
    }

    #[inline(never)]
    fn take_held(&mut self, pattern: &Pattern) -> Option<Message> {
        let (queue, place) = self.oldest_held(pattern)?;
        self.remove(queue, place)
    }

    fn remove(&mut self, queue: u64, place: u64) -> Option<Message> {
        let held = self.held.get_mut(&queue)?;
        let message = held.remove(&place)?;
        if held.is_empty() {
            self.held.remove(&queue);
        }
        let tag = message.arrival().tag;
        let places = self.places.get_mut(&tag).expect("each held message is listed");
        places.remove(places.partition_point(|it| *it < place));
        if places.is_empty() {
            self.places.remove(&tag);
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
