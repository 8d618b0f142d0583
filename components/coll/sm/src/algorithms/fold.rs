//! Combining the pieces of several ranks. How they are grouped never depends on timing.

use std::future::poll_fn;
use std::task::{Poll, ready};

use mortise_sdk::Result;
use mortise_sdk::coll::{Buf, BufMut};

use super::round::{Steps, stepwise};
use crate::link::{Flow, Link, Operand, Spare};

/// One rank's part in a reduction of `total` bytes, which are the same on all ranks.
#[derive(Clone, Copy)]
pub struct Reducer<'l, 'a> {
    pub link: &'l Link<'a>,
    pub total: usize,
    pub flow: Flow,
}

impl<'a> Reducer<'_, 'a> {
    /// Whether operands must stay in rank order.
    pub fn keeps_order(self) -> bool {
        !self.link.cx.op().is_commutative()
    }

    pub fn item(self) -> usize {
        self.link.cx.op().item()
    }

    /// `most` bytes, cut down to whole items; at least one.
    pub fn whole_items(self, most: usize) -> usize {
        (most / self.item()).max(1) * self.item()
    }

    #[inline(always)]
    pub fn poll_give(self, readers: &[u32], data: Buf<'_>) -> Poll<Result<()>> {
        self.link.poll_send(readers, data, self.total, self.flow)
    }

    pub async fn give(self, readers: &[u32], data: Buf<'_>) -> Result<()> {
        self.link.send(readers, data, self.total, self.flow).await
    }

    /// Copies the next piece of `writer` to `out`.
    #[inline]
    pub fn poll_take(self, writer: u32, out: BufMut<'a>) -> Poll<Result<()>> {
        self.link.poll_receive_exactly(writer, self.flow, self.total, None, out)
    }

    pub async fn take(self, writer: u32, out: BufMut<'a>) -> Result<()> {
        poll_fn(|_| self.poll_take(writer, out)).await
    }

    /// Reduces the next piece of `writer` with `operand`.
    #[inline(always)]
    pub fn poll_combine(
        self,
        writer: u32,
        operand: Operand<'a>,
        out: BufMut<'a>,
    ) -> Poll<Result<()>> {
        if self.link.cx.op().kernel().is_none() {
            return self.poll_combine_by_user(writer, operand, out);
        }
        self.link.poll_receive_exactly(writer, self.flow, self.total, Some(operand), out)
    }

    /// A user's function runs outside the lock, where no piece may be held.
    #[cold]
    fn poll_combine_by_user(
        self,
        writer: u32,
        Operand { data, is_left }: Operand<'a>,
        out: BufMut<'a>,
    ) -> Poll<Result<()>> {
        let cx = self.link.cx;
        self.link.poll_step(|| {
            // The function leaves its result in its right operand.
            let theirs = match is_left && !out.is(data) {
                true => out,
                false => self.link.spare(Spare::Operand, out.len())?,
            };
            ready!(self.poll_take(writer, theirs))?;
            Poll::Ready(Ok(cx.combine(cx.op(), data, theirs, !is_left, out)))
        })
    }

    /// `out = first op (second op (...))` of the next pieces of two or more `ranks`, among which this one
    /// is `at` and has `own`. It starts on the right, where a user's function leaves its result.
    #[inline(always)]
    pub fn poll_fold(
        self,
        steps: &mut Steps<'_>,
        (ranks, at): (&[u32], usize),
        own: Buf<'a>,
        out: BufMut<'a>,
    ) -> Poll<Result<()>> {
        let last = ranks.len() - 1;
        let begins_with_own = at + 1 >= last;
        if !begins_with_own {
            ready!(self.poll_fold_right(steps, &ranks[at + 1..], own, out))?;
        }
        let count = if begins_with_own { last } else { at };
        steps.each(
            count,
            #[inline(always)]
            |index| {
                let (data, is_left) = match index == 0 && begins_with_own {
                    true => (own, at < last),
                    false => (out.read_only(), false),
                };
                let writer = ranks[if is_left { last } else { count - 1 - index }];
                self.poll_combine(writer, Operand { data, is_left }, out)
            },
        )
    }

    pub async fn fold(self, ranks: &[u32], at: usize, own: Buf<'a>, out: BufMut<'a>) -> Result<()> {
        stepwise(|steps| self.poll_fold(steps, (ranks, at), own, out)).await
    }

    /// `out = own op (first op (...))`, of two or more `ranks`.
    #[inline(never)]
    fn poll_fold_right(
        self,
        steps: &mut Steps<'_>,
        ranks: &[u32],
        own: Buf<'a>,
        out: BufMut<'a>,
    ) -> Poll<Result<()>> {
        let (link, last) = (self.link, ranks.len() - 1);
        let partial = if out.is(own) { link.spare(Spare::Partial, out.len())? } else { out };
        ready!(steps.once(|| self.poll_take(ranks[last], partial)))?;
        let operand = Operand { data: partial.read_only(), is_left: false };
        ready!(steps.each(last, |index| self.poll_combine(
            ranks[last - 1 - index],
            operand,
            partial
        )))?;
        let add_own = || Poll::Ready(Ok(link.cx.combine(link.cx.op(), own, partial, false, out)));
        steps.once(|| link.poll_step(add_own))
    }
}
