//! Moves blocks as they are: all that gathers, scatters, alltoalls and flat broadcasts do.
//!
//! In each round a rank gives the next piece of every block, and then takes the next of every block. So
//! no rank waits for one that is in a later round, and a piece has left before one lands in its place.
//! The writer's length sets the pieces, whatever the reader expects.

use std::ops::Range;
use std::task::{Poll, ready};

use mortise_sdk::coll::{AnyCall, Buf, BufMut, Coll, Operation};
use mortise_sdk::{Class, Error, Result};
use smallvec::SmallVec;

use super::round::{Outcome, Round, ended, later};
use crate::link::{Answer, Flow, Link, OpenOffers};
use crate::single_copy::{COPIED, Offer, REFUSED, Trial};

/// Set in the total of a first piece that is an offer.
const OFFERED: usize = 1 << (usize::BITS - 1);

/// One rank's blocks that have more than one piece, and the first that was too long for its place.
#[derive(Default)]
pub struct Rest<'a> {
    /// The first piece of the last outgoing block, and its total, until there is room for it.
    unsent: Option<(Buf<'a>, usize)>,
    outgoing: Vec<Outgoing<'a>>,
    own: Option<(Buf<'a>, BufMut<'a>)>,
    incoming: Vec<Incoming<'a>>,
    error: Option<Error>,
    trial: Option<Trial>,
    offers: Option<OpenOffers<'a>>,
}

struct Outgoing<'a> {
    readers: SmallVec<[u32; 4]>,
    data: Buf<'a>,
    width: usize,
    /// Zero after an offer.
    done: usize,
}

struct Incoming<'a> {
    writer: u32,
    into: BufMut<'a>,
    total: usize,
    done: usize,
    offer: Option<Offer>,
}

/// Every rank first gives its blocks, then keeps its own, and then takes those of others.
impl<'a> Round<'_, 'a> {
    /// Begins to give so many blocks. `block` has the readers of each, its data, and the bytes of its pieces.
    #[inline(always)]
    pub fn give<'l>(
        &mut self,
        count: usize,
        flow: Flow,
        block: impl Fn(usize) -> (&'l [u32], Buf<'a>, usize),
    ) -> Poll<Result<()>> {
        let Self { link, steps, rest } = self;
        steps.each(
            count,
            #[inline(always)]
            |index| {
                let (readers, data, width) = block(index);
                if data.len() > width || data.len() >= link.team.offered_size {
                    return Rest::of(rest).give(link, readers, data, width, flow);
                }
                link.poll_send(readers, data, data.len(), flow)
            },
        )
    }

    /// Begins to copy this rank's block for itself.
    #[inline(always)]
    pub fn keep(&mut self, data: Buf<'a>, into: BufMut<'a>) -> Result<()> {
        let Self { link, steps, rest } = self;
        let keep = steps.once(
            #[inline(always)]
            || {
                if data.len() <= into.len() && data.len() <= link.team.stride() {
                    return Poll::Ready(link.cx.copy(data, into));
                }
                let rest = Rest::of(rest);
                rest.note_truncation(data.len(), into.len());
                rest.own = Some((data, into)).filter(|_| !data.is(into));
                Poll::Ready(Ok(()))
            },
        );
        let _is_ready = keep?;
        Ok(())
    }

    /// Begins to take so many blocks. `block` has the writer of each, and its place.
    #[inline(always)]
    pub fn take(
        &mut self,
        count: usize,
        flow: Flow,
        block: impl Fn(usize) -> (u32, BufMut<'a>),
    ) -> Poll<Result<()>> {
        let Self { link, steps, rest } = self;
        steps.each(
            count,
            #[inline(always)]
            |index| {
                let (writer, into) = block(index);
                link.poll_receive(
                    writer,
                    flow,
                    #[inline(always)]
                    |piece, total| {
                        if piece.len() != total || link.cx.copy(piece, into).is_err() {
                            Rest::of(rest).take(link.cx, writer, piece, total, into);
                        }
                    },
                )
            },
        )
    }

    /// Moves all that is left.
    #[inline(always)]
    pub fn finish(self) -> Outcome<'a> {
        match self.rest.take() {
            None => ended(),
            Some(rest) => later(self.link, async |link, _: &AnyCall| rest.run(link).await),
        }
    }
}

impl<'a> Rest<'a> {
    #[cold]
    fn of(rest: &mut Option<Box<Self>>) -> &mut Self {
        rest.get_or_insert_default()
    }

    /// Gives the first piece of a large block.
    #[cold]
    fn give(
        &mut self,
        link: &Link<'a>,
        readers: &[u32],
        data: Buf<'a>,
        width: usize,
        flow: Flow,
    ) -> Poll<Result<()>> {
        let (first, total) = self.unsent.unwrap_or_else(|| {
            let offer = if readers.len() == 1 { self.offer(link, data) } else { None };
            if offer.is_some() && self.offers.is_none() {
                self.offers = Some(link.open_offers());
            }
            let done = if offer.is_some() { 0 } else { width.min(data.len()) };
            if done < data.len() {
                self.outgoing.push(Outgoing { readers: readers.into(), data, width, done });
            }
            offer.map_or((data.slice(..done), data.len()), |offer| (offer, data.len() | OFFERED))
        });
        self.unsent = Some((first, total));
        ready!(link.poll_send(readers, first, total, flow))?;
        self.unsent = None;
        Poll::Ready(Ok(()))
    }

    fn offer(&mut self, &Link { cx, team, .. }: &Link<'a>, data: Buf<'a>) -> Option<Buf<'a>> {
        use Operation as O;
        let (operation, copies) = (cx.call().operation, &team.membership.single_copies);
        // Writers that have nothing else to do had better take over half of the copying.
        let is_idle = [O::BCAST, O::GATHER, O::GATHERV].contains(&operation);
        let is_overwritten =
            cx.call().in_place && [O::ALLTOALL, O::ALLTOALLV, O::ALLTOALLW].contains(&operation);
        if data.len() < team.offered_size || is_idle || is_overwritten {
            return None;
        }
        let begin =
            || copies.begin(&team.sm.host, team.sm.params.single_copy, operation, data.len());
        self.trial.get_or_insert_with(begin).offers().then_some(())?;
        let (offer, place) = (copies.offer(data)?, cx.scratch(size_of::<Offer>()).ok()?);
        place.write(offer.as_flattened());
        Some(place.read_only())
    }

    /// Takes the first piece of a block that has more, or that is too long.
    #[cold]
    fn take(&mut self, cx: Coll<'a>, writer: u32, piece: Buf<'_>, total: usize, into: BufMut<'a>) {
        let mut block = Incoming { writer, into, total: total & !OFFERED, done: 0, offer: None };
        if total & OFFERED == 0 {
            copy_out(cx, piece, into, 0);
            block.done = piece.len();
        } else {
            piece.read(block.offer.insert(Offer::default()).as_flattened_mut());
        }
        self.note_truncation(block.total, into.len());
        self.incoming.push(block);
    }

    /// It is reported last, so that no peer is left waiting.
    fn note_truncation(&mut self, sent: usize, capacity: usize) {
        if let Err(error) = check_truncation(sent, capacity) {
            self.error.get_or_insert(error);
        }
    }

    /// The bytes that are left in a call that moves one block.
    pub fn unfinished(&self) -> Option<Range<usize>> {
        let outgoing = self.outgoing.first().map(|it| it.done..it.data.len());
        outgoing.or(self.incoming.first().map(|it| it.done..it.total))
    }

    pub async fn run(mut self: Box<Self>, link: &Link<'a>) -> Result<()> {
        let copies = &link.team.membership.single_copies;
        for Incoming { writer, into, total, done, offer } in &mut self.incoming {
            if let Some(offer) = *offer {
                let verdict = match copies.take(offer, *total, *into) {
                    COPIED if !link.offer_has_held(*writer) => REFUSED,
                    verdict => verdict,
                };
                link.answer(&[*writer], Answer::Verdict, verdict).await?;
                *done = if verdict == COPIED { *total } else { 0 };
            }
            if *done < *total {
                link.invite(&[*writer], *total).await?;
            }
        }
        self.incoming.retain(|it| it.done < it.total);
        // Its own block goes along with those that it takes. If there are none, that waits for the end.
        let step = self.incoming.first().map_or(0, |it| it.done.max(link.team.stride()));
        let mut kept = 0;
        let mut keep = |len: usize| {
            if let Some((data, into)) = self.own {
                let end = data.len().min(len.saturating_add(kept));
                copy_out(link.cx, data.slice(kept..end), into, kept);
                kept = end;
            }
        };
        let mut worst = COPIED;
        for Outgoing { readers, data, done, .. } in
            self.outgoing.iter_mut().filter(|it| it.done == 0)
        {
            keep(usize::MAX);
            let verdict = link.await_answer(readers[0], Answer::Verdict).await?;
            (*done, worst) = (if verdict == COPIED { data.len() } else { 0 }, worst.max(verdict));
        }
        if let Some(offers) = self.offers.take() {
            offers.close();
        }
        self.outgoing.retain(|it| it.done < it.data.len());
        keep(step);
        while !self.outgoing.is_empty() || !self.incoming.is_empty() {
            for Outgoing { readers, data, width, done } in &mut self.outgoing {
                let part = *done..data.len().min(*done + *width);
                *done = part.end;
                link.await_invitations(readers, &part).await?;
                link.send(readers, data.slice(part), data.len(), Flow::BothWays).await?;
            }
            keep(step);
            for Incoming { writer, into, done, .. } in &mut self.incoming {
                let read = |piece: Buf<'_>, _| {
                    copy_out(link.cx, piece, *into, *done);
                    *done += piece.len();
                };
                link.receive(*writer, Flow::BothWays, read).await?;
            }
            self.outgoing.retain(|it| it.done < it.data.len());
            self.incoming.retain(|it| it.done < it.total);
        }
        keep(usize::MAX);
        self.trial.inspect(|trial| copies.end(&link.team.sm.host, *trial, worst));
        self.error.map_or(Ok(()), Err)
    }
}

/// Copies `data` into `target` at `offset`, as far as it fits.
pub fn copy_out(cx: Coll<'_>, data: Buf<'_>, target: BufMut<'_>, offset: usize) {
    let space = target.slice(offset.min(target.len())..);
    cx.copy(data.slice(..data.len().min(space.len())), space).expect("that much fits");
}

/// Reports what [`copy_out`] has left out.
pub fn check_truncation(sent: usize, capacity: usize) -> Result<()> {
    if sent <= capacity {
        return Ok(());
    }
    Err(Class::TRUNCATE.error(format!("{sent} bytes were sent to a buffer of {capacity} bytes")))
}
