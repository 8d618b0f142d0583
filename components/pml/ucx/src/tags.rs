//! How an envelope of 128 bits becomes a tag of 64.
//!
//! | Context | Bit 63 | Bits 31 to 62 | Bits 0 to 30 |
//! |---|---|---|---|
//! | Open, so that it may have wildcards | 0 | The *stream*: a base plus the source | MPI's tag |
//! | Any other, as a collective's | 1 | The child of the context for that source and tag | |
//!
//! A receiver gives each open context a [`Block`] of streams that no other has, so the first form is
//! exact. The second is made as contexts themselves are, and keeps all but one of their bits.

#![forbid(unsafe_code)]

use std::ops::RangeInclusive;

use mortise_sdk::pml::Envelope;

const TAG_BITS: u32 = 31;
const DERIVED: u64 = 1 << 63;

/// The bits of MPI's tag.
const TAG: u64 = (1 << TAG_BITS) - 1;

/// How many streams a receiver has.
pub const STREAMS: u64 = 1 << 32;

/// The tag of pml/ucx's own messages.
pub const CONTROL: u64 = u64::MAX;

/// The tag of a message in an open context, whose block at the receiver begins at `base`.
#[inline(always)]
pub fn in_block(base: u32, envelope: &Envelope) -> u64 {
    u64::from(base + envelope.source as u32) << TAG_BITS | envelope.tag as u64
}

/// The tag of a message in any other context.
#[inline(always)]
pub fn derived(envelope: &Envelope) -> u64 {
    let label = u64::from(envelope.source as u32) << 32 | u64::from(envelope.tag as u32);
    (envelope.context.derive(label).0 | DERIVED).min(CONTROL - 1)
}

/// The stream of a message in an open context.
#[inline(always)]
pub fn stream_of(tag: u64) -> u32 {
    (tag >> TAG_BITS) as u32
}

/// The source and the tag of a message that has matched `pattern`.
#[inline(always)]
pub fn source_and_tag(pattern: &Envelope, base: u32, tag: u64) -> (i32, i32) {
    let (source, own) = (stream_of(tag).wrapping_sub(base) as i32, (tag & TAG) as i32);
    (
        if pattern.source == Envelope::ANY_SOURCE { source } else { pattern.source },
        if pattern.tag == Envelope::ANY_TAG { own } else { pattern.tag },
    )
}

/// Equal for the messages of one sender in an open context, and otherwise for equal envelopes.
pub fn queue_of(tag: u64) -> u64 {
    if tag & DERIVED == 0 { tag & !TAG } else { tag }
}

/// The streams of one context. They are a power of two, and aligned to it, so that a mask matches all.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Block {
    pub base: u32,
    pub len: u32,
}

impl Block {
    pub fn end(self) -> u64 {
        u64::from(self.base) + u64::from(self.len)
    }

    /// What all of its messages match.
    pub fn whole(self) -> Pattern {
        let (source, tag) = (Envelope::ANY_SOURCE, Envelope::ANY_TAG);
        self.pattern(&Envelope { source, tag, ..Envelope::default() })
    }

    #[inline(always)]
    pub fn pattern(self, envelope: &Envelope) -> Pattern {
        let (source, any_source) = match envelope.source {
            Envelope::ANY_SOURCE => (0, self.len - 1),
            source => (source as u32, 0),
        };
        let (tag, any_tag) = match envelope.tag {
            Envelope::ANY_TAG => (0, TAG),
            tag => (tag as u64, 0),
        };
        Pattern {
            bits: u64::from(self.base + source) << TAG_BITS | tag,
            mask: !(u64::from(any_source) << TAG_BITS | any_tag),
            base: self.base,
        }
    }
}

/// A receive's pattern, as UCX takes it.
#[derive(Clone, Copy, Debug)]
pub struct Pattern {
    pub bits: u64,
    pub mask: u64,
    /// That of the block, if there is one.
    pub base: u32,
}

impl Pattern {
    pub const EVERYTHING: Self = Self { bits: 0, mask: 0, base: 0 };
    /// The messages of all open contexts.
    pub const IN_BLOCKS: Self = Self { bits: 0, mask: DERIVED, base: 0 };

    #[inline(always)]
    pub fn exactly(bits: u64) -> Self {
        Self { bits, mask: u64::MAX, base: 0 }
    }

    /// All messages whose order against one with `tag` a receive can tell.
    pub fn ordered_with(tag: u64) -> Self {
        if tag & DERIVED == 0 { Self::IN_BLOCKS } else { Self::exactly(tag) }
    }

    pub fn matches(&self, tag: u64) -> bool {
        (tag ^ self.bits) & self.mask == 0
    }

    /// The [queues](queue_of) that hold its matches.
    pub fn queues(&self) -> RangeInclusive<u64> {
        queue_of(self.bits)..=queue_of(self.bits | !self.mask)
    }
}

#[cfg(test)]
mod tests {
    use mortise_sdk::Context;

    use super::*;

    #[test]
    fn a_pattern_matches_just_its_envelopes_at_the_edges_of_every_field() {
        let blocks = [(0, 4), (4, 1), (1 << 31, 1 << 30), (u32::MAX - 3, 4)];
        let blocks = blocks.map(|(base, len)| Block { base, len });
        let envelope = |source, tag| Envelope { context: Context(0), source, tag };
        let all = blocks.iter().flat_map(|block| {
            let sources = [0, block.len as i32 - 1].into_iter();
            sources.flat_map(|source| [0, 1, i32::MAX].map(|tag| (*block, source, tag)))
        });
        for (block, source, tag) in all.clone() {
            for wanted in [
                envelope(source, tag),
                envelope(Envelope::ANY_SOURCE, tag),
                envelope(source, Envelope::ANY_TAG),
                envelope(Envelope::ANY_SOURCE, Envelope::ANY_TAG),
            ] {
                let pattern = block.pattern(&wanted);
                for (other, source, tag) in all.clone() {
                    let bits = in_block(other.base, &envelope(source, tag));
                    let is_meant = other == block
                        && [source, Envelope::ANY_SOURCE].contains(&wanted.source)
                        && [tag, Envelope::ANY_TAG].contains(&wanted.tag);
                    assert_eq!(pattern.matches(bits), is_meant);
                    assert!(!pattern.matches(derived(&envelope(source, tag))));
                    if is_meant {
                        assert_eq!(source_and_tag(&wanted, block.base, bits), (source, tag));
                        assert!(pattern.queues().contains(&queue_of(bits)));
                    }
                }
            }
        }
    }
}
