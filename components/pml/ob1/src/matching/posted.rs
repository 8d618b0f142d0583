//! The receives that no message has matched yet.
//!
//! Most are matched in the order of their posting, so they wait in a queue and are never hashed.
//! One that a message has passed over moves to an index, and so all there are older than the queue.

use std::collections::VecDeque;

use mortise_sdk::RequestId;
use mortise_sdk::pml::Envelope;

use super::chains::Chains;
use super::{EXACT, FORMS, Receive, form_of, matches, pattern_of};
use crate::buffers::Target;
use crate::store::Table;

#[derive(Default)]
pub struct Posted {
    queue: VecDeque<(Envelope, Receive)>,
    index: Index,
}

impl Posted {
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.queue.is_empty() && self.index.by_pattern.is_empty()
    }

    #[inline(always)]
    pub fn push(&mut self, pattern: &Envelope, receive: Receive) {
        self.queue.push_back((pattern.copied(), receive));
    }

    /// Takes the oldest receive of all, if `envelope` matches it and it is in the queue.
    #[inline(always)]
    pub fn take_next(&mut self, envelope: &Envelope) -> Option<Receive> {
        if !self.index.by_pattern.is_empty() || !matches(&self.queue.front()?.0, envelope) {
            return None;
        }
        Some(self.queue.pop_front()?.1)
    }

    /// Takes the oldest receive that `envelope` matches.
    #[inline(always)]
    pub fn take_match(&mut self, envelope: &Envelope) -> Option<Receive> {
        match self.index.oldest_match(envelope) {
            Some(id) => self.index.take(RequestId(id)),
            None => self.pass_over_until(|pattern, _| matches(pattern, envelope)),
        }
    }

    /// Takes a receive, if it is here.
    pub fn take(&mut self, request: RequestId) -> Option<Receive> {
        self.index.take(request).or_else(|| self.pass_over_until(|_, id| id == request))
    }

    #[inline(always)]
    fn pass_over_until(
        &mut self,
        is_wanted: impl Fn(&Envelope, RequestId) -> bool,
    ) -> Option<Receive> {
        loop {
            let (pattern, receive) = self.queue.pop_front()?;
            if is_wanted(&pattern, receive.request) {
                return Some(receive);
            }
            self.index.push(&pattern, receive);
        }
    }
}

#[derive(Default)]
struct Index {
    /// By request: the buffer, and its place in the order of posting.
    receives: Table<(Target, u64)>,
    by_pattern: Chains,
    /// How many have a wildcard.
    wild: usize,
    clock: u64,
}

impl Index {
    #[inline(always)]
    fn push(&mut self, pattern: &Envelope, Receive { request, into }: Receive) {
        self.clock += 1;
        self.receives.set(request.0, (into, self.clock));
        self.by_pattern.push(*pattern, request.0);
        self.wild += usize::from(form_of(pattern) != EXACT);
    }

    #[inline(always)]
    fn oldest_match(&self, envelope: &Envelope) -> Option<u32> {
        match self.wild {
            0 => self.by_pattern.first(envelope),
            _ => self.oldest_of_any_form(envelope),
        }
    }

    #[inline(never)]
    fn oldest_of_any_form(&self, envelope: &Envelope) -> Option<u32> {
        (0..FORMS)
            .filter_map(|form| self.by_pattern.first(&pattern_of(envelope, form)))
            .min_by_key(|&id| self.receives.get(id).map(|&(_, posted)| posted))
    }

    #[inline(always)]
    fn take(&mut self, request: RequestId) -> Option<Receive> {
        let (into, _) = self.receives.take(request.0)?;
        let pattern = self.by_pattern.remove(request.0);
        if self.wild != 0 {
            self.wild -= usize::from(form_of(&pattern) != EXACT);
        }
        Some(Receive { request, into })
    }
}
