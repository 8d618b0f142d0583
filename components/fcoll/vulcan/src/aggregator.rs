//! An aggregator's work: while one image of a stripe goes to or from the file, the other one's
//! messages are under way.
//!
//! Invariant: an image is scratch memory of a whole stripe, which the host keeps until its messages
//! have drained. A share's part lies inside it because views ascend: `TwoPhase` aggregates no
//! others, and keeps their layouts until the next call.

use std::ops::Range;

use mortise_sdk::coll::{Buf, BufMut, Coll, Step};
use mortise_sdk::fbtl::ChannelRef;
use mortise_sdk::fs::StorageRef;
use mortise_sdk::io::{Direction, coherently};
use mortise_sdk::{Buffer, Result, Run, Runs};

use crate::coverage::Coverage;
use crate::share::Share;
use crate::stripes::Stripes;

/// Runs handed to the channel at once.
const BATCH: usize = 4096;

pub struct Aggregator<'a, 'b> {
    pub cx: Coll<'a>,
    pub stripes: Stripes<'b>,
    pub seat: usize,
    /// By rank. The component keeps their views until the next call.
    pub shares: Vec<Share>,
    pub storage: &'b StorageRef,
    pub channel: &'b ChannelRef,
}

/// A stripe in memory, with the messages that fill or empty it.
struct Image<'a> {
    memory: BufMut<'a>,
    stripe: Range<u64>,
    messages: Vec<Step<'a>>,
}

impl Image<'_> {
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
        let (mut older, mut stored) = (None::<Image<'a>>, Ok(()));
        let mut spare = None;
        loop {
            let mut newer = None;
            if let Some(stripe) = stripes.next() {
                let memory =
                    spare.map_or_else(|| self.cx.scratch(self.stripes.size as usize), Ok)?;
                let mut image = Image { memory, stripe, messages: Vec::new() };
                if direction == Direction::Read {
                    stored = stored.and_then(|()| self.load(&image));
                }
                image.messages = self.start_messages(&image, direction);
                newer = Some(image);
            }
            if let Some(mut image) = older {
                Step::all(std::mem::take(&mut image.messages)).await?;
                if direction == Direction::Write {
                    stored = stored.and_then(|()| self.store(&image));
                }
                spare = Some(image.memory);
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
            let stripe = self.stripes.next_of(self.seat, offset);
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

    /// Each rank that has data in the image, and where that lies.
    fn parts(&self, image: &Image<'_>) -> impl Iterator<Item = (usize, Buffer)> {
        let (stripe, address) = (image.stripe.clone(), image.address());
        let parts = self.shares.iter().map(move |share| share.in_image(&stripe, address));
        parts.enumerate().filter(|(_, part)| !part.is_empty())
    }

    fn start_messages(&self, image: &Image<'a>, direction: Direction) -> Vec<Step<'a>> {
        let start = |(rank, part)| {
            // SAFETY: the part lies in scratch memory, and the component keeps its layout.
            let part = unsafe { Buf::from_raw(part) };
            match direction {
                Direction::Write => self.cx.receive(part, rank),
                Direction::Read => self.cx.send(part, rank),
            }
        };
        self.parts(image).map(start).collect()
    }

    /// Reads from the first byte that anyone wants to the end of the stripe.
    fn load(&self, image: &Image<'_>) -> Result<()> {
        let wanted =
            self.shares.iter().filter_map(|share| share.first_at_or_past(image.stripe.start));
        let first = wanted.min().unwrap_or(image.stripe.start);
        let part = image.memory.slice((first - image.stripe.start) as usize..);
        let run = Run { displacement: first as isize, len: part.len() };
        coherently(self.storage, first..image.stripe.end, Direction::Read, |_| {
            // SAFETY: the image is writable.
            unsafe { self.channel.read(&[run], part.raw()) }.map(drop)
        })
    }

    /// Writes the bytes that some rank sent, and no others.
    fn store(&self, image: &Image<'_>) -> Result<()> {
        let mut covered = Coverage::new(image.memory.len());
        for (_, part) in self.parts(image) {
            // SAFETY: the share keeps the layout.
            let mut runs = unsafe { Runs::new(part) };
            while let Some((batch, _)) = runs.next_batch() {
                batch.iter().for_each(|run| {
                    covered.mark(run.displacement as usize - image.address().addr(), run.len)
                });
            }
        }
        let mut pieces = covered.pieces().peekable();
        while let Some(start) = pieces.peek().map(|first| first.start) {
            // The channel takes data without gaps, so the pieces move up against the first.
            let (mut runs, mut end) = (Vec::new(), start);
            for piece in pieces.by_ref().take(BATCH) {
                self.cx.copy(
                    image.memory.slice(piece.clone()),
                    image.memory.slice(end..end + piece.len()),
                )?;
                end += piece.len();
                runs.push(Run {
                    displacement: image.stripe.start as isize + piece.start as isize,
                    len: piece.len(),
                });
            }
            coherently(self.storage, image.stripe.clone(), Direction::Write, |locked| {
                // SAFETY: the image is readable.
                unsafe { self.channel.write(&runs, image.memory.slice(start..end).raw(), locked) }
            })?;
        }
        Ok(())
    }
}
