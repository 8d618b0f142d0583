//! An aggregator's work: while one buffer of a stripe goes to or from the file, the other one's
//! messages are under way.
//!
//! Invariant: a buffer is scratch memory of a whole stripe, which the host keeps until its messages
//! have drained. A share's part lies inside it because views ascend: `TwoPhase` aggregates no
//! others, and keeps their layouts until the next call.

use std::ops::Range;

use mortise_sdk::coll::{Buf, BufMut, Coll, Step};
use mortise_sdk::fbtl::ChannelRef;
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{Direction, coherently};
use mortise_sdk::{Buffer, Result, Run, Runs};

use crate::share::Share;

/// Runs handed to the channel at once.
const BATCH: usize = 4096;

pub struct Aggregator<'a, 'b> {
    pub cx: Coll<'a>,
    pub stripes: Stripes<'b>,
    pub index: usize,
    /// By rank. The component keeps their views until the next call.
    pub shares: Vec<Share>,
    pub storage: &'b StorageRef,
    pub channel: &'b ChannelRef,
}

/// A stripe in memory, with the messages that fill or empty it.
struct StripeBuffer<'a> {
    memory: BufMut<'a>,
    stripe: Range<u64>,
    messages: Vec<Step<'a>>,
}

impl StripeBuffer<'_> {
    fn address(&self) -> *mut u8 {
        self.memory.raw().origin().0
    }
}

impl<'a> Aggregator<'a, '_> {
    /// The outer error is one of messages. The inner is the file's: after it the messages still
    /// go on, so that no rank hangs.
    pub async fn run(&self, direction: Direction) -> Result<Result<()>> {
        let mut stripes =
            std::iter::successors(self.stripe_from(0), |last| self.stripe_from(last.end));
        let (mut older, mut stored) = (None::<StripeBuffer<'a>>, Ok(()));
        let mut spare = None;
        loop {
            let mut newer = None;
            if let Some(stripe) = stripes.next() {
                let memory =
                    spare.map_or_else(|| self.cx.scratch(self.stripes.size as usize), Ok)?;
                let mut buffer = StripeBuffer { memory, stripe, messages: Vec::new() };
                if direction == Direction::Read {
                    stored = stored.and_then(|()| self.load(&buffer));
                }
                buffer.messages = self.start_messages(&buffer, direction);
                newer = Some(buffer);
            }
            if let Some(mut buffer) = older {
                Step::all(std::mem::take(&mut buffer.messages)).await?;
                if direction == Direction::Write {
                    stored = stored.and_then(|()| self.store(&buffer));
                }
                spare = Some(buffer.memory);
            }
            if newer.is_none() {
                return Ok(stored);
            }
            older = newer;
        }
    }

    /// This aggregator's first stripe from `offset` on that holds any rank's data.
    fn stripe_from(&self, mut offset: u64) -> Option<Range<u64>> {
        loop {
            let stripe = self.stripes.next_of(self.index, offset);
            offset = self
                .shares
                .iter()
                .filter_map(|share| share.first_at_or_past(stripe.start))
                .min()?;
            if offset < stripe.end {
                return Some(stripe);
            }
        }
    }

    /// Each rank that has data in the buffer, and where that lies.
    fn parts(&self, buffer: &StripeBuffer<'_>) -> impl Iterator<Item = (usize, Buffer)> {
        let (stripe, address) = (buffer.stripe.clone(), buffer.address());
        let parts = self.shares.iter().map(move |share| share.in_buffer(&stripe, address));
        parts.enumerate().filter(|(_, part)| !part.is_empty())
    }

    fn start_messages(&self, buffer: &StripeBuffer<'a>, direction: Direction) -> Vec<Step<'a>> {
        let start = |(rank, part)| {
            // SAFETY: the part lies in scratch memory, and the component keeps its layout.
            let part = unsafe { Buf::from_raw(part) };
            match direction {
                Direction::Write => self.cx.receive(part, rank),
                Direction::Read => self.cx.send(part, rank),
            }
        };
        self.parts(buffer).map(start).collect()
    }

    /// Reads from the first byte that anyone wants to the end of the stripe.
    fn load(&self, buffer: &StripeBuffer<'_>) -> Result<()> {
        let wanted =
            self.shares.iter().filter_map(|share| share.first_at_or_past(buffer.stripe.start));
        let first = wanted.min().unwrap_or(buffer.stripe.start);
        let part = buffer.memory.slice((first - buffer.stripe.start) as usize..);
        let run = Run { displacement: first as isize, len: part.len() };
        coherently(self.storage, first..buffer.stripe.end, Direction::Read, |_| {
            // SAFETY: the buffer is writable.
            unsafe { self.channel.read(&[run], part.raw()) }.map(drop)
        })
    }

    /// Writes the bytes that some rank sent, and no others.
    fn store(&self, buffer: &StripeBuffer<'_>) -> Result<()> {
        let mut covered = Coverage::new(buffer.memory.len());
        for (_, part) in self.parts(buffer) {
            // SAFETY: the share keeps the layout.
            let mut runs = unsafe { Runs::new(part) };
            while let Some((batch, _)) = runs.next_batch() {
                batch.iter().for_each(|run| {
                    covered.mark(run.displacement as usize - buffer.address().addr(), run.len)
                });
            }
        }
        let mut pieces = covered.pieces().peekable();
        while let Some(start) = pieces.peek().map(|first| first.start) {
            // The channel takes data without gaps, so the pieces move up against the first.
            let (mut runs, mut end) = (Vec::new(), start);
            for piece in pieces.by_ref().take(BATCH) {
                self.cx.copy(
                    buffer.memory.slice(piece.clone()),
                    buffer.memory.slice(end..end + piece.len()),
                )?;
                end += piece.len();
                runs.push(Run {
                    displacement: buffer.stripe.start as isize + piece.start as isize,
                    len: piece.len(),
                });
            }
            coherently(self.storage, buffer.stripe.clone(), Direction::Write, |locked| {
                // SAFETY: the buffer is readable.
                unsafe { self.channel.write(&runs, buffer.memory.slice(start..end).raw(), locked) }
            })?;
        }
        Ok(())
    }
}

/// How the file is divided among the aggregators.
#[derive(Clone, Copy)]
pub struct Stripes<'a> {
    pub size: u64,
    /// Stripe `n` belongs to the rank at `n` modulo their number.
    pub aggregators: &'a [usize],
}

impl Stripes<'_> {
    pub fn containing(&self, offset: u64) -> Range<u64> {
        self.numbered(offset / self.size)
    }

    pub fn owner(&self, stripe: &Range<u64>) -> usize {
        self.aggregators[(stripe.start / self.size) as usize % self.aggregators.len()]
    }

    /// The first stripe of aggregator number `index` that ends after `offset`.
    pub fn next_of(&self, index: usize, offset: u64) -> Range<u64> {
        let (number, count) = (offset / self.size, self.aggregators.len() as u64);
        self.numbered(number + (index as u64 + count - number % count) % count)
    }

    fn numbered(&self, number: u64) -> Range<u64> {
        number.saturating_mul(self.size)..(number + 1).saturating_mul(self.size)
    }
}

/// A bit for each byte of a stripe. Lengths alone would not show a hole where ranks overlap.
struct Coverage(Vec<u64>);

impl Coverage {
    pub fn new(len: usize) -> Self {
        Self(vec![0; len / 64 + 1])
    }

    pub fn mark(&mut self, start: usize, len: usize) {
        let (first, last) = (start / 64, (start + len) / 64);
        let (from_start, before_end) =
            (u64::MAX << (start % 64), !(u64::MAX << ((start + len) % 64)));
        if first == last {
            self.0[first] |= from_start & before_end;
            return;
        }
        self.0[first] |= from_start;
        self.0[first + 1..last].fill(u64::MAX);
        self.0[last] |= before_end;
    }

    /// The first byte from `start` on whose bit is `set`.
    fn find(&self, start: usize, set: bool) -> Option<usize> {
        let mut mask = u64::MAX << (start % 64);
        (start / 64..self.0.len()).find_map(|index| {
            let word = if set { self.0[index] } else { !self.0[index] };
            let found = word & std::mem::replace(&mut mask, u64::MAX);
            (found != 0).then(|| index * 64 + found.trailing_zeros() as usize)
        })
    }

    pub fn pieces(&self) -> impl Iterator<Item = Range<usize>> {
        let piece_from = |offset| {
            let start = self.find(offset, true)?;
            Some(start..self.find(start, false)?)
        };
        std::iter::successors(piece_from(0), move |last| piece_from(last.end))
    }
}
