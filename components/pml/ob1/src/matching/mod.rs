//! Who meets whom: the receives that wait for messages, and the messages that wait for receives.
//!
//! A pattern has one of four *forms*, by which of source and tag are wildcards, and a message
//! matches one pattern of each form. So every search is at most four look-ups of exact keys.

#![forbid(unsafe_code)]

mod chains;
mod posted;
#[cfg(test)]
mod tests;

use mortise_sdk::pml::Envelope;

use self::chains::Chains;
pub use self::posted::Posted;
use slab::Slab;

const FORMS: usize = 4;
const EXACT: usize = 0;
const ANY_SOURCE: usize = 1;
const ANY_TAG: usize = 2;

#[inline]
fn form_of(pattern: &Envelope) -> usize {
    usize::from(pattern.source == Envelope::ANY_SOURCE) * ANY_SOURCE
        + usize::from(pattern.tag == Envelope::ANY_TAG) * ANY_TAG
}

/// The pattern of that form which `envelope` matches.
#[inline]
fn pattern_of(envelope: &Envelope, form: usize) -> Envelope {
    Envelope {
        context: envelope.context,
        source: if form & ANY_SOURCE == 0 { envelope.source } else { Envelope::ANY_SOURCE },
        tag: if form & ANY_TAG == 0 { envelope.tag } else { Envelope::ANY_TAG },
    }
}

#[inline(always)]
pub fn matches(pattern: &Envelope, envelope: &Envelope) -> bool {
    pattern.context == envelope.context
        && (pattern.source == envelope.source || pattern.source == Envelope::ANY_SOURCE)
        && (pattern.tag == envelope.tag || pattern.tag == Envelope::ANY_TAG)
}

struct Waiting<M> {
    envelope: Envelope,
    /// When it arrived; `None` once it is claimed.
    arrived: Option<u64>,
    message: M,
}

/// The messages that no receive has taken yet.
pub struct Unexpected<M> {
    messages: Slab<Waiting<M>>,
    exact: Chains,
    /// An index for each other form that has been searched for.
    wild: Vec<(usize, Chains)>,
    clock: u64,
}

impl<M> Default for Unexpected<M> {
    fn default() -> Self {
        Self { messages: Slab::default(), exact: Chains::default(), wild: Vec::new(), clock: 0 }
    }
}

impl<M> Unexpected<M> {
    #[inline]
    pub fn push(&mut self, envelope: Envelope, message: M) -> u32 {
        self.clock += 1;
        let id =
            self.messages.insert(Waiting { envelope, arrived: Some(self.clock), message }) as u32;
        self.exact.push(envelope, id);
        for (form, index) in &mut self.wild {
            index.push(pattern_of(&envelope, *form), id);
        }
        id
    }

    /// Whether no message is unclaimed.
    #[inline(always)]
    pub fn is_empty(&self) -> bool {
        self.exact.is_empty()
    }

    /// The oldest unclaimed message that matches `pattern`.
    #[inline(always)]
    pub fn find(&mut self, pattern: &Envelope) -> Option<u32> {
        if self.is_empty() {
            return None;
        }
        match form_of(pattern) {
            EXACT => self.exact.first(pattern),
            form => self.index(form).first(pattern),
        }
    }

    #[inline(never)]
    fn index(&mut self, form: usize) -> &Chains {
        let place = self.wild.iter().position(|index| index.0 == form).unwrap_or_else(|| {
            let mut unclaimed: Vec<_> = (self.messages.iter())
                .filter_map(|(id, waiting)| Some((waiting.arrived?, id, waiting.envelope)))
                .collect();
            unclaimed.sort_unstable_by_key(|&(arrived, ..)| arrived);
            let mut index = Chains::default();
            for (_, id, envelope) in unclaimed {
                index.push(pattern_of(&envelope, form), id as u32);
            }
            self.wild.push((form, index));
            self.wild.len() - 1
        });
        &self.wild[place].1
    }

    pub fn unclaimed(&self) -> impl Iterator<Item = (&Envelope, &M)> {
        let unclaimed = self.messages.iter().filter(|(_, waiting)| waiting.arrived.is_some());
        unclaimed.map(|(_, waiting)| (&waiting.envelope, &waiting.message))
    }

    /// The messages with their numbers, claimed or not.
    pub fn all(&self) -> impl Iterator<Item = (u32, &M)> {
        self.messages.iter().map(|(id, waiting)| (id as u32, &waiting.message))
    }

    pub fn is_unclaimed(&self, id: u32) -> bool {
        self.messages.get(id as usize).is_some_and(|waiting| waiting.arrived.is_some())
    }

    pub fn get(&self, id: u32) -> Option<(&Envelope, &M)> {
        self.messages.get(id as usize).map(|waiting| (&waiting.envelope, &waiting.message))
    }

    pub fn get_mut(&mut self, id: u32) -> Option<&mut M> {
        self.messages.get_mut(id as usize).map(|waiting| &mut waiting.message)
    }

    /// Hides a message from all searches.
    #[inline]
    pub fn claim(&mut self, id: u32) {
        if self.messages.get_mut(id as usize).and_then(|waiting| waiting.arrived.take()).is_some() {
            self.exact.remove(id);
            for (_, index) in &mut self.wild {
                index.remove(id);
            }
        }
    }

    #[inline]
    pub fn take(&mut self, id: u32) -> Option<(Envelope, M)> {
        self.claim(id);
        self.messages.try_remove(id as usize).map(|waiting| (waiting.envelope, waiting.message))
    }
}
