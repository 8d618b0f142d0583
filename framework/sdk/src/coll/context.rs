//! What an algorithm can do.
//!
//! C1. `'a` outlasts the task. `Coll` is invariant in it, so a step can be given only the user's
//!     buffers, scratch memory and what the component's state holds, never a future's locals.

use std::marker::PhantomData;
use std::ops::RangeInclusive;

use mortise_abi::coll::{Call, CallShape, Choice, Operation, Side, TeamRef, Tuning};
use mortise_abi::task::{TaskRef, Turn, Turns};
use mortise_abi::{Buffer, Class, RequestId};
use mortise_plugin::{Error, Result};

use super::step::Until;
use super::{Blocks, Buf, BufMut, Op, Step, View};

/// One rank's part in one collective call.
///
/// ```
/// use mortise_sdk::Result;
/// use mortise_sdk::coll::{Allgather, Coll};
///
/// async fn ring<'a>(cx: Coll<'a>, Allgather { send, receive }: Allgather<'a>) -> Result<()> {
///     cx.copy(send, receive.block(cx.rank()))?;
///     for step in 1..cx.size() {
///         let (out, into) = (receive.block(cx.behind(step - 1)), receive.block(cx.behind(step)));
///         cx.exchange(out, cx.ahead(1), into, cx.behind(1)).await?;
///     }
///     Ok(())
/// }
/// ```
#[derive(Clone, Copy)]
pub struct Coll<'a> {
    call: &'a Call<'a>,
    task: &'a TaskRef,
    tag: u32,
    spins: u32,
    invariant: PhantomData<fn(&'a ()) -> &'a ()>,
}

impl<'a> Coll<'a> {
    /// # Safety
    /// C1: all that lives for `'a`, the buffers of `call` included, outlasts the task's steps.
    #[doc(hidden)]
    #[inline]
    pub unsafe fn new(call: &'a Call<'a>, task: &'a TaskRef) -> Self {
        Self { call, task, tag: 0, spins: 0, invariant: PhantomData }
    }

    #[inline(always)]
    pub(super) fn spinning(self, spins: u32) -> Self {
        Self { spins, ..self }
    }

    /// The call's descriptor.
    #[inline]
    pub fn call(&self) -> &'a Call<'a> {
        self.call
    }

    /// The call's arguments, as the view `V`.
    #[inline(always)]
    pub fn view<V: View<'a>>(&self) -> Result<V> {
        // SAFETY: C1.
        unsafe { V::from_call(self.call) }.ok_or_else(|| {
            let view = std::any::type_name::<V>();
            Class::INTERN.error(format!("`{view}` does not fit this {}", self.call.operation))
        })
    }

    /// The operation of a reduction.
    #[inline(always)]
    pub fn op(&self) -> Op<'a> {
        // SAFETY: C1.
        unsafe { Op::of(self.call) }
    }

    /// This process's rank.
    #[inline]
    pub fn rank(&self) -> usize {
        self.call.rank as usize
    }

    /// How many ranks the team has; for an intercommunicator, its local group.
    #[inline]
    pub fn size(&self) -> usize {
        self.call.size as usize
    }

    /// How many ranks an intercommunicator's remote group has; else zero.
    #[inline]
    pub fn remote_size(&self) -> usize {
        self.call.remote_size as usize
    }

    /// The rank `distance` places further round a ring; at most [`Coll::size`] places.
    #[inline]
    pub fn ahead(&self, distance: usize) -> usize {
        let rank = self.rank() + distance;
        rank.checked_sub(self.size()).unwrap_or(rank)
    }

    /// The rank `distance` places back round a ring; at most [`Coll::size`] places.
    #[inline]
    pub fn behind(&self, distance: usize) -> usize {
        self.ahead(self.size() - distance)
    }

    /// Every other rank, from the next one on round the ring.
    #[inline]
    pub fn others(&self) -> impl Iterator<Item = usize> + use<> {
        (self.rank() + 1..self.size()).chain(0..self.rank())
    }

    /// The segment size, fanout and so on that go with the chosen algorithm.
    #[inline]
    pub fn tuning(&self) -> Tuning {
        self.call.tuning
    }

    pub(crate) fn task(&self) -> &'a TaskRef {
        self.task
    }

    /// The ranks that it runs among. Keep subsets of it, but not the team itself, which owns
    /// the component's state.
    pub fn team(&self) -> TeamRef {
        self.task.team()
    }

    /// The same call, with messages that match only those of the same `tag`. Within one tag,
    /// messages between two ranks match in order.
    #[inline]
    #[must_use]
    pub fn tagged(&self, tag: u32) -> Self {
        Self { tag, ..*self }
    }

    /// Copies `from` to the start of `to`, whatever their layouts. If they are the same data, as
    /// in an in-place call, it does nothing. Otherwise they may overlap only if both are contiguous,
    /// or have one layout and `to` starts no later.
    #[inline(always)]
    pub fn copy<A>(&self, from: Buf<'_, A>, to: BufMut<'_>) -> Result<()> {
        if from.len() > to.len() {
            return Err(too_long(from.len(), to.len()));
        }
        if !from.is(to) {
            // SAFETY: both are alive and `to` is writable and long enough.
            unsafe { from.raw().copy_to(to.raw()) };
        }
        Ok(())
    }

    /// Starts to send `data` to a rank; on an intercommunicator, a rank of the remote group.
    #[inline]
    pub fn send<A>(&self, data: Buf<'a, A>, to: usize) -> Step<'a> {
        // SAFETY: C1.
        self.step(unsafe { self.task.send(to as u32, self.tag, data.raw()) })
    }

    /// Starts to receive from a rank.
    #[inline]
    pub fn receive(&self, into: BufMut<'a>, from: usize) -> Step<'a> {
        // SAFETY: C1.
        self.step(unsafe { self.task.receive(from as u32, self.tag, into.raw()) })
    }

    /// Sends and receives at once, and waits for both.
    #[inline]
    pub async fn exchange<A>(
        self,
        data: Buf<'a, A>,
        to: usize,
        into: BufMut<'a>,
        from: usize,
    ) -> Result<()> {
        // The send goes first: the peer is waiting for it.
        let sent = self.send(data, to);
        self.receive(into, from).await?;
        sent.await
    }

    /// `out = left op right`, where `left` comes from the lower ranks. The three may have any
    /// layouts. `out` may be `left` or `right`, but must not overlap either in any other way.
    ///
    /// # Panics
    /// If their lengths differ.
    #[inline(always)]
    pub fn reduce<L, R>(
        &self,
        op: Op<'a>,
        left: Buf<'a, L>,
        right: Buf<'a, R>,
        out: BufMut<'a>,
    ) -> Step<'a> {
        let (left, right, out) = (left.raw(), right.raw(), out.raw());
        assert!(left.len() == out.len() && right.len() == out.len(), "operands differ in length");
        let contiguous =
            (op.kernel(), left.as_contiguous(), right.as_contiguous(), out.as_contiguous());
        if let (Some(kernel), Some(left), Some(right), Some(to)) = contiguous {
            // SAFETY: each of the three holds that many items.
            unsafe { kernel(left, right, to, op.items_in(out.len())) };
            return self.step(Ok(RequestId::DONE));
        }
        // SAFETY: C1.
        self.step(unsafe { self.task.reduce(&op, left, right, out) })
    }

    /// [`Coll::reduce`] of this rank's operand and a peer's, which is on the left if it comes
    /// from lower ranks. Empty operands are not shown to the operation.
    #[inline]
    pub fn combine<A, B>(
        &self,
        op: Op<'a>,
        mine: Buf<'a, A>,
        theirs: Buf<'a, B>,
        theirs_is_lower: bool,
        out: BufMut<'a>,
    ) -> Step<'a> {
        if out.is_empty() {
            return self.nothing();
        }
        let (mine, theirs) = (mine.read_only(), theirs.read_only());
        let (left, right) = if theirs_is_lower { (theirs, mine) } else { (mine, theirs) };
        self.reduce(op, left, right, out)
    }

    /// A step that has already ended, to stand in for one that this rank leaves out.
    #[inline]
    pub fn nothing(&self) -> Step<'a> {
        self.step(Ok(RequestId::DONE))
    }

    /// Starts a collective on `team`, which is this call's team or a subset of it. Its members
    /// start their collectives on it in the same order. `via` is empty to let selection decide,
    /// or names a `component` or a `component:algorithm`, which knobs such as ` radix=8` may follow.
    pub fn nested<V: View<'a>>(
        &self,
        team: &TeamRef,
        via: &str,
        operation: Operation,
        arguments: V,
    ) -> Step<'a> {
        assert!(V::OPERATIONS.contains(&operation), "these are not the arguments of {operation}");
        // SAFETY: C1.
        self.step(unsafe { self.task.collective(team, &arguments.into_call(operation), via) })
    }

    /// Has the next component down run this very call. Every rank must do the same.
    #[inline]
    pub fn pass_down(&self) -> Step<'a> {
        self.step(self.task.pass_down())
    }

    /// Whether the user chose this algorithm or its component for the call, by a parameter or a
    /// rule. It should then [pass down](Coll::pass_down) only what it cannot run. All ranks agree.
    pub fn is_named(&self) -> bool {
        self.task.is_named()
    }

    /// What selection knew of this call, which is equal on all ranks.
    pub fn shape(&self) -> Result<CallShape> {
        self.task.shape()
    }

    /// The `component:algorithm` that [`Coll::nested`] would run this very call with, given `via`.
    /// `None` if what `via` names cannot run it.
    pub fn offer(&self, via: &str) -> Result<Option<String>> {
        self.task.offer(via)
    }

    /// As [`Coll::offer`], on any team of the same ranks. It declines with the reason.
    pub fn select(&self, team: &TeamRef, via: &str) -> Result<Choice> {
        self.task.select(team, via)
    }

    /// All that could run this very call: first what each component would choose, by priority.
    pub fn candidates(&self) -> Result<Vec<Choice>> {
        self.task.candidates()
    }

    /// What the text of a rule file chooses for this very call. Errors name `source`.
    pub fn ruled(&self, rules: &str, source: &str) -> Result<Option<Choice>> {
        self.task.ruled(rules, source)
    }

    /// Has `via` run this very call; see [`Task::hand_over`](crate::task::Task::hand_over).
    pub fn hand_over(&self, via: &str) -> Step<'a> {
        self.step(self.task.hand_over(via))
    }

    /// Sends later calls like this one straight to `via`; see [`Task::pin`](crate::task::Task::pin).
    pub fn pin(&self, bytes: RangeInclusive<usize>, via: &str, label: u64) -> Result<()> {
        self.task.pin(*bytes.start(), *bytes.end(), via, label)
    }

    /// Waits until `condition` holds, for something that a peer writes to shared memory. That
    /// peer must then ring this process's [`Doorbell`](crate::Doorbell).
    #[inline(always)]
    pub fn until(&self, mut condition: impl FnMut() -> bool) -> impl Future<Output = ()> {
        self.until_some(
            #[inline(always)]
            move || condition().then_some(()),
        )
    }

    /// Like [`Coll::until`], for a `check` that returns a value once it succeeds.
    #[inline(always)]
    pub fn until_some<T>(&self, check: impl FnMut() -> Option<T>) -> impl Future<Output = T> {
        Until { task: self.task, spins: self.spins, is_first_poll: true, check }
    }

    /// For a future that does itself what [`Coll::until`] does: how often it may look at shared memory
    /// in a row before it gives way.
    #[inline(always)]
    pub fn spins(&self) -> u32 {
        self.spins
    }

    /// Has such a future polled in the next round. `moved` tells the host not to idle.
    #[inline]
    pub fn poll_again(&self, moved: bool) {
        self.task.poll_again(moved);
    }

    /// Lets another call have this one polled.
    pub fn waker(&self) -> Waker {
        Waker(self.task.clone())
    }

    /// Waits until the calls that asked `turns` earlier have dropped their [`Turn`]. Calls ask in the
    /// same order on all ranks if this is the first thing that they wait for.
    #[inline(always)]
    pub fn turn<'t>(&self, turns: &'t Turns) -> impl Future<Output = Turn<'t>> + use<'a, 't>
    where
        'a: 't,
    {
        turns.take(self.task)
    }

    /// Contiguous memory with arbitrary content, which lives until the collective ends.
    #[inline]
    pub fn scratch(&self, len: usize) -> Result<BufMut<'a>> {
        // SAFETY: the task owns it, and hands it out once.
        Ok(unsafe { Buf::from_raw(Buffer::contiguous(self.task.scratch(len)?, len)) })
    }

    /// Any buffers as blocks, for a nested `v` form.
    pub fn list<A>(&self, blocks: &[Buf<'a, A>]) -> Result<Blocks<'a, A>> {
        let list = self.scratch_list(blocks.len(), |index| *blocks[index].raw())?;
        // SAFETY: the task owns the list, and its entries are `Buf<'a, A>`s.
        Ok(unsafe { Blocks::from_raw(Side::listed(list)) })
    }

    /// `whole` as blocks of the given lengths, one after another.
    ///
    /// # Panics
    /// If the lengths do not add up to its length.
    pub fn cut<A>(&self, whole: Buf<'a, A>, lengths: &[usize]) -> Result<Blocks<'a, A>> {
        let mut start = 0;
        let list = self.scratch_list(lengths.len(), |index| {
            start += lengths[index];
            whole.raw().slice(start - lengths[index], lengths[index])
        })?;
        assert!(start == whole.len(), "the blocks do not cover the data");
        // SAFETY: the task owns the list, and its entries are parts of `whole`.
        Ok(unsafe { Blocks::from_raw(Side::cut(*whole.raw(), list)) })
    }

    /// `whole` as blocks that are as long as those of `like`.
    ///
    /// # Panics
    /// If the lengths do not add up to its length.
    pub fn cut_like<A, B>(&self, whole: Buf<'a, A>, like: &Blocks<'_, B>) -> Result<Blocks<'a, A>> {
        self.cut(whole, &like.iter().map(|block| block.len()).collect::<Vec<_>>())
    }

    fn scratch_list(
        &self,
        count: usize,
        mut entry: impl FnMut(usize) -> Buffer,
    ) -> Result<&'a [Buffer]> {
        let list = self.task.scratch(count * size_of::<Buffer>())?.cast::<Buffer>();
        // SAFETY: the memory is fresh, aligned, holds `count` entries and lives for `'a`.
        unsafe {
            (0..count).for_each(|index| list.add(index).write(entry(index)));
            Ok(std::slice::from_raw_parts(list, count))
        }
    }

    #[inline(always)]
    fn step(&self, started: Result<RequestId>) -> Step<'a> {
        Step::new(self.task, started)
    }
}

/// Wakes a call that has not asked to be polled again. Drop it before that call ends.
pub struct Waker(TaskRef);

impl Waker {
    /// Has the call polled in the next round.
    pub fn wake(self) {
        self.0.poll_again(true);
    }
}

#[cold]
fn too_long(sent: usize, capacity: usize) -> Error {
    Class::TRUNCATE.error(format!("{sent} bytes were sent to a buffer of {capacity} bytes"))
}
