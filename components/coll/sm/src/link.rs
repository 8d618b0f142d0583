//! One call's use of the pool: giving pieces to other ranks, taking theirs, and waiting for both.
//!
//! Between two ranks, a call's pieces keep their order. An algorithm may count on [`DEPTH`] of them
//! being posted before their reader takes any, provided that the reader has begun the call.
//!
//! A call waits for one thing at a time: a `poll_` method that is pending is called again, with the
//! same arguments, before any other.
//!
//! Invariant: a piece is read only between its `peek` and its `release`, within one poll.

use std::cell::Cell;
use std::future::poll_fn;
use std::ops::Range;
use std::task::{Poll, ready};

use mortise_ring::pool::{INLINE, Label, call_of};
use mortise_ring::stores::LONG;
use mortise_sdk::coll::{Buf, BufMut, Coll, Step};
use mortise_sdk::{Buffer, Class, Error, Result};

use crate::parking::Waiting;
use crate::team::Team;

/// A neighbourhood collective has one more for each edge.
const DEPTH: usize = 4;

/// What a reader tells a writer. Each has a key of its own, apart from that of the call's data.
#[derive(Clone, Copy)]
pub enum Answer {
    Invitation = 1,
    Verdict,
}

/// Whether pieces are likely to flow one way, call after call. It only decides what is prefetched.
#[derive(Clone, Copy, PartialEq)]
pub enum Flow {
    OneWay,
    BothWays,
}

/// What a piece of scratch memory is for.
#[derive(Clone, Copy)]
pub enum Spare {
    /// A result for which the user has no place.
    Result,
    Partial,
    Operand,
}

pub struct Link<'a> {
    pub cx: Coll<'a>,
    pub team: &'a Team,
    key: u64,
    waiting: Cell<Waiting>,
    /// How far a post has come: in readers of a short piece, or in bytes of a long one.
    posted: Cell<usize>,
    /// The host's work that the call waits for.
    step: Cell<Option<Step<'a>>>,
    spares: [Cell<Option<BufMut<'a>>>; 3],
}

impl<'a> Link<'a> {
    #[inline(always)]
    pub fn new(cx: Coll<'a>, team: &'a Team) -> Self {
        // Ranks that call different operations by mistake must not take each other's pieces.
        let key = call_of(cx.call().context.0) ^ (cx.call().operation.index() as u64) << 8;
        let (waiting, posted, step, spares) = Default::default();
        Self { cx, team, key, waiting, posted, step, spares }
    }

    /// Scratch memory, which every piece uses again.
    #[inline(never)]
    pub fn spare(&self, purpose: Spare, len: usize) -> Result<BufMut<'a>> {
        let kept = &self.spares[purpose as usize];
        let memory =
            kept.get().filter(|it| it.len() >= len).map_or_else(|| self.cx.scratch(len), Ok)?;
        kept.set(Some(memory));
        Ok(memory.slice(..len))
    }

    /// Gives `data`, which fits a slot, to each of `readers`. They learn `total` with it.
    #[inline(always)]
    pub fn poll_send(
        &self,
        readers: &[u32],
        data: Buf<'_>,
        total: usize,
        flow: Flow,
    ) -> Poll<Result<()>> {
        self.poll_post(readers, data, Label { key: self.key, total }, flow)
    }

    pub async fn send(
        &self,
        readers: &[u32],
        data: Buf<'_>,
        total: usize,
        flow: Flow,
    ) -> Result<()> {
        poll_fn(|_| self.poll_send(readers, data, total, flow)).await
    }

    #[inline(always)]
    fn poll_post(
        &self,
        readers: &[u32],
        data: Buf<'_>,
        label: Label,
        flow: Flow,
    ) -> Poll<Result<()>> {
        if data.len() > INLINE {
            return self.poll_post_long(readers, &data.raw().copied(), label);
        }
        let mut posted = self.posted.take();
        while let Some(&reader) = readers.get(posted) {
            let post = self.poll_until(
                &readers[posted..],
                #[inline(always)]
                || {
                    let mut pool = self.team.membership.pool.borrow_mut();
                    // SAFETY: the data is alive, and the cell has room for it.
                    let fill = |place| unsafe { data.raw().read(0, place, data.len()) };
                    pool.post_inline(reader, label, data.len(), flow == Flow::OneWay, fill)
                        .then_some(())
                },
            );
            if post?.is_pending() {
                self.posted.set(posted);
                return Poll::Pending;
            }
            posted += 1;
        }
        Poll::Ready(Ok(()))
    }

    #[inline(never)]
    fn poll_post_long(&self, readers: &[u32], data: &Buffer, label: Label) -> Poll<Result<()>> {
        let (membership, mut done) = (&*self.team.membership, self.posted.take());
        // SAFETY: the data is alive, and the pool asks for a part of it and gives room for that.
        let fill = |start: usize, place, len| unsafe {
            let ordinary = |from, to, len| Buffer::contiguous(to, len).write(0, from, len);
            match data.as_contiguous() {
                Some(from) if len >= LONG => {
                    membership.stores.copy(from.add(start), place, len, ordinary);
                }
                _ => data.read(start, place, len),
            }
        };
        let post = self.poll_until(readers, || {
            let mut pool = membership.pool.borrow_mut();
            pool.post(readers, label, data.len(), &mut done, fill).then_some(())
        });
        if post.is_pending() {
            self.posted.set(done);
        }
        post
    }

    /// Shows the next piece from `writer` to `read`, with the total that came with it.
    #[inline(always)]
    pub fn poll_receive<T>(
        &self,
        writer: u32,
        flow: Flow,
        read: impl FnOnce(Buf<'_>, usize) -> T,
    ) -> Poll<Result<T>> {
        self.poll_take(writer, self.key, flow, read)
    }

    pub async fn receive<T>(
        &self,
        writer: u32,
        flow: Flow,
        mut read: impl FnMut(Buf<'_>, usize) -> T,
    ) -> Result<T> {
        poll_fn(|_| self.poll_receive(writer, flow, &mut read)).await
    }

    #[inline(always)]
    fn poll_take<T>(
        &self,
        writer: u32,
        key: u64,
        flow: Flow,
        read: impl FnOnce(Buf<'_>, usize) -> T,
    ) -> Poll<Result<T>> {
        let (pool, mut looks) = (&self.team.membership.pool, 0);
        loop {
            let mut pool = pool.borrow_mut();
            if let Some(piece) = pool.peek(writer, key) {
                // SAFETY: the piece stays until it is released, and `read` cannot keep the view.
                let outcome = unsafe {
                    let data = Buf::from_raw(Buffer::contiguous(piece.data.cast_mut(), piece.len));
                    let outcome = read(data, piece.label.total);
                    pool.release(writer, &piece, flow == Flow::OneWay);
                    outcome
                };
                drop(pool);
                self.end_wait();
                return Poll::Ready(Ok(outcome));
            }
            drop(pool);
            ready!(self.poll_spin(&mut looks, &[]))?;
        }
    }

    /// Waits for the next piece from `writer`, and gives its total without taking it.
    pub async fn next_total(&self, writer: u32) -> Result<usize> {
        let pool = &self.team.membership.pool;
        let look = || Some(pool.borrow_mut().peek(writer, self.key)?.label.total);
        poll_fn(|_| self.poll_until(&[], look)).await
    }

    /// Takes a piece of a call in which all ranks must have `total` bytes. It is copied to `out` or, with
    /// an `operand`, reduced with that by the call's operation, which has a kernel.
    #[inline(always)]
    pub fn poll_receive_exactly(
        &self,
        writer: u32,
        flow: Flow,
        total: usize,
        operand: Option<Operand<'_>>,
        out: BufMut<'_>,
    ) -> Poll<Result<()>> {
        let stated = self.poll_receive(
            writer,
            flow,
            #[inline(always)]
            |piece, stated| {
                if stated != total || piece.len() != out.len() {
                    return Some(stated);
                }
                // SAFETY: all are alive and of one length in whole items, and the piece lies elsewhere.
                unsafe {
                    match operand {
                        None => piece.raw().copy_to(out.raw()),
                        Some(Operand { data, is_left }) => {
                            assert!(data.len() == out.len(), "operands differ in length");
                            let (left, right) = if is_left { (data, piece) } else { (piece, data) };
                            let operands = [*left.raw(), *right.raw(), *out.raw()];
                            let is_applied = self.cx.call().reduction.apply(&operands);
                            assert!(is_applied, "the operation has no kernel");
                        }
                    }
                }
                None
            },
        );
        Poll::Ready(ready!(stated)?.map_or(Ok(()), |stated| Err(self.give_up(total, stated))))
    }

    /// Waits for the step that `start` gives, which is called once unless it is pending.
    pub fn poll_step(&self, start: impl FnOnce() -> Poll<Result<Step<'a>>>) -> Poll<Result<()>> {
        let mut step = match self.step.take() {
            Some(step) => step,
            None => ready!(start())?,
        };
        if step.has_ended()? {
            return Poll::Ready(Ok(()));
        }
        self.step.set(Some(step));
        Poll::Pending
    }

    /// Lets each of `writers` go past the team's window with its `total` bytes, if it has that many.
    pub async fn invite(&self, writers: &[u32], total: usize) -> Result<()> {
        if total <= self.team.window {
            return Ok(());
        }
        self.answer(writers, Answer::Invitation, 0).await
    }

    /// Waits for the invitations of `readers`, if `part` of the data is the first to need them.
    pub async fn await_invitations(&self, readers: &[u32], part: &Range<usize>) -> Result<()> {
        for &reader in readers.iter().filter(|_| part.contains(&self.team.window)) {
            self.await_answer(reader, Answer::Invitation).await?;
        }
        Ok(())
    }

    /// Tells a number to `writers`.
    pub async fn answer(&self, writers: &[u32], kind: Answer, total: usize) -> Result<()> {
        let label = Label { key: self.key | kind as u64, total };
        poll_fn(|_| self.poll_post(writers, Buf::EMPTY, label, Flow::BothWays)).await
    }

    pub async fn await_answer(&self, reader: u32, kind: Answer) -> Result<usize> {
        let key = self.key | kind as u64;
        poll_fn(|_| self.poll_take(reader, key, Flow::BothWays, |_, total| total)).await
    }

    /// What to keep from a call's first offer until its last verdict.
    pub fn open_offers(&self) -> OpenOffers<'a> {
        OpenOffers { team: self.team, key: self.key }
    }

    /// Whether the offer of `writer` still held when it was copied.
    pub fn offer_has_held(&self, writer: u32) -> bool {
        !self.team.membership.pool.borrow().is_withdrawn(writer, self.key)
    }

    /// Waits until `check` succeeds. If it posts, `readers` are those still to be served.
    #[inline(always)]
    fn poll_until<T>(
        &self,
        readers: &[u32],
        mut check: impl FnMut() -> Option<T>,
    ) -> Poll<Result<T>> {
        let mut looks = 0;
        loop {
            if let Some(value) = check() {
                self.end_wait();
                return Poll::Ready(Ok(value));
            }
            ready!(self.poll_spin(&mut looks, readers))?;
        }
    }

    /// Follows a look that found nothing, and is ready if another may follow at once.
    #[inline(always)]
    fn poll_spin(&self, looks: &mut u32, readers: &[u32]) -> Poll<Result<()>> {
        *looks += 1;
        // In a long wait, messages and accesses to windows must not queue behind these looks.
        if *looks <= self.cx.spins() && self.waiting.get() == Waiting::NotYet {
            return Poll::Ready(Ok(()));
        }
        self.give_way(readers)?;
        Poll::Pending
    }

    /// Does what other ranks may need of this one before it can go on, and asks to be polled again.
    #[inline(never)]
    fn give_way(&self, readers: &[u32]) -> Result<()> {
        let Self { cx, team, key, .. } = *self;
        let mut pool = team.membership.pool.borrow_mut();
        pool.complain(readers, Some(key));
        if !pool.relieve(team.all(), key, DEPTH + cx.call().neighbors().0.len()) {
            pool.abandon(team.all(), key);
            return Err(self.mismatch("another rank has found that".into()));
        }
        let mut parking = team.membership.parking.borrow_mut();
        self.waiting.set(parking.wait(&mut pool, cx, (key, readers), self.waiting.get()));
        Ok(())
    }

    #[inline(always)]
    fn end_wait(&self) {
        #[inline(never)]
        fn leave(link: &Link<'_>) {
            let (membership, waiting) = (&*link.team.membership, link.waiting.take());
            let mut pool = membership.pool.borrow_mut();
            membership.parking.borrow_mut().leave(&mut pool, link.key, waiting);
        }
        if self.waiting.get() != Waiting::NotYet {
            leave(self);
        }
    }

    /// Ends the call on all ranks, since those that have another length run it in another way.
    #[cold]
    fn give_up(&self, own: usize, theirs: usize) -> Error {
        self.team.membership.pool.borrow_mut().abandon(self.team.all(), self.key);
        self.mismatch(format!("this rank has {own} bytes, and another has {theirs}"))
    }

    #[cold]
    fn mismatch(&self, cause: String) -> Error {
        Class::TRUNCATE
            .error(format!("the ranks disagree on the size of this {}", self.cx.call().operation))
            .because(cause)
            .help("pass counts and datatypes that describe the same data on every rank")
    }
}

impl Drop for Link<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        self.end_wait();
    }
}

/// This rank's side of a reduction with a piece.
#[derive(Clone, Copy)]
pub struct Operand<'a> {
    pub data: Buf<'a>,
    pub is_left: bool,
}

/// Withdraws the offers of a call that ends before their verdicts, as on a revoked communicator. The
/// program then has its buffer back, and a reader must not take what it finds there for the data.
pub struct OpenOffers<'a> {
    team: &'a Team,
    key: u64,
}

impl OpenOffers<'_> {
    /// Every reader has answered.
    pub fn close(self) {
        std::mem::forget(self);
    }
}

impl Drop for OpenOffers<'_> {
    fn drop(&mut self) {
        self.team.membership.pool.borrow().withdraw(self.team.others(), self.key);
    }
}
