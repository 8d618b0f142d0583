//! What an algorithm awaits: work that is under way, or a write to shared memory.

use std::future::Future;
use std::pin::Pin;
use std::task::{Context, Poll};

use mortise_abi::RequestId;
use mortise_abi::task::TaskRef;
use mortise_plugin::Result;

/// Work that has already started; awaiting it waits for its end.
///
/// Start several and then await them to let them overlap. One that is dropped goes on, and the
/// collective ends only after it.
///
/// ```
/// use mortise_sdk::Result;
/// use mortise_sdk::coll::{Alltoall, Coll, Step};
///
/// /// Not for a call in place.
/// async fn all_at_once<'a>(cx: Coll<'a>, call: Alltoall<'a>) -> Result<()> {
///     let receives = (0..cx.size()).map(|from| cx.receive(call.receive.block(from), from));
///     let sends = (0..cx.size()).map(|to| cx.send(call.send.block(to), to));
///     Step::all(receives.chain(sends)).await
/// }
/// ```
#[must_use = "the step is under way, and may not have ended"]
pub struct Step<'a> {
    task: &'a TaskRef,
    state: Result<RequestId>,
}

impl<'a> Step<'a> {
    #[inline]
    pub(super) fn new(task: &'a TaskRef, state: Result<RequestId>) -> Self {
        Self { task, state }
    }

    /// Whether it has ended, without waiting. An error is reported once.
    #[inline(always)]
    pub fn has_ended(&mut self) -> Result<bool> {
        let request = std::mem::replace(&mut self.state, Ok(RequestId::DONE))?;
        if request == RequestId::DONE || self.task.has_ended(request)? {
            return Ok(true);
        }
        self.state = Ok(request);
        Ok(false)
    }

    /// Gives a message through shared memory a moment to arrive, without giving way to the host. That
    /// is cheaper than a wait if it comes. `spins` is [`Coll::spins`](super::Coll::spins).
    #[inline(always)]
    pub fn spin(&self, spins: u32) {
        match self.state {
            Ok(request) if request != RequestId::DONE && spins > 0 => {
                self.task.spin_on(request, spins)
            }
            _ => {}
        }
    }

    /// Awaits each of `steps`, all of which are started first.
    pub async fn all(steps: impl IntoIterator<Item = Self>) -> Result<()> {
        for step in steps.into_iter().collect::<Vec<_>>() {
            step.await?;
        }
        Ok(())
    }
}

impl Future for Step<'_> {
    type Output = Result<()>;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<Result<()>> {
        match self.has_ended() {
            Ok(false) => Poll::Pending,
            ended => Poll::Ready(ended.map(|_| ())),
        }
    }
}

impl Drop for Step<'_> {
    #[inline(always)]
    fn drop(&mut self) {
        match self.state {
            Ok(request) if request != RequestId::DONE => self.task.detach(request),
            _ => {}
        }
    }
}

/// A wait for shared memory. Unlike `poll_fn`, it is always inlined.
pub(super) struct Until<'a, F> {
    pub task: &'a TaskRef,
    pub spins: u32,
    pub is_first_poll: bool,
    pub check: F,
}

impl<F> Unpin for Until<'_, F> {}

impl<T, F: FnMut() -> Option<T>> Future for Until<'_, F> {
    type Output = T;

    #[inline(always)]
    fn poll(mut self: Pin<&mut Self>, _: &mut Context<'_>) -> Poll<T> {
        // Only at first: in a long wait, messages must not queue behind these looks.
        let mut spins = std::mem::take(&mut self.spins);
        loop {
            if let Some(value) = (self.check)() {
                return Poll::Ready(value);
            } else if spins == 0 {
                self.task.poll_again(std::mem::take(&mut self.is_first_poll));
                return Poll::Pending;
            }
            spins -= 1;
        }
    }
}
