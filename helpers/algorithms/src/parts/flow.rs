//! Transfers that overlap.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::pin;
use std::task::Poll;

use mortise_sdk::Result;
use mortise_sdk::coll::{Buf, BufMut, Coll, Step};

/// Starts to send `data`, unless it is empty. The peer uses [`receive_if_any`].
#[inline]
pub fn send_if_any<'a, A>(cx: Coll<'a>, data: Buf<'a, A>, to: usize) -> Step<'a> {
    if data.is_empty() { cx.nothing() } else { cx.send(data, to) }
}

/// Starts to receive, unless `into` is empty. The peer uses [`send_if_any`].
#[inline]
pub fn receive_if_any<'a>(cx: Coll<'a>, into: BufMut<'a>, from: usize) -> Step<'a> {
    if into.is_empty() { cx.nothing() } else { cx.receive(into, from) }
}

/// [`Coll::exchange`], with no message for an empty side.
#[inline]
pub async fn swap<'a, A>(
    cx: Coll<'a>,
    data: Buf<'a, A>,
    to: usize,
    into: BufMut<'a>,
    from: usize,
) -> Result<()> {
    let sent = send_if_any(cx, data, to);
    receive_if_any(cx, into, from).await?;
    sent.await
}

/// Runs both at once, until both have ended or one has failed. If both send to one rank, or
/// receive from one, they need different [tags](Coll::tagged).
pub async fn join(
    first: impl Future<Output = Result<()>>,
    second: impl Future<Output = Result<()>>,
) -> Result<()> {
    let (mut first, mut second) = (pin!(first), pin!(second));
    let mut ended = [false; 2];
    poll_fn(|context| {
        ended[0] = ended[0] || first.as_mut().poll(context)?.is_ready();
        ended[1] = ended[1] || second.as_mut().poll(context)?.is_ready();
        if ended == [true; 2] { Poll::Ready(Ok(())) } else { Poll::Pending }
    })
    .await
}

/// Steps in flight, up to a limit. It allocates only once two are waiting.
pub struct InFlight<'a> {
    limit: usize,
    oldest: Option<Step<'a>>,
    newer: VecDeque<Step<'a>>,
}

impl<'a> InFlight<'a> {
    /// Room for `limit` steps; for any number if that is zero.
    #[inline]
    pub fn new(limit: usize) -> Self {
        let limit = if limit == 0 { usize::MAX } else { limit };
        Self { limit, oldest: None, newer: VecDeque::new() }
    }

    /// Waits for room, and then starts a step.
    #[inline]
    pub async fn start(&mut self, start: impl FnOnce() -> Step<'a>) -> Result<()> {
        while let Some(oldest) = &mut self.oldest {
            if self.newer.len() + 1 >= self.limit {
                oldest.await?;
            } else if !oldest.has_ended()? {
                break;
            }
            self.oldest = self.newer.pop_front();
        }
        let mut step = start();
        if self.oldest.is_none() {
            self.oldest = Some(step);
        } else if !step.has_ended()? {
            self.newer.push_back(step);
        }
        Ok(())
    }

    /// Waits for all.
    #[inline]
    pub async fn finish(&mut self) -> Result<()> {
        while let Some(oldest) = &mut self.oldest {
            oldest.await?;
            self.oldest = self.newer.pop_front();
        }
        Ok(())
    }
}
